"""The victims that a preemptor may choose from, and what it would cost to make room on each node. It changes no row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from pgsched.engine.framework.replacements import stays_broken
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import (
    Leaving,
    Owners,
    divisible,
    implies_group,
    in_eviction_order,
    is_last_choice,
    takes_whole_gangs,
)
from pgsched.engine.plugin import PreemptionRequest
from pgsched.engine.preemption.cost import EvictionCost, loss_of, total_cost
from pgsched.model.apps import App
from pgsched.model.resources import Resources, add, less
from pgsched.model.shapes import Shape
from pgsched.model.tasks import PLACED, STANDING, Task

Unit = tuple[Task, ...]
"""Victims that go together or not at all: one task, or a whole gang."""


class Offer(NamedTuple):
    cost: EvictionCost
    units: list[Unit]
    slots: int = 1
    """How many of the shape there would then be room for, also on the other nodes of a gang that goes."""

    def shared(self, members: int) -> EvictionCost:
        """Its cost to each, if this many still need room: one large victim may be less than a small one for each."""
        return self.cost.shared_by(min(self.slots, members))


class _AppVictims:
    """What is known of one app's victims, until one of them is taken."""

    __slots__ = ("cost", "gang", "slots", "surplus")

    def __init__(self, surplus: float) -> None:
        self.surplus = surplus
        self.gang: Unit | None = None
        """Empty if it may not be taken whole."""
        self.cost: EvictionCost | None = None
        self.slots: dict[Shape, Counter[int]] = {}
        """How many each of its nodes would have room for without it."""


@dataclass(slots=True)
class _Offers:
    """For one shape."""

    log: list[int]
    """The nodes' `touched`, of which it has `seen` so many."""
    seen: int
    stale: set[int]
    by_row: dict[int, Offer]


class VictimCandidates:
    """The tasks that the plugins nominated. It serves every request of one kind in a cycle."""

    def __init__(self, session: Session, preemptor: PreemptionRequest, nominees: Iterable[Task]) -> None:
        self.session, self.rule, self.whole_gangs = session, preemptor.rule, preemptor.whole_gangs
        model = session.model
        self._for_gang = len(preemptor.tasks) > 1
        self._owners = model.index(Owners).uids
        ordered = in_eviction_order(session, nominees)
        self.rank = {task: rank for rank, task in enumerate(ordered)}
        self.rows: dict[int, list[Task]] = {}
        for task in ordered:
            assert task.node_usage
            self.rows.setdefault(task.node_usage.row, []).append(task)
        apps = {task.app for task in ordered}
        self._broken = {app for app in apps if stays_broken(session, app)}
        self._costs: dict[Task, EvictionCost] = {}
        self._by_cost: list[tuple[EvictionCost, Task]] | None = None
        self.leaving: dict[Task, None] = {}
        self._leaving_by_row: dict[int, list[Task]] = {}
        self.vetoed: set[Task | App] = set()
        """Vetoed, given the victims chosen so far. An app here may not be taken whole."""
        self._spared: frozenset[Task | App] = frozenset()
        self._by_app: dict[App, _AppVictims] = {}
        self._changed: set[App] = set()
        self._offers: dict[Shape, _Offers] = {}
        self.are_unequal = self._differ(self.rank) or (len(apps) > 1 and any(app.floor > 1 for app in apps))

    def everyone(self) -> list[Task]:
        """With those that are leaving anyway."""
        return list(self.rank | dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now)))

    def begin(self, spared: frozenset[Task | App]) -> None:
        """Before each dry run."""
        self.leaving = dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now))
        self._leaving_by_row = {}
        for task in self.leaving:
            assert task.node_usage
            self._leaving_by_row.setdefault(task.node_usage.row, []).append(task)
        self._by_app.clear()
        self._changed.clear()
        if spared != self._spared:
            self._changed |= {each if isinstance(each, App) else each.app for each in spared ^ self._spared}
            self._spared = spared
            self.forget()

    def forget(self) -> None:
        """After victims were given back, which may have made offers better on any node of their apps."""
        self._changed |= {each if isinstance(each, App) else each.app for each in self.vetoed - self._spared}
        self.vetoed = set(self._spared)
        rows = {task.node_usage.row for app in self._changed for task in app.tasks.values() if task.node_usage}
        for offers in self._offers.values():
            offers.stale |= rows
        self._changed.clear()
        self._by_app.clear()

    def changed(self, app: App) -> None:
        self._by_app.pop(app, None)
        self._changed.add(app)

    def available(self, task: Task) -> bool:
        return (
            task.node_usage is not None
            and task not in self.vetoed
            and (task in self.leaving or task.status in STANDING)
        )

    def on(self, row: int) -> list[Task]:
        """Cheapest first."""
        staying = [task for task in self.rows.get(row, ()) if task not in self.leaving]
        return [task for task in (*self._leaving_by_row.get(row, ()), *staying) if self.available(task)]

    def cheapest_first(self) -> Iterator[Task]:
        """On all nodes. A gang's members come up twice: as its surplus, and where the whole of it would."""
        yield from self.leaving
        if self._by_cost is None:
            self.session.budget.spent += len(self.rank) / 8
            self._by_cost = sorted(
                ((self._cost(unit), task) for task in self.rank for unit in ((task,), self.gang(task.app)) if unit),
                key=lambda each: each[0],
            )
        yield from (task for cost, task in self._by_cost if not cost.beats(self.cost([self.unit(task) or (task,)])))

    def offers(self, shape: Shape) -> dict[int, Offer]:
        """For each node that could be cleared. An offer may have got dearer since it was made."""
        touched, allowed = self.session.model.nodes.touched, self.session.fit.allowed(shape)
        offers = self._offers.get(shape)
        if offers is None or offers.log is not touched:
            offers = self._offers[shape] = _Offers(touched, len(touched), {*self.rows, *self._leaving_by_row}, {})
        for row in offers.stale.union(touched[offers.seen :]):
            if allowed[row] and (offer := self.offer(shape, row)):
                offers.by_row[row] = offer
            else:
                offers.by_row.pop(row, None)
        offers.seen, offers.stale = len(touched), set()
        return offers.by_row

    def offer(self, shape: Shape, row: int, forced: Sequence[Task] = ()) -> Offer | None:
        nodes = self.session.model.nodes
        node, used = nodes.facts[row], nodes.exact_used[row]
        assert node
        lack = {
            name: over
            for name, amount in shape.requests.items()
            if (over := used.get(name, 0) + amount - node.allocatable.get(name, 0)) > 0
        }
        here = self.on(row)
        self.session.budget.spent += 1 + len(here) / 8
        offers = [Offer(self.cost(units), units) for units in self._covers(lack, forced, here)]
        if not offers:
            return None
        cost, units, _ = min(offers, key=lambda offer: offer.cost)
        return Offer(cost, units, self._slots(shape, row, units) if self._for_gang else 1)

    def _differ(self, tasks: Collection[Task]) -> bool:
        """Whether these victims free different amounts, or some are of a broken gang."""
        return len({task.shape for task in tasks}) > 1 or not self._broken.isdisjoint(task.app for task in tasks)

    def twins(self, unit: Unit) -> set[Task]:
        """The victims on its node that free as much, for the same cost."""
        (task, *others), usage = unit, unit[0].node_usage
        if others or not usage:
            return set()

        def traits(task: Task) -> object:
            app = task.app
            return task.shape, self._cost((task,))[:-1], task.pod.labels, app.queue, app.floor > 1 and app

        return {other for other in self.rows[usage.row] if traits(other) == traits(task)}

    def _covers(self, lack: Resources, forced: Sequence[Task], here: list[Task]) -> Iterator[list[Unit]]:
        """A few sets of a node's victims that are enough. Where all are equal and can go alone, the first will do."""
        if (first := self._cover(lack, forced, here)) is not None:
            yield first
        if len(here) > 1 and (self._differ(here) or any(len(unit) > 1 for unit in first or ())):
            for order in self._orders(here, lack):
                for whole_gangs in (True, False):
                    if (units := self._cover(lack, forced, order, whole_gangs)) is None:
                        break
                    yield units
                    if all(len(unit) == 1 for unit in units):
                        break

    def _orders(self, here: list[Task], lack: Resources) -> list[list[Task]]:
        """In which to take a node's victims: the cheapest first, and those first that give most for their cost."""
        self.session.budget.spent += len(here) / 2
        costs = {task: self.cost([self.unit(task) or (task,)]) for task in here}

        def cost_for_its_help(task: Task) -> EvictionCost:
            helps = sum(min(task.shape.requests.get(name, 0) / over, 1) for name, over in lack.items())
            return costs[task].shared_by(helps or 1)

        return [sorted(here, key=costs.__getitem__), sorted(here, key=cost_for_its_help)]

    def _slots(self, shape: Shape, row: int, units: list[Unit]) -> int:
        if all(len(unit) == 1 and unit[0].shape.requests == shape.requests for unit in units):
            return 1
        elsewhere = 0
        for gang in (unit for unit in units if len(unit) > 1):
            known = self._of_app(gang[0].app).slots
            if shape not in known:
                known[shape] = self._slots_without(shape, gang)
            elsewhere += known[shape].total() - known[shape][row]
        gangs, singles = {unit[0].app for unit in units if len(unit) > 1}, {unit[0] for unit in units}
        here = [task for task in self.on(row) if task in singles or (task in self.rank and task.app in gangs)]
        return max(self._slots_without(shape, here)[row], 1) + elsewhere

    def _slots_without(self, shape: Shape, victims: Iterable[Task]) -> Counter[int]:
        """How many of a shape each of their nodes would have room for."""
        nodes, allowed = self.session.model.nodes, self.session.fit.allowed(shape)
        used: dict[int, Resources] = {}
        for task in victims:
            if (usage := task.node_usage) and allowed[usage.row]:
                add(used.setdefault(usage.row, dict(nodes.exact_used[usage.row])), task.shape.requests, -1)
        slots = Counter[int]()
        for row, staying in used.items():
            node = nodes.facts[row]
            assert node
            room = less(node.allocatable, staying)
            slots[row] = min(room.get(name, 0) // amount for name, amount in shape.requests.items())
        return slots

    def unit(self, task: Task, taken: Collection[Unit] = ()) -> Unit | None:
        """What must go if this task does, given others that would."""
        if task in self.leaving:
            return (task,)
        app = task.app
        victims = self._of_app(app)
        if victims.surplus > 0 and (task.uid not in self._owners or divisible(self.session.model, app)):
            if victims.surplus == inf:
                return (task,)
            role = task.member.role
            roles = [unit[0].member.role for unit in taken if unit[0] not in self.leaving and unit[0].app is app]
            if victims.surplus > len(roles) and all(
                app.surplus(name) > sum(name in app.sets_of(other) for other in roles) for name in app.sets_of(role)
            ):
                return (task,)
        return self.gang(app) or None

    def is_exhausted(self, app: App) -> bool:
        """Whether it has more members, and may lose none of them."""
        return self._of_app(app).surplus <= 0 < app.counts[PLACED] and not self._may_go_whole(app)

    def _may_go_whole(self, app: App) -> bool:
        return (
            self.whole_gangs and app not in self.vetoed and takes_whole_gangs(self.session, self.rule, app.row.dialect)
        )

    def gang(self, app: App) -> Unit:
        """All that stands of an app, if all of it may be taken."""
        victims = self._of_app(app)
        if victims.gang is None:
            victims.gang = ()
            if self._may_go_whole(app):
                members = tuple(task for task in app.tasks.values() if task.status in STANDING)
                if all(task in self.rank and task not in self.vetoed for task in members):
                    victims.gang = members
        return victims.gang

    def cost(self, units: Iterable[Unit]) -> EvictionCost:
        return total_cost([self._cost(unit) for unit in units if unit[0] not in self.leaving])

    def _cost(self, unit: Unit) -> EvictionCost:
        if len(unit) == 1:
            return self._costs.get(unit[0]) or self._costs.setdefault(unit[0], self._cost_of_pod(unit[0]))
        app = unit[0].app
        victims = self._of_app(app)
        if unit is victims.gang and victims.cost:
            return victims.cost
        # Its surplus may have been taken already, but would not have to be if another gang went instead.
        members = {*unit, *(task for task in app.tasks.values() if task.assumed_gone and task in self.rank)}
        cost = self.cost((task,) for task in members)
        cost = cost._replace(jobs=min(cost.pods, 1))
        if unit is victims.gang:
            victims.cost = cost
        return cost

    def _cost_of_pod(self, task: Task) -> EvictionCost:
        """A pod that is not bound costs nothing. One of a broken gang does no work, whatever its priority."""
        model, rank = self.session.model, self.rank[task] + 1
        if not task.pod.node:
            return EvictionCost(ranks=rank)
        reluctance = 2 * is_last_choice(model, task) + (task.uid in self._owners)
        loss = loss_of(task.shape, -inf if task.app in self._broken else task.priority, model.nodes.total)
        return EvictionCost(reluctance, (loss,), int(task.app.live == 1), 1, rank)

    def _of_app(self, app: App) -> _AppVictims:
        victims = self._by_app.get(app)
        if victims is None:
            implied = implies_group(self.session.model, app)
            whole = (app.floor or implied) and not divisible(self.session.model, app)
            victims = self._by_app[app] = _AppVictims(app.surplus() - implied if whole else inf)
        return victims

    def _cover(
        self, lack: Resources, forced: Sequence[Task], order: Sequence[Task], whole_gangs: bool = True
    ) -> list[Unit] | None:
        """Take victims in order until the lack is covered, then give back those that turn out not to be needed."""
        left = dict(lack)
        freed: dict[Unit, list[int]] = {}

        def give_back(unit: Unit) -> None:
            for name, amount in zip(lack, freed.pop(unit), strict=True):
                left[name] += amount

        for task in (*forced, *order):
            if task not in forced:
                if max(left.values(), default=0) <= 0:
                    break
                requests = task.shape.requests
                if not any(over > 0 and name in requests for name, over in left.items()):
                    continue
            if any(task in unit for unit in freed):
                continue
            if (unit := self.unit(task, freed)) is None or (len(unit) > 1 and not whole_gangs):
                if task in forced:
                    return None
                continue
            if len(unit) > 1:
                for part in [part for part in freed if part[0] in unit]:
                    give_back(part)
            here = (
                [each.shape.requests for each in order if each not in self.leaving and each.app is task.app]
                if len(unit) > 1
                else [task.shape.requests]
            )
            freed[unit] = [sum(requests.get(name, 0) for requests in here) for name in lack]
            for name, amount in zip(lack, freed[unit], strict=True):
                left[name] -= amount
        if max(left.values(), default=0) > 0:
            return None
        for unit in list(reversed(freed))[1:]:
            needless = all(left[name] + amount <= 0 for name, amount in zip(lack, freed[unit], strict=True))
            if needless and not any(task in forced for task in unit):
                give_back(unit)
        return list(freed)
