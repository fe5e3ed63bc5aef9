"""Higher priority goes first, and may evict lower."""

from collections.abc import Sequence

from pgsched.engine.plugin import PREEMPT, Plugin, PreemptionRequest, SortKey, Vote
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.tasks import Task


def _own_priority(task: Task) -> int:
    given = task.member.task_priority
    return task.pod.priority if given is None else given


class Priority(Plugin):
    def job_order(self, app: App) -> SortKey:
        return -self.session.priority(app)

    def task_order(self, task: Task) -> SortKey:
        return -_own_priority(task)

    def job_starving(self, app: App) -> bool:
        return bool(app.pending)

    def gives_way(self, preemptor: PreemptionRequest, queue: Queue) -> Vote:
        """Saves looking at a queue's every task when none is lower and no other tier could choose an equal."""
        if preemptor.rule != PREEMPT or min(queue.priorities, default=preemptor.priority) < preemptor.priority:
            return Vote.ABSTAIN
        tiers = self.session.hooks.tiers["preemptable"]
        decisive = all(any(each.plugin is self for each in tier) for tier in tiers)
        within = preemptor.app.allocated and self.model.rules(preemptor.app.row.dialect).preempt_within_app
        return Vote.REJECT if decisive and not within else Vote.ABSTAIN

    def preemptable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> list[Task]:
        priority, own = preemptor.priority, min(map(_own_priority, preemptor.tasks))
        return [
            task
            for task in candidates
            if (_own_priority(task) < own if task.app is preemptor.app else task.priority < priority)
        ]


PLUGIN = Priority
