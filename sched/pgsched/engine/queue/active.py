"""The apps that are worth a try, in the order of their turns: the best queue's best app."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.offers import Offers
from pgsched.engine.queue.queue_order import QueueOrder
from pgsched.model.apps import App
from pgsched.model.budgets import Spending
from pgsched.model.queues import Queue
from pgsched.model.tasks import PLACED

_Entry = tuple[Any, ...]
"""The parts of a job's key, a ticket and the app. Flat, because nested tuples are compared twice."""


class _Turns:
    def __init__(self, session: Session, offers: Offers | None = None) -> None:
        """The sleeping apps that have one of these offers take their turns among the others."""
        self.session, self._offers = session, offers
        self.queues = QueueOrder(session)
        self._tickets: dict[App, int] = {}
        """An entry counts only if it bears its app's latest ticket."""
        self._serial = count()
        self._unsorted: dict[App, None] = {}
        self._urgent: list[_Entry] = []
        self._heaps: dict[Queue, list[_Entry]] = {}
        self._served: Queue | None = None

    def __bool__(self) -> bool:
        return bool(self._tickets or self._unsorted or self._offers)

    def __contains__(self, app: App) -> bool:
        return app in self._tickets or app in self._unsorted

    def add(self, app: App) -> None:
        self._tickets.pop(app, None)
        self._unsorted[app] = None

    def remove(self, app: App) -> None:
        self._tickets.pop(app, None)
        self._unsorted.pop(app, None)

    def pop(self) -> App | None:
        queues, root = self.queues, self.session.model.root
        if self._served:
            queues.served(self._served)
        if self._unsorted:
            self._sort_in()
        if self._offers and (offered := self._offers.new_queues):
            for queue in offered:
                queues.add(queue)
            offered.clear()
        app, queue = self._take(self._urgent) if self._urgent else None, root
        while app is None and (app := self._best_of(queue)) is None:
            if child := queues.best_child(queue):
                queue = child
            elif queue is root:
                break
            else:
                queues.remove(queue)
                queue = root
        self._served = app.queue if app else None
        return app

    def _best_of(self, queue: Queue) -> App | None:
        if (heap := self._heaps.get(queue)) is not None and not self._first(heap):
            del self._heaps[queue]
        if self._offers and queue in self._offers and (app := self._offers.take(queue, heap[0][:-2] if heap else None)):
            return app
        return self._take(heap) if heap else None

    def _first(self, heap: list[_Entry]) -> _Entry | None:
        while heap and self._tickets.get(heap[0][-1]) != heap[0][-2]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _take(self, heap: list[_Entry]) -> App | None:
        if not self._first(heap):
            return None
        app: App = heapq.heappop(heap)[-1]
        del self._tickets[app]
        return app

    def _sort_in(self) -> None:
        unsorted, self._unsorted = self._unsorted, {}
        for app in unsorted:
            if app.queue is None:
                continue
            try:
                entry: _Entry = *self.session.hooks.job_key(app), next(self._serial), app
            except Exception as error:
                self.session.stall(app, error)
                continue
            self._tickets[app] = entry[-2]
            # A gang that has begun to bind is completed before anyone else can take its room.
            if app.counts[PLACED] and app.lacks_room():
                heapq.heappush(self._urgent, entry)
            else:
                heapq.heappush(self._heaps.setdefault(app.queue, []), entry)
                self.queues.add(app.queue)


class ActiveQueue:
    """The apps that ask for what their queue has spent come after all others, wherever they are in the tree."""

    def __init__(self, session: Session, offers: Offers | None = None) -> None:
        self.session = session
        self._first, self._last = _Turns(session, offers), _Turns(session)
        self._budgets = session.model.all(Spending)

    def __bool__(self) -> bool:
        return bool(self._first or self._last)

    def __contains__(self, app: App) -> bool:
        return app in self._first or app in self._last

    def add(self, app: App) -> None:
        self._last.remove(app)
        self._first.add(app)

    def remove(self, app: App) -> None:
        self._first.remove(app)
        self._last.remove(app)

    def refresh(self) -> None:
        """At the start of a cycle."""
        self._first.queues.refresh()
        self._last.queues.refresh()

    def pop(self) -> App | None:
        while (app := self._first.pop()) and self._budgets and self._is_over_budget(app):
            self._last.add(app)
        return app or (self._last.pop() if self._last else None)

    def _is_over_budget(self, app: App) -> bool:
        batches = self.session.pending.batches(app) if app.pending else {}
        asked = {name for shape, _, _ in batches for name in shape.requests}
        return bool(spent_for(self.session.model, app, asked or (app.group.min_resources if app.group else ())))


def in_order(session: Session, apps: Iterable[App]) -> Iterator[App]:
    """By queue and job order, which may shift as they are served."""
    active = ActiveQueue(session)
    for app in apps:
        active.add(app)
    while active and (first := active.pop()):
        yield first
