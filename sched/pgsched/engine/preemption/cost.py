"""What evictions destroy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pgsched.model.resources import PODS, Resources
from pgsched.model.shapes import Shape

_WHOLE_CLUSTER = 1 << 80
"""Shares are whole numbers, so that two pods of 1 GPU equal one of 2."""


class Loss(NamedTuple):
    """The work that is destroyed at one priority, as shares of the cluster."""

    priority: float
    devices: float
    """Of the pods that have GPUs or the like."""
    others: float
    """Of the pods that have none, by their dominant resource."""


class EvictionCost(NamedTuple):
    """Compared in this order."""

    failed_jobs: int = 0
    """Those that would give up for good, having lost more pods than they retry."""
    reluctance: int = 0
    """Of the pods that asked to go last, or that own others."""
    losses: tuple[Loss, ...] = ()
    """The highest priority first."""
    jobs: float = 0
    """Those that lose all their pods."""
    pods: float = 0
    ranks: int = 0
    """It only breaks ties."""

    def beats(self, other: EvictionCost) -> bool:
        return self[:-1] < other[:-1]

    def shared_by(self, members: float) -> EvictionCost:
        if members == 1:
            return self
        losses = tuple(Loss(each.priority, each.devices / members, each.others / members) for each in self.losses)
        return self._replace(losses=losses, jobs=self.jobs / members, pods=self.pods / members)


def loss_of(shape: Shape, priority: float, cluster: Resources) -> Loss:
    def share(names: Sequence[str]) -> int:
        return max((shape.requests[name] * (_WHOLE_CLUSTER // (cluster.get(name) or 1)) for name in names), default=0)

    if shape.devices:
        return Loss(priority, share(shape.devices), 0)
    return Loss(priority, 0, share([name for name in shape.requests if name != PODS]))


def total_cost(costs: Sequence[EvictionCost]) -> EvictionCost:
    if len(costs) < 2:
        return costs[0] if costs else EvictionCost()
    failed_jobs, reluctance, losses, jobs, pods, ranks = zip(*costs, strict=True)
    by_priority: dict[float, tuple[float, float]] = {}
    for each in losses:
        for priority, devices, others in each:
            before = by_priority.get(priority, (0, 0))
            by_priority[priority] = before[0] + devices, before[1] + others
    merged = tuple(Loss(priority, *amounts) for priority, amounts in sorted(by_priority.items(), reverse=True))
    return EvictionCost(sum(failed_jobs), sum(reluctance), merged, sum(jobs), sum(pods), sum(ranks))
