"""The owners that exist now."""

from sqlalchemy import func, select

from pgsched.model.owners import Owner
from pgsched.store.connection import Connection
from pgsched.store.reads import bodies, rows
from pgsched.store.reads.expressions import among
from pgsched.store.tables import objects

_KINDS = ("job", "cronjob", "deployment", "statefulset")
_IS_OWNER = objects.c.kind == Owner.__name__


def named(connection: Connection, namespace: str, name: str) -> list[Owner]:
    """Those of any kind that have this name, or the one with this id. The newest first."""
    ids = [name, *(f"{kind}:{name}" for kind in _KINDS)]
    found = by_key(connection, [f"{namespace}/{id}" for id in ids])
    return sorted(found, key=lambda owner: -owner.created_at)


def namespaces_with(connection: Connection, name: str) -> list[str]:
    key = objects.c.key
    query = select(func.split_part(key, "/", 1)).where(_IS_OWNER, func.split_part(key, ":", 2) == name)
    return [found for (found,) in rows(connection, query)]


def by_key(connection: Connection, keys: list[str]) -> list[Owner]:
    query = select(objects.c.body).where(_IS_OWNER, among(objects.c.key, keys))
    return bodies(connection, Owner, query.order_by(objects.c.key))
