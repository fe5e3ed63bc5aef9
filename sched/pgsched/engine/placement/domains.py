"""A choice of topology domains for a gang's pod sets, which confines one try."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pgsched.engine.placement.topology import TopologyRequest, topology_requests
from pgsched.engine.plugin import Ruling
from pgsched.model.nodes import Mask, Nodes, Rows, Scores
from pgsched.model.tasks import Task

CAUSE = "topology"
POINTS = 1000.0
"""More than all the other scores together."""


@dataclass
class Domains:
    nodes: Nodes
    subject: str = ""
    chosen: Mapping[TopologyRequest, tuple[str, Rows]] = field(default_factory=dict)
    """Each pod set's level and nodes. For a set that is not here, any domain will do."""
    planned: Mapping[Task, int] = field(default_factory=dict)
    """The row to try first, for those members whose neighbours matter."""
    is_hopeless: bool = False
    """It is tried only for the figures of the wait."""

    @cached_property
    def outside(self) -> dict[TopologyRequest, Mask]:
        masks = {request: np.ones(self.nodes.size, np.bool_) for request in self.chosen}
        for request, (_, rows) in self.chosen.items():
            masks[request][rows] = False
        return masks

    def rulings(self, task: Task) -> list[Ruling]:
        own = (each for each in topology_requests(task) if each in self.chosen)
        return [Ruling(CAUSE, self.outside[each], self.chosen[each][0]) for each in own]

    def scores(self, task: Task) -> Scores | None:
        """Leave the room that the other pod sets are counting on."""
        others = self._claims - sum(~self.outside[each] for each in topology_requests(task) if each in self.chosen)
        return others * -POINTS if others.any() else None

    @cached_property
    def _claims(self) -> Scores:
        """How many pod sets count on each node."""
        claims = np.zeros(self.nodes.size)
        for _, rows in self.chosen.values():
            claims[rows] += 1
        return claims
