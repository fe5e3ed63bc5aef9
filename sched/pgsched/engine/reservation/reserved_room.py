"""A reservation in force: who is in its way, and whom it keeps out."""

from math import inf

import numpy as np

from pgsched.engine.framework.allocator import Footprint
from pgsched.engine.placement.filters.proportional import kept_for_devices
from pgsched.engine.reservation.draining import OVERRUN_S, Departure, Draining, Room, requests_of
from pgsched.engine.reservation.needs import Need
from pgsched.model.nodes import Amounts, Mask, Rows
from pgsched.model.resources import Resources, add, less, total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task


class ReservedRoom:
    """It is true until a pod in its way leaves."""

    def __init__(self, draining: Draining, need: Need, blockers: list[Departure], short: Resources) -> None:
        self.session, self.need, self.blockers = draining.session, need, blockers
        self.queue = need.app.queue
        """An app that has gone no longer has one."""
        self.lacking = round(max((amount / need.requests[name] for name, amount in short.items()), default=0), 6)
        ends = [each.declared_end for each in blockers if each.declared_end is not None]
        self.start_by = max(ends, default=None)
        self.overrun_at = min(ends, default=inf) + OVERRUN_S
        self.expected_by = self.session.now + max((each.in_s for each in blockers if not each.guessed), default=-inf)
        charges = (each.task.queue_usage for each in blockers)
        self.own_in_way = total_of(each.shape.requests for each in charges if each and each.queue is self.queue)
        self.quota = less(need.requests, self.own_in_way)
        """How much more its queue will use once it has started."""
        self.room: Room = {}
        """Empty while it waits for quota, since nodes would then idle for nothing."""
        self.rows: Rows = np.zeros(0, np.intp)
        self.ceilings: dict[str, Amounts] = {}
        """What each node's use may rise to, by pods that will still be there when the room is needed."""
        self.footprints: dict[int, list[Footprint]] = {}
        """By row, if its members have any."""
        self._rivals: dict[Shape, Mask] = {}

    def ends_in_time(self, task: Task) -> bool:
        return self.start_by is not None and self.session.now + (task.run_time_s or inf) <= self.start_by

    def delayed_on(self, shape: Shape) -> Rows:
        """The rows on which a pod that stayed would take some of the room."""
        used, over = self.session.model.nodes.used, np.zeros(len(self.rows), np.bool_)
        for name, amount in shape.requests.items():
            if name in self.ceilings:
                over |= self.ceilings[name] - used[name][self.rows] < float(amount)
        if self.footprints:
            if shape not in self._rivals:
                self._rivals[shape] = np.array([self._is_rival(shape, row) for row in self.room], np.bool_)
            over |= self._rivals[shape]
        return self.rows[over]

    def _is_rival(self, shape: Shape, row: int) -> bool:
        """Whether a pod could take something of a node that the ceilings do not protect."""
        return any(
            not its.units.isdisjoint(own.contested if its.counted else own.units)
            for its in self.session.hooks.footprints(shape, row)
            for own in self.footprints.get(row, ())
        )

    def opened_in(self, new: "ReservedRoom | None") -> list[int]:
        """The rows from which the reservation that takes its place keeps less."""
        if new is None or (new.start_by or 0) > (self.start_by or 0) or new.ceilings.keys() != self.ceilings.keys():
            return list(self.room)
        if new is self:
            return []
        places = {row: at for at, row in enumerate(new.room)}
        return [
            row
            for at, row in enumerate(self.room)
            if row not in places
            or (row in self.footprints and self.room[row].keys() - new.room[row].keys())
            or any(new.ceilings[name][places[row]] > old[at] for name, old in self.ceilings.items())
        ]


class ReservedNodes(ReservedRoom):
    def __init__(self, draining: Draining, need: Need, room: Room, spare: Room) -> None:
        nodes, kept_on = draining.nodes, room | spare
        steps = {row: next(draining.steps(row, {}, kept)) for row, kept in kept_on.items()}
        short: Resources = {}
        for row, members in room.items():
            node = nodes.facts[row]
            assert node
            add(short, less(requests_of(members), less(node.allocatable, nodes.exact_used[row])))
        super().__init__(draining, need, [each for row in room for each in steps[row][1]], short)
        holders = sum(len(draining.holders(row, kept)) for row, kept in room.items())
        self.lacking = max(self.lacking, round(holders / (holders + 1), 6))  # Each that leaves is progress.
        self.worst_s = max(steps[row][0] for row in room)
        self.room, self.rows = kept_on, np.array(list(kept_on), np.intp)
        self.ceilings = {name: nodes.allocatable[name][self.rows] for name in need.requests}
        for at, (row, members) in enumerate(kept_on.items()):
            if footprints := [each for shape in members for each in draining.footprints(shape, row)]:
                self.footprints[row] = footprints
            kept = requests_of(members)
            leaving = {each.task for each in steps[row][1]}
            if self.start_by is not None:
                leaving |= {
                    each.task for each in draining.departures(row) if (each.declared_end or inf) <= self.start_by
                }
            needed = total_of((kept, kept_for_devices(draining.session, row, kept)))
            for name, ceiling in self.ceilings.items():
                freed = sum(task.shape.requests.get(name, 0) for task in leaving)
                ceiling[at] += freed - (needed[name] if name in kept else 0)
