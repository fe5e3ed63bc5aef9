"""The devices and counters that the slices of one pool offer together."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from pgsched.model.devices import Device, DeviceSlice
from pgsched.model.taints import Taint, Toleration, is_tolerated
from pgsched.model.volumes import Reach

PoolId = tuple[str, str]
"""Driver and pool."""
DeviceId = tuple[str, str, str]
"""Driver, pool and device."""
CounterId = tuple[str, str]
"""Counter set and counter."""

INCOMPLETE, INVALID = "incomplete", "invalid"


class PoolDevice(NamedTuple):
    driver: str
    pool: str
    device: Device
    node: str
    """Empty unless it is local to one."""
    reach: Reach
    taints: tuple[Taint, ...]
    """Its own, and those of DeviceTaintRules."""
    draws: dict[CounterId, int]

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device.name

    def untolerated(self, tolerations: tuple[Toleration, ...]) -> Taint | None:
        return next((taint for taint in self.taints if not is_tolerated(taint, tolerations)), None)


class Pool:
    """Only the highest generation counts."""

    def __init__(self, slices: Collection[DeviceSlice], taints_by_rule: Callable[[Device], tuple[Taint, ...]]) -> None:
        generation = max(each.generation for each in slices)
        current = sorted((each for each in slices if each.generation == generation), key=lambda each: each.key)
        self.id: PoolId = current[0].driver, current[0].pool
        self.flaw = ""
        """`INCOMPLETE` or `INVALID`, if nothing may be allocated from it."""
        self.counters: dict[CounterId, int] = {}
        self.devices: dict[str, PoolDevice] = {}
        self.local: dict[str, list[PoolDevice]] = {}
        """By node."""
        self.remote: dict[Reach, list[PoolDevice]] = {}
        self._add_counters(current)
        for source in current:
            for device in source.devices:
                self._add(source, device, taints_by_rule(device))
        if any(each.slice_count != len(current) for each in current):
            self.flaw = INCOMPLETE
        self.binds_late = any(each.device.binding_conditions for each in self.devices.values())

    def _add_counters(self, slices: list[DeviceSlice]) -> None:
        sets = [counter_set for each in slices for counter_set in each.counter_sets]
        if len(dict(sets)) < len(sets):
            self.flaw = INVALID
        self.counters = {(name, counter): amount for name, counters in sets for counter, amount in counters}

    def _add(self, source: DeviceSlice, device: Device, more_taints: tuple[Taint, ...]) -> None:
        if device.name in self.devices:
            self.flaw = INVALID
            return
        draws: dict[CounterId, int] = {}
        for name, counters in device.counters:
            for counter, amount in counters:
                if (name, counter) not in self.counters:
                    self.flaw = INVALID
                elif amount > 0:
                    draws[name, counter] = draws.get((name, counter), 0) + amount
        place = device if source.per_device else source
        entry = PoolDevice(*self.id, device, place.node, place.reach, device.taints + more_taints, draws)
        self.devices[device.name] = entry
        if place.node:
            self.local.setdefault(place.node, []).append(entry)
        else:
            self.remote.setdefault(place.reach, []).append(entry)
