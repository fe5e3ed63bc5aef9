"""Apps that would fare the same form an equivalence class, of which only one member is tried at a time."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from math import inf
from typing import Any

from pgsched.engine.framework.attempts import Attempt, Condition
from pgsched.engine.framework.pending_tasks import batch_key
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.demand import Demand
from pgsched.model.apps import App
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait

Order = tuple[Any, ...]
"""A job's sort key."""

_LARGEST_COMPARED = 256
"""Few apps with more pending pods can wait at once, so comparing them would cost more than trying each."""


def equivalence_key(session: Session, attempt: Attempt) -> Hashable:
    """Run times are left out, or no two jobs that declare theirs would be equal. Reservations and drains use them."""
    app = attempt.app
    row, group = app.row, app.group
    if attempt.personal or app.allocated or app.derived or row.gang or row.controls:
        return app
    preemption = group and (group.priority_class, group.may_preempt)
    common = app.queue, row.dialect, row.user, row.user_groups, row.priority, preemption
    if group and row.admitted_at is None:
        return applicant(app), frozenset(group.min_resources.items()), app.minimum, len(app.pending)
    tasks = list(app.pending.values())
    if not 0 < len(tasks) <= _LARGEST_COMPARED or app.count(*app.counting) or any(task.pod.claims for task in tasks):
        return app
    if len({batch_key(task) for task in tasks}) > 1:
        if not app.lacks_room():
            return app
        tasks.sort(key=session.hooks.task_key)
    # What another package's plugin makes of a run time is not known.
    run_times = tuple(task.run_time_s for task in tasks) if session.hooks.has_external else ()
    members = tuple(
        (*batch_key(task), task.member.may_preempt, task.member.topology, task.pod.daemon, task.pod.grace_s)
        for task in tasks
    )
    topology = app.gang.topology, *(each.topology for each in app.sets.by_name.values())
    return *common, max(app.minimum, 1), tuple(app.minimums.items()), topology, members, run_times


def applicant(app: App) -> Hashable:
    """All that the admission of a group depends on, but its size."""
    row, max_wait_s = app.row, app.group and app.group.max_wait_s
    has_pods = len(app.pending) >= app.minimum
    return app.queue, row.dialect, row.namespace, row.user, row.user_groups, row.priority, max_wait_s, has_pods


def run_time_s(app: App) -> float:
    """The shortest that any of its pending pods declares."""
    return min([task.run_time_s or inf for task in app.pending.values()], default=inf)


class EquivalenceClass:
    """Its members in job order, and what the last one that was tried has shown about them all."""

    __slots__ = (
        "_by_order", "_by_run_time", "_serial", "applicant", "conditions", "daemon", "demand", "kept_out", "key",
        "members", "priority", "queue", "refused", "search_after", "searched", "steps", "told",
    )  # fmt: skip

    def __init__(self, key: Hashable, queue: Queue) -> None:
        self.key, self.queue = key, queue
        self.members: dict[App, int] = {}
        """With the ticket of each. An entry in a heap counts only if it bears that."""
        self.priority, self.daemon = 0, False
        self.applicant: Hashable = None
        """Set if it waits to be admitted."""
        self.demand: Demand | None = None
        """Set if it lacks room on nodes."""
        self.refused: tuple[tuple[Resources, Wait], ...] = ()
        """The requests that a limit, or admission, turned down."""
        self.searched = False
        """Any freed room could complete a set of victims."""
        self.conditions: tuple[Condition, ...] = ()
        self.steps = self.search_after = 0.0
        """What its last try cost, and so when the next search is affordable."""
        self.kept_out = False
        """It was turned away from free room that is reserved."""
        self.told: tuple[Wait, float] | None = None
        self._serial = count()
        self._by_order: list[tuple[Order, int, float, App]] = []
        self._by_run_time: list[tuple[float, int, App]] = []

    def add(self, app: App, order: Order) -> None:
        self.members[app] = ticket = next(self._serial)
        run_s = run_time_s(app)
        heapq.heappush(self._by_order, (order, ticket, run_s, app))
        if run_s < inf:
            heapq.heappush(self._by_run_time, (run_s, ticket, app))
        if max(len(self._by_order), len(self._by_run_time)) > 2 * len(self.members) + 16:
            self._by_order = sorted(self._entries())
            self._by_run_time = sorted((run_s, ticket, app) for _, ticket, run_s, app in self._by_order if run_s < inf)

    def head(self) -> tuple[Order, App]:
        heap = self._by_order
        while self.members.get(heap[0][3]) != heap[0][1]:
            heapq.heappop(heap)
        return heap[0][0], heap[0][3]

    def first_within(self, run_s: float) -> tuple[Order, App] | None:
        """The first member that declares at most this run time."""
        if run_s == inf:
            return self.head()
        heap = self._by_run_time
        while heap and self.members.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        if not heap or heap[0][0] > run_s:
            return None
        order, _, _, app = min(entry for entry in self._entries() if entry[2] <= run_s)
        return order, app

    def first(self, most: int) -> list[tuple[Order, App]]:
        return [(order, app) for order, _, _, app in heapq.nsmallest(most, self._entries())]

    def _entries(self) -> Iterator[tuple[Order, int, float, App]]:
        members = self.members
        return (entry for entry in self._by_order if members.get(entry[3]) == entry[1])
