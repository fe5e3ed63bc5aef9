"""Records of the kinds that share the table `objects`."""

from typing import TypeVar

from sqlalchemy import select

from pgsched.model.records import Record
from pgsched.store.connection import Connection
from pgsched.store.reads import Query, bodies
from pgsched.store.tables import objects

R = TypeVar("R", bound=Record)


def get(connection: Connection, kind: type[R], key: str) -> R | None:
    return next(iter(bodies(connection, kind, _of_kind(kind).where(objects.c.key == key))), None)


def every(connection: Connection, kind: type[R]) -> list[R]:
    return bodies(connection, kind, _of_kind(kind))


def _of_kind(kind: type[Record]) -> Query:
    return select(objects.c.body).where(objects.c.kind == kind.__name__)
