"""Evicts from other queues, to restore a share."""

from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.victims import Running, evictable
from pgsched.engine.plugin import RECLAIM, PreemptionRequest, Vote
from pgsched.model.apps import App
from pgsched.model.tasks import Task

_POLL_S = 15
"""Another queue can go over its share without any room being freed, so nothing would wake the preemptor."""


class Reclaim(EvictionRule):
    NAME = RECLAIM

    def applies_to(self, app: App) -> bool:
        return self.model.rules(app.row.dialect).reclaim == "shares"

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        assert preemptor.app.queue
        if self.session.hooks.overused(preemptor.app.queue) or not self.session.hooks.preemptive(preemptor):
            return False
        self.session.poll_after(_POLL_S)
        return True

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        hooks, rules, by_queue = self.session.hooks, self.model.rules, self.model.index(Running).by_queue
        self.session.budget.spent += len(by_queue) / 4
        return [
            task
            for queue, tasks in by_queue.items()
            if queue is not preemptor.app.queue and all(each.spec.reclaimable for each in queue.lineage)
            if hooks.gives_way(preemptor, queue) is Vote.PERMIT
            for task in tasks
            if (its := rules(task.app.row.dialect)).reclaim == "shares" and not its.on_hold and evictable(task)
        ]


RULES = (Reclaim,)
