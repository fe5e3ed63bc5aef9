"""Keeps reserved room from the pods that would delay its holder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgsched.engine.plugin import Plugin, Ruling, SortKey
from pgsched.engine.reserving.book import Book
from pgsched.engine.reserving.fairness import Siblings
from pgsched.engine.reserving.holds import Hold
from pgsched.engine.reserving.quota import shares_limit
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA
from pgsched.model.nodes import Mask, Scores
from pgsched.model.states import TaskState
from pgsched.model.tasks import Task
from pgsched.model.waits import RESERVED, Wait

if TYPE_CHECKING:
    from pgsched.engine.session import Session

_LAST_RESORT = -1e6


class Reservations(Plugin):
    """The reserve action makes reservations. Without it there are none."""

    ALWAYS = True
    ARGUMENTS = {"afterSeconds": float, "patienceSeconds": float, "maxReservations": int}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.after_s: float = max(arguments.get("afterSeconds", 60), 0)
        self.most: int = arguments.get("maxReservations", 3)
        self.book = Book(session, max(arguments.get("patienceSeconds", 3600), 1))

    def open(self) -> None:
        """Before anything is placed, so that room which has just been freed can still be reserved."""
        if self.book.rows:
            self.book.review()

    def target_job(self, apps: Sequence[App]) -> App | None:
        """Given each queue's first: by priority, then those of queues below their shares, then the oldest."""

        def desert(app: App) -> SortKey:
            assert app.queue
            levels = app.queue.lineage[:-1]
            has_share = any(Siblings(self.model, each).reached(each.allocated, each.pending) for each in levels)
            return -self.session.priority(app), -app.queue.spec.priority, has_share, app.row.created_at, app.key

        return min(apps, key=desert, default=None)

    def bears_on(self, task: Task) -> bool:
        return bool(self.book.holds)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        rulings, size = [], self.model.nodes.size
        for key, hold, binding in self._facing(task):
            if binding and (limit := self._quota_taken(hold, task)):
                topics = ((QUOTA, limit.subject),)
                rulings.append(Ruling(RESERVED, np.ones(size, np.bool_), key, topics, personal=False))
            elif binding and hold.room:
                excluded = np.zeros(size, np.bool_)
                excluded[hold.delayed_on(task.shape.requests)] = True
                rulings.append(Ruling(RESERVED, excluded, key, personal=False))
        return rulings

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """A pod that may take reserved room does so only if it can go nowhere else."""
        scores = None
        for _, hold, binding in self._facing(task):
            if not binding:
                scores = np.zeros(len(feasible)) if scores is None else scores
                scores[hold.delayed_on(task.shape.requests)] = _LAST_RESORT
        return scores

    def _facing(self, task: Task) -> Iterator[tuple[str, Hold, bool]]:
        """The reservations that a task could delay, and whether each keeps it out."""
        if not self.book.holds:
            return
        app, senior = task.app, False
        # A gang that has begun must be completed, and a daemon has only one node to go to.
        excused = task.pod.daemon or _has_begun(app)
        for key, hold in self.book.holds.items():
            need = hold.need
            if need.app is app and (not need.pod_uid or task.shape is need.parts[0].shape):
                senior = True
            elif not hold.ends_in_time(task):
                yields_to = self.book.rows[key].yields_to
                owed = yields_to and app.queue and any(queue.path in yields_to for queue in app.queue.lineage)
                yield key, hold, not (senior or excused or owed or task.priority > need.priority)

    def _quota_taken(self, hold: Hold, task: Task) -> Wait | None:
        """The room would be of no use if the holder's queue had meanwhile filled its maximum elsewhere."""
        app, holder = task.app, hold.need.app
        assert app.queue and holder.queue
        if not any(queue.spec.maximum or queue.spec.limits for queue in holder.queue.lineage):
            return None
        asked = {name: amount + hold.quota.get(name, 0) for name, amount in task.shape.requests.items()}
        wait = self.session.hooks.allocatable(holder, asked)
        limits = (wait, *wait.also) if wait else ()
        return next((each for each in limits if shares_limit(each, app, holder)), None)


def _has_begun(app: App) -> bool:
    """Whether a gang that lacks members has others with room. Those of a try that may yet be undone do not count."""
    if app.row.started_at is None or not app.lacks_room():
        return False
    return any(task.stand and task.row and task.row.state is not TaskState.SCHEDULING for task in app.tasks.values())


PLUGIN = Reservations
