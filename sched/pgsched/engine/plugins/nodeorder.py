"""kube-scheduler's scores, each from 0 to 100, under Volcano's names and weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters import node_traits, pod_affinity, spread
from pgsched.engine.placement.filters.terms import Preferrers
from pgsched.engine.placement.scores.images import Images
from pgsched.engine.placement.scores.load import fullness
from pgsched.engine.plugin import Plugin
from pgsched.engine.plugins.packing import Packing
from pgsched.model.nodes import Mask, NodeView, Scores
from pgsched.model.resources import CPU, MEMORY, PODS
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

_WEIGHTS = {
    "leastrequested": 1,
    "mostrequested": 0,
    "balancedresource": 1,
    "imagelocality": 1,
    "nodeaffinity": 2,
    "podaffinity": 2,
    "podtopologyspread": 2,
    "tainttoleration": 3,
}
_NOMINAL = {CPU: 100.0, MEMORY: 200.0 * 2**20}
"""What a pod that does not ask for a resource takes each pod on a node to use. Else all such pods would pick one."""
_TIES_ONLY = 0.002
"""Where devices are packed, that takes the place of load and images, and so ranks below the pod's preferences."""


class NodeOrder(Plugin):
    ARGUMENTS = {f"{name}.weight": float for name in _WEIGHTS}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.weights: dict[str, float] = {
            name: arguments.get(f"{name}.weight", default) for name, default in _WEIGHTS.items()
        }
        self.images = self.model.index(Images)
        self.preferrers = self.model.index(Preferrers)

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores:
        constraints, weights = shape.constraints, self.weights
        scores = self._by_load(shape, nodes)
        if (locality := self.images.locality(constraints.images)) is not None:
            scores += weights["imagelocality"] * locality[nodes.rows]
        packing = self.session.hooks.plugins.get("packing")
        if isinstance(packing, Packing) and packing.in_force:
            scores *= _TIES_ONLY
        if (taints := node_traits.discouragement(self.model.nodes, constraints.tolerations)) is not None:
            scores -= 100 * weights["tainttoleration"] * taints[nodes.rows]
        return scores

    def bears_on(self, task: Task) -> bool:
        needs = task.shape.constraints
        # Its required affinity will draw those that follow it.
        return bool(needs.has_preferences or needs.near or self.preferrers.covering(task.pod))

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        """The scores that are relative to the other feasible nodes."""
        model, pod, weights = self.model, task.pod, self.weights
        constraints = pod.constraints
        admirers = self.preferrers.covering(pod)
        parts = []
        if constraints.preferred_nodes:
            liking = node_traits.preference(model.nodes, constraints.preferred_nodes)
            parts.append(weights["nodeaffinity"] * _stretched(liking, 0, liking[feasible].max()))
        if admirers or constraints.preferred_pods:
            pull = pod_affinity.attraction(model, pod, admirers)
            parts.append(weights["podaffinity"] * _stretched(pull, pull[feasible].min(), pull[feasible].max()))
        if constraints.spreads and (even := spread.evenness(model, pod, feasible)) is not None:
            parts.append(weights["podtopologyspread"] * even)
        return sum(parts[1:], parts[0]) if parts else None

    def _by_load(self, shape: Shape, nodes: NodeView) -> Scores:
        cpu, memory = self._fullness(shape, nodes, CPU), self._fullness(shape, nodes, MEMORY)
        least, most = self.weights["leastrequested"], self.weights["mostrequested"]
        balance = self.weights["balancedresource"] if CPU in shape.requests or MEMORY in shape.requests else 0
        # Load is the sum of the two and imbalance their difference, so by default only the fuller one counts.
        scores: Scores = np.maximum(cpu, memory)
        scores *= 50 * (most - least - balance)
        scores += 100 * (least + balance)
        if weight := most - least + balance:
            scores += np.minimum(cpu, memory) * (50 * weight)
        return scores

    def _fullness(self, shape: Shape, nodes: NodeView, resource: str) -> Scores:
        asked = shape.requests.get(resource)
        more = float(asked) if asked else (nodes.used(PODS) + 1) * _NOMINAL[resource]
        return fullness(self.model.nodes, nodes, resource, more)


def _stretched(values: Scores, low: float, high: float) -> Scores:
    return (values - low) * (100 / (high - low) if high > low else 0.0)


PLUGIN = NodeOrder
