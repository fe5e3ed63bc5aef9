"""When the pods on each node are likely to end, and which nodes a need should wait for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from math import hypot, inf
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.allocator import Footprint
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.proportional import kept_for_devices
from pgsched.engine.placement.topology import spans_of
from pgsched.engine.placement.vacancy import LIFTED_BY_MEMBERS, exclusive_domains
from pgsched.engine.reservation.needs import Need, Part, hosts
from pgsched.engine.reservation.run_times import samples, started_at
from pgsched.model.network import Network
from pgsched.model.nodes import Mask, Rows
from pgsched.model.reservations import Straggler
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import PROPORTIONAL, RESERVED

HORIZON_S = 24 * 3600
"""A declared end further off than this is only a safety net, and says nothing about when the pod will end."""
OVERRUN_S = 60
"""How long after its declared end a pod may still be there before that end counts for nothing."""
_LEAST_GUESS_S, _OVERRUN_GUESS_S = 600, 3600
_FEWEST_NODES_FOR_SPARES = 4

Members = Mapping[Shape, int]
"""How many pods of each shape."""
Room = dict[int, Counter[Shape]]
"""By row."""
Filled = tuple[float, Room]
"""With how soon it will all be free."""


class Departure(NamedTuple):
    """A pod that can be expected to end."""

    in_s: float
    task: Task
    declared_end: float | None = None
    guessed: bool = False
    """Nothing is known but its age, and the longer a pod has run, the longer it tends to go on."""


class Draining:
    """One moment's view of the nodes."""

    def __init__(self, session: Session) -> None:
        self.session, self.model, self.nodes = session, session.model, session.model.nodes
        self._stragglers = self.model.all(Straggler)
        self._departures: dict[int, list[Departure]] = {}
        self._footprints: dict[tuple[Shape, int], list[Footprint]] = {}

    def departures(self, row: int) -> list[Departure]:
        """Soonest first."""
        if (found := self._departures.get(row)) is None:
            expected = filter(None, map(self.departure, self.nodes.tasks[row].values()))
            found = self._departures[row] = sorted(expected, key=lambda each: (each.in_s, each.task.uid))
        return found

    def footprints(self, shape: Shape, row: int) -> list[Footprint]:
        if (found := self._footprints.get((shape, row))) is None:
            found = self._footprints[shape, row] = self.session.hooks.footprints(shape, row)
        return found

    def holders(self, row: int, members: Members) -> set[Task]:
        """The pods that are in their way whatever amounts are free."""
        return {task for shape in members for each in self.footprints(shape, row) for task in each.holders}

    def most(self, row: int, beside: Members, shape: Shape, wanted: int) -> int:
        """How many of the wanted pods a drained node is sure to serve, if it has the amounts."""
        for own in self.footprints(shape, row):
            if own.slots is not None:
                taken = sum(
                    count / its.slots
                    for other, count in beside.items()
                    for its in self.footprints(other, row)
                    if its.slots and its.contested & own.contested
                )
                wanted = min(wanted, max(int((1 - taken) * own.slots + 1e-6), 0))
        return wanted

    def steps(self, row: int, beside: Members, members: Members) -> Iterator[tuple[float, list[Departure]]]:
        """How soon a node will have room for these members, for twice as many, and so on, and who must go."""
        kept, each, holders = requests_of(beside), requests_of(members), self.holders(row, members)
        node, used = self.nodes.facts[row], self.nodes.exact_used[row]
        assert node
        taken = total_of((used, kept, kept_for_devices(self.session, row, {*kept, *each})))
        free = {name: node.allocatable.get(name, 0) - taken.get(name, 0) for name in each}
        staying: list[Departure] | None = None
        gone: list[Departure] = []
        sure_s = unsure_s = 0.0
        while True:
            for name, amount in each.items():
                free[name] -= amount
            while (short := [name for name, amount in free.items() if amount < 0]) or holders:
                staying = self.departures(row).copy() if staying is None else staying
                for at, departure in enumerate(staying):  # noqa: B007
                    task = departure.task
                    if task in holders if holders else not task.shape.requests.keys().isdisjoint(short):
                        break
                else:
                    return
                gone.append(staying.pop(at))
                holders.discard(task)
                for name in free:
                    free[name] += task.shape.requests.get(name, 0)
                if departure.declared_end is not None:
                    sure_s = max(sure_s, departure.in_s)
                else:  # The last of several uncertain ends comes later than any one is expected to.
                    unsure_s = hypot(unsure_s, departure.in_s)
            yield max(sure_s, unsure_s), gone

    def spare(self, need: Need, allowed: list[Mask], rows: Iterable[int], room: Room, own: Collection[int]) -> Room:
        """More nodes to drain beside a need's room, which take the place of any that turn out to be slow.

        Of many nodes whose pods have not said when they end, the last is free long after the others, which idle
        meanwhile. To drain half as many again, and take the first, about halves both the wait and the idle time.
        Declared ends are only upper bounds, so there a few spares still pay.
        """
        if len(room) < _FEWEST_NODES_FOR_SPARES or any(part.shape.constraints.near for part in need.parts):
            return {}
        if not (blockers := [each for row, kept in room.items() for each in next(self.steps(row, {}, kept))[1]]):
            return {}
        wanted = len(room) // (2 if any(each.declared_end is None for each in blockers) else 4)
        part, mask = max(zip(need.parts, allowed, strict=True), key=lambda each: each[0].size)
        for span in spans_of(self.model, part.topology).values():
            domain, _ = self.model.index(Network).domains(span.key)
            mask = mask & np.isin(domain, domain[list(room)])
        size = 1 if self._apart(part) else min(max(kept.total() for kept in room.values()), part.size)
        kept = Counter({part.shape: size})
        found = sorted(
            (counted_wait_s(in_s, row, own), self.nodes.names[row], row)
            for row in rows
            if mask[row] and row not in room and self.most(row, {}, part.shape, size) == size
            for in_s, _ in islice(self.steps(row, {}, kept), 1)
        )
        # Half of the nodes that it could use beside its room are always left to others.
        most = min(wanted, (int(np.count_nonzero(mask)) - len(room)) // 2)
        return {row: kept for _, _, row in found[: max(most, 0)]}

    def departure(self, task: Task) -> Departure | None:
        """None for a pod that cannot be counted on to end."""
        pod, now = task.pod, self.session.now
        start = started_at(task, now)
        age, end = now - start, pod.gone_by or start + (task.run_time_s or inf)
        overran = end + OVERRUN_S <= now
        if (pod.gone_by is None or overran) and (pod.daemon or task.uid in self._stragglers):
            return None
        if overran:  # To give up on it at once would let a stream of such pods undo every reservation.
            return Departure(max(age, _OVERRUN_GUESS_S), task, guessed=True)
        if end <= now + HORIZON_S:
            return Departure(max(end - now, 0), task, end)
        if longer := sorted(seconds for seconds in samples(self.model, task) if seconds > age):
            return Departure(longer[len(longer) // 2] - age, task)
        return Departure(max(age, _LEAST_GUESS_S), task, guessed=True)

    def soonest(self, part: Part, kept: Room, own: Collection[int], rows: list[int]) -> Filled | None:
        """The room for one part, beside what is `kept` for others."""
        apart, names = self._apart(part), self.nodes.names
        slots = [(in_s, row not in kept, names[row], row) for in_s, row in self.slots(part, kept, own, rows)]
        room: Room = {}
        taken, lacking = set[tuple[int, int]](), part.size
        for in_s, _, _, row in sorted(slots):
            places = {(which, domain[row]) for which, domain in enumerate(apart) if domain[row]}
            if taken.isdisjoint(places):
                taken |= places
                room.setdefault(row, Counter())[part.shape] += 1
                if not (lacking := lacking - 1):
                    return in_s, room
        return None

    def slots(self, part: Part, kept: Room, own: Collection[int], rows: list[int]) -> list[tuple[float, int]]:
        """How soon each place for one of a part's pods will be free, and its row."""
        wanted = 1 if self._apart(part) else part.size
        return [
            (counted_wait_s(in_s, row, own), row)
            for row in rows
            for in_s in self._times(row, kept.get(row, {}), part, wanted)
        ]

    def _times(self, row: int, beside: Members, part: Part, wanted: int) -> list[float]:
        """How soon a node will have room for each of the wanted pods."""
        steps = islice(self.steps(row, beside, {part.shape: 1}), self.most(row, beside, part.shape, wanted))
        times = [in_s for in_s, _ in steps]
        if any(each.together for each in self.footprints(part.shape, row)):
            return times[-1:] * part.size if len(times) == part.size else []
        return times

    def _apart(self, part: Part) -> list[Rows]:
        return exclusive_domains(self.model, part.task) if part.task else []


def requests_of(members: Members) -> Resources:
    requests: Resources = {}
    for shape, count in members.items():
        add(requests, shape.requests, count)
    return requests


def with_switching_cost(in_s: float) -> float:
    """What a wait counts as on a node that would take the place of one that has begun to drain."""
    return 1.5 * in_s + 1


def counted_wait_s(in_s: float, row: int, own: Collection[int]) -> float:
    """`own` has the rows that the reservation is draining already."""
    return with_switching_cost(in_s) if own and row not in own else in_s


def allowed_nodes(session: Session, need: Need, now_too: bool) -> list[Mask]:
    """For each part. With `now_too`, also by the rulings that would lift when some pods ended."""
    masks, ignored = [], {RESERVED, PROPORTIONAL, *(LIFTED_BY_MEMBERS if need.is_interdependent else ())}
    for part in need.parts:
        mask = hosts(session, part)
        for ruling in session.hooks.predicate(part.task) if part.task else ():
            if ruling.cause not in ignored and not ruling.occupied and (now_too or not ruling.curable):
                mask &= ~ruling.excluded
        masks.append(mask)
    return masks


def rows_of(masks: list[Mask]) -> list[int]:
    rows: list[int] = np.flatnonzero(np.logical_or.reduce(masks)).tolist()
    return rows
