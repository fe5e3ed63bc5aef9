"""Volcano's binpack: the fullest node first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.scores.load import fullness
from pgsched.engine.plugin import Plugin
from pgsched.model.nodes import NodeView, Scores
from pgsched.model.resources import CPU, MEMORY
from pgsched.model.shapes import Shape


class Binpack(Plugin):
    ARGUMENTS = {
        "binpack.weight": float,
        "binpack.cpu": float,
        "binpack.memory": float,
        "binpack.resources": str,
        "binpack.resources.*": float,
    }

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.weight: float = arguments.get("binpack.weight", 1)
        listed = filter(None, map(str.strip, arguments.get("binpack.resources", "").split(",")))
        keys = {name: f"binpack.resources.{name}" for name in listed} | {CPU: "binpack.cpu", MEMORY: "binpack.memory"}
        given = {name: arguments.get(key, 1) for name, key in keys.items()}
        self.weights: dict[str, float] = {name: 1 if weight < 0 else weight for name, weight in given.items()}

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores | None:
        weights = {name: weight for name in shape.requests if (weight := self.weights.get(name))}
        if not (self.weight and weights):
            return None
        total = np.zeros(nodes.size)
        for name, weight in weights.items():
            total += weight * fullness(self.model.nodes, nodes, name, float(shape.requests[name]))
        return total * (100 * self.weight / sum(weights.values()))


PLUGIN = Binpack
