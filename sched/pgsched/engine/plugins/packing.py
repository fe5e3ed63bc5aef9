"""Packs devices, which are GPUs and any other extended resource, so that few are left that no pod can use."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.placement.scores.demand import Demand, Outlook
from pgsched.engine.placement.scores.load import fullness
from pgsched.engine.plugin import Plugin
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.model.nodes import NodeView, Scores
from pgsched.model.resources import CPU, is_extended
from pgsched.model.shapes import Shape

# Costs, in units of what it costs to strand the devices of one pod. Taking the scarcest kind of node costs 1 too.
_LOOSE_FIT = 0.1
_BREAKING_IN = 0.3
_NEEDLESS_DEVICES = 0.2
_NEEDLESS_FREE_DEVICES = 0.5
_POINTS = 30
"""For each unit of cost, which makes the scores span about 100, as other plugins' do."""


class Packing(Plugin):
    ARGUMENTS = {"packing.weight": float, "packing.resources": str}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.weight: float = arguments.get("packing.weight", 1)
        self.patterns = [each.strip() for each in arguments.get("packing.resources", "*").split(",")]
        self.outlooks: dict[str, Outlook] = {}
        """For the devices that pods ask for."""
        self._version = -1

    @property
    def in_force(self) -> bool:
        return bool(self.devices())

    def devices(self) -> tuple[str, ...]:
        def find() -> tuple[str, ...]:
            offered = (name for name, amounts in nodes.allocatable.items() if is_extended(name) and amounts.any())
            return tuple(sorted(name for name in offered if any(fnmatchcase(name, each) for each in self.patterns)))

        nodes = self.model.nodes
        return nodes.cached(self, find) if self.weight else ()

    def open(self) -> None:
        if self.session.component(SchedulingQueue).is_busy:
            self._look_ahead()

    def _look_ahead(self) -> None:
        old, new, self._version = self.outlooks, {}, self.model.nodes.version
        if devices := self.devices():
            demand = self.model.index(Demand)
            new = {device: demand.outlook(device) for device in devices if device in demand.pods}
        if old.keys() != new.keys() or not all(old[device].same_as(new[device]) for device in new):
            self.outlooks = new
            self.session.fit.forget()

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores | None:
        if not (devices := self.devices()):
            return None
        if self._version != self.model.nodes.version:  # Asked outside the actions.
            self._look_ahead()
        costs = [self._cost(shape, nodes, device, outlook) for device, outlook in self.outlooks.items()]
        if needless := tuple(device for device in devices if device not in shape.requests):
            costs.insert(0, self._having(needless)[nodes.rows])
        return sum(costs[1:], costs[0]) * (-_POINTS * self.weight) if costs else None

    def _having(self, devices: tuple[str, ...]) -> Scores:
        def cost() -> Scores:
            return np.where(np.any([nodes.allocatable[device] for device in devices], axis=0), _NEEDLESS_DEVICES, 0.0)

        nodes = self.model.nodes
        return nodes.cached(("having", devices), cost)

    def _cost(self, shape: Shape, nodes: NodeView, device: str, outlook: Outlook) -> Scores:
        asked, used = float(shape.requests.get(device, 0)), nodes.used(device)
        free = nodes.free(device)
        left = free - asked if asked else free
        cost = _newly_stranded(shape, nodes, outlook, free, left, asked)
        # A node whose CPU is half used is of less worth to a large pod, though all its devices are free.
        spoilt = fullness(self.model.nodes, nodes, CPU)
        spoilt *= -_BREAKING_IN / 2
        spoilt += _BREAKING_IN
        spoilt *= used == 0
        if asked:
            spoilt += _LOOSE_FIT
            if outlook.scarcity is not None:
                cost += outlook.scarcity[nodes.rows]
        else:
            cost += (free > 0) * _NEEDLESS_FREE_DEVICES
        spoilt *= left
        spoilt *= 1 / outlook.largest
        cost += spoilt
        return cost


def _newly_stranded(
    shape: Shape, nodes: NodeView, outlook: Outlook, free: Scores, left: Scores, asked: float
) -> Scores:
    """How many more free devices would lack the CPU or memory that usually goes with them, in pods, from -1 to 1."""
    fed_before, fed_after = free, left
    for resource, appetite in outlook.appetite.items():
        feeds = nodes.free(resource) * (1 / appetite)
        fed_before = np.minimum(fed_before, feeds)
        feeds -= shape.requests.get(resource, 0) / appetite
        fed_after = np.minimum(fed_after, feeds, out=feeds)
    stranded = fed_before - fed_after
    stranded -= asked
    stranded *= 1 / (asked or outlook.usual)
    return stranded.clip(-1.0, 1.0, out=stranded)


PLUGIN = Packing
