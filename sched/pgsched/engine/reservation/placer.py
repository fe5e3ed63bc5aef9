"""Lets the search for a gang's nodes choose by how soon each will have room."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from math import inf

import numpy as np

from pgsched.engine.framework.allocations import allocation_for
from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.budget import BACKTRACKING_STEPS
from pgsched.engine.framework.statement import Statement
from pgsched.engine.placement.peers import peers_of
from pgsched.engine.placement.search import GangSearch
from pgsched.engine.plugin import Confinement, Ruling
from pgsched.engine.reservation.draining import Draining, Filled, Room, allowed_nodes, counted_wait_s, rows_of
from pgsched.engine.reservation.needs import Need, could_fit, gang_needs, need_for
from pgsched.model.decisions import Choice
from pgsched.model.nodes import Mask, Scores
from pgsched.model.shapes import FEW_SHAPES, Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import PROPORTIONAL, RESERVED, Code, Wait

_STEPS = BACKTRACKING_STEPS // 4
"""This search does not pause, and one look at the waiting apps may make several."""


def search_future_room(draining: Draining, need: Need, allowed: list[Mask], own: Collection[int]) -> Filled | None:
    """`allowed` has the nodes for each part."""
    if not (chosen := _search(draining, need, allowed, own)):
        return None
    room: Room = {}
    for task, (_, row) in chosen.items():
        room.setdefault(row, Counter())[task.shape] += 1
    return max(chosen.values())[0], room


def other_members(draining: Draining, need: Need) -> Iterator[Need]:
    """For an elastic gang whose smallest members cannot be placed together: others that may be."""
    session, app = draining.session, need.app
    if need.pod_uid or not 0 < sum(len(part.tasks) for part in need.parts) < len(app.pending):
        return
    if app.sets.subgroups:
        yield from (each for each in gang_needs(session, app) if each.parts != need.parts and could_fit(session, each))
        return
    everyone = need_for(session, app, list(app.pending.values()))
    if not 1 < len(everyone.parts) <= FEW_SHAPES:
        return
    if chosen := _search(draining, everyone, allowed_nodes(session, everyone, now_too=False), ()):
        yield need_for(session, app, list(chosen))


def _search(draining: Draining, need: Need, allowed: list[Mask], own: Collection[int]) -> dict[Task, tuple[float, int]]:
    """How soon each chosen member could have its node, and that node's row. Empty if there is no room."""
    parts = {task: (part.shape, mask) for part, mask in zip(need.parts, allowed, strict=True) for task in part.tasks}
    if not (everyone := peers_of(draining.session, [task for task in parts if task.uid in need.app.pending], ())):
        return {}
    with _SoonestPlacer(draining, parts, rows_of(allowed), own) as placer:
        for peers in everyone:
            placer.note_conflicts(peers.tasks)
        return placer.chosen if GangSearch(placer, everyone, None, _STEPS).run() else {}


class _SoonestPlacer(Statement):
    """It puts members on nodes that are still full, so that the filters see them. It is never committed."""

    def __init__(
        self, draining: Draining, parts: dict[Task, tuple[Shape, Mask]], rows: list[int], own: Collection[int]
    ) -> None:
        super().__init__(draining.session)
        self._draining, self._parts, self._rows, self._own = draining, parts, rows, own
        self._leaving = [each.task for row in rows for each in draining.departures(row)]
        self._conflicts: dict[Task, Mask] = {}
        """Where other pods are in a member's way. Those nodes are allowed only if such pods are expected to end."""
        self._times: dict[Shape, Scores] = {}
        self.chosen: dict[Task, tuple[float, int]] = {}
        self._members = defaultdict[int, Counter[Shape]](Counter)

    def note_conflicts(self, peers: list[Task]) -> None:
        """Before any member is placed."""
        conflicts = np.zeros(self._draining.nodes.size, np.bool_)
        for ruling in self.session.hooks.predicate(peers[0]):
            conflicts |= ruling.excluded & ruling.conflict
        self._conflicts |= dict.fromkeys(peers, conflicts)

    def leaving(self) -> Collection[Task]:
        return self._leaving

    def obstacles(self, task: Task, within: Confinement | None) -> Iterable[Ruling]:
        yield Ruling(RESERVED, ~self._parts[task][1])
        for ruling in self.session.fit.rulings(task, within):
            # Draining counts what idle devices keep, and who has those that are taken.
            if ruling.cause not in (RESERVED, PROPORTIONAL) and not ruling.occupied:
                yield ruling._replace(excluded=ruling.excluded & ~self._conflicts[task]) if ruling.curable else ruling

    def place_within(self, task: Task, within: Confinement | None) -> Miss | None:
        session, nodes, shape = self.session, self._draining.nodes, self._parts[task][0]
        if shape not in self._times:
            self._times[shape] = np.full(nodes.size, inf)
            self._times[shape][self._rows] = [self._time(row, shape) for row in self._rows]
        times = np.where(
            np.any([each.excluded for each in self.obstacles(task, within)], axis=0), inf, self._times[shape]
        )
        row = int(np.where(times == times.min(), nodes.name_ranks(), nodes.size + 1).argmin())
        if times[row] == inf:
            return Miss(Wait(Code.NO_NODE))
        self.chosen[task] = float(times[row]), row
        session.put(allocation_for(session, task, nodes.names[row], Choice(RESERVED)))
        self.placed.append(task)
        self._members[row][shape] += 1
        self._renew(row)
        return None

    def unplace(self, task: Task) -> None:
        super().unplace(task)
        _, row = self.chosen.pop(task)
        self._members[row][self._parts[task][0]] -= 1
        self._renew(row)

    def _renew(self, row: int) -> None:
        self.session.budget.spent += 1
        for shape, times in self._times.items():
            times[row] = self._time(row, shape)

    def _time(self, row: int, shape: Shape) -> float:
        if not self._draining.most(row, self._members.get(row, {}), shape, 1):
            return inf
        in_s, _ = next(self._draining.steps(row, {}, {shape: 1}), (inf, []))
        return counted_wait_s(in_s, row, self._own)
