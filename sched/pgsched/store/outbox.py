"""Effects that are committed and not yet known to be over."""

from collections.abc import Iterator

from pgsched.model.effects import Effect
from pgsched.store.connection import Connection
from pgsched.store.records import KEY_IS_LISTED, decode, in_batches, to_json, without_nul


def add(connection: Connection, revision: int, effects: list[Effect]) -> None:
    place = 0
    for batch, encoded in in_batches((effect.key, type(effect).__name__, effect) for effect in effects):
        connection.execute(
            """INSERT INTO sched.outbox (revision, place, key, kind, body)
               SELECT %s, %s + place, e ->> 0, e ->> 1, e -> 2
               FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS effects (e, place)
               ON CONFLICT (key) DO UPDATE
               SET revision = excluded.revision, place = excluded.place, kind = excluded.kind, body = excluded.body""",
            [revision, place, without_nul(encoded).decode()],
        )
        place += len(batch)


def remove(connection: Connection, keys: list[str]) -> None:
    if keys:
        connection.execute(f"DELETE FROM sched.outbox WHERE {KEY_IS_LISTED}", [to_json(keys)])


def read(connection: Connection) -> list[Effect]:
    """In the order in which they were decided."""
    kinds = {kind.__name__: kind for kind in _descendants(Effect)}
    rows = connection.execute("SELECT kind, key, body::text FROM sched.outbox ORDER BY revision, place")
    return list(decode(rows, kinds))


def _descendants(kind: type[Effect]) -> Iterator[type[Effect]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
