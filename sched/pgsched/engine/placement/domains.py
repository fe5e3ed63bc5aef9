"""The one search for a gang's topology domains, such as racks. Placing, preempting and reserving differ in the room."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Protocol

import numpy as np

from pgsched.engine.placement.topology import TopologyRequest, topology_requests
from pgsched.engine.plugin import Ruling
from pgsched.model.nodes import Mask, Nodes, Scores
from pgsched.model.tasks import Task

CAUSE = "topology"
POINTS = 1000.0
"""More than all the other scores together."""
_SHARED_TRIES = 3
_MOST_LOOKS = 1000
"""Each choice costs a look at every node for each unit, so a gang of hundreds of roles gets fewer choices."""

Unit = tuple[TopologyRequest, ...]
"""Pod sets with one label that are given one domain."""


class Room(Protocol):
    def candidates(self, unit: Unit, within: Mask) -> Sequence[int]:
        """The domains that could hold a unit on these nodes, best first."""

    def without(self, unit: Unit, inside: Mask) -> Room:
        """What would be left once the unit had taken some of these nodes."""


@dataclass
class Domains:
    """A choice of domains, which confines a try."""

    nodes: Nodes
    chosen: dict[TopologyRequest, int]
    """Indexes into `nodes.domains(key)`. With 0, any domain will do."""

    @property
    def subject(self) -> str:
        return max(self.chosen, key=lambda each: each.topology.required).topology.key

    def inside(self, request: TopologyRequest) -> Mask:
        domain, _ = self.nodes.domains(request.topology.key)
        mask: Mask = domain == self.chosen[request] if self.chosen[request] else domain != 0
        return mask

    def rulings(self, task: Task) -> list[Ruling]:
        return [
            Ruling(CAUSE, ~self.inside(each), each.topology.key)
            for each in topology_requests(task)
            if each in self.chosen
        ]

    def scores(self, task: Task) -> Scores | None:
        """Leave the room that the other roles are counting on."""
        own = [self.inside(each) for each in topology_requests(task) if self.chosen.get(each)]
        others = self._claims - sum(own)
        return others * -POINTS if others.any() else None

    @cached_property
    def _claims(self) -> Scores:
        """How many pod sets count on each node."""
        claims = np.zeros(self.nodes.size)
        for request, domain in self.chosen.items():
            if domain:
                claims += self.inside(request)
        return claims


def search(nodes: Nodes, sizes: Mapping[TopologyRequest, int], room: Room) -> Iterator[Domains]:
    """For pod sets of these sizes. Roles that name the same label share a domain if one holds them all."""
    ordered = sorted(sizes, key=lambda each: (each.role is not None, -sizes[each], each.role))
    joined: dict[tuple[bool, str], Unit] = {}
    for request in ordered:
        kind = request.role is None, request.topology.key
        joined[kind] = (*joined.get(kind, ()), request)
    apart = _choices(nodes, [(request,) for request in ordered], room)
    if len(joined) == len(ordered):
        return apart
    return chain(islice(_choices(nodes, [*joined.values()], room), _SHARED_TRIES), apart)


def _choices(nodes: Nodes, units: list[Unit], room: Room) -> Iterator[Domains]:
    """Each candidate for the first unit, with the best that is then left for each of the others."""
    for first in room.candidates(units[0], nodes.present)[: max(_MOST_LOOKS // len(units), 1)]:
        left, within, domains = room, nodes.present, Domains(nodes, {})
        for unit in units:
            found = left.candidates(unit, within) if domains.chosen else [first]
            if not found:
                break
            domains.chosen.update(dict.fromkeys(unit, found[0]))
            inside = within & domains.inside(unit[0])
            if unit[0].role is None:
                within = inside
            elif unit is not units[-1]:
                left = left.without(unit, inside)
        else:
            yield domains
