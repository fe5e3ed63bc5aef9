"""Times and topics at which to look at something again. None is stored: a new leader looks at everything."""

import heapq
from collections.abc import Hashable, Iterable
from itertools import count
from math import inf
from typing import Generic, TypeVar

from pgsched.model.cluster import Topic

Key = TypeVar("Key", bound=Hashable)


class Alarms(Generic[Key]):
    """Each key has at most one time, the earliest asked for, and any number of topics."""

    def __init__(self) -> None:
        self._times: dict[Key, tuple[float, int, Key]] = {}
        """An entry in the heap counts only if it is the one here."""
        self._heap: list[tuple[float, int, Key]] = []
        self._serial = count()
        self._topics: dict[Key, set[Topic]] = {}
        self._listeners: dict[Topic, dict[Key, None]] = {}

    def at(self, key: Key, when: float) -> None:
        if when < self._times.get(key, (inf,))[0]:
            self._times[key] = entry = when, next(self._serial), key
            heapq.heappush(self._heap, entry)
            if len(self._heap) > 2 * len(self._times) + 1024:
                self._heap = sorted(self._times.values())

    def on(self, key: Key, topic: Topic) -> None:
        self._topics.setdefault(key, set()).add(topic)
        self._listeners.setdefault(topic, {})[key] = None

    def cancel(self, key: Key) -> None:
        self._times.pop(key, None)
        for topic in self._topics.pop(key, ()):
            listeners = self._listeners[topic]
            del listeners[key]
            if not listeners:
                del self._listeners[topic]

    def ringing(self, now: float, topics: Iterable[Topic]) -> list[Key]:
        """The keys whose time has come, which it then no longer has, and those that listen to these topics."""
        if not (self._heap or self._listeners):
            return []
        keys: dict[Key, None] = {}
        while (when := self.next_time()) is not None and when <= now:
            key = heapq.heappop(self._heap)[2]
            del self._times[key]
            keys[key] = None
        if listeners := self._listeners:
            for topic in topics:
                if topic in listeners:
                    keys |= listeners[topic]
        return list(keys)

    def next_time(self) -> float | None:
        heap = self._heap
        while heap and self._times.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None
