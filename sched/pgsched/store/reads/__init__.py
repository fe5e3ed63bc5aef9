"""What `why`, the commands and the pages read. None of it loads the model or takes a lock that a cycle needs.

The queries go straight to the driver, because importing SQLAlchemy would take longer than any of them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from pgsched.store.connection import Connection, one

T = TypeVar("T")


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


def fetch(connection: Connection, kind: type[T], query: str, /, **parameters: Any) -> list[T]:
    """The rows travel as one JSON text, so that decoding them costs the interpreter next to nothing."""
    text = one(connection, f"SELECT coalesce(json_agg(q), '[]')::text FROM ({query}) q", parameters)
    return msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]


def bodies(connection: Connection, kind: type[T], source: str, /, **parameters: Any) -> list[T]:
    """The records in a table, which may be followed by a WHERE clause."""
    text = one(connection, f"SELECT coalesce(json_agg(body), '[]')::text FROM {source}", parameters)
    return msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]


def below(column: str, parameter: str = "queue") -> str:
    """SQL for: this is the queue in the parameter, or one of its descendants."""
    return f"starts_with({column} || '.', %({parameter})s || '.')"


HAS_ROOM = "(t.state IN ('Bound', 'Evicting') OR (t.state = 'Allocated' AND NOT t.body ? 'wait'))"
"""Of a task `t`: it runs, or its binding is under way."""
WAITS = "(t.state IN ('New', 'Pending', 'Scheduling') OR (t.state = 'Allocated' AND t.body ? 'wait'))"
