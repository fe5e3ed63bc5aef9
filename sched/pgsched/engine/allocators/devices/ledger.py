"""Which devices are taken. It goes by name, so a device's slice may come, change or go at any time."""

from collections.abc import Callable, Iterable, Mapping

from pgsched.engine.allocators.devices.pools import CounterId, Pool, PoolId
from pgsched.model.device_claims import Allocated, AllocatedDevice
from pgsched.model.device_requests import Quantities
from pgsched.model.resources import add

DEVICES_FREED = "devices freed"
"""Is signalled when planning counts less of some device as taken."""


class Holding:
    """All the allocations of one device."""

    __slots__ = ("consumed", "shares", "whole")

    def __init__(self) -> None:
        self.whole = self.shares = 0
        self.consumed: dict[str, int] = {}

    def add(self, consumed: Quantities | None, sign: int) -> None:
        if consumed is None:
            self.whole += sign
        else:
            self.shares += sign
            add(self.consumed, dict(consumed), sign)


class Ledger:
    def __init__(self, changed: Callable[[AllocatedDevice, int], None] | None = None) -> None:
        self._changed = changed
        self._pools: dict[PoolId, dict[str, Holding]] = {}

    def add(self, devices: Allocated, sign: int) -> None:
        """Count devices as taken (1), or no longer (-1). Admin access takes nothing."""
        self._count(devices, sign)
        if self._changed:
            for each in devices:
                if not each.admin_access:
                    self._changed(each, sign)

    def holdings(self, pool: PoolId) -> Mapping[str, Holding]:
        """By the device's name."""
        return self._pools.get(pool, {})

    def overdrawn(self, devices: Allocated, pools: Mapping[PoolId, Pool]) -> bool:
        """For devices that are counted."""
        return any(self._overdrawn(each, pools) for each in devices if not each.admin_access)

    def available(self, devices: Allocated, pools: Mapping[PoolId, Pool]) -> bool:
        """For devices that are not."""
        self._count(devices, 1)
        overdrawn = self.overdrawn(devices, pools)
        self._count(devices, -1)
        return not overdrawn

    def _count(self, devices: Allocated, sign: int) -> None:
        for each in devices:
            if each.admin_access:
                continue
            holdings = self._pools.setdefault((each.driver, each.pool), {})
            holding = holdings.get(each.device) or holdings.setdefault(each.device, Holding())
            holding.add(each.consumed, sign)
            if not (holding.whole or holding.shares):
                del holdings[each.device]
                if not holdings:
                    del self._pools[each.driver, each.pool]

    def _overdrawn(self, allocated: AllocatedDevice, pools: Mapping[PoolId, Pool]) -> bool:
        pool_id = allocated.driver, allocated.pool
        holdings, pool = self.holdings(pool_id), pools.get(pool_id)
        if not (holding := holdings.get(allocated.device)):
            return False
        entry = pool.devices.get(allocated.device) if pool else None
        if holding.whole + holding.shares > 1 and (holding.whole or (entry and not entry.device.shareable)):
            return True
        if not (pool and entry):
            return False
        if any(holding.consumed.get(name, 0) > capacity.amount for name, capacity in entry.device.capacity):
            return True
        total = drawn(pool, holdings) if entry.draws else {}
        return any(total[counter] > pool.counters[counter] for counter in entry.draws)


def drawn(pool: Pool, taken: Iterable[str]) -> dict[CounterId, int]:
    """What these devices consume of the pool's counters. A shared device does so once."""
    total: dict[CounterId, int] = {}
    for name in taken:
        if entry := pool.devices.get(name):
            for counter, amount in entry.draws.items():
                total[counter] = total.get(counter, 0) + amount
    return total
