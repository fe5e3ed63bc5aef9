"""What `why`, the commands and the pages read. None of it loads the model or takes a lock that a cycle needs.

The queries are composed in SQLAlchemy Core, and run on the same psycopg connections as all else. A tenant's see only
what `policies.py` allows.
"""

import fnmatch
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
from sqlalchemy import ClauseElement, ColumnElement, Text, cast, func, select, union

from pgsched.model.config import Config
from pgsched.model.queue_specs import ROOT, QueueSettings, below, lineage, parent_of
from pgsched.model.viewers import Viewer
from pgsched.store import tables
from pgsched.store.connection import Connection, one
from pgsched.store.reads.expressions import Query
from pgsched.store.reads.viewing import compiled, looking, unfiltered, with_waits_seen

T = TypeVar("T")

_QUEUES_KEPT = timedelta(7)
"""For how long a tenant sees a queue after the last of its apps there has ended."""


class Row(msgspec.Struct, frozen=True, gc=False):
    """A query's result, by column name."""


@contextmanager
def reading(connection: Connection, timeout_s: float, viewer: Viewer) -> Iterator[datetime]:
    """One read-only snapshot, in which no statement runs for longer than this. It gives the database's time."""
    connection.prepare_threshold = None  # A kept plan could not use its parameters to pick partitions and indexes.
    with connection.transaction():
        connection.execute(
            f"""SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;
                SET LOCAL statement_timeout = {round(timeout_s * 1000)}; SET LOCAL TIME ZONE 'UTC';
                SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL work_mem = '32MB'"""
        )
        with seen_by(connection, viewer):
            yield one(connection, "SELECT now()")


@contextmanager
def seen_by(connection: Connection, viewer: Viewer) -> Iterator[None]:
    """Within this, the reads on a connection give what this viewer may see."""
    with looking(connection, viewer):
        queues = frozenset() if viewer.sees_all else _queues_of(connection, viewer)
    with looking(connection, viewer._replace(queues=queues)):
        yield


def _queues_of(connection: Connection, tenant: Viewer) -> frozenset[str]:
    ended = tables.app_history.c
    lately = select(ended.queue).where(ended.at > func.now() - _QUEUES_KEPT)
    used = rows(connection, union(select(tables.apps.c.body["queue"].astext.collate("C")), lately))
    paths = {ROOT, *(path for (path,) in used), *(below(ROOT, name) for name in tenant.namespaces or ())}
    paths.update(_listed_for(connection, tenant))
    return frozenset(step for path in paths for step in lineage(path))


@unfiltered
def _listed_for(connection: Connection, tenant: Viewer) -> list[str]:
    """The queues of pgsched.yaml that list one of their namespaces, and those below that list none."""
    stored = tables.objects.c
    query = select(func.jsonb_array_elements(stored.body["queue_settings"])).where(stored.kind == Config.__name__)
    listed: dict[str, bool] = {}
    for queue in bodies(connection, QueueSettings, query):
        names = (name for pattern in queue.namespaces for name in fnmatch.filter(tenant.namespaces or (), pattern))
        listed[queue.path] = any(names) if queue.namespaces else listed.get(parent_of(queue.path), False)
    return [path for path in listed if listed[path]]


def rows(connection: Connection, statement: ClauseElement) -> list[Any]:
    return connection.execute(*compiled(connection, statement)).fetchall()


def scalar(connection: Connection, query: Query) -> Any:
    """The first column of the first row, or None without a row."""
    return one(connection, *compiled(connection, query))


def fetch(connection: Connection, kind: type[T], query: Query) -> list[T]:
    """Each row as a struct, by column name."""
    return _decoded(connection, kind, query.subquery().table_valued())


def bodies(connection: Connection, kind: type[T], query: Query) -> list[T]:
    """The records in a query's only column."""
    [body] = query.subquery().c
    return _decoded(connection, kind, body)


def _decoded(connection: Connection, kind: type[T], each: ColumnElement[Any]) -> list[T]:
    """The rows travel as one JSON text, so that decoding them costs the interpreter next to nothing."""
    text = scalar(connection, select(cast(func.json_agg(each), Text)))
    return msgspec.json.decode(with_waits_seen(connection, text or "[]"), type=list[kind])  # type: ignore[valid-type]
