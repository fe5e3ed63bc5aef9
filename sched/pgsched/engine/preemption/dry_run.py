"""Tries to place a preemptor's tasks, assuming that victims have gone. Only a run that places them all may evict."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.attempts import Attempt, Miss
from pgsched.engine.framework.gangs import is_unready
from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.statement import Statement
from pgsched.engine.framework.victims import divisible
from pgsched.engine.placement.filters.proportional import restricting
from pgsched.engine.placement.gang import assemble, place_again
from pgsched.engine.placement.peers import depends_on_choices, peers_of, reads_labels
from pgsched.engine.placement.progress import Progress
from pgsched.engine.placement.search import GangSearch
from pgsched.engine.plugin import Confinement, PreemptionRequest, Ruling
from pgsched.engine.preemption.candidates import Subgroup, Unit, is_gang
from pgsched.engine.preemption.conflicts import repelling
from pgsched.engine.preemption.cost import EvictionCost
from pgsched.engine.preemption.offers import Offers
from pgsched.engine.preemption.plans import EvictionPlan, Premise
from pgsched.engine.preemption.ranks import order_by_rank
from pgsched.engine.preemption.reprieve import Reprieve
from pgsched.model.decisions import Choice
from pgsched.model.shapes import merged
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

_PATIENCE = 64
"""How many nodes may turn out dearer than they looked before the best so far is taken."""
_MOST_WAYS = 8
"""How many sets of victims are compared for one node's devices."""


class DryRun(Statement):
    def __init__(
        self,
        attempt: Attempt,
        offers: Offers,
        preemptor: PreemptionRequest,
        premise: Premise,
        progress: Progress,
    ) -> None:
        """It repeats the choices that were made under this premise and still hold, and adds its own."""
        super().__init__(offers.session)
        self.attempt, self.preemptor, self.premise = attempt, preemptor, premise
        self._offers, self.candidates = offers, offers.candidates
        self.units: list[Unit] = []
        self._progress, self._choices, self._tries = progress, progress.choices.setdefault(premise, {}), Counter[str]()
        self._units_before: dict[Task, int] = {}
        self._taken: dict[Unit, None] = {}
        """Also those that were given back."""
        self._ran_out = False
        """Whether it came to the end of what some victims may lose."""
        self._guards = self.session.hooks.guards("spares", preemptor.rule)
        self._least = merged({task.shape for task in preemptor.tasks}, min)
        self._for_quota: dict[object, Iterator[Task]] = {}
        self._contested = self._pack = self._has_surveyed = False

    def __exit__(self, error: object, *more: object) -> None:
        super().__exit__(error, *more)
        self.preemptor.victims.clear()
        if not self._committed:
            self.candidates.forget()

    def plan(self, within: Confinement | None, backtracking_steps: int) -> EvictionPlan:
        session, app, candidates = self.session, self.preemptor.app, self.candidates
        candidates.begin(self.premise.spared)
        for unit in filter(None, map(self._as_now, self.premise.taken)):
            self._take(unit)
        if is_unready(session, app):
            self._place_gang(within, backtracking_steps)
        else:
            for task in self.preemptor.tasks:
                self.place_within(task, within)
        if not self.placed or is_unready(session, app) or not session.hooks.job_pipelined(app):
            return EvictionPlan(True, EvictionCost(), self.premise, tuple(self._taken) if self._ran_out else ())
        self._reprieve()
        if session.component(Maintenance).would_overrun(self.placed):
            return EvictionPlan(True, EvictionCost(), self.premise, ())
        units = tuple(unit for unit in self.units if unit[0] not in candidates.leaving)
        placed = {task: task.node_usage.row for task in self.placed if task.node_usage}
        return EvictionPlan(False, candidates.cost(units), self.premise, units, placed)

    def commit(self) -> None:
        with self.unannounced():
            order_by_rank(self.session, self.placed)
        gainers: dict[int, list[Task]] = {}
        for task in self.placed:
            assert task.node_usage
            gainers.setdefault(task.node_usage.row, []).append(task)
        rows = self.gone | {task: row for row, tasks in gainers.items() for task in tasks}
        awaited: dict[Task, list[Task]] = {task: [] for task in self.placed}
        for unit in self.units:
            for victim in unit:
                nearby = gainers.get(self.gone[victim], self.placed[:1])
                if victim not in self.candidates.leaving:
                    if not victim.pod.node:
                        self.restore(victim)
                        release(self.session, victim, "superseded")
                        continue
                    self.evict(victim, self.preemptor.rule, nearby[0], whole_gang=is_gang(unit))
                for task in nearby:
                    awaited[task].append(victim)
        victims = list({victim: None for each in awaited.values() for victim in each})
        for task, others in repelling(self.session.model, self.placed, victims, rows).items():
            awaited[task] = list(dict.fromkeys((*awaited[task], *others)))
        for task, leaving in awaited.items():
            self.wait_for(task, leaving)
        super().commit()

    def leaving(self) -> Collection[Task]:
        return self.candidates.everyone()

    def obstacles(self, task: Task, within: Confinement | None) -> Iterable[Ruling]:
        return (ruling for ruling in self.session.fit.rulings(task, within) if not ruling.curable)

    def place_within(self, task: Task, within: Confinement | None) -> Miss | None:
        self._tries[task.uid] += 1
        turn = task.uid, self._tries[task.uid]
        before = self._units_before[task] = len(self.units)
        if isinstance(chosen := self._choices.get(turn), Miss):
            return chosen
        if chosen:
            row, choice, units = chosen
            if units and self._place_in_new_room(task, within):
                return None
            if all(map(self._take_again, units)) and place_again(self, task, row, choice, within):
                return None
            self._give_back(before)
        with self._progress.new_work():
            miss = self._make_room(task, within)
        if task.node_usage and task.allocation:
            self._choices[turn] = task.node_usage.row, task.allocation.choice, self.units[before:]
        else:
            self._choices[turn] = miss
        return miss

    def unplace(self, task: Task) -> None:
        super().unplace(task)
        self._give_back(self._units_before[task])
        self._for_quota.clear()
        self.candidates.forget()

    def _place_gang(self, within: Confinement | None, backtracking_steps: int) -> None:
        session, app = self.session, self.preemptor.app
        everyone = peers_of(session, app.placeable(), self.preemptor.tasks)
        self.attempt.personal |= any(reads_labels(session, peers.next) for peers in everyone)
        self._pack = app.minimum > 1 and depends_on_choices(everyone)
        if self._pack:
            GangSearch(self, everyone, within, backtracking_steps).run()
        else:
            assemble(session, app, lambda task: self.place_within(task, within))

    def _place_in_new_room(self, task: Task, within: Confinement | None) -> bool:
        """Room may have come free since its victims were chosen."""
        fit = self.session.fit
        if not fit.slots(task.shape).any():
            return False
        found = fit.choose(task, within, self._pack)
        return not isinstance(found, Miss) and place_again(self, task, *found, within)

    def _take_again(self, unit: Unit) -> bool:
        return self._as_now(unit) == unit and self._take(unit)

    def _as_now(self, unit: Unit) -> Unit | None:
        """What must go now, for victims that were chosen in another dry run."""
        candidates, first = self.candidates, unit[0]
        if not ((first in candidates.rank or first in candidates.leaving) and candidates.available(first)):
            return None
        return candidates.gang(first.app) if is_gang(unit) else candidates.unit(first)

    def _make_room(self, task: Task, within: Confinement | None) -> Miss | None:
        session, before = self.session, len(self.units)
        if miss := task_obstacle(session, task):
            return miss
        found = session.fit.choose(task, within, self._pack)
        may_preempt = task.member.may_preempt
        if not isinstance(found, Miss):
            row: int | None = found[0]
        elif not may_preempt or (row := self._clear_node(task, within)) is None:
            return found
        assert row is not None
        while wait := session.hooks.allocatable(task.app, task.shape.requests):
            if not (may_preempt and self._free_quota(task, wait)):
                self._give_back(before)
                return Miss(wait)
        self.place(task, row, Choice(self.preemptor.rule) if self.units or isinstance(found, Miss) else found[1])
        return None

    def _clear_node(self, task: Task, within: Confinement | None) -> int | None:
        """Take the cheapest victims that make room on any one node."""
        session, candidates, nodes = self.session, self.candidates, self.session.model.nodes
        closed, contested, occupied = np.zeros((3, nodes.size), np.bool_)
        for ruling in session.fit.rulings(task, within):
            (occupied if ruling.occupied else contested if ruling.curable else closed)[ruling.excluded] = True
            session.retry_on(*ruling.topics)
            self._contested |= ruling.curable
            self.attempt.personal |= ruling.personal
        # Where a gang has many sizes, the offers for its smallest say which nodes to look at first.
        least = self._least.get(task.shape, task.shape)
        with nullcontext() if self._has_surveyed else self._progress.groundwork():
            offers, self._has_surveyed = self._offers.by_row(least), True
        names, shut = nodes.names, closed.tolist()
        left = max(len(self.preemptor.tasks) - len(self.placed), 1)
        heap = [(offer.shared(left), names[row], row) for row, offer in offers.items() if not shut[row]]
        heapq.heapify(heap)
        session.budget.spent += len(heap) / 100
        conflicts: dict[int, Sequence[Task] | None] = {}
        deferred: list[tuple[EvictionCost, str, int]] = []
        while heap:
            cost, name, row = heapq.heappop(heap)
            if occupied[row] and any(each.contested for each in session.hooks.footprints(task.shape, row)):
                contested[row] = True
            if contested[row] and row not in conflicts:
                conflicts[row] = self._conflicts(task, row, within, _MOST_WAYS if occupied[row] else 1)
            forced = conflicts.get(row, ())
            possible = forced is not None and all(map(candidates.available, forced))
            offer = self._offers.offer(task.shape, row, forced or ()) if possible else None
            if least is task.shape and not contested[row]:
                if offer:
                    offers[row] = offer
                else:
                    del offers[row]
            if offer is None:
                continue
            if (actual := offer.shared(left)) > cost and heap and actual > heap[0][0]:
                heapq.heappush(heap, (actual, name, row))
                if forced or least is not task.shape:
                    deferred.append((actual, name, row))
                    if len(deferred) == _PATIENCE:
                        heap = sorted(deferred)
                continue
            before = len(self.units)
            if not all(map(self._take, offer.units)):
                heapq.heappush(heap, (cost, name, row))  # Someone was vetoed. The node may have other victims.
                if occupied[row]:
                    conflicts.pop(row, None)
            elif session.fit.fits(task, row, within):
                return row
            elif occupied[row] and not contested[row]:  # Amounts misled: a victim shares its device, say.
                contested[row] = True
                heapq.heappush(heap, (cost, name, row))
            self._give_back(before)
        return None

    def _conflicts(self, task: Task, row: int, within: Confinement | None, ways: int) -> list[Task] | None:
        """The cheapest of a few sets of pods whose going would lift the rulings against a node. None if none would."""
        candidates = self.candidates
        here, found = candidates.on(row), list[list[Task]]()
        tried: set[Task] = set()
        for _ in range(ways):
            victims = self._needed(task, row, within, sorted(here, key=tried.__contains__))
            if victims is None or (found and tried.issuperset(victims)):
                break
            found.append(victims)
            tried.update(victims)
            if len(victims) < 2 and all(map(candidates.unit, victims)):
                break

        def cost(victims: list[Task]) -> tuple[bool, EvictionCost]:
            units = list(dict.fromkeys(map(candidates.unit, victims)))
            return None in units, candidates.cost([unit for unit in units if unit])

        return min(found, key=cost) if len(found) > 1 else next(iter(found), None)

    def _needed(self, task: Task, row: int, within: Confinement | None, here: list[Task]) -> list[Task] | None:
        """One such set, of which none could stay. The last of the node's pods are the first to be spared."""

        def blocked() -> bool:
            self.session.budget.spent += 1
            return any(ruling.excluded[row] for ruling in self.session.fit.rulings(task, within))

        with Statement(self.session) as statement:
            for other in here:
                statement.assume_gone(other)
            if restricting(self.session, task.shape.requests) and blocked():
                # A device that came free would keep CPU and memory for itself.
                for other in here:
                    if other.shape.devices:
                        statement.restore(other)
            if blocked():
                return None
            for other in [other for other in reversed(here) if other.assumed_gone]:
                statement.restore(other)
                if blocked():
                    statement.assume_gone(other)
            return [other for other in here if other.assumed_gone]

    def _free_quota(self, task: Task, wait: Wait) -> bool:
        """Take the cheapest victim, on any node, that brings the app nearer to being within a limit."""
        candidates, queue = self.candidates, self.session.model.queues.get(wait.subject)
        if wait.asks_too_much:
            return False
        short = tuple(shortage.resource for shortage in wait.shortages)
        for victim in self._for_quota.setdefault((wait.code, wait.subject, short), candidates.cheapest_first()):
            usage = victim.queue_usage
            if not (usage and usage.queue and candidates.available(victim)):
                continue
            if (queue and queue not in usage.queue.lineage) or usage.shape.requests.keys().isdisjoint(short):
                continue
            if self.session.hooks.passes_on(victim):
                continue
            if (unit := candidates.unit(victim)) and self._take(unit):
                if self.session.hooks.allocatable(task.app, task.shape.requests) != wait:
                    return True
                self._give_back(len(self.units) - 1)
        return False

    def _take(self, unit: Unit) -> bool:
        preemptor, candidates = self.preemptor, self.candidates
        for done, victim in enumerate(unit):
            if victim not in candidates.leaving:
                # No share and no cooldown protects idle room.
                guards = (guard for guard in self._guards if guard.ALWAYS or victim not in candidates.idle)
                if any(guard.spares(preemptor, victim) for guard in guards):
                    self._put_back(unit[:done])
                    self._ran_out |= bool(preemptor.victims)
                    candidates.vetoed.add(victim)
                    candidates.changed(victim.app)
                    return False
                preemptor.victims[victim.uid] = victim
                candidates.changed(victim.app)
            self.assume_gone(victim)
        self.units.append(unit)
        if unit[0] not in candidates.leaving:
            self._taken[unit] = None
            self._ran_out |= candidates.is_exhausted(unit[0].app)
        return True

    def _put_back(self, unit: Unit) -> None:
        for victim in unit:
            self.restore(victim)
            if self.preemptor.victims.pop(victim.uid, None):
                self.candidates.changed(victim.app)

    def _give_back(self, keep: int) -> None:
        while len(self.units) > keep:
            self._put_back(self.units.pop())

    def _reprieve(self) -> None:
        """A later victim may have made an earlier one needless. Try each without, dearest first."""
        model, candidates = self.session.model, self.candidates
        together: dict[object, Unit] = {}
        apps = {unit[0].app for unit in self.units if unit[0] not in candidates.leaving}
        emptied = {app for app in apps if app.floor and app.surplus() < 0 and not divisible(model, app)}
        emptied.update(unit[0].app for unit in self.units if is_gang(unit))
        subgroups = {_subgroup_of(unit[0]) for unit in self.units if isinstance(unit, Subgroup)}
        for unit in self.units:
            if unit[0] not in candidates.leaving and unit[0].app in emptied:
                together[unit[0].app] = (*together.get(unit[0].app, ()), *unit)
            elif unit[0] not in candidates.leaving and (key := _subgroup_of(unit[0])) in subgroups:
                together[key] = Subgroup((*together.get(key, ()), *unit))
            else:
                together[unit] = unit
        self.units = list(together.values())
        if len(self.units) < 2:
            return
        reprieve = Reprieve(self, self._tries, self._contested)
        for unit in sorted(self.units, key=lambda unit: candidates.cost([unit]), reverse=True):
            if reprieve.is_needless(unit):
                self.units.remove(unit)
                self._put_back(unit)


def _subgroup_of(task: Task) -> object:
    return task.app, task.app.sets.subgroup_of.get(task.member.role)
