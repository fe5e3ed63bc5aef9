"""YuniKorn's order of queues, apps and victims, and its floor under each queue's guarantee."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, PreemptionRequest, SortKey
from pgsched.integrations.yunikorn import preemption_rules as laws
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import QueueRow
from pgsched.model.queues import Queue
from pgsched.model.resources import CPU, MEMORY, PODS, dominant_share
from pgsched.model.tasks import QueueUsage, Status, Task


class PendingPriorities(Index):
    """The priorities that wait in each queue's subtree, as its siblings see them."""

    kinds = (QueueRow,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._counts: dict[Queue, Counter[int]] = {}
        self._stale = True

    def highest(self, queue: Queue) -> int:
        if self._stale:
            self._counts, self._stale = {}, False
            for app in self.model.apps.values():
                for task in app.pending.values():
                    assert task.queue_usage
                    self.charge_changed(task, task.queue_usage, 1)
        return max(self._counts.get(queue, ()), default=queue.spec.priority_offset)

    def record_changed(self, old: QueueRow | None, new: QueueRow | None) -> None:
        before, after = (
            (row.spec.priority_offset, row.spec.priority_fence) if row else (0, False) for row in (old, new)
        )
        self._stale |= before != after

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if self._stale or usage.status is not Status.PENDING or usage.queue is None:
            return
        priority = usage.priority
        for queue in usage.queue.lineage[:-1]:
            priority = queue.spec.shown_priority(priority)
            counts = self._counts.get(queue) or self._counts.setdefault(queue, Counter())
            counts[priority] += sign
            if not counts[priority]:
                del counts[priority]
                if not counts:
                    del self._counts[queue]


class QueueTree(Plugin):
    """Its keys are equal for the apps and queues of other dialects, which leaves those to the plugins after it."""

    ARGUMENTS = {"dialects": list}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.dialects = arguments.get("dialects", ())
        self.priorities = self.model.index(PendingPriorities)
        self._shared_parents: set[Queue | None] = set()
        """Queue objects or queues of pgsched.yaml in use are among their children, so shares there go by weight."""

    def open(self) -> None:
        queues = self.model.queues.values()
        self._shared_parents = {each.parent for each in queues if (each.apps or each.pending) and _foreign(each)}

    def queue_order(self, queue: Queue) -> SortKey:
        priority = 0 if _foreign(queue) else -self.priorities.highest(queue)
        if queue.parent is None or queue.parent in self._shared_parents:
            return priority, 0, 0, 0
        share, pending = self._share(queue), queue.pending
        first = (priority, share) if queue.parent.spec.by_priority else (share, priority)
        return *first, -pending.get(CPU, 0), -pending.get(MEMORY, 0)

    def job_order(self, app: App) -> SortKey:
        row, queue = app.row, app.queue
        if queue is None or row.dialect not in self.dialects:
            return 0, 0, ""
        spec, priority = queue.spec, -self.session.priority(app)
        if spec.app_order == "fifo":
            own, last = row.created_at, app.key
        else:
            own, last = dominant_share(app.allocated, spec.guaranteed or self.model.nodes.total), ""
        return (priority, own, last) if spec.by_priority else (own, priority, last)

    def task_order(self, task: Task) -> SortKey:
        return -task.priority if task.app.row.dialect in self.dialects else 0

    def victim_order(self, task: Task) -> SortKey:
        row = task.app.row
        if row.dialect not in self.dialects:
            return False, 0
        return bool(row.originator and row.originator.uid == task.uid), -task.pod.created_at

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        if preemptor.rule != laws.GUARANTEE:
            return False
        assert preemptor.app.queue and victim.app.queue
        guarded = laws.apart(victim.app.queue, preemptor.app.queue)
        return not laws.can_spare(self.model, guarded, victim.shape.requests, preemptor)

    def _share(self, queue: Queue) -> float:
        """Each resource is measured against its guarantee or, without one, against the nearest maximum."""
        share = 0.0
        for name, used in queue.allocated.items():
            whole = queue.spec.guaranteed.get(name)
            if whole is None:
                limits = (each.spec.maximum[name] for each in queue.lineage if name in each.spec.maximum)
                whole = next(limits, None if name == PODS else self.model.nodes.total.get(name))
            if whole is not None:
                share = max(share, used / whole if whole else 1)
        return share


def _foreign(queue: Queue) -> bool:
    spec = queue.spec
    is_named = spec.in_settings or (bool(spec.object_name) and not spec.namespace)
    return is_named and not (spec.listed or spec.dynamic)


PLUGIN = QueueTree
