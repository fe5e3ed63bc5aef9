"""Records of the kinds that share the table `objects`."""

from typing import TypeVar

from sqlalchemy import select

from pgsched.model.decisions import QueueRow
from pgsched.model.records import Record
from pgsched.store.connection import Connection
from pgsched.store.reads import bodies
from pgsched.store.reads.expressions import Query
from pgsched.store.tables import objects, queues

R = TypeVar("R", bound=Record)


def get(connection: Connection, kind: type[R], key: str) -> R | None:
    """One of these or a queue, which has a table of its own."""
    if kind is QueueRow:
        query = select(queues.c.body).where(queues.c.key == key)
    else:
        query = _of_kind(kind).where(objects.c.key == key)
    return next(iter(bodies(connection, kind, query)), None)


def every(connection: Connection, kind: type[R]) -> list[R]:
    return bodies(connection, kind, _of_kind(kind))


def _of_kind(kind: type[Record]) -> Query:
    return select(objects.c.body).where(objects.c.kind == kind.__name__)
