"""The part of a pool that some nodes reach, and what has been worked out about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgsched.engine.allocators.devices.layout import Layout, Usage
from pgsched.engine.allocators.devices.ledger import Ledger, drawn
from pgsched.engine.allocators.devices.pools import CounterId, Pool, PoolDevice
from pgsched.engine.allocators.devices.selectors import Selectors
from pgsched.model.devices import Attribute
from pgsched.model.taints import Toleration

UNUSED = Usage()
_KEPT_SELECTIONS = 64


class Selection(NamedTuple):
    devices: int
    """A bit for each."""
    error: str = ""
    """The first failure, as the end of a sentence. A device on which a selector fails is not selected."""


def members(bits: int) -> Iterator[int]:
    return (index for index in range(bits.bit_length()) if bits >> index & 1)


class PoolView:
    def __init__(
        self, pool: Pool, devices: Sequence[PoolDevice], layout: Layout, counters: list[list[CounterId]]
    ) -> None:
        self.pool, self.devices, self.layout, self.counters = pool, devices, layout, counters
        self.nodes: set[str] = set()
        self.decided: Usage | None = None
        """None when it is out of date."""
        self._tainted = [index for index, each in enumerate(devices) if each.taints or each.device.unsupported]
        self._selections: dict[tuple[str, ...], Selection] = {}

    def select(self, selectors: Selectors, expressions: tuple[str, ...]) -> Selection:
        """Each expression sees only the devices that passed those before it."""
        if not expressions:
            return Selection((1 << len(self.devices)) - 1)
        if known := self._selections.get(expressions):
            return known
        passed, error = self.select(selectors, expressions[:-1])
        for index in members(passed):
            entry = self.devices[index]
            result = selectors.test(expressions[-1], entry.driver, entry.device)
            if result is not True:
                passed ^= 1 << index
                if result and not error:
                    error = f"fails on the device {'/'.join(entry.id)}: {result}"
        if len(self._selections) >= _KEPT_SELECTIONS:
            self._selections.clear()
        selection = self._selections[expressions] = Selection(passed, error)
        return selection

    def barred(self, tolerations: tuple[Toleration, ...]) -> int:
        """A bit for each device that has another taint, or a field that pgsched cannot evaluate."""
        return sum(
            1 << index
            for index in self._tainted
            if self.devices[index].device.unsupported or self.devices[index].untolerated(tolerations)
        )

    def values(self, attribute: str) -> list[Attribute | None]:
        names = attribute, attribute.removeprefix(f"{self.layout.driver}/")
        return [next((value for name, value in each.device.attributes if name in names), None) for each in self.devices]

    def usage(self, *ledgers: Ledger) -> Usage:
        """Under several ledgers, the most that any has of each device."""
        books = [book for ledger in ledgers if (book := ledger.holdings(self.pool.id))]
        if not books:
            return UNUSED
        taken: list[tuple[int, tuple[int, ...] | None]] = []
        for index, entry in enumerate(self.devices):
            device = entry.device
            if not (holdings := [book[device.name] for book in books if device.name in book]):
                continue
            if device.shareable and not any(each.whole for each in holdings):
                most = (max(each.consumed.get(name, 0) for each in holdings) for name, _ in device.capacity)
                taken.append((index, tuple(most)))
            else:
                taken.append((index, None))
        if not self.pool.counters:
            return Usage(tuple(taken))
        total = drawn(self.pool, set().union(*books))
        by_group = (tuple(total.get(counter, 0) for counter in group) for group in self.counters)
        return Usage(tuple(taken), tuple((group, amounts) for group, amounts in enumerate(by_group) if any(amounts)))
