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

KEY_IS_LISTED = "key = ANY (ARRAY (SELECT json_array_elements_text(%s::json)))"

_ORDER = {kind: place for place, kind in enumerate(TABLES)}
_CHUNK = 1000
_BATCH_BYTES = 4 * 2**20
_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")

log = structlog.get_logger()


def to_json(value: object) -> str:
    """PostgreSQL can store no NUL, so U+FFFD takes its place."""
    return without_nul(msgspec.json.encode(value)).decode()


def in_batches(values: Iterable[Stored]) -> Iterator[tuple[list[Stored], bytes]]:
    """Runs of the values, each with its JSON array. However large they are, no array nears what `jsonb` can hold."""
    batch, parts, size = [], [], 0
    for value in values:
        batch.append(value)
        parts.append(part := msgspec.json.encode(value))
        size += len(part)
        if size >= _BATCH_BYTES or len(batch) == _CHUNK:
            yield batch, b"[%b]" % b",".join(parts)
            batch, parts, size = [], [], 0
    if batch:
        yield batch, b"[%b]" % b",".join(parts)


def without_nul(encoded: bytes) -> bytes:
    return _NUL.sub(rb"\1\\ufffd", encoded) if rb"\u0000" in encoded else encoded


def as_stored(record: Record) -> Record:
    stored: Record = decoder(type(record)).decode(to_json(record))
    return stored


@cache
def decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def write(connection: Connection, changes: Changes) -> tuple[dict[str, list[str]], list[Record]]:
    """Write and delete rows. Returns their keys by kind, and those rows that a NUL has made differ, as stored."""
    puts: defaultdict[type[Record], list[Record]] = defaultdict(list)
    drops: defaultdict[type[Record], list[str]] = defaultdict(list)
    for record in changes.puts:
        puts[type(record)].append(record)
    for kind, key in changes.drops:
        drops[kind].append(key)
    altered = []
    for kind in sorted(puts, key=place):
        for batch, encoded in in_batches(puts[kind]):
            altered += _put(connection, kind, batch, encoded)
    for kind in sorted(drops, key=place, reverse=True):
        connection.execute(f"DELETE FROM {_rows_of(kind)} AND {KEY_IS_LISTED}", [to_json(drops[kind])])
    return {kind.__name__: [row.key for row in puts[kind]] + drops[kind] for kind in puts | drops}, altered


def place(kind: type[Record]) -> int:
    """Rows are written in this order."""
    return _ORDER.get(kind, -1)


def _rows_of(kind: type[Record]) -> str:
    return f"sched.{TABLES[kind]} WHERE true" if kind in TABLES else f"sched.objects WHERE kind = '{kind.__name__}'"


def _put(connection: Connection, kind: type[Record], records: list[Record], encoded: bytes) -> list[Record]:
    table, key, value = TABLES.get(kind), "key", "body ->> 'key'"
    if table is None:
        table, key, value = "objects", "kind, key", f"'{kind.__name__}', {value}"
    storable = without_nul(encoded)
    connection.execute(
        f"""INSERT INTO sched.{table} ({key}, body) SELECT {value}, body FROM jsonb_array_elements(%s::jsonb) AS body
            ON CONFLICT ({key}) DO UPDATE SET body = excluded.body""",
        [storable.decode()],
    )
    if storable == encoded:
        return []
    return [stored for record in records if (stored := as_stored(record)) != record]


def read(connection: Connection, kinds: Iterable[type[Record]] = ()) -> Iterator[list[Record]]:
    """The rows of these kinds or of all, a chunk at a time. Needs an open transaction."""
    sources = [(f"'{kind.__name__}'", _rows_of(kind)) for kind in kinds or TABLES]
    if not kinds:
        sources.append(("kind", "sched.objects"))
    with connection.cursor("records") as cursor:
        cursor.execute(" UNION ALL ".join(f"SELECT {kind}::text, key, body::text FROM {of}" for kind, of in sources))
        while rows := cursor.fetchmany(_CHUNK):
            yield list(decode(rows, KINDS))


def look_up(connection: Connection, kind: type[Record], keys: list[str]) -> Iterator[Changes]:
    """What has become of these rows, a chunk at a time."""
    query = f"SELECT '{kind.__name__}'::text, key, body::text FROM {_rows_of(kind)} AND {KEY_IS_LISTED}"
    for start in range(0, len(keys), _CHUNK):
        chunk = keys[start : start + _CHUNK]
        rows = connection.execute(query, [to_json(chunk)]).fetchall()
        found = {key for _, key, _ in rows}
        yield Changes(list(decode(rows, KINDS)), [(kind, key) for key in chunk if key not in found])


def decode(rows: Iterable[Sequence[str]], kinds: Mapping[str, type[Stored]]) -> Iterator[Stored]:
    """From kind, key and body. One row that cannot be read must not stop the others."""
    for kind, key, body in rows:
        try:
            yield decoder(kinds[kind]).decode(body)  # type: ignore[arg-type]
        except (KeyError, msgspec.DecodeError, RecursionError) as error:
            log.error("skipping a row that cannot be read", kind=kind, key=key, error=str(error))
