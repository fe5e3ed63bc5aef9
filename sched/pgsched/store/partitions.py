"""History is partitioned by week. Adding a week takes no lock that a reader or a cycle could wait for."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from pgsched.store.connection import PARTITION_LOCK, Connection

WEEK = timedelta(weeks=1)


class Partition(NamedTuple):
    parent: str
    monday: date

    @property
    def name(self) -> str:
        return f"{self.parent}_{self.monday:%Y%m%d}"

    @property
    def end(self) -> datetime:
        return datetime.combine(self.monday + WEEK, datetime.min.time(), UTC)


def existing(connection: Connection) -> list[Partition]:
    """Also those that retention has detached and not yet dropped."""
    rows = connection.execute(
        """SELECT left(relname, -9), to_date(right(relname, 8), 'YYYYMMDD') FROM pg_class
           WHERE relnamespace = 'sched'::regnamespace AND relkind = 'r' AND relname ~ '_history_[0-9]{8}$'"""
    )
    return [Partition(*row) for row in rows]


def _missing(connection: Connection, monday: date) -> list[Partition]:
    parents = connection.execute(
        "SELECT relname FROM pg_class WHERE relnamespace = 'sched'::regnamespace AND relkind = 'p'"
    )
    return sorted({Partition(parent, monday) for (parent,) in parents}.difference(existing(connection)))


class Partitions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._covered: set[date] = set()

    def cover(self, moment: float) -> None:
        """See that history can be written at this time. Housekeeping does it a week ahead."""
        day = datetime.fromtimestamp(moment, UTC).date()
        monday = day - timedelta(day.weekday())
        if monday in self._covered:
            return
        # Only at a pipeline's end does psycopg learn that a transaction is open, which it would otherwise commit.
        with self._connection.pipeline():
            missing = _missing(self._connection, monday)
        if missing:
            with self._connection.transaction():
                self._connection.execute("SELECT pg_advisory_xact_lock(%s)", [PARTITION_LOCK])
                for partition in _missing(self._connection, monday):
                    self._add(partition)
        self._covered.add(monday)

    def _add(self, partition: Partition) -> None:
        # CREATE TABLE ... PARTITION OF would have to wait for every reader of the parent.
        # In a block, since psycopg would answer a bare ALTER by dropping statements that the pipeline still needs.
        name, parent, monday = partition.name, partition.parent, partition.monday
        self._connection.execute(
            f"""DO $$ BEGIN
                    CREATE TABLE sched.{name} (LIKE sched.{parent});
                    ALTER TABLE sched.{parent} ATTACH PARTITION sched.{name}
                    FOR VALUES FROM ('{monday} 00:00Z') TO ('{monday + WEEK} 00:00Z');
                END $$""",
            prepare=False,
        )
