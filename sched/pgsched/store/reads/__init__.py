"""What `why`, the commands and the pages read. None of it loads the model or takes a lock that a cycle needs.

The queries are composed in SQLAlchemy Core, and run on the same psycopg connections as all else.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from sqlalchemy import ClauseElement, ColumnElement, Select, Text, cast, func, select
from sqlalchemy.dialects import postgresql

from pgsched.store.connection import Connection, one

T = TypeVar("T")
Query = Select[*tuple[Any, ...]]

_DIALECT = postgresql.psycopg.dialect()  # type: ignore[no-untyped-call]


class Row(msgspec.Struct, frozen=True, gc=False):
    """A query's result, by column name."""


@contextmanager
def reading(connection: Connection, timeout_s: float) -> Iterator[datetime]:
    """One read-only snapshot, in which no statement runs for longer than this. It gives the database's time."""
    connection.prepare_threshold = None  # A kept plan could not use its parameters to pick partitions and indexes.
    with connection.transaction():
        connection.execute(
            f"""SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;
                SET LOCAL statement_timeout = {round(timeout_s * 1000)}; SET LOCAL TIME ZONE 'UTC';
                SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL work_mem = '32MB'"""
        )
        yield one(connection, "SELECT now()")


def compiled(statement: ClauseElement) -> tuple[str, dict[str, Any]]:
    """The text and the parameters, for psycopg."""
    done = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    return str(done), dict(done.params or {})


def rows(connection: Connection, statement: ClauseElement) -> list[Any]:
    return connection.execute(*compiled(statement)).fetchall()


def scalar(connection: Connection, query: Query) -> Any:
    """The first column of the first row, or None without a row."""
    return one(connection, *compiled(query))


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
    return msgspec.json.decode(text or "[]", type=list[kind])  # type: ignore[valid-type]
