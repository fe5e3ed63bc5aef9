"""The victims that a preemptor may choose from, and what it would cost to make room on each node. It changes no row."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from math import inf
from typing import NamedTuple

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
from pgsched.model.apps import App
from pgsched.model.resources import Resources, less, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import STANDING, Task

Unit = tuple[Task, ...]
"""Victims that go together or not at all: one task, or a whole gang."""


class EvictionCost(NamedTuple):
    """Compared in this order."""

    whole_gangs: int = 0
    reluctance: int = 0
    """Of the pods that asked to go last, or that own others."""
    highest_priority: float = -inf
    pods: float = 0
    priorities: int = 0
    ranks: int = 0


class Offer(NamedTuple):
    cost: EvictionCost
    units: list[Unit]
    slots: int = 1
    """How many of the shape the node would then have room for."""

    def shared(self, members: int) -> EvictionCost:
        """Its cost to each, if this many still need room: one large victim is fewer than a small one for each."""
        cost = self.cost
        return cost if self.slots == 1 else cost._replace(pods=cost.pods / min(self.slots, members))


class _AppVictims:
    """What is known of one app's victims, until one of them is taken."""

    __slots__ = ("cost", "gang", "surplus")

    def __init__(self, surplus: float) -> None:
        self.surplus = surplus
        self.gang: Unit | None = None
        """Empty if it may not be taken whole."""
        self.cost: EvictionCost | None = None


class VictimCandidates:
    """The tasks that the plugins nominated. It serves every request of one kind in a cycle."""

    def __init__(self, session: Session, preemptor: PreemptionRequest, nominees: Iterable[Task]) -> None:
        self.session, self.rule, self.whole_gangs = session, preemptor.rule, preemptor.whole_gangs
        model = session.model
        self._for_gang = len(preemptor.tasks) > 1
        self._owners = model.index(Owners).uids
        ordered = in_eviction_order(session, nominees)
        self.rank = {task: rank for rank, task in enumerate(ordered)}
        self._by_row: dict[int, list[Task]] = {}
        for task in ordered:
            assert task.node_usage
            self._by_row.setdefault(task.node_usage.row, []).append(task)
        self.leaving: dict[Task, None] = {}
        self._leaving_by_row: dict[int, list[Task]] = {}
        self.vetoed: set[Task] = set()
        """Vetoed, given the victims chosen so far."""
        self._by_app: dict[App, _AppVictims] = {}
        self._offers: dict[tuple[Shape, bool], tuple[dict[int, Offer], list[int], int]] = {}

    def begin(self) -> None:
        """Before each dry run."""
        self.leaving = dict.fromkeys(self.session.model.index(Leaving).tasks(self.session.now))
        self._leaving_by_row = {}
        for task in self.leaving:
            assert task.node_usage
            self._leaving_by_row.setdefault(task.node_usage.row, []).append(task)
        self._by_app.clear()

    def forget(self) -> None:
        """After a dry run was undone, which may have made any offer better."""
        self.vetoed.clear()
        self._offers.clear()

    def changed(self, app: App) -> None:
        self._by_app.pop(app, None)

    def available(self, task: Task) -> bool:
        return (
            task.node_usage is not None
            and task not in self.vetoed
            and (task in self.leaving or task.status in STANDING)
        )

    def on(self, row: int) -> list[Task]:
        """Cheapest first."""
        staying = [task for task in self._by_row.get(row, ()) if task not in self.leaving]
        return [task for task in (*self._leaving_by_row.get(row, ()), *staying) if self.available(task)]

    def offers(self, shape: Shape, whole: bool) -> dict[int, Offer]:
        """For each node that could be cleared. An offer may have got dearer since it was made."""
        touched = self.session.model.nodes.touched
        offers, log, seen = self._offers.get((shape, whole), ({}, None, 0))
        allowed = self.session.fit.allowed(shape)
        for row in set(touched[seen:]) if log is touched else self._by_row.keys() | self._leaving_by_row.keys():
            if allowed[row] and (offer := self.offer(shape, row, whole)):
                offers[row] = offer
            else:
                offers.pop(row, None)
        self._offers[shape, whole] = offers, touched, len(touched)
        return offers

    def offer(self, shape: Shape, row: int, whole: bool, forced: Sequence[Task] = ()) -> Offer | None:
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

        def fewest_first(task: Task) -> tuple[object, ...]:
            if task in self.leaving:
                return (False,)
            helps = sum(min(task.shape.requests.get(name, 0) / over, 1) for name, over in lack.items())
            size = len(self.unit(task, whole) or ())
            return (
                True,
                bool(task.pod.node),
                size > 1,
                is_last_choice(self.session.model, task),
                task.priority,
                size,
                -helps,
            )

        units = self._cover(row, lack, forced, here, whole)
        if units is None:
            return None
        best = Offer(self.cost(units), units)
        if whole or (len(units) > 1 and len({task.shape for task in here}) > 1):
            order = sorted(here, key=fewest_first)
            other = self._cover(row, lack, forced, order, whole) if order != here else None
            if other is not None and (cost := self.cost(other)) < best.cost:
                best = Offer(cost, other)
        freed = [unit[0].shape.requests for unit in best.units if len(unit) == 1]
        if self._for_gang and any(requests != shape.requests for requests in freed):
            room = less(total_of((node.allocatable, *freed)), used)
            slots = min(room.get(name, 0) // amount for name, amount in shape.requests.items())
            return Offer(best.cost, best.units, max(slots, 1))
        return best

    def unit(self, task: Task, whole: bool, taken: Collection[Unit] = ()) -> Unit | None:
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
        gang = self.gang(app)
        return (
            gang
            if gang and (whole or len(gang) == 1 or not (gang[0].pod.node or self.cost([gang]).whole_gangs))
            else None
        )

    def gang(self, app: App) -> Unit:
        """All that stands of an app, if all of it may be taken."""
        victims = self._of_app(app)
        if victims.gang is None:
            victims.gang = ()
            if self.whole_gangs and takes_whole_gangs(self.session, self.rule, app.row.dialect):
                members = tuple(task for task in app.tasks.values() if task.status in STANDING)
                if all(task in self.rank and task not in self.vetoed for task in members):
                    victims.gang = members
        return victims.gang

    def cost(self, units: Iterable[Unit]) -> EvictionCost:
        costs = [self._cost(unit) for unit in units if unit[0] not in self.leaving]
        if len(costs) < 2:
            return costs[0] if costs else EvictionCost()
        gangs, last, highest, *rest = zip(*costs, strict=True)
        return EvictionCost(sum(gangs), sum(last), max(highest), *map(sum, rest))

    def _cost(self, unit: Unit) -> EvictionCost:
        if len(unit) == 1:
            (task,) = unit
            if not task.pod.node:
                return EvictionCost(ranks=self.rank[task] + 1)
            reluctance = 2 * is_last_choice(self.session.model, task) + (task.uid in self._owners)
            return EvictionCost(0, reluctance, task.priority, 1, task.priority, self.rank[task] + 1)
        app = unit[0].app
        victims = self._of_app(app)
        if unit is victims.gang and victims.cost:
            return victims.cost
        # Its surplus may have been taken already, but would not have to be if another gang went instead.
        members = {*unit, *(task for task in app.tasks.values() if task.assumed_gone and task in self.rank)}
        cost = self.cost((task,) for task in members)
        cost = cost._replace(whole_gangs=cost.pods > 1)
        if unit is victims.gang:
            victims.cost = cost
        return cost

    def _of_app(self, app: App) -> _AppVictims:
        victims = self._by_app.get(app)
        if victims is None:
            implied = implies_group(self.session.model, app)
            whole = (app.floor or implied) and not divisible(self.session.model, app)
            victims = self._by_app[app] = _AppVictims(app.surplus() - implied if whole else inf)
        return victims

    def _cover(
        self, row: int, lack: Resources, forced: Sequence[Task], order: Sequence[Task], whole: bool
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
            if (unit := self.unit(task, whole, freed)) is None:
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
