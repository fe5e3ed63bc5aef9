"""The sleeping classes that freed room or quota may help. Each is looked at only when its turn has come."""

import heapq
from collections.abc import Callable, Iterable
from itertools import count

from pgsched.engine.queue.equivalence import EquivalenceClass, Order
from pgsched.model.apps import App
from pgsched.model.queues import Queue

Chooser = Callable[[EquivalenceClass], tuple[Order, App] | None]
"""The first member of a class that is worth a try as things stand."""


class Offers:
    def __init__(self, choose: Chooser, taken: Callable[[App, EquivalenceClass], None]) -> None:
        self._choose, self._taken = choose, taken
        self.new_queues: dict[Queue, None] = {}
        """The active queue takes them out."""
        self._unsorted: dict[Queue, dict[EquivalenceClass, None]] = {}
        self._heaps: dict[Queue, list[tuple[Order, int, EquivalenceClass]]] = {}
        self._serial = count()

    def __bool__(self) -> bool:
        return bool(self._unsorted or self._heaps)

    def __contains__(self, queue: Queue) -> bool:
        return queue in self._unsorted or queue in self._heaps

    def add(self, queue: Queue, classes: Iterable[EquivalenceClass]) -> None:
        self.new_queues[queue] = None
        self._unsorted.setdefault(queue, {}).update(dict.fromkeys(classes))

    def take(self, queue: Queue, before: Order | None) -> App | None:
        """The first of a queue's sleeping apps that is worth a try, if it comes before this."""
        if queue in self._unsorted:
            chosen = ((self._choose(each), each) for each in self._unsorted.pop(queue) if each.members)
            entries = [(found[0], next(self._serial), each) for found, each in chosen if found]
            heapq.heapify(entries := entries + self._heaps.get(queue, []))
            self._heaps[queue] = entries
        heap = self._heaps.get(queue, [])
        while heap and (before is None or heap[0][0] < before):
            order, _, sleepers = heapq.heappop(heap)
            # Others may have taken the room since.
            if found := self._choose(sleepers) if sleepers.members else None:
                if found[0] <= order:
                    self._taken(found[1], sleepers)
                    return found[1]
                heapq.heappush(heap, (found[0], next(self._serial), sleepers))
        if not heap:
            self._heaps.pop(queue, None)
        return None
