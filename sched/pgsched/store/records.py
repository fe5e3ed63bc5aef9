"""Records as rows. A whole batch travels as one JSON array, so no statement is ever made per pod."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec
import structlog

from pgsched.model.decisions import Allocation, AppRow, QueueRow, TaskRow
from pgsched.model.kinds import KINDS
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Changes, Record
from pgsched.store.connection import Connection

Stored = TypeVar("Stored")

TABLES: dict[type[Record], str] = {
    Pod: "pods",
    Node: "nodes",
    QueueRow: "queues",
    AppRow: "apps",
    TaskRow: "tasks",
    Allocation: "allocations",
}
"""Every other kind shares `objects`. A table comes after those that it refers to."""

_ORDER = {kind: place for place, kind in enumerate(TABLES)}
_CHUNK = 2000
_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")

log = structlog.get_logger()


def to_json(value: object) -> str:
    """PostgreSQL can store no NUL, so U+FFFD takes its place."""
    return _without_nul(msgspec.json.encode(value)).decode()


def _without_nul(encoded: bytes) -> bytes:
    return _NUL.sub(rb"\1\\ufffd", encoded) if rb"\u0000" in encoded else encoded


def as_stored(record: Record) -> Record:
    stored: Record = decoder(type(record)).decode(to_json(record))
    return stored


@cache
def decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def write(connection: Connection, revision: int, changes: Changes) -> Changes:
    """Write rows, and return the changes as a reader of the feed will see them, without reading them back."""
    puts: defaultdict[type[Record], list[Record]] = defaultdict(list)
    drops: defaultdict[type[Record], list[str]] = defaultdict(list)
    for record in changes.puts:
        puts[type(record)].append(record)
    for kind, key in changes.drops:
        drops[kind].append(key)
    stored = Changes(drops=changes.drops)
    for kind in sorted(puts, key=_place):
        for start in range(0, len(puts[kind]), _CHUNK):
            stored.puts += _put(connection, revision, kind, puts[kind][start : start + _CHUNK])
    for kind in sorted(drops, key=_place, reverse=True):
        connection.execute(
            f"""WITH gone AS (DELETE FROM {_rows_of(kind)} AND key = ANY (%(keys)b) RETURNING key)
                INSERT INTO sched.tombstones SELECT %(revision)s, '{kind.__name__}', key FROM gone""",
            {"revision": revision, "keys": drops[kind]},
        )
    return stored


def _place(kind: type[Record]) -> int:
    return _ORDER.get(kind, -1)


def _rows_of(kind: type[Record]) -> str:
    return f"sched.{TABLES[kind]} WHERE true" if kind in TABLES else f"sched.objects WHERE kind = '{kind.__name__}'"


def _put(connection: Connection, revision: int, kind: type[Record], records: Sequence[Record]) -> Sequence[Record]:
    table, key, value = TABLES.get(kind), "key", "body ->> 'key'"
    if table is None:
        table, key, value = "objects", "kind, key", f"'{kind.__name__}', {value}"
    encoded = msgspec.json.encode(records)
    storable = _without_nul(encoded)
    connection.execute(
        f"""INSERT INTO sched.{table} (revision, {key}, body)
            SELECT %s, {value}, body FROM jsonb_array_elements(%s::jsonb) AS body
            ON CONFLICT ({key}) DO UPDATE SET revision = excluded.revision, body = excluded.body""",
        [revision, storable.decode()],
    )
    return records if storable == encoded else decoder(list[kind]).decode(storable)  # type: ignore[valid-type]


def read(connection: Connection, since: int = -1, kinds: Iterable[type[Record]] = ()) -> Iterator[list[Record]]:
    """The rows written after a revision, of these kinds or of all, a chunk at a time. Needs an open transaction."""
    sources = [(f"'{kind.__name__}'", _rows_of(kind)) for kind in kinds or TABLES]
    if not kinds:
        sources.append(("kind", "sched.objects WHERE true"))
    query = " UNION ALL ".join(
        f"SELECT {kind}::text, key, body::text FROM {rows} AND revision > %(since)s" for kind, rows in sources
    )
    with connection.cursor("records") as cursor:
        cursor.execute(query, {"since": since})
        while rows := cursor.fetchmany(_CHUNK):
            yield list(decode(rows, KINDS))


def decode(rows: Iterable[Sequence[str]], kinds: Mapping[str, type[Stored]]) -> Iterator[Stored]:
    """From kind, key and body. One row that cannot be read must not stop the others."""
    for kind, key, body in rows:
        try:
            yield decoder(kinds[kind]).decode(body)  # type: ignore[arg-type]
        except (KeyError, msgspec.DecodeError) as error:
            log.error("skipping a row that cannot be read", kind=kind, key=key, error=str(error))
