"""Dominant resource fairness among a queue's apps and, with enableHierarchy, among queues."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PREEMPT, RECLAIM, Plugin, PreemptionRequest, SortKey, Vote
from pgsched.engine.shares.hierarchy import Hierarchy
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, dominant_share, less, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Status, Task

_TOLERANCE = 1e-6


def _staying(app: App) -> Resources:
    if not app.count(Status.LEAVING):
        return app.allocated
    leaving = (task.shape.requests for task in app.tasks.values() if task.status is Status.LEAVING)
    return less(app.allocated, total_of(leaving))


def _unplaced(preemptor: PreemptionRequest) -> Resources:
    return total_of(task.shape.requests for task in preemptor.tasks if task.status is Status.PENDING)


class Drf(Plugin):
    ARGUMENTS: ClassVar[Mapping[str, type]] = {"enableHierarchy": bool}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._hierarchy = self.model.index(Hierarchy) if arguments.get("enableHierarchy") else None
        self.queue_order_is_local = self._hierarchy is None

    def job_order(self, app: App) -> SortKey:
        return dominant_share(app.allocated, self.model.nodes.total)

    def queue_order(self, queue: Queue) -> SortKey:
        return self._hierarchy.key(queue) if self._hierarchy else 0

    def preemptable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task]:
        gained, staying = self._gained(preemptor), cache(_staying)

        @cache
        def stays_ahead(app: App, shape: Shape) -> bool:
            return app is not preemptor.app and self._is_fair(gained, less(staying(app), shape.requests))

        return [task for task in candidates if stays_ahead(task.app, task.shape)]

    def gives_way(self, preemptor: PreemptionRequest, queue: Queue) -> Vote:
        if not self._reclaims(preemptor):
            return Vote.ABSTAIN
        return Vote.PERMIT if self._stays_ahead(preemptor, queue, {}) else Vote.REJECT

    def reclaimable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task] | None:
        """`gives_way` has chosen their queues, and `spares` says how many each may lose."""
        return candidates if self._reclaims(preemptor) else None

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        app, requests = victim.app, victim.shape.requests
        if self._reclaims(preemptor):
            assert app.queue
            foreign = self.model.rules(app.row.dialect).reclaim != "shares"
            return foreign or not self._stays_ahead(preemptor, app.queue, requests)
        if preemptor.rule != PREEMPT or app is preemptor.app or victim.priority < preemptor.priority:
            return False
        return not self._is_fair(self._gained(preemptor), less(_staying(app), requests))

    def _gained(self, preemptor: PreemptionRequest) -> Resources:
        return total_of((_staying(preemptor.app), _unplaced(preemptor)))

    def _is_fair(self, gained: Resources, left: Resources) -> bool:
        total = self.model.nodes.total
        return dominant_share(gained, total) <= dominant_share(left, total) * (1 + _TOLERANCE)

    def _reclaims(self, preemptor: PreemptionRequest) -> bool:
        by_shares = preemptor.rule == RECLAIM and self.model.rules(preemptor.app.row.dialect).reclaim == "shares"
        return by_shares and self._hierarchy is not None

    def _stays_ahead(self, preemptor: PreemptionRequest, queue: Queue, losing: Resources) -> bool:
        assert self._hierarchy and preemptor.app.queue
        gained, left = self._hierarchy.after(preemptor.app.queue, _unplaced(preemptor), queue, losing)
        return gained <= left * (1 + _TOLERANCE) and left > 0


PLUGIN = Drf
