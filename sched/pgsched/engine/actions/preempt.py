"""Evicts within a queue, for a higher priority or whatever else the plugins allow."""

from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.victims import Running, evictable, without_whole_gangs
from pgsched.engine.plugin import PREEMPT, PreemptionRequest, Vote
from pgsched.model.apps import App
from pgsched.model.tasks import Task


class Preempt(EvictionRule):
    NAME = PREEMPT

    def applies_to(self, app: App) -> bool:
        return self.model.rules(app.row.dialect).preempt and bool(app.queue and app.queue.priorities)

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        return self.session.hooks.job_starving(preemptor.app)

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        rules, queue, priority = self.model.rules, preemptor.app.queue, preemptor.priority
        assert queue
        ours = rules(preemptor.app.row.dialect)
        highest = priority if ours.preempt_equals else priority - 1
        if min(queue.priorities, default=highest + 1) > highest:
            return []
        if self.session.hooks.gives_way(preemptor, queue) is Vote.REJECT:
            return []
        own = ours.preempt_within_app and preemptor.app.lacks_room() is None
        requestless = all(task.shape.requestless for task in preemptor.tasks)
        found = [
            task
            for task in self.model.index(Running).by_queue[queue]
            if task.priority <= highest and (own or task.app is not preemptor.app) and evictable(task)
            if (its := rules(task.app.row.dialect)).preempt and not its.on_hold
            if task.shape.requestless or not requestless
        ]
        if not preemptor.whole_gangs:
            return found
        # A gang that went whole for an equal would come back and take its place again.
        equals = [task for task in found if task.priority == priority and task.app is not preemptor.app]
        lower = [task for task in found if task.priority < priority or task.app is preemptor.app]
        return lower + without_whole_gangs(self.model, equals)


RULES = (Preempt,)
