"""Devices and their use without any names, so that nodes with equal hardware compare equal and share a search."""

from collections.abc import Sequence

from pgsched.engine.allocators.devices.capacity import Capacities
from pgsched.engine.allocators.devices.pools import CounterId, Pool, PoolDevice
from pgsched.model.device_requests import Quantities
from pgsched.model.devices import PCIE_ROOT
from pgsched.model.records import Value

Draws = tuple[tuple[int, int], ...]
"""Positions among the counters of a device's group, with amounts."""


class Slot(Value, frozen=True):
    """One device."""

    group: int
    """Devices that draw on the same counter sets form a group, such as a GPU's partitions. Any other is one alone."""
    draws: Draws
    shareable: bool
    capacity: Capacities
    root: str
    """Its PCIe root, if it names one."""
    binds_late: bool


class Layout(Value, frozen=True, cache_hash=True):
    driver: str
    usable: bool
    slots: tuple[Slot, ...]
    counters: tuple[Quantities, ...]
    """Each group's."""


class Usage(Value, frozen=True, cache_hash=True):
    """What is taken of a layout."""

    taken: tuple[tuple[int, tuple[int, ...] | None], ...] = ()
    """Slots, each with what its shares consume of each capacity, or None if it is taken whole."""
    drawn: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Groups, each with what is consumed of each counter, also through other nodes."""


def lay_out(pool: Pool, devices: Sequence[PoolDevice]) -> tuple[Layout, list[list[CounterId]]]:
    """Also gives the names of each group's counters."""
    joined = _joined_sets(devices)
    groups: dict[str | int, tuple[int, dict[CounterId, int]]] = {}
    slots = []
    for index, entry in enumerate(devices):
        key = joined[next(iter(entry.draws))[0]] if entry.draws else index
        group, positions = groups.setdefault(key, (len(groups), {}))
        draws = tuple((positions.setdefault(each, len(positions)), amount) for each, amount in entry.draws.items())
        device = entry.device
        root = next((str(each.value) for name, each in device.attributes if name == PCIE_ROOT), "")
        slots.append(Slot(group, draws, device.shareable, device.capacity, root, pool.binds_late))
    names = [list(positions) for _, positions in groups.values()]
    counters = tuple(tuple((each[1], pool.counters[each]) for each in group) for group in names)
    return Layout(pool.id[0], not pool.flaw, tuple(slots), counters), names


def _joined_sets(devices: Sequence[PoolDevice]) -> dict[str, str]:
    """For each counter set, the first of all those that devices link it to."""
    linked: dict[str, set[str]] = {}
    for entry in devices:
        names = {name for name, _ in entry.draws}
        if names and not names <= linked.get(min(names), set()):
            merged = names.union(*(linked.get(name, ()) for name in names))
            linked |= dict.fromkeys(merged, merged)
    return {name: min(names) for name, names in linked.items()}
