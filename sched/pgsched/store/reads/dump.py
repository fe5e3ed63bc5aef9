"""The whole scheduling state, as the JSON that it is stored in."""

from collections.abc import Iterator

from pgsched.store.connection import Connection, one
from pgsched.store.records import TABLES


def revision(connection: Connection) -> int:
    return int(one(connection, "SELECT revision FROM sched.leader") or 0)


def records(connection: Connection) -> Iterator[tuple[str, str]]:
    """The kind and the JSON text of each, in order of kind and key."""
    tables = [f"""SELECT '{kind.__name__}' COLLATE "C", key, body FROM sched.{name}""" for kind, name in TABLES.items()]
    everything = " UNION ALL ".join(["SELECT kind, key, body FROM sched.objects", *tables])
    with connection.cursor("dump") as cursor:
        cursor.itersize = 2000
        cursor.execute(f"SELECT kind, body::text FROM ({everything}) r ORDER BY kind, key")
        yield from cursor
