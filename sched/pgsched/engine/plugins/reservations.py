"""Keeps reserved room from the pods that would delay its holder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.framework.replacements import has_begun
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, Ruling, SortKey
from pgsched.engine.plugins.shortest_first import ShortestFirst
from pgsched.engine.queue.equivalence import EquivalenceClass
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.reservation.fairness import Siblings, busy_weights
from pgsched.engine.reservation.manager import ReservationManager
from pgsched.engine.reservation.quota import shares_limit
from pgsched.engine.reservation.reserved_room import ReservedRoom
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA
from pgsched.model.nodes import Mask, Scores
from pgsched.model.tasks import Task
from pgsched.model.waits import RESERVED, Wait

_LAST_RESORT = -1e6


class Reservations(Plugin):
    """The reserve action makes reservations. Without it there are none."""

    ALWAYS = True
    ARGUMENTS = {"afterSeconds": float, "patienceSeconds": float, "maxReservations": int}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.after_s: float = max(arguments.get("afterSeconds", 60), 0)
        self.most: int = arguments.get("maxReservations", 3)
        self.manager = ReservationManager(session, max(arguments.get("patienceSeconds", 3600), 1))
        self._closed: dict[object, tuple[ReservedRoom, ...]] = {}
        session.component(SchedulingQueue).unschedulable.reserved_against = self._against

    def open(self) -> None:
        """Before anything is placed, so that room which has just been freed can still be reserved."""
        self._closed.clear()
        if self.manager.rows:
            self.manager.review()

    def target_job(self, apps: Sequence[App]) -> App | None:
        """Given each queue's first: by priority, then those of queues below their shares, then the oldest."""

        weights = cache(busy_weights)

        def desert(app: App) -> SortKey:
            assert app.queue
            levels = app.queue.lineage[:-1]
            has_share = any(
                Siblings(self.model, each, weights(each.parent)).reached(each.allocated, each.pending)
                for each in levels
            )
            return -self.session.priority(app), -app.queue.spec.priority, has_share, app.row.created_at, app.key

        return min(apps, key=desert, default=None)

    def bears_on(self, task: Task) -> bool:
        return bool(self.manager.in_force)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        rulings, size = [], self.model.nodes.size
        for key, reserved, binding in self._facing(task):
            if binding and reserved.start_by is not None:
                self.session.retry_within(reserved.start_by - self.session.now)
            if binding and (limit := self._quota_taken(reserved, task)):
                topics = ((QUOTA, limit.subject),)
                rulings.append(Ruling(RESERVED, np.ones(size, np.bool_), key, topics, personal=False))
            elif binding and reserved.room:
                excluded = np.zeros(size, np.bool_)
                excluded[reserved.delayed_on(task.shape)] = True
                rulings.append(Ruling(RESERVED, excluded, key, personal=False))
        return rulings

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """A pod that may take reserved room does so only if it can go nowhere else."""
        scores = None
        for _, reserved, binding in self._facing(task):
            if not binding:
                scores = np.zeros(len(feasible)) if scores is None else scores
                scores[reserved.delayed_on(task.shape)] = _LAST_RESORT
        return scores

    def _facing(self, task: Task) -> Iterator[tuple[str, ReservedRoom, bool]]:
        """The reservations that a task could delay, and whether each keeps it out."""
        if not self.manager.in_force:
            return
        app, senior = task.app, False
        # A gang that has begun must be completed, and a daemon has only one node to go to.
        excused = task.pod.daemon or has_begun(app)
        is_idle = spent_for(self.model, app, task.shape.requests)
        for key, reserved in self.manager.in_force.items():
            need = reserved.need
            if need.app is app and (not need.pod_uid or task.shape is need.parts[0].shape):
                senior = True
            elif not reserved.ends_in_time(task):
                yield key, reserved, not (senior or excused or (not is_idle and self._yields(key, app, task.priority)))

    def _against(self, sleepers: EquivalenceClass) -> tuple[ReservedRoom, ...]:
        """Those whose nodes are closed to a class's pods, unless these end in time."""
        in_force, app = self.manager.in_force, sleepers.head()[1]
        if not in_force or sleepers.daemon or has_begun(app):
            return ()
        passed = tuple(holder for holder in in_force if self._goes_before(holder, app, sleepers.priority))
        key = app if app.key in in_force else sleepers.queue, sleepers.priority, passed
        if key not in self._closed:
            seniors = takewhile(lambda each: each[1].need.app is not app, in_force.items())
            closed = (
                each for holder, each in seniors if each.room and not self._yields(holder, app, sleepers.priority)
            )
            self._closed[key] = tuple(closed)
        return self._closed[key]

    def _yields(self, key: str, app: App, priority: int) -> bool:
        row = self.manager.rows[key]
        owed = row.yields_to and app.queue and any(queue.path in row.yields_to for queue in app.queue.lineage)
        holder = self.manager.in_force[key].need.app
        outranks = priority > row.priority and not (holder.queue is app.queue and holder.row.top)
        return bool(owed) or outranks or self._goes_before(key, app, priority)

    def _goes_before(self, key: str, app: App, priority: int) -> bool:
        """Otherwise a long job that took a reservation in a quiet minute would hold up all the short ones after it."""
        order, need = self.session.hooks.plugins.get("shortest-first"), self.manager.in_force[key].need
        if app.queue is need.app.queue and (app.row.top or need.app.row.top):
            return app.row.top > need.app.row.top
        is_peer = app.queue is need.app.queue and priority == need.priority
        return is_peer and isinstance(order, ShortestFirst) and order.overtakes(app, need.app)

    def _quota_taken(self, reserved: ReservedRoom, task: Task) -> Wait | None:
        """The room would be of no use if the holder's queue had meanwhile filled its maximum elsewhere."""
        app, holder = task.app, reserved.need.app
        # Holds are checked before reservations are reviewed, so the holder may have gone.
        if not (holder.queue and any(queue.spec.maximum or queue.spec.limits for queue in holder.queue.lineage)):
            return None
        asked = {name: amount + reserved.quota.get(name, 0) for name, amount in task.shape.requests.items()}
        wait = self.session.hooks.allocatable(holder, asked)
        limits = (wait, *wait.also) if wait else ()
        return next((each for each in limits if shares_limit(self.session, each, app)), None)


PLUGIN = Reservations
