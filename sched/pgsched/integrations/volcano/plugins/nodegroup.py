"""Keeps a queue's pods to the groups of nodes that its affinity names."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.nodes import Mask, Scores
from pgsched.model.queue_specs import NodeGroups
from pgsched.model.tasks import Task

LABEL = "volcano.sh/nodegroup-name"
_CAUSE = "node_group"
_REQUIRED_SCORE, _PREFERRED_SCORE, _AVOIDED_SCORE = 100, 50, -1


def _affinity(task: Task) -> NodeGroups | None:
    """Its queue's, or that of the nearest ancestor that has one."""
    for queue in task.app.queue.lineage if task.app.queue else ():
        if queue.spec.node_groups:
            return queue.spec.node_groups
    return None


def _allows(groups: NodeGroups, name: str | None) -> bool:
    listed = groups.required + groups.preferred
    return name not in groups.forbidden and (not listed or name in listed or name in groups.avoided)


def _score(groups: NodeGroups, name: str | None, ranked: bool) -> float:
    if name in groups.avoided:
        return _AVOIDED_SCORE
    score: float = _REQUIRED_SCORE if name in groups.required else 0
    if name in groups.preferred:
        score += _PREFERRED_SCORE * (1 - groups.preferred.index(name) / len(groups.preferred) if ranked else 1)
    return score


class NodeGroup(Plugin):
    # Affinity is always inherited, so enableHierarchy changes nothing.
    ARGUMENTS: ClassVar[Mapping[str, type]] = {"strict": bool, "enablePreferredOrder": bool, "enableHierarchy": bool}

    def bears_on(self, task: Task) -> bool:
        return _affinity(task) is not None or not self.arguments.get("strict", True)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        groups, nodes = _affinity(task), self.model.nodes
        if groups is None and self.arguments.get("strict", True):
            return ()

        def rule() -> tuple[Ruling]:
            domain, names = nodes.domains(LABEL)
            allowed = np.array([_allows(groups, name) if groups else name is None for name in names], np.bool_)
            return (Ruling(_CAUSE, ~allowed[domain], personal=False),)

        return nodes.cached((_CAUSE, groups), rule)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        groups, nodes = _affinity(task), self.model.nodes
        if groups is None:
            return None
        ranked = self.arguments.get("enablePreferredOrder", False)

        def score() -> Scores:
            domain, names = nodes.domains(LABEL)
            return np.array([_score(groups, name, ranked) for name in names], np.float64)[domain]

        return nodes.cached((_CAUSE, groups, ranked), score)


PLUGIN = NodeGroup
