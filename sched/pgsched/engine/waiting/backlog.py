"""An app's pending tasks, in batches of equals, so that trying an app does not cost as much as it has tasks."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Charge, Status, Task
from pgsched.model.waits import Wait

BatchKey = tuple[Shape, str, int]
"""Shape, role and priority."""
Order = Callable[[Task], SortKey]

_WORTH_KEEPING = 8


def batch_key(task: Task) -> BatchKey:
    charge = task.charge
    assert charge
    return charge.shape, charge.role, charge.priority


class Batch:
    __slots__ = ("_heap", "_unsorted", "key", "tasks", "told", "untold")

    def __init__(self, key: BatchKey) -> None:
        self.key = key
        self.tasks: dict[str, Task] = {}
        self.told: tuple[Wait, float] | None = None
        """What its tasks were last told, and when."""
        self.untold: dict[str, Task] = {}
        self._unsorted: dict[str, Task] = {}
        self._heap: list[tuple[SortKey, str]] = []

    def add(self, task: Task) -> None:
        self.tasks[task.uid] = self.untold[task.uid] = self._unsorted[task.uid] = task

    def remove(self, uid: str) -> None:
        del self.tasks[uid]
        self.untold.pop(uid, None)
        self._unsorted.pop(uid, None)

    def first(self, order: Order) -> Task:
        if len(self.tasks) == 1:
            return next(iter(self.tasks.values()))
        if len(self._heap) > 2 * len(self.tasks):
            self._heap, self._unsorted = [], dict(self.tasks)
        for entry in [(order(task), uid) for uid, task in self._unsorted.items()]:
            heapq.heappush(self._heap, entry)
        self._unsorted.clear()
        while self._heap[0][1] not in self.tasks:
            heapq.heappop(self._heap)
        return self.tasks[self._heap[0][1]]


class Backlog(Index):
    statuses = (Status.PENDING,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._apps: dict[App, dict[BatchKey, Batch]] = {}

    def batches(self, app: App) -> dict[BatchKey, Batch]:
        """Live, until `trim`."""
        batches = self._apps.get(app)
        if batches is None:
            batches = self._apps[app] = {}
            for task in app.pending.values():
                key = batch_key(task)
                (batches.get(key) or batches.setdefault(key, Batch(key))).add(task)
        return batches

    def first_of_equals(self, app: App, order: Order) -> Task | None:
        """Its first pending task, if they are all of one batch."""
        if len(app.pending) == 1:
            (task,) = app.pending.values()
            return task
        batch, *others = self.batches(app).values()
        return None if others else batch.first(order)

    def trim(self, app: App) -> None:
        if len(app.pending) < _WORTH_KEEPING:
            self._apps.pop(app, None)

    def clear(self) -> None:
        self._apps.clear()

    def charge_changed(self, task: Task, charge: Charge, sign: int) -> None:
        if (batches := self._apps.get(charge.app)) is not None:
            key = charge.shape, charge.role, charge.priority
            if sign > 0:
                (batches.get(key) or batches.setdefault(key, Batch(key))).add(task)
                return
            batches[key].remove(task.uid)
            if not batches[key].tasks:
                del batches[key]
                if not batches:
                    del self._apps[charge.app]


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
    return not refused and pod.labels == its.labels and pod.claims == its.claims and pod.member == its.member
