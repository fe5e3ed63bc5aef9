"""Spares a pod until it has run for the longest `minRunTime` of its queue and those above. Not one in idle room."""

from pgsched.engine.framework.over_budget import runs_idle
from pgsched.engine.plugin import Plugin, PreemptionRequest
from pgsched.model.cluster import Model
from pgsched.model.tasks import Task


def spared_until(model: Model, task: Task) -> float:
    allocation, queue = task.allocation, task.app.queue
    seconds = max(each.spec.min_run_time_s for each in queue.lineage) if queue else 0
    if not (seconds and allocation and task.pod.node) or runs_idle(model, task):
        return 0
    return (allocation.bound_at or allocation.decided_at) + seconds


class MinRunTime(Plugin):
    ALWAYS = True

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        if (until := spared_until(self.model, victim)) <= self.session.now:
            return False
        self.session.retry_at(until)
        return True


PLUGIN = MinRunTime
