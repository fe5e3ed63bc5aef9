"""An app's pending tasks, in order and in batches of equals, so that a turn does not cost as much as there are."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.shapes import Shape
from pgsched.model.tasks import PENDING, QueueUsage, Task
from pgsched.model.waits import Wait

BatchKey = tuple[Shape, str, int]
"""Shape, role and priority."""
Order = Callable[[Task], SortKey]
"""Its keys are tuples that end in the task's UID."""

_WORTH_KEEPING = 8
_traits = attrgetter("labels", "claims", "member", "grace_s")


def batch_key(task: Task) -> BatchKey:
    usage = task.queue_usage
    assert usage
    return usage.shape, usage.role, usage.priority


class _Ranked:
    """Some tasks, sorted only as far as it takes to know the first."""

    __slots__ = ("_heap", "_unsorted", "tasks")

    def __init__(self, tasks: dict[str, Task]) -> None:
        self.tasks = tasks
        self._unsorted = dict(tasks)
        self._heap: list[tuple[Any, ...]] = []

    def first(self, order: Order) -> Task:
        tasks, heap = self.tasks, self._heap
        if len(tasks) == 1:
            return next(iter(tasks.values()))
        if self._unsorted:
            if len(heap) > 2 * len(tasks):
                heap.clear()
                self._unsorted = dict(tasks)
            for entry in [order(task) for task in self._unsorted.values()]:
                heapq.heappush(heap, entry)
            self._unsorted = {}
        while (first := tasks.get(heap[0][-1])) is None:
            heapq.heappop(heap)
        return first


class Batch(_Ranked):
    __slots__ = ("key", "told", "untold")

    def __init__(self, key: BatchKey) -> None:
        super().__init__({})
        self.key = key
        self.told: tuple[Wait, float] | None = None
        """What its tasks were last told, and when."""
        self.untold: dict[str, Task] = {}

    def add(self, task: Task) -> None:
        self.tasks[task.uid] = self.untold[task.uid] = self._unsorted[task.uid] = task

    def remove(self, uid: str) -> None:
        del self.tasks[uid]
        self.untold.pop(uid, None)
        self._unsorted.pop(uid, None)


class AppTasks(_Ranked):
    """All of an app's pending tasks."""

    __slots__ = ("priorities", "requestless")

    def __init__(self, app: App) -> None:
        super().__init__(app.pending)
        self.priorities = dict(Counter([task.priority for task in app.pending.values()]))
        """How many have each."""
        self.requestless = sum([task.shape.requestless for task in app.pending.values()])

    def count(self, task: Task, usage: QueueUsage, sign: int) -> None:
        self.requestless += sign * usage.shape.requestless
        if count := self.priorities.get(usage.priority, 0) + sign:
            self.priorities[usage.priority] = count
        else:
            del self.priorities[usage.priority]
        if sign > 0:
            self._unsorted[task.uid] = task
        else:
            self._unsorted.pop(task.uid, None)


class PendingTasks(Index):
    """An app's lineup and batches are made when they are first asked for, and are live until `trim`."""

    statuses = (PENDING,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._by_app: dict[App, AppTasks] = {}
        self._batches: dict[App, dict[BatchKey, Batch]] = {}

    def of(self, app: App) -> AppTasks:
        """For an app with pending tasks."""
        return self._by_app.get(app) or self._by_app.setdefault(app, AppTasks(app))

    def batches(self, app: App) -> dict[BatchKey, Batch]:
        batches = self._batches.get(app)
        if batches is None:
            batches = self._batches[app] = {}
            for task in app.pending.values():
                key = batch_key(task)
                (batches.get(key) or batches.setdefault(key, Batch(key))).add(task)
        return batches

    def placeable(self, app: App) -> list[Batch]:
        """Its batches, but for those of subgroups that have yet to be started."""
        return [batch for (_, role, _), batch in self.batches(app).items() if app.may_place(role)]

    def first_of_peers(self, app: App, order: Order) -> Task | None:
        """Its first pending task, if they all have one priority and all ask for something."""
        if len(app.pending) == 1:
            (task,) = app.pending.values()
            return None if task.shape.requestless else task
        of = self.of(app)
        return None if of.requestless or len(of.priorities) > 1 else of.first(order)

    def trim(self, app: App) -> None:
        if len(app.pending) < _WORTH_KEEPING:
            self._by_app.pop(app, None)
            self._batches.pop(app, None)

    def clear(self) -> None:
        self._by_app.clear()
        self._batches.clear()

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        app = usage.app
        if of := self._by_app.get(app):
            of.count(task, usage, sign)
            if not app.pending:
                del self._by_app[app]
        if (batches := self._batches.get(app)) is not None:
            key = usage.shape, usage.role, usage.priority
            if sign > 0:
                (batches.get(key) or batches.setdefault(key, Batch(key))).add(task)
                return
            batches[key].remove(task.uid)
            if not batches[key].tasks:
                del batches[key]
                if not batches:
                    del self._batches[app]


class Cursor:
    """Walks pending tasks in order. When one is turned down, so are those that would surely fare the same."""

    __slots__ = ("_order", "_tasks", "batch_waits", "head", "task_waits")

    def __init__(self, batches: Iterable[Batch], order: Order) -> None:
        self._order = order
        self.batch_waits: dict[BatchKey, Wait] = {}
        self.task_waits: dict[str, Wait] = {}
        walks = [self._walk(batch) for batch in batches]
        self._tasks = walks[0] if len(walks) == 1 else heapq.merge(*walks, key=order)
        self.head = next(self._tasks, None)

    def advance(self) -> None:
        """The head has been given room."""
        self.head = next(self._tasks, None)

    def turn_down(self, wait: Wait, personal: bool) -> None:
        assert self.head
        if personal:
            self.task_waits[self.head.uid] = wait
        else:
            self.batch_waits[batch_key(self.head)] = wait
        self.advance()

    def _walk(self, batch: Batch) -> Iterator[Task]:
        last: Task | None = None
        while batch.tasks and not (last and last.uid in batch.tasks):
            yield (last := batch.first(self._order))
        if not batch.tasks or batch.key in self.batch_waits:
            return
        for task in sorted((task for task in batch.tasks.values() if task is not last), key=self._order):
            if last and last.uid in self.task_waits and _alike(task, last):
                self.task_waits[task.uid] = self.task_waits[last.uid]
            elif task.uid in batch.tasks:
                yield (last := task)
                if batch.key in self.batch_waits:
                    return


def _alike(task: Task, other: Task) -> bool:
    pod, its = task.pod, other.pod
    refused = (task.row and task.row.refusals) or (other.row and other.row.refusals)
    return not refused and _traits(pod) == _traits(its)
