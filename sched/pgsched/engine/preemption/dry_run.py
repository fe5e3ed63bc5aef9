"""Tries to place a claim's tasks by pretending that victims have gone. Only a trial that places them all evicts."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from pgsched.engine.framework.allocations import commit, place, release, wait_for
from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.eviction import evict
from pgsched.engine.framework.victims import divisible
from pgsched.engine.placement import gang as seating
from pgsched.engine.plugin import PreemptionRequest, Ruling
from pgsched.engine.preemption.candidates import Unit, VictimCandidates
from pgsched.model.apps import App
from pgsched.model.decisions import Choice
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_PATIENCE = 64
"""How many nodes may turn out dearer than they looked before the best so far is taken."""


class DryRun:
    def __init__(
        self,
        session: Session,
        candidates: VictimCandidates,
        preemptor: PreemptionRequest,
        whole: bool,
        domain: Ruling | None,
    ) -> None:
        self.session, self.candidates, self.preemptor, self.whole, self.domain = (
            session,
            candidates,
            preemptor,
            whole,
            domain,
        )
        self.units: list[Unit] = []
        self.placed: list[Task] = []
        self._rows: dict[Task, int] = {}
        """Where each lifted task stood."""
        self._guards = session.hooks.guards("spares", preemptor.rule)
        self._for_quota: dict[object, Iterator[Task]] = {}
        self._contested = False
        self._seated = 0
        self._mark = session.mark()

    @property
    def doomed(self) -> list[App]:
        """The gangs that it takes whole."""
        return [unit[0].app for unit in self.units if len(unit) > 1]

    def run(self, doomed: Collection[App] = ()) -> bool:
        """If it succeeds, follow with `carry_out` or `abandon`."""
        session, app, succeeded = self.session, self.preemptor.app, False
        self.candidates.begin()
        session.fit.confinement = self.domain
        try:
            for gang in filter(None, map(self.candidates.gang, doomed)):
                self._take(gang)
            if seating.unready(session, app):
                packed = self.preemptor.tasks if seating.is_mixed(session, app) else ()
                self.placed, _ = seating.assemble(session, app, self._seat, packed)
            else:
                self.placed = [task for task in self.preemptor.tasks if self._seat(task) is None]
            if self.placed and not seating.unready(session, app) and session.hooks.job_pipelined(app):
                self._reprieve()
                succeeded = not self._overreaches()
        finally:
            session.fit.confinement, session.fit.packing = None, False
            if not succeeded:
                self.abandon()
        return succeeded

    def abandon(self) -> None:
        self._restore(0)
        self.session.undo(self._mark)
        self.candidates.forget()

    def carry_out(self) -> None:
        session, units, rows = self.session, self.units.copy(), self._rows.copy()
        self._restore(0)
        # No room has been freed yet, so nobody should wake.
        session.model.unsignal(self._mark[3])
        gainers: dict[int, list[Task]] = {}
        for task in self.placed:
            assert task.node_usage
            gainers.setdefault(task.node_usage.row, []).append(task)
        awaited: dict[Task, list[Task]] = {task: [] for task in self.placed}
        for unit in units:
            for victim in unit:
                nearby = gainers.get(rows[victim], self.placed[:1])
                if victim not in self.candidates.leaving:
                    if not victim.pod.node:
                        release(session, victim, "superseded")
                        continue
                    evict(session, victim, self.preemptor.rule, nearby[0], whole_gang=len(unit) > 1)
                for task in nearby:
                    awaited[task].append(victim)
        for task, leaving in awaited.items():
            wait_for(session, task, leaving)
        commit(session, self.preemptor.app, self.placed)

    def _seat(self, task: Task) -> Miss | None:
        session, before = self.session, len(self.units)
        if miss := seating.obstacle(session, task):
            return miss
        found = session.fit.choose(task)
        row = self._clear_node(task) if isinstance(found, Miss) else found[0]
        if row is None:
            assert isinstance(found, Miss)
            return found
        while wait := session.hooks.allocatable(task.app, task.shape.requests):
            if not self._free_quota(task, wait):
                self._restore(before)
                return Miss(wait)
        place(session, task, row, Choice(self.preemptor.rule) if self.units or isinstance(found, Miss) else found[1])
        self._seated += 1
        return None

    def _clear_node(self, task: Task) -> int | None:
        """Lift the cheapest victims that make room on any one node."""
        session, candidates, nodes = self.session, self.candidates, self.session.model.nodes
        closed, contested = np.zeros(nodes.size, np.bool_), np.zeros(nodes.size, np.bool_)
        for ruling in session.fit.rulings(task):
            (contested if ruling.curable else closed)[ruling.excluded] = True
            session.retry_on(*ruling.topics)
            self._contested = True
        offers, names, shut = candidates.offers(task.shape, self.whole), nodes.names, closed.tolist()
        left = max(len(self.preemptor.tasks) - self._seated, 1)
        heap = [(offer.shared(left), names[row], row) for row, offer in offers.items() if not shut[row]]
        heapq.heapify(heap)
        conflicts: dict[int, Sequence[Task] | None] = {}
        deferred: list[tuple[tuple[float, ...], str, int]] = []
        while heap:
            cost, name, row = heapq.heappop(heap)
            if contested[row] and row not in conflicts:
                conflicts[row] = self._conflicts(task, row)
            forced = conflicts.get(row, ())
            offer = (
                None
                if forced is None or not all(map(candidates.available, forced))
                else candidates.offer(task.shape, row, self.whole, forced)
            )
            if not contested[row]:
                if offer:
                    offers[row] = offer
                else:
                    del offers[row]
            if offer is None:
                continue
            if (actual := offer.shared(left)) > cost and heap and actual > heap[0][0]:
                heapq.heappush(heap, (actual, name, row))
                if forced:
                    deferred.append((actual, name, row))
                    if len(deferred) == _PATIENCE:
                        heap = sorted(deferred)
                continue
            before = len(self.units)
            if not all(map(self._take, offer.units)):
                heapq.heappush(heap, (cost, name, row))  # Someone was vetoed. The node may have other victims.
            elif session.fit.fits(task, row):
                return row
            self._restore(before)
        return None

    def _conflicts(self, task: Task, row: int) -> list[Task] | None:
        """The fewest pods whose going would lift the rulings against a node, or None if none would."""
        model, here = self.session.model, self.candidates.on(row)

        def blocked() -> bool:
            return any(ruling.excluded[row] for ruling in self.session.fit.rulings(task))

        try:
            for other in here:
                model.lift(other, True)
            if blocked():
                return None
            for other in reversed(here):
                model.lift(other, False)
                if blocked():
                    model.lift(other, True)
            return [other for other in here if other.lifted]
        finally:
            for other in here:
                model.lift(other, False)

    def _free_quota(self, task: Task, wait: Wait) -> bool:
        """Lift the cheapest victim, on any node, that brings the app nearer to being within a limit."""
        candidates, queue = self.candidates, self.session.model.queues.get(wait.subject)
        if any(shortage.asked > shortage.limit for shortage in wait.shortages):
            return False
        short = tuple(shortage.resource for shortage in wait.shortages)
        for whole in (False, True) if self.whole else (False,):
            key = wait.code, wait.subject, short, whole
            for victim in self._for_quota.setdefault(key, chain(candidates.leaving, candidates.rank)):
                usage = victim.queue_usage
                if not (usage and usage.queue and candidates.available(victim)):
                    continue
                if (queue and queue not in usage.queue.lineage) or not any(
                    name in usage.shape.requests for name in short
                ):
                    continue
                if (unit := candidates.unit(victim, whole)) and self._take(unit):
                    if self.session.hooks.allocatable(task.app, task.shape.requests) != wait:
                        return True
                    self._restore(len(self.units) - 1)
        return False

    def _take(self, unit: Unit) -> bool:
        preemptor, model, candidates = self.preemptor, self.session.model, self.candidates
        for done, victim in enumerate(unit):
            if victim not in candidates.leaving:
                if any(guard.spares(preemptor, victim) for guard in self._guards):
                    self._put_back(unit[:done])
                    candidates.barred.add(victim)
                    candidates.changed(victim.app)
                    return False
                preemptor.victims[victim.uid] = victim
                candidates.changed(victim.app)
            assert victim.node_usage
            self._rows[victim] = victim.node_usage.row
            model.lift(victim, True)
        self.units.append(unit)
        return True

    def _put_back(self, unit: Unit) -> None:
        for victim in unit:
            self.session.model.lift(victim, False)
            del self._rows[victim]
            if self.preemptor.victims.pop(victim.uid, None):
                self.candidates.changed(victim.app)

    def _restore(self, keep: int) -> None:
        while len(self.units) > keep:
            self._put_back(self.units.pop())
        if not keep:  # A plugin may have raised in the middle of a unit.
            self._put_back(tuple(self._rows))

    def _reprieve(self) -> None:
        """A later victim may have made an earlier one needless. Try each without, dearest first."""
        model, candidates = self.session.model, self.candidates
        merged: dict[object, Unit] = {}
        apps = {unit[0].app for unit in self.units if unit[0] not in candidates.leaving}
        emptied = {app for app in apps if app.floor and app.surplus() < 0 and not divisible(model, app)} | set(
            self.doomed
        )
        for unit in self.units:
            key = unit[0].app if unit[0] not in candidates.leaving and unit[0].app in emptied else unit
            merged[key] = merged.get(key, ()) + unit
        self.units = list(merged.values())
        if len(self.units) < 2:
            return
        for victim in self._rows:
            model.lift(victim, False)
        dearest_first = sorted(self.units, key=lambda unit: candidates.cost([unit]), reverse=True)
        for victim in self._rows:
            model.lift(victim, True)
        for unit in dearest_first:
            for victim in unit:
                model.lift(victim, False)
            if self._holds({self._rows[victim] for victim in unit}):
                self.units.remove(unit)
                self._put_back(unit)
            else:
                for victim in unit:
                    model.lift(victim, True)

    def _overreaches(self) -> bool:
        """Unless the rules let whole gangs be taken, one goes only if the room of its every member is needed."""
        model = self.session.model
        for victim in [victim for unit in self.units if len(unit) > 1 for victim in unit if victim.pod.node]:
            if not model.rules(victim.app.row.dialect).whole_gangs:
                model.lift(victim, False)
                needless = self._holds({self._rows[victim]})
                model.lift(victim, True)
                if needless:
                    return True
        return False

    def _holds(self, rows: set[int]) -> bool:
        """Whether the placed tasks still fit, now that victims are back on these rows."""
        session, model = self.session, self.session.model
        near = [task for task in self.placed if task.node_usage and task.node_usage.row in rows]
        rest = self.placed if self._contested else {task.shape: task for task in self.placed}.values()
        for task in chain(near, rest):
            assert task.node_usage
            row = task.node_usage.row
            model.lift(task, True)
            try:
                if session.hooks.allocatable(task.app, task.shape.requests) or not model.nodes.has_room(
                    row, task.shape.requests
                ):
                    return False
                if any(ruling.curable and ruling.excluded[row] for ruling in session.hooks.predicate(task)):
                    return False
            finally:
                model.lift(task, False)
        return True
