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
    def __init__(self, session: Session, tickets: dict[App, int], offers: Offers | None = None) -> None:
        """The sleeping apps that have one of these offers take their turns among the others."""
        self.session, self._tickets, self._offers = session, tickets, offers
        self.queues = QueueOrder(session)
        self._urgent: list[_Entry] = []
        self._heaps: dict[Queue, list[_Entry]] = {}
        self._served: Queue | None = None

    def push(self, app: App, ticket: int) -> None:
        if app.queue is None:
            return
        try:
            entry: _Entry = *self.session.hooks.job_key(app), ticket, app
        except Exception as error:
            self.session.stall(app, error)
            return
        self._tickets[app] = ticket
        # A gang that has begun to bind is completed before anyone else can take its room.
        if app.counts[PLACED] and app.lacks_room():
            heapq.heappush(self._urgent, entry)
        elif heap := self._heaps.get(app.queue):
            heapq.heappush(heap, entry)
        else:
            self._heaps[app.queue] = [entry]
            self.queues.add(app.queue)

    def pop(self) -> App | None:
        queues, root, offers = self.queues, self.session.model.root, self._offers or None
        if self._served:
            queues.served(self._served)
        if offers is not None and offers.new_queues:
            for queue in offers.new_queues:
                queues.add(queue)
            offers.new_queues.clear()
        app, queue = self._take(self._urgent) if self._urgent and self._has_any(self._urgent) else None, root
        while app is None and (app := self._best_of(queue, offers)) is None:
            if child := queues.best_child(queue):
                queue = child
            elif queue is root:
                break
            else:
                queues.remove(queue)
                queue = root
        self._served = app.queue if app else None
        return app

    def _best_of(self, queue: Queue, offers: Offers | None) -> App | None:
        if (heap := self._heaps.get(queue)) is not None and not self._has_any(heap):
            del self._heaps[queue]
        if offers is not None and queue in offers and (app := offers.take(queue, heap[0][:-2] if heap else None)):
            return app
        return self._take(heap) if heap else None

    def _has_any(self, heap: list[_Entry]) -> bool:
        """It leaves an entry that counts on top."""
        while heap:
            if self._tickets.get(heap[0][-1]) == heap[0][-2]:
                return True
            heapq.heappop(heap)
        return False

    def _take(self, heap: list[_Entry]) -> App:
        app: App = heapq.heappop(heap)[-1]
        del self._tickets[app]
        return app


class ActiveQueue:
    """The apps that ask for what their queue has spent come after all others, wherever they are in the tree."""

    def __init__(self, session: Session, offers: Offers | None = None) -> None:
        self.session, self._offers = session, offers
        self._unsorted: dict[App, None] = {}
        self._tickets: dict[App, int] = {}
        """An entry counts only if it bears its app's latest ticket."""
        self._serial = count()
        self._first, self._last = _Turns(session, self._tickets, offers), _Turns(session, self._tickets)
        self._budgets = session.model.all(Spending)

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

    def refresh(self) -> None:
        """At the start of a cycle."""
        self._first.queues.refresh()
        self._last.queues.refresh()

    def pop(self) -> App | None:
        if self._unsorted:
            unsorted, self._unsorted = self._unsorted, {}
            for each in unsorted:
                self._first.push(each, next(self._serial))
        while (app := self._first.pop()) and self._budgets and self._is_over_budget(app):
            self._last.push(app, next(self._serial))
        return app or (self._last.pop() if self._tickets else None)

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
