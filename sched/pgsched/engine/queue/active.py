"""Whose turn it is: the best queue at each level of the tree, then that queue's best app."""

from __future__ import annotations

import heapq
from itertools import count
from typing import TYPE_CHECKING, Any

from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.tasks import PLACED

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_Entry = tuple[Any, ...]
"""The parts of a job's key, a ticket and the app. Flat, because nested tuples are compared twice."""


class _QueueKeys(dict[Queue, SortKey]):
    def __init__(self, session: Session) -> None:
        self.session = session

    def __missing__(self, queue: Queue) -> SortKey:
        try:
            key = False, self.session.hooks.queue_key(queue)
        except Exception as error:
            self.session.blame(error)
            key = True, queue.path
        self[queue] = key
        return key


class Agenda:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._tickets: dict[str, int] = {}
        """An entry counts only if it bears its app's latest ticket."""
        self._serial = count()
        self._unsorted: dict[str, App] = {}
        self._urgent: list[_Entry] = []
        self._heaps: dict[Queue, list[_Entry]] = {}
        self._branches: dict[Queue, dict[Queue, None]] = {}
        self._keys = _QueueKeys(session)
        self._served: Queue | None = None

    def __bool__(self) -> bool:
        return bool(self._tickets or self._unsorted)

    def __contains__(self, app: App) -> bool:
        return app.key in self._tickets or app.key in self._unsorted

    def add(self, app: App) -> None:
        self._tickets.pop(app.key, None)
        self._unsorted[app.key] = app

    def remove(self, app: App) -> None:
        self._tickets.pop(app.key, None)
        self._unsorted.pop(app.key, None)

    def reorder(self) -> None:
        """Forget the queues' keys."""
        self._keys.clear()

    def pop(self) -> App | None:
        if self._served and self._keys:
            if self.session.hooks.queue_order_is_local:
                for ancestor in self._served.lineage:
                    self._keys.pop(ancestor, None)
            else:
                self._keys.clear()
        if self._unsorted:
            self._sort_in()
        app = self._take(self._urgent) if self._urgent else None
        root = queue = self.session.model.root
        while app is None and self._tickets:
            if heap := self._heaps.get(queue):
                app = self._take(heap)
            elif children := self._branches.get(queue):
                queue = min(children, key=self._keys.__getitem__) if len(children) > 1 else next(iter(children))
            else:
                assert queue.parent
                self._heaps.pop(queue, None)
                self._branches.pop(queue, None)
                del self._branches[queue.parent][queue]
                queue = root
        if app is None:
            self._heaps.clear()
            self._branches.clear()
        self._served = app.queue if app else None
        return app

    def _take(self, heap: list[_Entry]) -> App | None:
        while heap:
            entry = heapq.heappop(heap)
            app: App = entry[-1]
            if self._tickets.get(app.key) == entry[-2]:
                del self._tickets[app.key]
                return app
        return None

    def _sort_in(self) -> None:
        unsorted, self._unsorted = self._unsorted, {}
        for app in unsorted.values():
            queue = app.queue
            if queue is None:
                continue
            # A gang that has begun to bind is completed before anyone else can take its room.
            urgent = app.counts[PLACED] and app.lacks_room()
            heap = self._urgent if urgent else self._heaps.setdefault(queue, [])
            ticket = next(self._serial)
            try:
                heapq.heappush(heap, (*self.session.hooks.job_key(app), ticket, app))
            except Exception as error:
                self.session.stall(app, error)
                continue
            self._tickets[app.key] = ticket
            while queue.parent and queue not in (siblings := self._branches.setdefault(queue.parent, {})):
                siblings[queue] = None
                queue = queue.parent
