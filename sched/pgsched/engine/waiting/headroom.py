"""Autoscalers add nodes for every pod that lacks one, so only those that a queue would let run say that they do."""

from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import TaskRow
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait, shortages

BEHIND_OTHERS = "counting the pods that already wait for a node"
_WANT_NODES = (Code.NO_NODE, Code.GANG_NO_ROOM, Code.TOPOLOGY)


class Headroom(Index):
    kinds = (TaskRow,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._wanted: dict[str, Resources] = {}
        """By queue: the requests of the tasks in its subtree that say that they lack a node."""
        self._counted: dict[str, tuple[Queue, Resources]] = {}
        self._behind: dict[str, dict[str, Wait]] = {}
        """By the queue in the way: the tasks that would say so, and what."""

    def record_changed(self, old: TaskRow | None, new: TaskRow | None) -> None:
        if old and old.wait:
            if counted := self._counted.pop(old.key, None):
                self._count(*counted, -1)
            elif old.wait.detail == BEHIND_OTHERS:
                del self._behind[old.wait.subject][old.key]
                if not self._behind[old.wait.subject]:
                    del self._behind[old.wait.subject]
        if new and (wait := new.wait):
            if wait.detail == BEHIND_OTHERS:
                self._behind.setdefault(wait.subject, {})[new.key] = wait.also[0]
            elif wait.code in _WANT_NODES and (charge := self.model.tasks[new.key].charge) and charge.queue:
                self._counted[new.key] = charge.queue, charge.shape.requests
                self._count(charge.queue, charge.shape.requests, 1)

    def reconsidered(self, task: Task, wait: Wait) -> Wait:
        """The wait to tell a task. A gang's members all lack room together, or none does."""
        if wait.code is not Code.NO_NODE or task.uid in self._counted or task.app.queue is None:
            return wait
        for queue in task.app.queue.lineage:
            if (maximum := queue.spec.maximum) and (wanted := self._wanted.get(queue.path)):
                used = total_of((queue.allocated, wanted))
                if short := shortages(task.shape.requests, used, maximum):
                    return Wait(Code.QUEUE_MAXIMUM, queue.path, BEHIND_OTHERS, short, also=(wait,))
        return wait

    def next_in(self, path: str) -> tuple[Task, Wait] | None:
        """The first task held back by a queue, if that queue no longer holds it."""
        for uid, wait in self._behind.get(path, {}).items():
            task = self.model.tasks[uid]
            return (task, wait) if self.reconsidered(task, wait).subject != path else None
        return None

    def queues(self) -> list[str]:
        return list(self._behind)

    def _count(self, leaf: Queue, requests: Resources, sign: int) -> None:
        for queue in leaf.lineage:
            add(self._wanted.setdefault(queue.path, {}), requests, sign)
            if not self._wanted[queue.path]:
                del self._wanted[queue.path]
