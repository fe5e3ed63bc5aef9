"""The one way to change scheduling state: a transaction behind the fence."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from pgsched.model.decisions import Stamp
from pgsched.model.effects import Effect
from pgsched.model.kinds import KINDS
from pgsched.model.plan import Plan
from pgsched.model.records import Changes, Record
from pgsched.model.vitals import Timing
from pgsched.store import Deposed, history, outbox, records, schema
from pgsched.store.connection import Connection
from pgsched.store.feed import Follower, Position
from pgsched.store.invariants import Difference
from pgsched.store.partitions import Partitions


def prepare(connection: Connection) -> None:
    """Set a connection up for the feed and for cycles."""
    # Plans are kept, and a table that was empty when one was made can hold a backlog a second later.
    connection.execute(
        """SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
           SET default_transaction_isolation = 'read committed';
           SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '150s'"""
    )
    connection.prepare_threshold = 0


class Writer:
    """Keeps a follower's model and the database equal, for one leadership."""

    def __init__(self, connection: Connection, follower: Follower, holder: str, epoch: int) -> None:
        self._connection = connection
        self._follower = follower
        self._holder = holder
        self._epoch = epoch
        self._partitions = Partitions(connection)

    @contextmanager
    def transaction(self) -> Iterator["Transaction"]:
        """Raises Deposed unless this is still the leader and the model has seen every revision.

        Then the rows changed since the model's revision are just those that the transaction writes, and none has
        to be read back. Unless the commit surely succeeds, the model is void, and so is this writer.
        """
        position, self._follower.position = self._follower.position, None
        if position is None:
            raise Deposed("an earlier transaction failed")
        with self._connection.transaction():
            row = self._connection.execute(
                """UPDATE sched.leader SET revision = revision + 1 WHERE holder = %s AND epoch = %s AND revision = %s
                   RETURNING revision, (SELECT max(version_num) FROM sched.alembic_version)""",
                [self._holder, self._epoch, position.revision],
            ).fetchone()
            if row is None:
                raise Deposed("another replica has taken over, or the database has lost what it committed")
            schema.refuse_newer(row[1])
            yield Transaction(self._connection, self._follower, self._partitions, Stamp(row[0], self._epoch))
        self._follower.position = Position(self._holder, row[0])

    def start_afresh(self, now: float, differences: Iterable[Difference]) -> None:
        """Record what was wrong, and make every replica reload its model and the next leader list the cluster."""
        with self.transaction() as transaction:
            self._partitions.cover(now)
            history.append_repairs(self._connection, now, transaction.stamp, differences)
            self._connection.execute("DELETE FROM sched.checkpoints")
            transaction.forget_tombstones(transaction.stamp.cycle_id)
        self._follower.position = None


class Transaction:
    def __init__(self, connection: Connection, follower: Follower, partitions: Partitions, stamp: Stamp) -> None:
        self._connection = connection
        self._model = follower.model
        self._partitions = partitions
        self.stamp = stamp

    def store(self, changes: Changes) -> None:
        """Write rows that the model does not have yet, and give them to it."""
        self._model.apply(records.write(self._connection, self.stamp.cycle_id, changes))

    def save(self, plan: Plan) -> None:
        """Write a plan, whose changes the engine has already made to the model."""
        connection, model = self._connection, self._model
        self._partitions.cover(plan.now)
        for record in records.write(connection, self.stamp.cycle_id, plan.changes).puts:
            if (held := model.all(type(record)).get(record.key)) is not record and held != record:
                model.write(type(record), record.key, record)  # It held a NUL.
        outbox.remove(connection, plan.withdrawn)
        outbox.add(connection, self.stamp.cycle_id, plan.effects)
        history.append(connection, plan, self.stamp, model.config.version)

    def record_cycle(self, plan: Plan, rows_read: int, timing: Timing) -> None:
        history.append_cycle(self._connection, plan, self.stamp, self._model.config.version, rows_read, timing)

    def unsettled(self) -> list[Effect]:
        return outbox.read(self._connection)

    def settle(self, keys: list[str]) -> None:
        outbox.remove(self._connection, keys)

    def take_requests(self) -> list[Record]:
        rows = self._connection.execute("DELETE FROM sched.requests RETURNING kind, key, body::text")
        return list(records.decode(rows, KINDS))

    def checkpoint(self, versions: Mapping[str, str], scope: str) -> None:
        if versions:
            self._connection.execute(
                """INSERT INTO sched.checkpoints SELECT key, value, %s FROM jsonb_each_text(%s::jsonb)
                   ON CONFLICT (name) DO UPDATE SET version = excluded.version, scope = excluded.scope""",
                [scope, records.to_json(versions)],
            )

    def forget_tombstones(self, through: int) -> None:
        """A reader that is still behind this revision will have to reload."""
        self._connection.execute(
            """WITH gone AS (DELETE FROM sched.tombstones WHERE revision <= %(through)s)
               UPDATE sched.leader SET horizon = greatest(horizon, %(through)s)""",
            {"through": through},
        )


def checkpoints(connection: Connection, names: Collection[str], scope: str) -> dict[str, str]:
    """Where these watches can resume. `scope` stands for all that decides what their objects become."""
    query = "SELECT name, version FROM sched.checkpoints WHERE name = ANY (%s) AND scope = %s AND version <> ''"
    return dict(connection.execute(query, [list(names), scope]).fetchall())
