"""Evicts as YuniKorn does: for a DaemonSet's pod on its node, and for a queue that is under its guarantee."""

import numpy as np

from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.victims import Running
from pgsched.engine.plugin import PreemptionRequest
from pgsched.integrations.yunikorn import preemption_rules as laws
from pgsched.model.apps import App
from pgsched.model.tasks import Task
from pgsched.model.waits import Code

_POLL_S = 15
"""Guarantees come into reach without any room being freed for the preemptor, so nothing would wake it."""


class ForDaemonSet(EvictionRule):
    NAME = "daemonset"

    def applies_to(self, app: App) -> bool:
        return laws.governs(self.model, app.row.dialect) and any(task.pod.daemon for task in app.pending.values())

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        limit = self.session.hooks.allocatable(preemptor.app, preemptor.requests)
        return preemptor.tasks[0].pod.daemon and limit is None

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        self.session.poll_after(_POLL_S)
        rows = np.flatnonzero(self.session.fit.allowed(preemptor.tasks[0].shape))
        residents = (task for row in rows for task in self.model.nodes.tasks[row].values())
        return [task for task in residents if laws.subject(self.model, task) and task.priority <= preemptor.priority]


class ForGuarantee(EvictionRule):
    NAME = laws.GUARANTEE

    def applies_to(self, app: App) -> bool:
        lineage = app.queue.lineage if app.queue else ()
        return laws.governs(self.model, app.row.dialect) and any(queue.spec.guaranteed for queue in lineage)

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        session, queue = self.session, preemptor.app.queue
        assert queue
        if preemptor.tasks[0].pod.daemon:
            return False
        due = max(task.pod.created_at for task in preemptor.tasks) + queue.spec.preemption_delay_s
        if due > session.now:
            session.retry_at(due)
            return False
        session.poll_after(_POLL_S)
        if not laws.within_guarantee(self.model, queue, preemptor.requests):
            return False
        limit = session.hooks.allocatable(preemptor.app, preemptor.requests)
        return limit is None or all(each.code is Code.QUEUE_MAXIMUM for each in (limit, *limit.also))

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        model, own, requests = self.model, preemptor.app.queue, preemptor.requests
        assert own
        found: list[Task] = []
        holders = laws.guarantors(own, requests).values()
        for queue in laws.givers(laws.fence(own, requests)):
            # Taking from under the same guarantee brings it no nearer, and the loser could take it back.
            if all(holder in queue.lineage for holder in holders):
                continue
            above = laws.apart(queue, own)
            if not laws.can_spare(model, above, dict.fromkeys(requests, 1), preemptor):
                continue
            highest = laws.priority_beyond(laws.apart(own, queue), preemptor.priority)
            lower = {each for each in queue.priorities if laws.priority_beyond(above, each) <= highest}
            tasks = model.index(Running).by_queue[queue] if lower else ()
            found += (task for task in tasks if task.priority in lower and laws.subject(model, task))
        return found


RULES = ForDaemonSet, ForGuarantee
