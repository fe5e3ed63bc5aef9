"""The owners that exist now."""

from sqlalchemy import func, select

from pgsched.model.owners import CRON_JOB, DEPLOYMENT, JOB, STATEFUL_SET, Owner, OwnerRef
from pgsched.store.connection import Connection
from pgsched.store.reads import bodies, rows
from pgsched.store.reads.expressions import Expression, among
from pgsched.store.tables import objects

_IS_OWNER = objects.c.kind == Owner.__name__


def named(connection: Connection, namespace: str, name: str) -> list[Owner]:
    """Those that have this name, or the one with this id. The newest first.

    An operator's kind counts only while it is suspended, since its pods need not name it.
    """
    key, ids = objects.c.key, [name, *(OwnerRef(kind, name).id for kind in (JOB, CRON_JOB, DEPLOYMENT, STATEFUL_SET))]
    in_namespace = (key >= f"{namespace}/") & (key < f"{namespace}0")  # The character after the slash.
    is_suspended = in_namespace & _has_name(name) & (objects.c.body["suspended"].astext == "true")
    query = select(objects.c.body).where(_IS_OWNER, among(key, [f"{namespace}/{id}" for id in ids]) | is_suspended)
    found = bodies(connection, Owner, query.order_by(key))
    return sorted(found, key=lambda owner: -owner.created_at)


def namespaces_with(connection: Connection, name: str) -> list[str]:
    query = select(func.split_part(objects.c.key, "/", 1)).where(_IS_OWNER, _has_name(name))
    return [found for (found,) in rows(connection, query)]


def by_key(connection: Connection, keys: list[str]) -> list[Owner]:
    query = select(objects.c.body).where(_IS_OWNER, among(objects.c.key, keys))
    return bodies(connection, Owner, query.order_by(objects.c.key))


def _has_name(name: str) -> Expression:
    return func.split_part(objects.c.key, ":", 2) == name
