"""Counts what queues spend, from the entries and allocations that usage is summed from, and marks what is spent."""

from collections.abc import Iterable
from math import inf
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.over_budget import SPENT
from pgsched.engine.framework.session import Session
from pgsched.model.budgets import Span, Spending, Use, add_use, budgets_of, is_spent, period_of
from pgsched.model.cluster import QUOTA, Index, Model
from pgsched.model.config import Config
from pgsched.model.decisions import Allocation, QueueRow, Stamp
from pgsched.model.history import Entry, Release, Resize
from pgsched.model.queue_specs import Budget, lineage
from pgsched.model.resources import Resources, add

_US = 10**6
_SOONEST_S = 0.001
"""So that rounding cannot ask for a cycle at a time that has come."""


class Meter(Index):
    """What the bound pods under each budget hold, and since when. Reading it costs the same however many they are."""

    kinds = (Allocation, Spending, QueueRow)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.changed: set[str] = set()
        """The paths whose budget or rate of use has."""
        self._rows = model.all(Spending)
        self._held: dict[str, Resources] = {}
        self._unused: dict[str, Resources] = {}
        """Amounts times the microseconds from the row's `since` to their start. Whole numbers do not drift."""
        self._stale = True

    def held(self, path: str) -> Resources:
        if self._stale:
            self._held, self._unused, self._stale = {}, {}, False
            for allocation in self.model.all(Allocation).values():
                self._count(allocation, 1)
        return self._held.get(path, {})

    def used(self, row: Spending, now: float) -> Use:
        use = dict(row.ended)
        for name, amount in self.held(row.key).items():
            used_us = amount * round((now - row.since) * _US) - self._unused[row.key].get(name, 0)
            add_use(use, {name: max(used_us, 0) / _US})
        return use

    def record_changed(self, old: Any, new: Any) -> None:
        record = new or old
        if isinstance(record, Allocation):
            if not self._stale:
                self._count(old, -1)
                self._count(new, 1)
        elif record.key in self._rows:
            self.changed.add(record.key)
            self._stale |= isinstance(record, Spending) and not (old and old.since == new.since)

    def _count(self, allocation: Allocation | None, sign: int) -> None:
        if allocation is None or allocation.bound_at is None:
            return
        for path in lineage(allocation.queue):
            if row := self._rows.get(path):
                late_us = max(round(((allocation.sized_at or 0) - row.since) * _US), 0)
                add(self._held.setdefault(path, {}), allocation.requests, sign)
                add(self._unused.setdefault(path, {}), allocation.requests, sign * late_us)
                self.changed.add(path)


class Accounts:
    """Keeps the rows of `Spending`. Get it with `session.component`."""

    def __init__(self, session: Session) -> None:
        self.session, self._rows = session, session.model.all(Spending)
        self._config: Config | None = None
        self._paths: set[str] = set()
        self._alarms = Alarms[str]()
        self._read: tuple[Stamp | None, int] = None, 0
        """How far it has read which cycle's history."""

    def follow(self) -> None:
        """Between the phases of a cycle, where nothing can be undone."""
        session, due = self.session, set[str]()
        if self._config is not session.model.config:
            self._config = session.model.config
            self._paths = set(budgets_of(self._config))
            due = self._paths | self._rows.keys()
        if not (due or self._paths):
            return
        meter = session.model.index(Meter)
        due.update(self._alarms.ringing(session.now, ()))
        for path in sorted(due):
            self._turn(path)
        self._add_ended()
        for path in sorted((due | meter.changed) & self._rows.keys()):
            self._judge(self._rows[path], meter)
        meter.changed.clear()
        if (at := self._alarms.next_time()) is not None:
            session.wake_at(at)

    def _budget(self, path: str) -> Budget | None:
        queue = self.session.model.queues.get(path)
        return queue.spec.budget if queue and path in self._paths else None

    def _turn(self, path: str) -> None:
        """Every cycle comes here before it records an end, so a period that has just begun has none."""
        session, row = self.session, self._rows.get(path)
        if budget := self._budget(path):
            period = period_of(budget.per, session.model.config.time_zone, session.now)
            if row and row.period == period:
                return
            # A budget of nothing stays spent, so the pods in its idle room stay so.
            session.put(Spending(path, period, period.begins, spent_at=row.spent_at if row else {}))
        elif row:
            session.drop(Spending, path)
        self._announce(path)

    def _add_ended(self) -> None:
        session, (stamp, read) = self.session, self._read
        logged, ended = session.logged(), dict[str, Use]()
        self._read = session.stamp, len(logged)
        for span in ended_spans(logged[read if stamp is session.stamp else 0 :], session.now):
            for path in lineage(span.queue):
                if row := self._rows.get(path):
                    span.add_to(ended.get(path) or ended.setdefault(path, dict(row.ended)), row.since)
        for path, use in ended.items():
            session.put(replace(self._rows[path], ended=use))

    def _judge(self, row: Spending, meter: Meter) -> None:
        now, budget = self.session.now, self._budget(row.key)
        assert budget
        used, held = meter.used(row, now), meter.held(row.key)
        spent_at = {name: row.spent_at.get(name, now) for name in budget.resources if is_spent(budget, used, name)}
        if (judged := replace(row, spent_at=spent_at, runs_idle=budget.when_spent == "idle")) != row:
            self.session.put(judged)
            self._announce(row.key)
        left = {name: amount - used.get(name, 0) for name, amount in budget.resources.items() if name not in spent_at}
        lasts_s = min((rest / held[name] for name, rest in left.items() if name in held), default=inf)
        self._alarms.cancel(row.key)
        self._alarms.at(row.key, min(now + max(lasts_s, _SOONEST_S), row.period.ends))

    def _announce(self, path: str) -> None:
        for topic in (SPENT, (SPENT, path), (QUOTA, path)):
            self.session.model.signal(topic)


def ended_spans(entries: Iterable[Entry], now: float) -> list[Span]:
    """Those that a cycle's history adds to the record."""
    return [
        Span(held.queue, held.requests, held.sized_at, each.ended_at or now)
        for each in entries
        if isinstance(each, (Release, Resize)) and (held := each.allocation).bound_at is not None and held.sized_at
    ]
