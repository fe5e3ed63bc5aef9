"""Names that someone may have meant."""

from sqlalchemy import func, select, union
from sqlalchemy.dialects.postgresql import array

from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import rows
from pgsched.store.reads.expressions import among

_NEIGHBOURS = 200


def around(connection: Connection, namespace: str, name: str) -> set[str]:
    """The pods and apps of a namespace whose names sort near this one, and the latest to arrive."""
    arrival = tables.arrival_history.c
    near = [
        select(column).where(column.table.c.namespace == namespace, side).order_by(order).limit(_NEIGHBOURS)
        for column in (tables.tasks.c.name, tables.apps.c.id, arrival.pod, tables.app_history.c.app)
        for side, order in ((column < name, column.desc()), (column >= name, column.asc()))
    ]
    recent = select(*arrival["namespace", "pod", "app"]).order_by(arrival.at.desc()).limit(500).subquery().c
    latest = select(func.unnest(array([recent.pod, recent.app]))).where(recent.namespace == namespace)
    return {found for (found,) in rows(connection, union(*near, latest))}


def namespaces(connection: Connection) -> list[str]:
    """Every one that history knows, found by skipping through an index."""
    namespace = tables.app_step_history.c.namespace
    first = select(func.min(namespace).label("namespace"))
    known = first.cte("known", recursive=True)
    following = first.where(namespace > known.c.namespace).scalar_subquery()
    known = known.union_all(select(following).where(known.c.namespace.is_not(None)))
    query = select(known.c.namespace).where(known.c.namespace.is_not(None)).limit(2000)
    return [found for (found,) in rows(connection, query)]


def elsewhere(connection: Connection, namespaces: list[str], name: str, app_ids: list[str]) -> list[str]:
    """Those of these namespaces that have had a pod of this name, or an app of one of these ids."""
    pod, app = tables.arrival_history.c, tables.app_step_history.c
    query = union(
        select(pod.namespace).where(among(pod.namespace, namespaces), pod.pod == name),
        select(app.namespace).where(among(app.namespace, namespaces), among(app.app, app_ids)),
    )
    return [found for (found,) in rows(connection, query.order_by("namespace"))]


def owned_ids(connection: Connection, namespace: str, name: str) -> list[str]:
    """The ids of live apps that stand for an owner of this name, whatever its kind."""
    app = tables.apps.c
    query = select(app.id).where(app.namespace == namespace, func.split_part(app.id, ":", 2) == name).limit(10)
    return [found for (found,) in rows(connection, query)]
