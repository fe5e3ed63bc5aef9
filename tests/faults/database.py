"""What PostgreSQL has committed, and a transaction on it in the place of `store.writer`'s."""

import itertools
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import msgspec
import psycopg

from pgsched.engine.limits.budgets import ended_spans
from pgsched.model.budgets import Spending
from pgsched.model.decisions import Allocation, Stamp, TaskRow
from pgsched.model.effects import Urgency
from pgsched.model.records import Changes
from pgsched.store import Deposed
from pgsched.store.records import as_stored

COMMIT_FAULTS = ("commit-lost", "commit-unacknowledged", "crash-after-commit")


@dataclass
class State:
    """The whole database at one moment. A write makes another, so losing commits is going back to an earlier one."""

    at: float
    rows: dict = field(default_factory=dict)
    outbox: dict = field(default_factory=dict)
    history: tuple = ()
    """Pairs of a time and an entry."""
    requests: tuple = ()
    submitted: tuple = ()
    checkpoints: dict = field(default_factory=dict)
    revision: int = 0
    epoch: int = 0
    holder: str = ""
    renewed_at: float = 0
    watching: tuple = ()
    pods_seen_at: float | None = None
    effects: tuple = ()
    """Those that the write added."""

    def all(self, kind):
        return [row for (its_kind, _), row in self.rows.items() if its_kind is kind]

    @property
    def is_busy(self):
        """Whether a binding, an eviction or a write to a claim has been decided, and has yet to take its course."""
        is_unsent = any(effect.urgency <= Urgency.ACTION for effect in self.outbox.values())
        return is_unsent or any(held.bound_at is None or held.evicted_at for held in self.all(Allocation))

    def entries(self, kind):
        return [(at, entry) for at, entry in self.history if type(entry) is kind]


class Database:
    def __init__(self, trace, round_trip_s):
        self.trace, self.round_trip_s = trace, round_trip_s
        self.began_at = time.time()
        self.states = [State(self.began_at)]
        self.sessions, self.lock_holder = {}, None
        self.down_until = 0.0
        self.armed = []
        """Faults that wait for a commit with a binding or an action in it."""
        self.on_commit = self.on_loss = None
        self._request_ids = itertools.count(1)

    @property
    def state(self):
        return self.states[-1]

    @property
    def is_down(self):
        return time.monotonic() < self.down_until

    def write(self, **changes):
        self.states.append(replace(self.state, at=time.time(), **{"effects": (), **changes}))

    def submit(self, request):
        request = msgspec.structs.replace(request, key=str(next(self._request_ids)), at=time.time())
        self.write(requests=(*self.state.requests, request), submitted=(*self.state.submitted, request))

    def restart(self, down_s):
        self.down_until = max(self.down_until, time.monotonic() + down_s)
        for session in list(self.sessions):
            session.close()

    def lose(self, seconds):
        """Everything that was written in the last seconds."""
        lost = []
        while len(self.states) > 1 and self.state.at > time.time() - seconds:
            lost.append(self.states.pop())
        self.trace.note("database", f"is back at revision {self.state.revision}")
        self.on_loss(lost)


def checkpoints(session, names, scope):
    return {name: version for name, version in session.database.state.checkpoints.items() if name in names and version}


class Writer:
    def __init__(self, session, follower, holder, epoch):
        self._session, self._database, self._follower = session, session.database, follower
        self._fence = holder, epoch
        self.unstored = {}

    @contextmanager
    def transaction(self, *, skip_refused):
        database, state = self._database, self._database.state
        if (state.holder, state.epoch, state.revision) != (*self._fence, self._follower.revision):
            raise Deposed("another replica has taken over, or the database has lost what it committed")
        opened = Transaction(database, self._follower.model)
        yield opened
        fault = ""
        if database.armed and any(effect.urgency <= Urgency.ACTION for effect in opened.effects):
            database.trace.fault(fault := database.armed.pop(0), f"of revision {state.revision + 1}")
        if fault != "commit-lost":
            opened.commit()
        if fault == "crash-after-commit":
            self._session.crash()
        if fault:
            raise psycopg.OperationalError("the connection was lost during COMMIT")
        self._follower.revision = database.state.revision

    def reload(self):
        raise AssertionError("the engine failed, and a pod was set aside")


class Transaction:
    def __init__(self, database, model):
        self._database, self._model, state = database, model, database.state
        self.stamp = Stamp(state.revision + 1, state.epoch)
        self.unstored, self.refused, self.effects = {}, [], []
        self._rows, self._outbox, self._checkpoints = dict(state.rows), dict(state.outbox), state.checkpoints
        self._requests, self._history, self._withdrawn = state.requests, [], []

    def store(self, changes):
        self._write(changes)
        self._model.apply(changes)

    def save(self, plan):
        self._write(plan.changes)
        self._withdrawn += [key for key in plan.withdrawn if key in self._outbox]
        self.settle(plan.withdrawn, plan.effects)
        self._history += [(plan.now, entry) for entry in plan.history]

    def _write(self, changes):
        self._rows |= {(type(record), record.key): as_stored(record) for record in changes.puts}
        for record_id in changes.drops:
            self._rows.pop(record_id, None)

    def settle(self, keys, follow_ups):
        for key in (*keys, *(effect.key for effect in follow_ups)):
            self._outbox.pop(key, None)
        self._outbox |= {effect.key: effect for effect in follow_ups}
        self.effects += follow_ups

    def unsettled(self):
        return [as_stored(effect) for effect in self._outbox.values()]

    def take_requests(self):
        taken, self._requests = self._requests, ()
        return list(taken)

    def count_spending(self, periods):
        history = *self._database.state.history, *self._history
        for path, period in periods.items():
            row = Spending(path, period, max(period.begins, self._database.began_at), {})
            for span in (span for at, entry in history for span in ended_spans([entry], at)):
                if f"{span.queue}.".startswith(f"{path}."):
                    span.add_to(row.ended, row.since)
            self.store(Changes([row]))

    def checkpoint(self, versions, scope):
        self._checkpoints = self._checkpoints | versions

    def record_cycle(self, plan, rows_read, timing):
        self._database.trace.counts["cycles that decided something"] += 1

    def commit(self):
        database, before = self._database, self._database.state
        database.write(
            rows=self._rows, outbox=self._outbox, history=(*before.history, *self._history), requests=self._requests,
            checkpoints=self._checkpoints, revision=self.stamp.cycle_id, effects=tuple(self.effects),
        )  # fmt: skip
        for held in database.state.all(Allocation):
            assert (TaskRow, held.key) in self._rows, f"the allocation of {held.key} has no task"
            assert held.bound_at is None or held.held_until is None, f"{held.key} is both bound and held"
        database.on_commit(before, [entry for _, entry in self._history], self._withdrawn)
