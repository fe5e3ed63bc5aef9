"""Volcano's proportional filter: each idle device keeps some CPU and memory from the pods that ask for no device."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.nodes import Amounts
from pgsched.model.resources import CPU, MEMORY, Resources
from pgsched.model.tasks import Task
from pgsched.model.waits import PROPORTIONAL

_UNITS = {CPU: 1000, MEMORY: 10**9}
"""Volcano's ratios are in cores and in decimal gigabytes."""


def listed(arguments: Mapping[str, Any], key: str) -> list[str]:
    return [name for each in arguments.get(key, "").split(",") if (name := each.strip())]


def factor(arguments: Mapping[str, Any], key: str, default: float = 1) -> float:
    """Volcano takes a negative one as missing."""
    given: float = arguments.get(key, default)
    return default if given < 0 else given


class ProportionalFilter(Plugin):
    """The base of the plugins that can be configured with it."""

    PROPORTIONAL_KEYS: tuple[str, str, str]
    """The arguments that hold its switch and its resources, and the prefix of those that hold its ratios."""

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        switch, resources, prefix = self.PROPORTIONAL_KEYS
        self.ratios: dict[str, Resources] = {
            device: {name: round(factor(arguments, f"{prefix}.{device}.{name}") * per) for name, per in _UNITS.items()}
            for device in (listed(arguments, resources) if arguments.get(switch) else ())
            if device not in _UNITS
        }
        self._used: dict[str, Amounts] = {}

    def restricts(self, requested: Collection[str]) -> bool:
        return bool(self.ratios) and self.ratios.keys().isdisjoint(requested)

    def bears_on(self, task: Task) -> bool:
        return self.restricts(task.shape.requests)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        nodes, requests = self.model.nodes, task.shape.requests
        rulings = []
        for device, ratio in self.ratios.items() if self.restricts(requests) else ():
            idle = (nodes.allocatable[device] - nodes.used[device]).clip(0).astype(np.float64)
            short = np.zeros(nodes.size, np.bool_)
            for name, each in ratio.items():
                free = (nodes.allocatable[name] - nodes.used[name]).clip(0)
                short |= free < idle * float(each) + float(requests.get(name, 0))
            short &= nodes.allocatable[device] > 0
            topics = ((PROPORTIONAL, device),)
            rulings.append(Ruling(PROPORTIONAL, short, device, topics, curable=True, personal=False))
        return rulings

    def close(self) -> None:
        """A pod that takes a device frees no room, but lets go of what was kept for that device."""
        for device in self.ratios:
            used, before = self.model.nodes.used[device], self._used.get(device)
            if before is None or before.shape != used.shape or (used > before).any():
                self.model.signal((PROPORTIONAL, device))
            self._used[device] = used.copy()


def restricting(session: Session, requested: Collection[str]) -> list[ProportionalFilter]:
    """The filters in force that bear on a pod with these resources."""
    plugins = (getattr(call, "__self__", None) for call in session.hooks.all["predicate"])
    return [each for each in plugins if isinstance(each, ProportionalFilter) and each.restricts(requested)]


def kept_for_devices(session: Session, row: int, requested: Collection[str]) -> Resources:
    """What a pod with these resources must leave free on a node, as its devices are used now."""
    nodes, kept = session.model.nodes, dict[str, int]()
    for plugin in restricting(session, requested):
        for device, ratio in plugin.ratios.items():
            idle = nodes.allocatable[device].item(row) - nodes.used[device].item(row)
            kept |= {name: max(idle * each, kept.get(name, 0)) for name, each in ratio.items()}
    return kept
