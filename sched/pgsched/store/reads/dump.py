"""The whole scheduling state, as the JSON that it is stored in."""

from collections.abc import Iterator

from sqlalchemy import Text, cast, select, union_all

from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import scalar
from pgsched.store.reads.expressions import Query
from pgsched.store.reads.viewing import compiled, unfiltered
from pgsched.store.records import TABLES


def revision(connection: Connection) -> int:
    return int(scalar(connection, select(tables.leader.c.revision)) or 0)


@unfiltered
def has_more_pods(connection: Connection, than: int) -> bool:
    return scalar(connection, select(tables.pods.c.key).offset(than).limit(1)) is not None


def records(connection: Connection) -> Iterator[tuple[str, str]]:
    """The kind and the JSON text of each, in order of kind and key."""
    parts: list[Query] = [select(*tables.objects.c["kind", "key", "body"])]
    for kind, name in TABLES.items():
        table = tables.metadata.tables[f"sched.{name}"]
        parts.append(select(cast(kind.__name__, Text).collate("C"), table.c.key, table.c.body))
    record = union_all(*parts).subquery().c
    with connection.cursor("dump") as cursor:
        cursor.itersize = 2000
        cursor.execute(
            *compiled(connection, select(record.kind, cast(record.body, Text)).order_by(record.kind, record.key))
        )
        yield from cursor
