"""YuniKorn's choice of node: the least used or, when packing, the most used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.model.nodes import Scores
from pgsched.model.resources import CPU, MEMORY
from pgsched.model.tasks import Task

_WEIGHT = "weight."


class NodeSort(Plugin):
    """Other plugins' scores only decide between nodes that are equally used."""

    ARGUMENTS = {"dialects": list, "pack": bool, _WEIGHT + "*": float}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        given = {key.removeprefix(_WEIGHT): weight for key, weight in arguments.items() if key.startswith(_WEIGHT)}
        self.weights: dict[str, float] = given or {CPU: 1, MEMORY: 1}
        self.sign = 1 if arguments.get("pack") else -1
        self.dialects = arguments.get("dialects")

    def best_node(self, task: Task, scores: Scores) -> int | None:
        if self.dialects and task.app.row.dialect not in self.dialects:
            return None
        nodes = self.model.nodes
        merit = np.zeros(nodes.size)
        for resource, factors in nodes.cached(self, self._factors).items():
            merit += nodes.used[resource] * factors
        merit[scores == -np.inf] = -np.inf
        return int(np.where(merit >= merit.max() - 1e-12, scores, -np.inf).argmax())

    def _factors(self) -> dict[str, Scores]:
        """What a unit of each resource adds to a node's weighted mean use, among the resources that the node has."""
        allocatable = self.model.nodes.allocatable
        weights = {resource: (allocatable[resource] > 0) * float(weight) for resource, weight in self.weights.items()}
        total = np.sum(list(weights.values()), axis=0)
        total[total == 0] = 1
        return {name: self.sign * weight / total / allocatable[name].clip(1) for name, weight in weights.items()}


PLUGIN = NodeSort
