"""Where a pod that is placed by itself is nearest to the rest of its pod sets."""

from __future__ import annotations

from collections import Counter

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.candidates import Levels
from pgsched.engine.placement.topology import ANYWHERE, Settled, Spans, TopologyRequest, topology_requests
from pgsched.engine.placement.vacancy import Demand, Vacancy, vacancies
from pgsched.model.nodes import Mask, Rows, Scores
from pgsched.model.tasks import Task

_ARRIVING_S = 2
"""An app that gained a pod this recently may be about to gain more."""


class Nearness:
    def __init__(self, session: Session, task: Task, spans: Spans, feasible: Mask) -> None:
        self.session, self._task, self._spans, self._levels = session, task, spans, Levels(session)
        self._rows = np.flatnonzero(feasible)
        """Those that are still in question."""
        self._rests: dict[TopologyRequest, tuple[Demand, Vacancy, bool]] = {}

    def best_rows(self) -> Rows:
        """Inner sets count for more: a rack that holds the subgroup beats one that is nearer to the job."""
        requests = list(self._spans)
        outermost, innermost = requests[0], requests[-1]
        for request in reversed(requests):
            if (members := self._members(request)) is not None:
                self._keep_nearest(request, members)
            elif (level := self._keep_holders(request)) != ANYWHERE and request is outermost:
                self._keep_best(request, level)
        for request, span in self._spans.items():
            for level in self._levels_of(request) if request is innermost else span.down_to_key:
                self._keep_best(request, level)
        return self._rows

    def _members(self, request: TopologyRequest) -> Scores | None:
        return self.session.model.index(Settled).members(self._task.app, request, self._spans[request].bound)

    def _levels_of(self, request: TopologyRequest) -> tuple[str, ...]:
        """Below the level that is asked for, the pod's own preferences go first."""
        span = self._spans[request]
        return span.down_to_key if self._task.shape.constraints.has_preferences else span.hierarchy

    def _keep_nearest(self, request: TopologyRequest, members: Scores) -> None:
        """The domain with most of the set, at the narrowest level at which one of theirs has room."""
        standing = np.flatnonzero(members)
        for level in reversed(self._levels_of(request)):
            domain, count = self._levels.domains(level)
            counts = np.bincount(domain[standing], members[standing], count)
            counts[0] = 0
            if (around := counts[its := domain[self._rows]]).any():
                self._rows = self._rows[its == its[around == around.max()].min()]
                return

    def _keep_holders(self, request: TopologyRequest) -> str:
        """The domains that hold the rest of the set, at the narrowest level that has any. Returns that level."""
        for level in self._spans[request].outwards:
            if level == ANYWHERE or len(self._open(level)) == 1:
                break
            if (holds := self._times_over(request, level)[self._levels.domains(level)[0][self._rows]] >= 1).any():
                self._rows = self._rows[holds]
                return level
        return ANYWHERE

    def _keep_best(self, request: TopologyRequest, level: str) -> None:
        """The tightest domain that holds the rest of the set or, failing that, the roomiest."""
        numbers = self._open(level)
        if len(numbers) > 1:
            times = self._times_over(request, level)[numbers]
            numbers = numbers[np.lexsort((self._levels.name_ranks(level)[numbers], abs(times - 1), times < 1))]
        if len(numbers):
            self._rows = self._rows[self._levels.domains(level)[0][self._rows] == numbers[0]]

    def _open(self, level: str) -> Rows:
        return np.flatnonzero(np.bincount(self._levels.domains(level)[0][self._rows])[1:]) + 1

    def _times_over(self, request: TopologyRequest, level: str) -> Scores:
        if request not in self._rests:
            self._rests[request] = self._rest(request)
        (demand, room, may_grow), (domain, count) = self._rests[request], self._levels.domains(level)
        times = room.times_over(demand, self._rows, domain[self._rows], count)
        times[0] = 0
        return times / (times.max() + 1) if may_grow else times

    def _rest(self, request: TopologyRequest) -> tuple[Demand, Vacancy, bool]:
        """The set's pending pods, their room, and whether no domain is known to be enough, as more may follow."""
        session, app = self.session, self._task.app
        batches = [each.tasks.values() for each in session.pending.batches(app).values()]
        rest = {first: its for its in batches if request in topology_requests(first := next(iter(its)))}
        sizes = {first: len(its) for first, its in rest.items()} or {self._task: 1}
        kinds, (room,) = vacancies(session, sizes)
        demand: Demand = sum((Counter({kinds[task]: size}) for task, size in sizes.items()), Counter())
        if app.group or app.owner_gang or app.derived or self._members(request) is not None:
            return demand, room, False
        is_arriving = any(session.now - task.pod.created_at < _ARRIVING_S for its in rest.values() for task in its)
        return demand, room, is_arriving or sum(sizes.values()) == 1
