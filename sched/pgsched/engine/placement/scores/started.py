"""Keeps whole racks and blocks free, by drawing pods to those that are in use already."""

from __future__ import annotations

import numpy as np

from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.cluster import Index, Model
from pgsched.model.network import Network
from pgsched.model.nodes import Scores
from pgsched.model.shapes import Shape
from pgsched.model.tasks import NodeUsage, Task

_WIDER = 0.1
"""What starting a wider domain costs on top of its narrowest, which costs 1."""


class _Workloads(Index):
    """The pods on each node, without the daemons that all nodes have."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.tally = Tally()
        self._counted: set[Task] = set()

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if sign > 0 and not task.pod.daemon:
            self._counted.add(task)
            self.tally.add(usage.row, 1)
        elif sign < 0 and task in self._counted:
            self._counted.remove(task)
            self.tally.add(usage.row, -1)


def level_costs(model: Model) -> dict[str, float]:
    """For the known levels, but for those whose domains are single nodes."""

    def find() -> dict[str, float]:
        network, costs = model.index(Network), dict[str, float]()
        for hierarchy in reversed(network.hierarchies):
            levels = [each for each in hierarchy if np.bincount(network.domains(each)[0])[1:].max(initial=0) > 1]
            costs |= dict.fromkeys(levels, _WIDER) | dict.fromkeys(levels[-1:], 1.0)
        return costs

    return model.nodes.cached(level_costs, find)


def cost_of_starting(model: Model, shape: Shape) -> Scores | None:
    """For each node. To a pod that takes devices, a domain is whole until one of those is taken."""
    nodes, network = model.nodes, model.index(Network)
    used = nodes.used[shape.devices[0]] if shape.devices else model.index(_Workloads).tally.by_row(nodes)
    in_use, costs = np.flatnonzero(used), []
    for level, cost in level_costs(model).items():
        domain, names = network.domains(level)
        by_domain = np.full(len(names), cost)
        by_domain[0] = by_domain[domain[in_use]] = 0
        if by_domain.any():
            costs.append(by_domain[domain])
    return sum(costs[1:], costs[0]) if costs else None
