"""What admitted groups have been promised. A booking only holds back the admission of others, never a placement."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf
from typing import Any, NamedTuple

from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import AppRow
from pgsched.model.extras import ResourceAlias
from pgsched.model.groups import Group
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, less, total_of
from pgsched.model.tasks import STANDING, QueueUsage, Status, Task
from pgsched.model.waits import Code, Wait

PATIENCE_S = 600
"""How long a group keeps its booking while it lacks pods."""


class Tally:
    """Totals by key and priority."""

    def __init__(self) -> None:
        self._totals: dict[Hashable, dict[int, Resources]] = {}

    def add(self, key: Hashable, priority: int, amounts: Resources, sign: int) -> None:
        levels = self._totals.setdefault(key, {})
        add(levels.setdefault(priority, {}), amounts, sign)
        if not levels[priority]:
            del levels[priority]
            if not levels:
                del self._totals[key]

    def total(self, key: Hashable, below: float = inf) -> Resources:
        return total_of(amounts for priority, amounts in self._totals.get(key, {}).items() if priority < below)


class _Booking(NamedTuple):
    queue: Queue
    priority: int
    namespace: str
    booked: Resources
    unfilled: Resources
    uncreated: Resources
    stuck: Resources


class Bookings(Index):
    """The class is also the topic that is signalled when a booking changes."""

    kinds = (AppRow, Group, ResourceAlias)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.booked = Tally()
        """By subtree: the minimum resources of admitted groups. Use above them does not count."""
        self.unfilled = Tally()
        """By subtree: the part of that for which they have no room yet."""
        self.uncreated = Tally()
        """By namespace: the part for which incomplete gangs have no pods yet."""
        self.stuck: Resources = {}
        """What admitted groups that were tried and could not start still need. It is in none of the above."""
        self.next_lapse = inf
        self._now = 0.0
        self._bookings: dict[str, _Booking] = {}
        self._lapsing: dict[str, float] = {}
        self._stale: set[str] = set()
        self._cluster_size = dict(model.nodes.total)

    def record_changed(self, old: Any, new: Any) -> None:
        record = old or new
        for each in self.model.groups_naming(record.key) if isinstance(record, ResourceAlias) else (record,):
            before = self._bookings.get(each.key)
            self._rebook(each.key)
            if before and before != self._bookings.get(each.key):
                self.model.signal(Bookings)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.app.key in self._bookings:
            self._stale.add(usage.app.key)

    def at(self, now: float) -> Bookings:
        """Bring the totals up to date."""
        self._now = now
        if self._cluster_size != self.model.nodes.total:
            self._cluster_size = dict(self.model.nodes.total)
            self._stale.update(self._bookings)
        if self.next_lapse <= now:
            self.model.signal(Bookings)
            self._stale.update(key for key, when in self._lapsing.items() if when <= now)
            self.next_lapse = min((when for when in self._lapsing.values() if when > now), default=inf)
        while self._stale:
            self._rebook(self._stale.pop())
        return self

    def _rebook(self, key: str) -> None:
        self._stale.discard(key)
        self._lapsing.pop(key, None)
        if old := self._bookings.pop(key, None):
            self._count(old, -1)
        if (app := self.model.apps.get(key)) and (new := self._booking(app)):
            self._bookings[key] = new
            self._count(new, 1)

    def _booking(self, app: App) -> _Booking | None:
        if not (app.queue and app.group and app.group.min_resources) or app.row.admitted_at is None:
            return None
        row, minimum = app.row, app.group.min_resources
        whose = app.queue, row.priority, row.namespace
        unfilled, uncreated = less(minimum, app.allocated), {}
        if row.controls and row.controls.wait:
            return _Booking(*whose, less(minimum, unfilled), {}, {}, {})
        # A pod that names its node gets its group admitted, however large. If it cannot start, it keeps nobody out.
        to_come = {} if less(minimum, self._cluster_size) else unfilled
        if not app.live or app.live + app.count(Status.SUCCEEDED) < app.minimum:
            lapses_at = app.row.admitted_at + PATIENCE_S
            if lapses_at <= self._now or (row.started_at is not None and not app.live):
                return _Booking(*whose, less(minimum, unfilled), {}, {}, {})
            self._lapsing[app.key], self.next_lapse = lapses_at, min(self.next_lapse, lapses_at)
            created = (task for task in app.tasks.values() if task.status is not Status.DISCOUNTED)
            uncreated = less(minimum, total_of(task.shape.requests for task in created))
        elif app.live < app.minimum:
            # The members that have succeeded do not come back for their room.
            return _Booking(*whose, less(minimum, unfilled), {}, {}, {})
        elif row.wait and not _is_its_turn_next(row.wait):
            return _Booking(*whose, less(minimum, unfilled), {}, {}, unfilled)
        return _Booking(*whose, minimum, to_come, uncreated, {})

    def _count(self, booking: _Booking, sign: int) -> None:
        for queue in booking.queue.lineage:
            self.booked.add(queue, booking.priority, booking.booked, sign)
            self.unfilled.add(queue, booking.priority, booking.unfilled, sign)
        self.uncreated.add(booking.namespace, 0, booking.uncreated, sign)
        add(self.stuck, booking.stuck, sign)


def _is_its_turn_next(wait: Wait) -> bool:
    """Whether a group waits only for its last pods, or for the very quota that it has booked."""
    if wait.code is Code.QUEUE_MAXIMUM:
        return not (wait.also or wait.asks_too_much)
    return wait.code is Code.GANG_INCOMPLETE


class Standing(Index):
    """What each queue's own tasks use, by priority."""

    statuses = STANDING

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.used = Tally()

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        self.used.add(usage.queue, usage.priority, usage.shape.requests, sign)


class Intake(Index):
    """What the enqueue action has admitted so far in this run. Queue orders count it, so that queues take turns."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.admitted: dict[Queue, Resources] = {}

    def use_of(self, queue: Queue) -> Resources:
        return total_of((queue.staying, self.admitted[queue])) if queue in self.admitted else queue.staying
