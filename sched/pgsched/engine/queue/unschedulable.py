"""Where apps wait until something happens that could help them.

Apps that would fare the same stand in one line, and only its head is tried. So freed room costs one try for each kind
of waiting pod, not one for each pod.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from itertools import count, islice
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.framework import waits as reports
from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.attempts import ANY_ROOM, Attempt
from pgsched.engine.plugin import SortKey
from pgsched.model.apps import App
from pgsched.model.cluster import PRIORITY, ROOM, Topic
from pgsched.model.decisions import QueueRow
from pgsched.model.shapes import Shape
from pgsched.model.waits import Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

SAFETY_NET_S = 300
"""Every line is tried this often, in case a plugin forgot to say what it waits for."""
_TOLD_PER_CYCLE = 100


def kind_of(attempt: Attempt) -> Hashable:
    """Equal for apps that would fare the same."""
    app = attempt.app
    row, group = app.row, app.group
    if attempt.personal or app.allocated or row.gang:
        return app.key
    common = app.queue, row.dialect, row.user, row.user_groups, row.priority, group and group.priority_class
    if group and row.admitted_at is None:
        asked = frozenset(group.min_resources.items())
        return *common, row.namespace, asked, group.min_member, group.max_wait_s, len(app.pending)
    if len(app.pending) != 1 or (group and (group.min_member > 1 or group.topology or group.run_time_s)):
        return app.key
    (task,) = app.pending.values()
    member = task.member
    if task.pod.claims or member.topology:
        return app.key
    return *common, task.shape, task.priority, member.may_preempt, member.run_time_s, task.pod.daemon


class Line:
    __slots__ = ("heap", "kept_out", "kind", "members", "priority", "queue", "search_after", "shapes", "told")

    def __init__(self, kind: Hashable) -> None:
        self.kind = kind
        self.members: dict[App, int] = {}
        self.heap: list[tuple[SortKey, int, App]] = []
        self.queue, self.priority = "", 0
        self.shapes: Collection[Shape] = ()
        self.kept_out = False
        """Its head was turned away from free room that is reserved."""
        self.search_after: float | None = None
        """Set if any freed room could complete a set of victims."""
        self.told: tuple[Wait, float] | None = None


class Waitlist:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._lines: dict[Hashable, Line] = {}
        self._line_of: dict[App, Line] = {}
        self._needing_room: dict[Line, None] = {}
        self._alarms = Alarms[Line]()
        self._serial = count()
        self._scouts: dict[App, Line] = {}
        """Heads that are being tried. Unless one comes back, the next in its line is tried too."""
        self._hopeful: dict[App, Line] = {}
        """Heads that freed room has put on the agenda. They stay in line, since another may take it first."""
        self._untold: dict[App, None] = {}
        """Those whose line has a new reason."""
        self._outdated: dict[App, None] = {}
        """Those whose line only has new figures, which can wait."""
        self._refresh_at = 0.0

    def heads(self) -> list[App]:
        """The first app of each line."""
        return [self._head(line) for line in self._lines.values()]

    def fronts(self, most: int) -> Iterator[tuple[list[App], int]]:
        """The first apps of each line, and its length."""
        for line in self._lines.values():
            standing = (entry for entry in line.heap if line.members.get(entry[2]) == entry[1])
            yield [app for _, _, app in heapq.nsmallest(most, standing)], len(line.members)

    def next_time(self) -> float | None:
        if self._untold:
            return self.session.now
        times = self._alarms.next_time(), self._refresh_at if self._outdated else None
        return min((at for at in times if at is not None), default=None)

    def park(self, attempt: Attempt) -> None:
        app, now = attempt.app, self.session.now
        kind = kind_of(attempt)
        order = None if kind == app.key else self.session.hooks.job_key(app)
        self.remove(app)
        line = self._lines.get(kind) or self._lines.setdefault(kind, Line(kind))
        self._line_of[app] = line
        line.members[app] = ticket = next(self._serial)
        heapq.heappush(line.heap, (order, ticket, app))
        if len(line.heap) > 2 * len(line.members) + 64:
            line.heap = sorted(entry for entry in line.heap if line.members.get(entry[2]) == entry[1])
        if (origin := self._scouts.get(app)) and origin.kind == kind:
            del self._scouts[app]
        line.shapes, line.kept_out = attempt.shapes, attempt.kept_out
        line.search_after = None if attempt.search_cost_s is None else now + attempt.search_cost_s
        if line.shapes or line.search_after is not None:
            self._needing_room[line] = None
            line.queue, line.priority = app.row.queue, self.session.priority(app)
        for topic in (QueueRow, *attempt.topics):
            self._alarms.on(line, topic)
        self._alarms.at(line, min(attempt.retry_at, now + SAFETY_NET_S))
        if kind != app.key:
            self._share_news(line, attempt)

    def remove(self, app: App) -> None:
        if line := self._line_of.pop(app, None):
            del line.members[app]
            self._untold.pop(app, None)
            self._outdated.pop(app, None)
            if self._hopeful.pop(app, None) and line.members:
                self._scouts[app] = line
            if not line.members:
                del self._lines[line.kind]
                self._needing_room.pop(line, None)
                self._alarms.cancel(line)

    def worth_a_try(self, app: App) -> bool:
        """For an app whose turn has come. It is not if it was woken only by room that has since been taken."""
        if line := self._hopeful.get(app):
            with suppress(Exception):  # The try itself will meet a plugin's failure, and report it.
                if not any(map(self.session.fit.has_room, line.shapes)) or (line.kept_out and self._is_kept_out(app)):
                    del self._hopeful[app]
                    return False
            self.remove(app)
        return True

    def passed(self, app: App, followers: int = 1) -> None:
        """An app got what it waited for, so those behind it may too."""
        if origin := self._scouts.pop(app, None):
            for _ in range(followers):
                self._send_head(origin.kind)

    def ring(self, topics: Collection[Topic]) -> None:
        nodes, now = self.session.model.nodes, self.session.now
        freed = [topic[1] for topic in topics if type(topic) is tuple and topic[0] == ROOM] if self._lines else []
        lines = dict.fromkeys(self._alarms.ringing(now, (*topics, ANY_ROOM) if freed else topics))
        # A lower priority may be placed in room that was too small, and later be all that is in the way.
        for _, path, priority in [topic for topic in topics if type(topic) is tuple and topic[0] == PRIORITY]:
            lines |= {line: None for line in self._needing_room if line.priority > priority and line.queue == path}
        if freed:
            rows = np.array(freed, np.intp)

            def has_room(shape: Shape) -> bool:
                if len(freed) < 8:
                    return any(nodes.has_room(row, shape.requests) for row in freed)
                short = [nodes.short_of(name, amount)[rows] for name, amount in shape.requests.items()]
                return not np.logical_or.reduce(short).all()

            for line in self._needing_room:
                if line.search_after is None:
                    if line not in lines and any(map(has_room, line.shapes)):
                        self._hopeful[head := self._head(line)] = line
                        self.session.agenda.add(head)
                elif line.search_after <= now or any(map(has_room, line.shapes)):
                    lines[line] = None
                else:
                    self._alarms.at(line, line.search_after)
        for line in lines:
            self._send_head(line.kind)

    def close(self) -> None:
        """Follow up the heads that left their lines for any other reason, and pass on some news."""
        session = self.session
        for app in [app for app in self._scouts if app not in session.agenda and app.key not in session.unadmitted]:
            self.passed(app)
        for app in list(islice(self._untold, _TOLD_PER_CYCLE)):
            del self._untold[app]
            self._tell(app)
        if self._outdated and self._refresh_at <= session.now:
            apps = list(islice(self._outdated, _TOLD_PER_CYCLE))
            self._refresh_at = session.now + max(1, len(apps) / reports.REFRESHES_PER_S)
            for app in apps:
                del self._outdated[app]
                if not self._tell(app):
                    self._outdated[app] = None

    def _tell(self, app: App) -> bool:
        """Pass on its line's wait. Returns False if it is too soon for new figures."""
        if (told := self._line_of[app].told) is None:
            return True
        later = [reports.tell(self.session, task, told[0]) for task in app.pending.values()]
        if app.row.wait:
            reports.tell_app(self.session, app, told[0], figures_too=True)
        return min(later, default=inf) == inf

    def _is_kept_out(self, app: App) -> bool:
        """Whether all the free room is still reserved. A drain lasts hours, and a whole try costs far more."""
        session = self.session
        tasks = [next(iter(batch.tasks.values())) for batch in session.pending.batches(app).values()]
        session.pending.trim(app)
        return all(session.fit.is_all_reserved(task) for task in tasks)

    def _head(self, line: Line) -> App:
        while line.members.get(line.heap[0][2]) != line.heap[0][1]:
            heapq.heappop(line.heap)
        return line.heap[0][2]

    def _send_head(self, kind: Hashable) -> None:
        if line := self._lines.get(kind):
            app = self._head(line)
            self.session.wake(app)
            if line.members:
                self._scouts[app] = line

    def _share_news(self, line: Line, attempt: Attempt) -> None:
        session = self.session
        wait = attempt.wait or next((wait for each in attempt.cursors for wait in each.batch_waits.values()), None)
        if wait is None:
            return
        due = reports.news_at(session, *line.told, wait) if line.told else session.now
        if due <= session.now:
            others = self._outdated if line.told and reports.same_reason(line.told[0], wait) else self._untold
            others |= dict.fromkeys(app for app in line.members if app is not attempt.app)
            line.told = wait, session.now
        else:
            self._alarms.at(line, due)
