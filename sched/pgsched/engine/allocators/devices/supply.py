"""How much of a class of devices a node's pods could hold at once. It is a bound, and never too low."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from pgsched.engine.allocators.devices.capacity import most_shares
from pgsched.engine.allocators.devices.layout import Layout, Slot
from pgsched.engine.allocators.devices.pool_view import PoolView, members
from pgsched.engine.allocators.devices.pools import DeviceId
from pgsched.model.device_requests import Quantities
from pgsched.model.resources import Resources, add, total_of


class Supply(NamedTuple):
    count: int  # type: ignore[assignment]
    """Of allocations: each share of a device is one."""
    capacity: Quantities
    shared: frozenset[DeviceId]
    """The devices that are not local to the node, so that others may reach them too."""
    shareable: frozenset[str]
    """The capacities of the devices that allow several allocations."""
    devices: int


def supply_of(selected: Sequence[tuple[PoolView, int]], pod_slots: int) -> Supply:
    """Each view comes with a bit for each device of the class."""
    bounds = [_bound(view.layout, bits, pod_slots) for view, bits in selected]
    devices = [view.devices[index] for view, bits in selected for index in members(bits)]
    return Supply(
        sum(count for count, _ in bounds),
        tuple(sorted(total_of(capacity for _, capacity in bounds).items())),
        frozenset(each.id for each in devices if not each.node),
        frozenset(name for each in devices if each.device.shareable for name, _ in each.device.capacity),
        len(devices),
    )


@lru_cache(256)
def _bound(layout: Layout, bits: int, pod_slots: int) -> tuple[int, Resources]:
    groups: dict[int, list[Slot]] = {}
    for index in members(bits):
        groups.setdefault(layout.slots[index].group, []).append(layout.slots[index])
    count, capacity = 0, Resources()
    for group, slots in groups.items():
        most = _most_at_once(slots, [total for _, total in layout.counters[group]])
        count += _largest((most_shares(s.capacity, max(pod_slots, 1)) if s.shareable else 1 for s in slots), most)
        sizes = [{name: each.amount for name, each in slot.capacity} for slot in slots]
        add(capacity, {name: _largest((each.get(name, 0) for each in sizes), most) for name in total_of(sizes)})
    return count, capacity


def _most_at_once(slots: list[Slot], totals: list[int]) -> int:
    """No more fit than the smallest do: by each counter, and by the sum of their fractions of all counters."""
    draws = [dict(slot.draws) for slot in slots if all(amount <= totals[at] for at, amount in slot.draws)]
    fractions = (sum(amount / totals[at] for at, amount in each.items()) for each in draws)
    bounds = [_fitting((each.get(at, 0) for each in draws), total) for at, total in enumerate(totals)]
    return min([_fitting(fractions, len(set().union(*draws)) + 1e-6), *bounds])


def _fitting(amounts: Iterable[float], total: float) -> int:
    return sum(subtotal <= total for subtotal in accumulate(sorted(amounts)))


def _largest(amounts: Iterable[int], count: int) -> int:
    return sum(sorted(amounts, reverse=True)[:count])
