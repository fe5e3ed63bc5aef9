"""Names that someone may have meant."""

from sqlalchemy import func, select, union
from sqlalchemy.dialects.postgresql import array

from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import rows
from pgsched.store.reads.expressions import among, has_owner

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
    """Those of these namespaces that have had a pod of this name, or an app with such an owner or one of these ids."""
    pod, app = tables.arrival_history.c, tables.app_step_history.c
    live, ended = tables.apps.c, tables.app_history.c
    query = union(
        select(pod.namespace).where(among(pod.namespace, namespaces), pod.pod == name),
        select(app.namespace).where(among(app.namespace, namespaces), among(app.app, app_ids)),
        select(live.namespace).where(among(live.namespace, namespaces), has_owner(live.body["owners"], name)),
        select(ended.namespace).where(among(ended.namespace, namespaces), has_owner(ended.owners, name)),
    )
    return [found for (found,) in rows(connection, query.order_by("namespace"))]
