"""What a command needs to know of its app, and what came of it."""

from sqlalchemy import func, select

from pgsched.store import tables, views
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch, rows

_MOST_MEMBERS = 32


class Outcome(Row, frozen=True):
    namespace: str
    outcome: str
    detail: str


def outcome(connection: Connection, request_id: int) -> Outcome | None:
    command = views.commands.c
    query = select(*command["namespace", "outcome", "detail"]).where(command.id == request_id)
    return next(iter(fetch(connection, Outcome, query)), None)


def members(connection: Connection, namespace: str, app_id: str) -> dict[str, int]:
    """Its own live pods, counted by their controller's UID or, without one, their own. Only the first few UIDs."""
    task, pod = tables.tasks.c, tables.pods.c
    its = task.namespace == namespace, task.app == f"{namespace}/{app_id}", pod.key == task.key
    is_own = ~pod.body["member"].has_key("placeholder")
    each = select(func.coalesce(pod.body["controller"].astext, pod.key).label("uid")).where(*its, is_own).subquery()
    return dict(rows(connection, select(each.c.uid, func.count()).group_by(each.c.uid).limit(_MOST_MEMBERS)))
