"""Pods whose node has been deleted linger until Kubernetes collects them. They use nothing of a queue's share."""

import numpy as np

from pgsched.model.cluster import Index, Model
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, less
from pgsched.model.tasks import STANDING, QueueUsage, Task


class _Recharges(Index):
    """How often a pod on a deleted node has changed its queue, size or status. Kept only once there has been one."""

    statuses = STANDING
    count = 0

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if task.node_usage and not self.model.nodes.present[task.node_usage.row]:
            self.count += 1


class Stranded(Index):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._nodes_seen: object = None
        self._rows: list[int] = []
        self._pods_seen: object = None
        self._amounts: dict[Queue, Resources] = {}

    def use_of(self, queue: Queue) -> Resources:
        """What its pods that are not leaving use on the nodes that exist."""
        nodes = self.model.nodes
        if self._nodes_seen != (seen := (nodes.version, len(nodes.row_of))):
            self._nodes_seen, self._pods_seen = seen, None
            self._rows = [row for row in np.flatnonzero(~nodes.present).tolist() if nodes.names[row]]
        if not self._rows:
            return queue.staying
        pods = [len(nodes.tasks[row]) for row in self._rows], self.model.index(_Recharges).count
        if self._pods_seen != pods:
            self._pods_seen, self._amounts = pods, {}
            for usage in (task.queue_usage for row in self._rows for task in nodes.tasks[row].values()):
                if usage and usage.queue and usage.status in STANDING:
                    for each in usage.queue.lineage:
                        add(self._amounts.setdefault(each, {}), usage.shape.requests)
        return less(queue.staying, self._amounts.get(queue, {}))
