"""The change feed: every row written or deleted since a position."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from pgsched.model.cluster import Model
from pgsched.model.kinds import KINDS
from pgsched.model.records import Changes
from pgsched.store import records
from pgsched.store.connection import Connection


class Position(NamedTuple):
    """A revision alone is not enough: after a restore or a lossy failover, another leader uses its number again."""

    holder: str
    revision: int


class _Head(NamedTuple):
    holder: str = ""
    revision: int = 0
    horizon: int = 0
    previous_holder: str = ""
    first_revision: int = 0

    def continues(self, position: Position) -> bool:
        """Whether all that a reader saw is still part of this database's past, and all that followed is on record."""
        last = {self.previous_holder: self.first_revision, self.holder: self.revision}.get(position.holder, -1)
        return self.horizon <= position.revision <= last


def _head(connection: Connection) -> _Head:
    return _Head(*connection.execute(f"SELECT {', '.join(_Head._fields)} FROM sched.leader").fetchone() or ())


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield


def log(connection: Connection, revision: int, keys: Mapping[str, list[str]]) -> None:
    """Record, by kind, the keys of the rows that a revision writes or deletes."""
    if keys:
        connection.execute("INSERT INTO sched.changes VALUES (%s, %s)", [revision, records.to_json(keys)])


def forget(connection: Connection, through: int) -> None:
    """A reader that is still behind this revision will have to reload."""
    connection.execute(
        """WITH gone AS (DELETE FROM sched.changes WHERE revision <= %(through)s)
           UPDATE sched.leader SET horizon = greatest(horizon, %(through)s)""",
        {"through": through},
    )


def _since(connection: Connection, revision: int) -> Iterator[Changes]:
    changed: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for (logged,) in connection.execute("SELECT keys FROM sched.changes WHERE revision > %s", [revision]):
        for name, keys in logged.items():
            changed[name].update(dict.fromkeys(keys))
    for name, kind in KINDS.items():
        yield from records.look_up(connection, kind, list(changed[name]))


class Follower:
    """A model that holds exactly the rows that the database held at `position`."""

    def __init__(self) -> None:
        self.model = Model()
        self.position: Position | None = None
        """None while the model may hold anything else, so that the next read starts afresh."""

    def catch_up(self, connection: Connection) -> Generator[None]:
        """Read up to the present, yielding after each chunk so that a caller can tell slow from stuck."""
        if _head(connection)[:2] == self.position:
            return
        with snapshot(connection):
            head, position = _head(connection), self.position
            self.position = None
            if position and head.continues(position):
                chunks = _since(connection, position.revision)
            else:
                chunks, self.model = map(Changes, records.read(connection)), Model()
            for chunk in chunks:
                self.model.apply(chunk)
                self.model.signals.clear()  # Nothing waits for them before an engine starts, and they would pile up.
                yield
        self.position = Position(head.holder, head.revision)


def load(connection: Connection) -> Model:
    """The whole scheduling state, as of one moment."""
    follower = Follower()
    for _ in follower.catch_up(connection):
        pass
    return follower.model
