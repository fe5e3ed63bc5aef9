"""Autoscalers add nodes for every pod that lacks one, so only those that a queue would let run say that they do."""

from collections.abc import Iterator

from pgsched.engine.queueing.usage import Usage
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import AppRow, TaskRow
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait, shortages

BEHIND_OTHERS = "counting the pods that already wait for a node"
_WANT_NODES = (Code.NO_NODE, Code.GANG_NO_ROOM, Code.TOPOLOGY)

Line = tuple[str, bool]
"""A queue's path, and whether its pods have a user. A namespace's limit on a Queue object holds only those."""


class Headroom(Index):
    kinds = (TaskRow,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._wanted: dict[Line, Resources] = {}
        """The requests of the tasks in a queue's subtree that say that they lack a node."""
        self._counted: dict[str, tuple[Queue, bool, Resources]] = {}
        self._behind: dict[Line, dict[str, Wait]] = {}
        """By the queue in the way: the tasks that would say so, and what."""

    def record_changed(self, old: TaskRow | None, new: TaskRow | None) -> None:
        if old and old.wait:
            if counted := self._counted.pop(old.key, None):
                self._count(*counted, -1)
            elif old.wait.detail == BEHIND_OTHERS:
                for line in ((old.wait.subject, False), (old.wait.subject, True)):
                    if self._behind.get(line, {}).pop(old.key, None) and not self._behind[line]:
                        del self._behind[line]
        if new and (wait := new.wait):
            charge = self.model.tasks[new.key].charge
            has_user = bool(charge and charge.user)
            if wait.detail == BEHIND_OTHERS:
                self._behind.setdefault((wait.subject, has_user), {})[new.key] = wait.also[0]
            elif wait.code in _WANT_NODES and charge and charge.queue:
                self._counted[new.key] = counted = charge.queue, has_user, charge.shape.requests
                self._count(*counted, 1)

    def reconsidered(self, task: Task, wait: Wait) -> Wait:
        """The wait to tell a task. A gang's members all lack room together, or none does."""
        if wait.code is not Code.NO_NODE or task.uid in self._counted or task.app.queue is None:
            return wait
        for path, maximum, used in self._bounds(task.app.queue, task.app.row):
            if short := shortages(task.shape.requests, used, maximum):
                return Wait(Code.QUEUE_MAXIMUM, path, BEHIND_OTHERS, short, also=(wait,))
        return wait

    def next_in(self, line: Line) -> tuple[Task, Wait] | None:
        """The first task held back by a queue, if that queue no longer holds it."""
        for uid, wait in self._behind.get(line, {}).items():
            task = self.model.tasks[uid]
            return (task, wait) if self.reconsidered(task, wait).subject != line[0] else None
        return None

    def queues(self) -> list[Line]:
        return list(self._behind)

    def _bounds(self, leaf: Queue, row: AppRow) -> Iterator[tuple[str, Resources, Resources]]:
        """Each maximum under which pods wait for nodes: its queue, itself, and its use if they had them."""
        for queue in leaf.lineage:
            if maximum := queue.spec.maximum:
                wanted = [self._wanted.get((queue.path, has_user), {}) for has_user in (False, True)]
                if any(wanted):
                    yield queue.path, maximum, total_of((queue.allocated, *wanted))
        if leaf.spec.limits and (own := self._wanted.get((leaf.path, True))):
            usage = self.model.index(Usage)
            for account, limit in usage.limits(row):
                if not (limit.users or limit.groups):
                    yield leaf.path, limit.maximum, total_of((usage.resources(account), own))

    def _count(self, leaf: Queue, has_user: bool, requests: Resources, sign: int) -> None:
        for queue in leaf.lineage:
            add(self._wanted.setdefault(line := (queue.path, has_user), {}), requests, sign)
            if not self._wanted[line]:
                del self._wanted[line]
