"""Sends low-priority pods to spot nodes, and keeps the others off them."""

from collections.abc import Iterable

from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.constraints import Requirement
from pgsched.model.nodes import Mask, Scores
from pgsched.model.tasks import Task


class Spot(Plugin):
    ARGUMENTS = {"spot.label": str, "spot.maxPriority": int}

    def predicate(self, task: Task) -> Iterable[Ruling]:
        if task.priority > self.arguments.get("spot.maxPriority", 0):
            yield Ruling("node(s) were spot nodes", self._spot_nodes(), personal=False)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores:
        return 1000.0 * self._spot_nodes()

    def _spot_nodes(self) -> Mask:
        label = self.arguments.get("spot.label", "example.com/spot")
        return self.model.nodes.matching((Requirement(label, "Exists"),))
