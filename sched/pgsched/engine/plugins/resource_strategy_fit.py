"""Volcano's resource-strategy-fit: packs some resources and spreads others, and spares nodes with scarce ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters.proportional import ProportionalFilter, factor, listed
from pgsched.engine.placement.scores.load import fullness
from pgsched.model.nodes import Mask, NodeView, Scores
from pgsched.model.pods import Strategy
from pgsched.model.resources import CPU, MEMORY, PODS
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.whole_view import whole_view


class ResourceStrategyFit(ProportionalFilter):
    ARGUMENTS = {
        "resourceStrategyFitWeight": int,
        "resources.*.type": str,
        "resources.*.weight": int,
        "sra.enable": bool,
        "sra.resources": str,
        "sra.weight": int,
        "sra.resourceWeight.*": int,
        "proportional.enable": bool,
        "proportional.resources": str,
        "proportional.resourceProportion.*.cpu": float,
        "proportional.resourceProportion.*.memory": float,
        "logLevel": int,  # Volcano's guide shows it, and nothing reads it.
    }
    PROPORTIONAL_KEYS = "proportional.enable", "proportional.resources", "proportional.resourceProportion"

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.weight = factor(arguments, "resourceStrategyFitWeight", 10)
        names = {key.partition(".")[2].rpartition(".")[0] for key in arguments if key.startswith("resources.")}
        self.strategies = {
            name: Strategy(
                arguments.get(f"resources.{name}.type") == "MostAllocated",
                max(arguments.get(f"resources.{name}.weight", 1), 1),
            )
            for name in names or (CPU, MEMORY)
        }
        patterns = (name for name in names if name.endswith("*") and name != "*")
        self.patterns = sorted(patterns, key=len, reverse=True)
        self.sra_weight = factor(arguments, "sra.weight", 0) if arguments.get("sra.enable") else 0
        scarce = listed(arguments, "sra.resources")
        self.scarce = {name: factor(arguments, f"sra.resourceWeight.{name}") for name in scarce}

    def bears_on(self, task: Task) -> bool:
        return task.member.strategies is not None or super().bears_on(task)

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores | None:
        scores = self._score(shape, nodes, self._configured(shape))
        if self.sra_weight and (total := sum(self.scarce.values())):
            for name, weight in self.scarce.items():
                scores += (nodes.allocatable(name) == 0) * (100 * self.sra_weight * weight / total)
        return scores

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """A pod's own strategies replace the configured ones, which its shape's scores already hold."""
        if (own := task.member.strategies) is None:
            return None
        shape, nodes = task.shape, whole_view(self.model.nodes)
        return self._score(shape, nodes, dict(own)) - self._score(shape, nodes, self._configured(shape))

    def _configured(self, shape: Shape) -> dict[str, Strategy]:
        """An exact name goes before the longest pattern."""
        found = {}
        for name in shape.requests:
            matching = (pattern for pattern in self.patterns if name.startswith(pattern[:-1]))
            if strategy := self.strategies.get(name) or self.strategies.get(next(matching, "")):
                found[name] = strategy
        return found

    def _score(self, shape: Shape, nodes: NodeView, strategies: Mapping[str, Strategy]) -> Scores:
        scores, total = np.zeros(nodes.size), 0
        for name, amount in shape.requests.items():
            if name != PODS and (strategy := strategies.get(name)):
                full = fullness(self.model.nodes, nodes, name, float(amount))
                scores += float(strategy.weight) * (full if strategy.packs else 1 - full)
                total += strategy.weight
        return scores * (100 * self.weight / total) if total else scores


PLUGIN = ResourceStrategyFit
