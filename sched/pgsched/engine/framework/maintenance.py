"""Which nodes are to be empty when, and so which pods may still go there."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.decisions import AssumedGone, Stamp
from pgsched.model.drains import Drain
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

_EVICTION_S = 10
"""For sending an eviction, and for seeing that its pod has gone."""


@dataclass(frozen=True, eq=False)
class Window:
    """A drain and its nodes. To those who sleep, it is room that is reserved from its start."""

    drain: Drain
    rows: Rows

    @property
    def start_by(self) -> float:
        return self.drain.at

    def delayed_on(self, shape: Shape) -> Rows:
        return self.rows


class Maintenance:
    def __init__(self, session: Session) -> None:
        self.session, self.model = session, session.model
        self.drains = self.model.all(Drain)
        self._known: tuple[int, dict[str, Drain]] | None = None
        self._windows: tuple[Window, ...] = ()
        self._starts: Scores = np.zeros(0)
        """For each row, that of its first window."""
        self._stamp: Stamp | None = None
        self._lengths: dict[App, set[float]] = {}

    @property
    def windows(self) -> tuple[Window, ...]:
        """The soonest first."""
        nodes = self.model.nodes
        if self._known != (nodes.version, self.drains):
            self._known = nodes.version, dict(self.drains)
            ordered = sorted(self.drains.values(), key=lambda drain: (drain.at, drain.key))
            self._windows = tuple(Window(each, rows) for each in ordered if len(rows := self._rows(each)))
            self._starts = np.full(nodes.size, inf)
            for window in reversed(self._windows):
                self._starts[window.rows] = window.start_by
        return self._windows

    def within(self, seconds: float) -> tuple[Window, ...]:
        """Those that begin before this much time has passed."""
        windows = self.windows
        return windows[: bisect_left(windows, self.session.now + seconds, key=lambda window: window.start_by)]

    def closed_within(self, seconds: float) -> Mask:
        """Their nodes."""
        if not self.windows:
            return np.zeros(self.model.nodes.size, np.bool_)
        return self._starts < self.session.now + seconds

    def first_start(self, rows: Iterable[int]) -> float:
        return float(self._starts[list(rows)].min(initial=inf)) if self.windows else inf

    def length_s(self, task: Task) -> float:
        """The longest that it can stay on a node. A daemon belongs to its node, so no window keeps it out."""
        if task.pod.daemon:
            return -inf
        if task.member.synthetic and not task.run_time_s:
            return max(self._lengths_in(task.app), default=inf)
        return (task.run_time_s or inf) + task.pod.grace_s

    def is_mixed(self, app: App) -> bool:
        """Whether one of its pods says nothing of whether the others would end in time."""
        return len(app.pending) > 1 and len(self._lengths_in(app)) > 1

    def delay_s(self) -> float:
        """How long what the present Statement places must wait for the pods that it assumes gone."""
        now, tasks = self.session.now, self.model.tasks
        pods = (tasks[uid].pod for uid in self.model.all(AssumedGone))
        waits = (max(pod.gone_by - now, 0) if pod.gone_by else pod.grace_s for pod in pods if pod.node)
        return max((each + _EVICTION_S for each in waits), default=0)

    def would_overrun(self, placed: Sequence[Task]) -> bool:
        """Whether the wait for a Statement's victims makes some of its tasks too late for their nodes."""
        if not self.drains:
            return False
        session = self.session
        starts = (self.first_start([task.node_usage.row]) - self.length_s(task) for task in placed if task.node_usage)
        last_start = min((at for at in starts if at < inf), default=inf)
        if is_late := last_start < session.now + self.delay_s():
            session.retry_at(max(last_start, session.now) + 1)  # The search will then pass that node over.
        return is_late

    def _lengths_in(self, app: App) -> set[float]:
        """Of the pods that are not placeholders."""
        if self._stamp != self.session.stamp:
            self._stamp, self._lengths = self.session.stamp, {}
        if app not in self._lengths:
            own = (task for task in app.tasks.values() if task.is_live and not task.member.synthetic)
            self._lengths[app] = set(map(self.length_s, own))
        return self._lengths[app]

    def _rows(self, drain: Drain) -> Rows:
        nodes = self.model.nodes
        if drain.selector is not None:
            return np.flatnonzero(nodes.matching(drain.selector))
        return np.array([nodes.row_of[drain.key]] if drain.key in nodes.row_of else [], np.intp)
