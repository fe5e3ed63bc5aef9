"""Which queue an app asked for, and which it got."""

from datetime import datetime

from sqlalchemy import case, func, select

from pgsched.model.waits import Code
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.expressions import fenced, text_of


class Asked(Row, frozen=True):
    dialect: str
    asked_queue: str
    queue: str
    passed_over: str
    missing: str = ""
    """The Queue object that it waits for."""


def of_app(connection: Connection, namespace: str, app_id: str, ended_at: datetime | None) -> Asked | None:
    """The live app or, given when it or one of its pods ended, the one that then had this id."""
    if ended_at:
        past = tables.app_history.c
        texts = (func.coalesce(past[name], "").label(name) for name in ("asked_queue", "passed_over"))
        its = fenced(select(past.at, past.dialect, past.queue, *texts).filter_by(namespace=namespace, app=app_id))
        if found := fetch(connection, Asked, select(its).where(its.c.at >= ended_at).order_by(its.c.at).limit(1)):
            return found[0]
    app, wait = tables.apps.c, tables.apps.c.body["wait"]
    query = select(
        *(text_of(app.body, name).label(name) for name in ("dialect", "asked_queue", "queue", "passed_over")),
        case((wait["code"].astext == Code.QUEUE_MISSING.value, wait["subject"].astext), else_="").label("missing"),
    )
    return next(iter(fetch(connection, Asked, query.where(app.key == f"{namespace}/{app_id}"))), None)
