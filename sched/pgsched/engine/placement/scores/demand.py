"""What pods want of each device (an extended resource, such as a GPU), and what that makes of the nodes."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from pgsched.engine.placement.filters import node_traits
from pgsched.model.cluster import Index, Model
from pgsched.model.constraints import Constraints, Selector
from pgsched.model.nodes import Mask, Nodes, Scores
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, add
from pgsched.model.shapes import Shape
from pgsched.model.tasks import PENDING, STANDING, QueueUsage, Task

_WEIGHED_NEEDS = 64


class Need(NamedTuple):
    """What decides which nodes a waiting pod could use."""

    amount: int
    beside: tuple[tuple[str, int], ...]
    """Its CPU and memory, if it asks for several devices. Smaller pods come in too many sizes, and fit most nodes."""
    node_terms: tuple[Selector, ...] | None
    tolerations: node_traits.Tolerations


class Outlook(NamedTuple):
    """Its figures are rounded, so that it seldom changes: each change costs all the scores that were kept."""

    largest: float
    """The most of the device that any node has."""
    usual: float
    """How much of it a pod asks for, on average."""
    appetite: dict[str, float]
    """How much CPU and memory go with a unit of it."""
    scarcity: Scores | None
    """From 0 to 1: how badly waiting pods need each node's free devices, having few others to choose from."""

    def same_as(self, other: "Outlook") -> bool:
        mine, its = self.scarcity, other.scarcity
        return self[:3] == other[:3] and (mine is its if mine is None or its is None else np.array_equal(mine, its))


class Demand(Index):
    statuses = (PENDING, *STANDING)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.pods: dict[str, int] = {}
        """By device: how many waiting and placed pods ask for it."""
        self._asked: defaultdict[str, Resources] = defaultdict(dict)
        """Their total requests of it, and of what goes with it."""
        self._waiting: defaultdict[str, Counter[Need]] = defaultdict(Counter)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        shape = usage.shape
        for device in shape.devices:
            add(self._asked[device], {name: shape.requests.get(name, 0) for name in (device, CPU, MEMORY, PODS)}, sign)
            if usage.status is PENDING:
                needs, need = self._waiting[device], _need(shape, device)
                if wanted := needs.get(need, 0) + sign * need.amount:
                    needs[need] = wanted
                else:
                    needs.pop(need)
            if pods := self.pods.get(device, 0) + sign:
                self.pods[device] = pods
            else:
                del self.pods[device], self._asked[device]
                self._waiting.pop(device, None)

    def outlook(self, device: str) -> Outlook:
        """For a device that some pod asks for and some node has."""
        nodes, asked = self.model.nodes, self._asked[device]
        largest, offered = nodes.cached(("supply", device), lambda: _supply(nodes, device))
        # Pods that could never fit must not make every node look stranded.
        means = {name: min(asked.get(name, 0) / asked[device], most) for name, most in offered.items()}
        appetite = {name: _rounded(mean) for name, mean in means.items() if mean}
        usual = _rounded(asked[device] / asked[PODS])
        return Outlook(largest, usual, appetite, _scarcity(nodes, device, self._waiting[device]))


def _need(shape: Shape, device: str) -> Need:
    requests, constraints = shape.requests, shape.constraints
    beside = ((CPU, requests.get(CPU, 0)), (MEMORY, requests.get(MEMORY, 0))) if requests[device] > 1 else ()
    return Need(requests[device], beside, constraints.node_terms, constraints.tolerations)


def _supply(nodes: Nodes, device: str) -> tuple[float, dict[str, float]]:
    """The most of a device on one node, and the CPU and memory that its nodes have for each unit."""
    devices = nodes.allocatable[device].astype(np.float64)
    beside = {name: nodes.allocatable[name][devices > 0].sum(dtype=np.float64) for name in (CPU, MEMORY)}
    return float(devices.max()), {name: float(amount / devices.sum()) for name, amount in beside.items()}


def _scarcity(nodes: Nodes, device: str, needs: Counter[Need]) -> Scores | None:
    filtering = [
        (suitable, float(need.amount), wanted)
        for need, wanted in needs.most_common(_WEIGHED_NEEDS)
        if (suitable := _suitable(nodes, device, need)) is not None
    ]
    if not filtering:
        return None
    free = (nodes.allocatable[device] - nodes.used[device]).clip(0).astype(np.float64)
    pressure = np.zeros(nodes.size)
    for suitable, amount, wanted in filtering:
        slots = np.floor(free / amount) * suitable
        if supply := float(slots.sum()) * amount:
            pressure += (slots > 0) * min(wanted / supply, 1.0)
    scarcity: Scores = (pressure / pressure.max(initial=1)).round(2)
    return scarcity


def _suitable(nodes: Nodes, device: str, need: Need) -> Mask | None:
    """None if every node that has the device would do."""

    def find() -> Mask | None:
        suitable = nodes.usable.copy()
        for name, amount in ((device, need.amount), *need.beside):
            suitable &= nodes.allocatable[name] >= float(amount)
        for ruling in node_traits.rulings(nodes, Constraints(need.node_terms, tolerations=need.tolerations)):
            suitable &= ~ruling.excluded
        return suitable if (nodes.usable & ~suitable & (nodes.allocatable[device] > 0)).any() else None

    return nodes.cached(("suitable", device, need), find)


def _rounded(amount: float) -> float:
    return float(f"{amount:.2g}")
