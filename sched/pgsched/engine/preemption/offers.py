"""What it would cost to make room on each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PreemptionRequest
from pgsched.engine.preemption.candidates import Unit, VictimCandidates, goes_with
from pgsched.engine.preemption.cost import EvictionCost
from pgsched.model.resources import Resources, add, less
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task


class Offer(NamedTuple):
    cost: EvictionCost
    units: list[Unit]
    slots: int = 1
    """How many of the shape there would then be room for, also on the other nodes of a gang that goes."""

    def shared(self, members: int) -> EvictionCost:
        """Its cost to each, if this many still need room: one large victim may be less than a small one for each."""
        return self.cost.shared_by(min(self.slots, members))


class _Kept(NamedTuple):
    """One shape's offers, and how far they have followed the nodes' `touched` and the candidates' `reopened`."""

    offers: dict[int, Offer]
    log: list[int]
    touched: int
    reopened: int


class Offers:
    """It serves every request of one kind in a cycle."""

    def __init__(self, session: Session, preemptor: PreemptionRequest, nominees: Iterable[Task]) -> None:
        self.session, self.candidates = session, VictimCandidates(session, preemptor, nominees)
        self._for_gang = len(preemptor.tasks) > 1
        self._kept: dict[Shape, _Kept] = {}
        self._gang_slots: dict[tuple[Task, Shape], tuple[Unit, Counter[int]]] = {}

    def by_row(self, shape: Shape) -> dict[int, Offer]:
        """For each node that could be cleared. An offer may have got dearer since it was made."""
        candidates, touched = self.candidates, self.session.model.nodes.touched
        kept, allowed = self._kept.get(shape), self.session.fit.allowed(shape)
        if kept and kept.log is touched:
            offers, stale = kept.offers, {*touched[kept.touched :], *candidates.reopened[kept.reopened :]}
        else:
            offers, stale = {}, {*candidates.rows, *candidates.leaving_by_row}
        for row in stale:
            if allowed[row] and (offer := self.offer(shape, row)):
                offers[row] = offer
            else:
                offers.pop(row, None)
        self._kept[shape] = _Kept(offers, touched, len(touched), len(candidates.reopened))
        return offers

    def offer(self, shape: Shape, row: int, forced: Sequence[Task] = ()) -> Offer | None:
        nodes = self.session.model.nodes
        node, used = nodes.facts[row], nodes.exact_used[row]
        assert node
        lack = {
            name: over
            for name, amount in shape.requests.items()
            if (over := used.get(name, 0) + amount - node.allocatable.get(name, 0)) > 0
        }
        here = self.candidates.on(row)
        self.session.budget.spent += 1 + len(here) / 8
        offers = [Offer(self.candidates.cost(units), units) for units in self._covers(lack, forced, here)]
        if not offers:
            return None
        cost, units, _ = min(offers, key=lambda offer: offer.cost)
        return Offer(cost, units, self._slots(shape, row, units) if self._for_gang else 1)

    def _covers(self, lack: Resources, forced: Sequence[Task], here: list[Task]) -> Iterator[list[Unit]]:
        """A few sets of a node's victims that are enough. Where all are equal and can go alone, the first will do."""
        if (first := self._cover(lack, forced, here)) is not None:
            yield first
        if len(here) > 1 and (self.candidates.differ(here) or any(len(unit) > 1 for unit in first or ())):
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
        costs = {task: self.candidates.cost([self.candidates.unit(task) or (task,)]) for task in here}

        def cost_for_its_help(task: Task) -> EvictionCost:
            helps = sum(min(task.shape.requests.get(name, 0) / over, 1) for name, over in lack.items())
            return costs[task].shared_by(helps or 1)

        return [sorted(here, key=costs.__getitem__), sorted(here, key=cost_for_its_help)]

    def _slots(self, shape: Shape, row: int, units: list[Unit]) -> int:
        if all(len(unit) == 1 and unit[0].shape.requests == shape.requests for unit in units):
            return 1
        elsewhere = 0
        for gang in (unit for unit in units if len(unit) > 1):
            known, slots = self._gang_slots.get((gang[0], shape), (None, Counter[int]()))
            if known is not gang:
                self._gang_slots[gang[0], shape] = gang, (slots := self._slots_without(shape, gang))
            elsewhere += slots.total() - slots[row]
        gangs, singles = [unit for unit in units if len(unit) > 1], {unit[0] for unit in units}
        here = [
            task
            for task in self.candidates.on(row)
            if task in singles or (task in self.candidates.rank and any(goes_with(unit, task) for unit in gangs))
        ]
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
            if (unit := self.candidates.unit(task, freed)) is None or (len(unit) > 1 and not whole_gangs):
                if task in forced:
                    return None
                continue
            if len(unit) > 1:
                for part in [part for part in freed if part[0] in unit]:
                    give_back(part)
            here = (
                [each.shape.requests for each in order if each not in self.candidates.leaving and goes_with(unit, each)]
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
