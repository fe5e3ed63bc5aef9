"""Kubernetes' own filters, apart from those for resources and volumes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.filters import node_traits, pod_affinity, spread
from pgsched.engine.placement.filters.ports import Ports
from pgsched.engine.placement.filters.proportional import ProportionalFilter
from pgsched.engine.placement.filters.terms import Repellers
from pgsched.engine.plugin import Ruling
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task

_SWITCHES = (
    "Cache", "DynamicResourceAllocation", "NodeAffinity", "NodePorts", "NodeVolumeLimits", "PodAffinity",
    "PodTopologySpread", "TaintToleration", "VolumeBinding", "VolumeZone",
)  # fmt: skip


class Predicates(ProportionalFilter):
    """Volcano's other switches are accepted and change nothing: a pod's hard constraint is never ignored."""

    ALWAYS = True
    ARGUMENTS = {
        **{f"predicate.{name}Enable": bool for name in (*_SWITCHES, "Proportional")},
        "predicate.resources": str,
        "predicate.resources.*.cpu": float,
        "predicate.resources.*.memory": float,
    }
    PROPORTIONAL_KEYS = "predicate.ProportionalEnable", "predicate.resources", "predicate.resources"

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.repellers = self.model.index(Repellers)

    def fixed_predicate(self, shape: Shape) -> Iterable[Ruling]:
        nodes, constraints = self.model.nodes, shape.constraints
        rulings = node_traits.rulings(nodes, constraints)
        if any(each.hard for each in constraints.spreads):
            rulings.append(Ruling("spread_label", ~spread.labelled(nodes, constraints, hard=True)))
        return rulings

    def bears_on(self, task: Task) -> bool:
        needs = task.shape.constraints
        has_rules = needs.ports or needs.spreads or needs.near or needs.apart
        return bool(has_rules or self.repellers.covering(task.pod)) or super().bears_on(task)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        model, pod = self.model, task.pod
        constraints = pod.constraints
        rulings = list(super().predicate(task)) if self.ratios else []
        if constraints.ports:
            rulings += model.index(Ports).rulings(constraints.ports)
        if constraints.spreads:
            rulings += spread.skewed(model, pod)
        if constraints.near:
            rulings.append(pod_affinity.near(model, pod))
        if constraints.apart:
            rulings += pod_affinity.apart(model, pod)
        for holders in self.repellers.covering(pod):
            rulings.append(pod_affinity.repelled(model, holders))
        return rulings


PLUGIN = Predicates
