"""The waits of groups that have no pods."""

from datetime import datetime

from sqlalchemy import func, select

from pgsched.store import views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.apps import App
from pgsched.store.reads.expressions import fenced
from pgsched.store.reads.pods import Waited


class Reason(Row, frozen=True):
    reason: str
    apps: int
    since: datetime


def reasons(connection: Connection) -> list[Reason]:
    """Why they wait now, the commonest first."""
    wait, apps = views.app_waits.c, func.count().label("apps")
    query = select(wait.reason, apps, func.min(wait.started_at).label("since")).where(wait.ended_at.is_(None))
    return fetch(connection, Reason, query.group_by(wait.reason).order_by(apps.desc(), wait.reason))


def ended(connection: Connection, app: App) -> list[Waited]:
    """The latest first."""
    its = fenced(select(views.app_waits).filter_by(namespace=app.namespace, app=app.app, app_uid=app.app_uid))
    query = select(its).where(its.c.ended_at.is_not(None)).order_by(its.c.ended_at.desc())
    return fetch(connection, Waited, query.limit(1000))
