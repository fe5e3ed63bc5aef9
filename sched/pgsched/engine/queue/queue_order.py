"""Which queue is next: the best child at each level of the tree."""

import heapq
from itertools import count

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import SortKey
from pgsched.model.queues import Queue

_Entry = tuple[SortKey, int, Queue]

_ALWAYS_EXACT = 1000
"""With more queues than this at work, all their keys are made anew only after a quarter as many turns."""


class _Children:
    __slots__ = ("entries", "heap", "unkeyed")

    def __init__(self) -> None:
        self.entries: dict[Queue, _Entry | None] = {}
        """An entry in the heap counts only if it is the one here."""
        self.heap: list[_Entry] = []
        self.unkeyed: dict[Queue, None] = {}


class QueueOrder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._children: dict[Queue, _Children] = {}
        self._serial = count()
        self._size = self._turns = 0

    def add(self, queue: Queue) -> None:
        while parent := queue.parent:
            siblings = self._children.get(parent) or self._children.setdefault(parent, _Children())
            if queue in siblings.entries:
                return
            siblings.entries[queue] = siblings.unkeyed[queue] = None
            self._size += 1
            queue = parent

    def remove(self, queue: Queue) -> None:
        """For one that has no children here."""
        assert queue.parent
        siblings = self._children[queue.parent]
        del siblings.entries[queue]
        siblings.unkeyed.pop(queue, None)
        self._size -= 1
        if not siblings.entries:
            del self._children[queue.parent]

    def best_child(self, parent: Queue) -> Queue | None:
        if (children := self._children.get(parent)) is None:
            return None
        if len(children.entries) == 1:
            return next(iter(children.entries))
        heap = children.heap
        for queue in children.unkeyed:
            children.entries[queue] = entry = self._key(queue), next(self._serial), queue
            heapq.heappush(heap, entry)
        children.unkeyed.clear()
        while children.entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][2]

    def served(self, queue: Queue) -> None:
        """Its key, and those of its ancestors, may have changed."""
        self._turns += 1
        if not self.session.hooks.queue_order_is_local:
            self._forget_keys()
        for each in queue.lineage[:-1]:
            if (siblings := self._children.get(each.parent or each)) and siblings.entries.get(each):
                siblings.entries[each] = siblings.unkeyed[each] = None

    def refresh(self) -> None:
        """At the start of a cycle, when any key may have changed."""
        if self._size <= _ALWAYS_EXACT or 4 * self._turns >= self._size:
            self._forget_keys()

    def _forget_keys(self) -> None:
        self._turns = 0
        for children in self._children.values():
            children.entries, children.unkeyed = dict.fromkeys(children.entries), dict.fromkeys(children.entries)
            children.heap = []

    def _key(self, queue: Queue) -> SortKey:
        self.session.budget.spent += 0.25
        try:
            return False, *self.session.hooks.queue_key(queue)
        except Exception as error:
            self.session.blame(error)
            return True, queue.path
