"""What happened in one simulated run."""

from array import array
from math import isnan, nan

from pgsched.model.cluster import Model
from pgsched.model.pods import Pod
from pgsched.model.resources import CPU, MEMORY, PODS, is_extended
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait
from pgsched.simulator.workload import Workload


class Log:
    def __init__(self, workload: Workload) -> None:
        size = len(workload.submissions)
        asked = {name for each in workload.submissions for name in workload.requests(each.pod)}
        self.resources = [*sorted(filter(is_extended, asked)), *(name for name in (CPU, MEMORY) if name in asked)]
        self.starts = array("d", [nan]) * size
        """When each submission first started."""
        self.queues = [""] * size
        self.obstacles: dict[int, Wait | str] = {}
        """For submissions that never started: their last wait, or why they were failed."""
        self.evictions = 0
        self.lost_s = 0.0
        """How long evicted pods had run, in all."""
        self.times = array("d")
        self.waiting = array("d")
        """With `used` and `offered`: what held from each of the times to the next."""
        self.used = {name: array("d") for name in self.resources}
        self.offered = {name: array("d") for name in self.resources}
        self.end = workload.start

    def started(self, index: int, now: float, queue: str) -> None:
        if isnan(self.starts[index]):
            self.starts[index], self.queues[index] = now, queue

    def left(self, index: int, task: Task) -> None:
        """The pod has ended, or the run has."""
        if not task.app.exists:
            return
        app = task.app.row
        self.queues[index] = app.queue
        if not task.pod.node and isnan(self.starts[index]) and (wait := (task.row and task.row.wait) or app.wait):
            self.obstacles.setdefault(index, wait)

    def evicted(self, pod: Pod, now: float) -> None:
        self.evictions += 1
        self.lost_s += now - (pod.started_at or now)

    def sample(self, now: float, model: Model) -> None:
        nodes = model.nodes
        self.times.append(now)
        self.waiting.append(model.root.pending.get(PODS, 0))
        for name in self.resources:
            self.used[name].append(nodes.total_used.get(name, 0))
            self.offered[name].append(nodes.total.get(name, 0))
