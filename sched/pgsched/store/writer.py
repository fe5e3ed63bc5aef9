"""The one way to change scheduling state: a transaction behind the fence."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import psycopg

from pgsched.model.budgets import Period
from pgsched.model.cluster import Model
from pgsched.model.decisions import Stamp
from pgsched.model.effects import Effect, Urgency
from pgsched.model.kinds import KINDS
from pgsched.model.plan import Plan
from pgsched.model.records import Changes, Record, RecordId
from pgsched.model.vitals import Timing
from pgsched.store import Deposed, feed, history, outbox, records, schema, usage_totals
from pgsched.store.connection import Connection
from pgsched.store.feed import Follower, Position
from pgsched.store.invariants import Difference
from pgsched.store.partitions import Partitions
from pgsched.store.refusals import Item, RefusedWrite, write_what_is_taken

_LOG_LIFE_S = 120
"""How far a standby can fall behind, at least, without having to reload."""
_FENCED_OFF = "another replica has taken over, or the database has lost what it committed"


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
        self._mark = time.monotonic(), 0
        self._began_at: Position | None = None
        """Where the latest transaction began."""
        self.unstored: dict[RecordId, Record] = {}
        """The rows that PostgreSQL has refused, and that only the model has."""

    def reload(self) -> Model:
        """After a transaction that was surely rolled back: a new model, as the last commit left the old one."""
        for _ in self._follower.catch_up(self._connection):
            pass
        if self._follower.position != self._began_at:  # The engine's failure can hide that of the fence.
            self._follower.position = None
            raise Deposed(_FENCED_OFF)
        self._partitions = Partitions(self._connection)
        self._follower.model.apply(Changes.of(self.unstored.values()))
        return self._follower.model

    @contextmanager
    def transaction(self, *, skip_refused: bool = False) -> Iterator["Transaction"]:
        """Raises Deposed unless this is still the leader and the model has seen every revision.

        Then the rows changed since the model's revision are just those that the transaction writes, and none has
        to be read back. Unless the commit surely succeeds, the model is void, and so is this writer until `reload`.

        Statements are not waited for, so that the server writes while the engine thinks. The error of one is
        raised by another, or by the commit. With `skip_refused` each is waited for, and goes on without the rows that
        PostgreSQL refuses.
        """
        position, self._follower.position = self._follower.position, None
        if position is None:
            raise Deposed("an earlier transaction failed")
        self._began_at, fence = position, None
        try:
            # Not psycopg's own transaction, which in a pipeline takes twice as many round trips.
            with nullcontext() if skip_refused else self._connection.pipeline():
                self._connection.execute("BEGIN")
                if self._connection.info.server_version >= 170_000:
                    # In mid-pipeline a session does not count as idle, and a successor may lack the right to end it.
                    self._connection.execute("SET LOCAL transaction_timeout = '150s'")
                fence = self._fence(position.revision)
                if skip_refused:
                    self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
                stamp, model = Stamp(position.revision + 1, self._epoch), self._follower.model
                opened = Transaction(self._connection, model, self._partitions, stamp, self.unstored, skip_refused)
                yield opened
                self._log(opened)
                self._connection.execute("COMMIT", prepare=False)  # `commit()` would add a round trip.
        except BaseException as error:
            with suppress(psycopg.Error):
                self._connection.rollback()
            # A constraint or a trigger can divide by zero too, but only after the fence has had its answer.
            if isinstance(error, psycopg.errors.DivisionByZero) and (fence is None or fence.pgresult is None):
                schema.version(self._connection)  # It raises if the cause is a newer schema.
                raise Deposed(_FENCED_OFF) from None
            raise
        self._follower.position = Position(self._holder, opened.stamp.cycle_id)
        self.unstored = opened.unstored

    def _fence(self, revision: int) -> psycopg.Cursor[object]:
        """If it finds no row it divides by zero, so the server runs nothing that follows and nobody has to wait."""
        return self._connection.execute(
            """WITH still_leading AS (
                   UPDATE sched.leader SET revision = revision + 1
                   WHERE holder = %s AND epoch = %s AND revision = %s
                       AND NOT EXISTS (SELECT FROM sched.alembic_version WHERE version_num > %s)
                   RETURNING 1
               )
               SELECT 1 / count(*) FROM still_leading""",
            [self._holder, self._epoch, revision, schema.HEAD],
        )

    def _log(self, transaction: "Transaction") -> None:
        revision, (marked_at, marked) = transaction.stamp.cycle_id, self._mark
        feed.log(self._connection, revision, transaction.changed)
        if time.monotonic() > marked_at + _LOG_LIFE_S:
            feed.forget(self._connection, marked)
            self._mark = time.monotonic(), revision

    def start_afresh(self, now: float, differences: Iterable[Difference]) -> None:
        """Record what was wrong, and make every replica reload its model and the next leader list the cluster."""
        with self.transaction() as transaction:
            transaction.record_repairs(now, list(differences))
            transaction.void_checkpoints()
            feed.forget(self._connection, transaction.stamp.cycle_id)
        self._follower.position = None


class Transaction:
    def __init__(
        self,
        connection: Connection,
        model: Model,
        partitions: Partitions,
        stamp: Stamp,
        unstored: Mapping[RecordId, Record],
        skip_refused: bool,
    ) -> None:
        self._connection = connection
        self._model = model
        self._partitions = partitions
        self._skip_refused = skip_refused
        self.stamp = stamp
        self.unstored = dict(unstored)
        self.refused: list[RefusedWrite] = []
        self.changed: defaultdict[str, list[str]] = defaultdict(list)
        """By kind, the keys of the rows that it has written or deleted."""

    def store(self, changes: Changes) -> None:
        """Write rows that the model does not have yet, and give them to it."""
        if altered := {(type(record), record.key): record for record in self._write(changes)}:
            changes = Changes([altered.get((type(put), put.key), put) for put in changes.puts], changes.drops)
        self._model.apply(changes)

    def save(self, plan: Plan) -> None:
        """Write a plan, whose changes the engine has already made to the model."""
        connection, model = self._connection, self._model
        for moment in history.moments(plan):
            self._partitions.cover(moment)
        for record in self._write(plan.changes):
            model.write(type(record), record.key, record)
        outbox.remove(connection, plan.withdrawn)
        if refused := self._batch(plan.effects, partial(outbox.add, connection, self.stamp.cycle_id)):
            # Nothing is done that has not been committed, but a pod may still be told why it waits.
            barred = {effect.key for effect in refused if effect.urgency <= Urgency.ACTION}
            plan.effects = [effect for effect in plan.effects if effect.key not in barred]
        append = partial(history.append, connection, plan.now, self.stamp, model.config.version)
        self._batch(history.entries(plan), append)
        self._batch(plan.history, partial(usage_totals.take_back, connection, plan.now))

    def _write(self, changes: Changes) -> list[Record]:
        altered: list[Record] = []

        def write(some: Changes) -> None:
            written, differing = records.write(self._connection, some)
            altered.extend(differing)
            for kind, keys in written.items():
                self.changed[kind] += keys

        if not self._skip_refused:
            write(changes)
            return altered
        for record_id in (*((type(put), put.key) for put in changes.puts), *changes.drops):
            self.unstored.pop(record_id, None)
        puts = sorted(changes.puts, key=lambda put: records.place(type(put)))
        self.unstored |= {(type(put), put.key): put for put in self._batch(puts, lambda some: write(Changes(some)))}
        write(Changes(drops=changes.drops))
        return altered

    def _batch(self, items: list[Item], write: Callable[[list[Item]], object]) -> list[Item]:
        """Returns the items that were left out."""
        if not self._skip_refused:
            write(items)
            return []
        refused = write_what_is_taken(self._connection, items, write)
        self.refused += [RefusedWrite(*each) for each in refused]
        return [item for item, _ in refused]

    def count_spending(self, periods: Mapping[str, Period]) -> None:
        """Give these queues' budgets what the record has of their periods. The engine counts on from there."""
        from pgsched.store.reads import budgets  # Only a cluster with budgets waits for SQLAlchemy to load.

        self.store(Changes.of(budgets.count(self._connection, periods)))

    def record_repairs(self, now: float, differences: list[Difference]) -> None:
        self._partitions.cover(now)
        self._batch(differences, partial(history.append_repairs, self._connection, now, self.stamp))

    def record_cycle(self, plan: Plan, rows_read: int, timing: Timing) -> None:
        history.append_cycle(self._connection, plan, self.stamp, self._model.config.version, rows_read, timing)

    def unsettled(self) -> list[Effect]:
        return outbox.read(self._connection)

    def settle(self, keys: list[str], follow_ups: list[Effect]) -> None:
        outbox.remove(self._connection, keys)
        self._batch(follow_ups, partial(outbox.add, self._connection, self.stamp.cycle_id))

    def take_requests(self) -> list[Record]:
        rows = self._connection.execute(
            """DELETE FROM sched.requests
               RETURNING 'Request'::text, id::text, (body || jsonb_build_object('key', id::text))::text"""
        )
        return list(records.decode(rows, KINDS))

    def void_checkpoints(self) -> None:
        """The next leader will list the cluster."""
        self._connection.execute("DELETE FROM sched.checkpoints")

    def checkpoint(self, versions: Mapping[str, str], scope: str) -> None:
        if versions:
            self._connection.execute(
                """INSERT INTO sched.checkpoints SELECT key, value, %s FROM jsonb_each_text(%s::jsonb)
                   ON CONFLICT (name) DO UPDATE SET version = excluded.version, scope = excluded.scope""",
                [scope, records.to_json(versions)],
            )


def checkpoints(connection: Connection, names: Collection[str], scope: str) -> dict[str, str]:
    """Where these watches can resume. `scope` stands for all that decides what their objects become."""
    query = "SELECT name, version FROM sched.checkpoints WHERE name = ANY (%s) AND scope = %s AND version <> ''"
    return dict(connection.execute(query, [list(names), scope]).fetchall())
