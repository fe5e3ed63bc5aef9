"""The figures behind one node's answer to some claims, for `why`. Amounts are in thousandths."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgsched.engine.allocators.devices.capacity import consumption
from pgsched.engine.allocators.devices.causes import Refusal
from pgsched.engine.allocators.devices.ledger import Ledger, drawn
from pgsched.engine.allocators.devices.pool_view import PoolView, members
from pgsched.engine.allocators.devices.pools import DeviceId, Pool, PoolDevice
from pgsched.engine.allocators.devices.selectors import Selectors
from pgsched.model.device_requests import Alternative, Quantities
from pgsched.model.devices import DeviceClass
from pgsched.model.taints import Taint


class Spent(NamedTuple):
    """A counter, or a capacity of a shared device, of which too little is left for a device that matches."""

    device: DeviceId
    counter_set: str
    """Empty for a capacity."""
    name: str
    needed: int
    left: int
    total: int


class AlternativeReport(NamedTuple):
    """One alternative, taken alone. Each matching device is in just one of the last five fields."""

    claim: int
    """Its position among the specs."""
    request: str
    alternative: Alternative
    on_node: int
    """All the devices that the node reaches."""
    of_class: int
    excluded: tuple[tuple[str, int], ...]
    """The request's selectors, each with how many of the devices that were left it excludes, if any."""
    too_small: int
    """Those that pass them all, but could never give the capacity that is asked for."""
    matching: int
    unusable: tuple[tuple[DeviceId, str], ...]
    """Each with its pool's flaw (`incomplete` or `invalid`), or else its field that pgsched cannot evaluate."""
    tainted: tuple[tuple[DeviceId, Taint], ...]
    taken: tuple[DeviceId, ...]
    spent: tuple[Spent, ...]
    free: tuple[DeviceId, ...]


class Report(NamedTuple):
    refusal: Refusal | None
    """The cause, the request, and the attribute of a constraint that fails. None if the node can serve them now."""
    impossible: bool
    """It could not even if nothing were taken."""
    alternatives: tuple[AlternativeReport, ...]


class Reporter:
    def __init__(self, views: Sequence[PoolView], selectors: Selectors, ledger: Ledger) -> None:
        self._views, self._selectors, self._ledger = views, selectors, ledger

    def report(
        self, claim: int, request: str, alternative: Alternative, device_class: DeviceClass | None
    ) -> AlternativeReport:
        expressions = device_class.selectors if device_class else ()
        passed = self._selected(expressions) if device_class else []
        of_class, excluded = len(passed), Counter[str]()
        for expression in alternative.selectors if passed else ():
            before, expressions = len(passed), (*expressions, expression)
            passed = self._selected(expressions)
            excluded[expression] += before - len(passed)
        unusable, tainted, taken, spent, free = [], [], [], [], []
        too_small = 0
        for pool, entry in passed:
            device, holding = entry.device, self._ledger.holdings(pool.id).get(entry.device.name)
            consumed = consumption(entry.driver, device.capacity, device.shareable, alternative.capacity)
            if consumed is None:
                too_small += 1
            elif flaw := pool.flaw or device.unsupported:
                unusable.append((entry.id, flaw))
            elif taint := entry.untolerated(alternative.tolerations):
                tainted.append((entry.id, taint))
            elif alternative.admin_access:
                free.append(entry.id)
            elif holding and (holding.whole or not device.shareable):
                taken.append(entry.id)
            elif short := next((each for each in self._needs(pool, entry, consumed) if each.needed > each.left), None):
                spent.append(short)
            else:
                free.append(entry.id)
        return AlternativeReport(
            claim,
            request,
            alternative,
            on_node=sum(len(view.devices) for view in self._views),
            of_class=of_class,
            excluded=tuple((+excluded).items()),
            too_small=too_small,
            matching=len(passed) - too_small,
            unusable=tuple(unusable),
            tainted=tuple(tainted),
            taken=tuple(taken),
            spent=tuple(spent),
            free=tuple(free),
        )

    def _selected(self, expressions: tuple[str, ...]) -> list[tuple[Pool, PoolDevice]]:
        return [
            (view.pool, view.devices[index])
            for view in self._views
            for index in members(view.select(self._selectors, expressions).devices)
        ]

    def _needs(self, pool: Pool, entry: PoolDevice, consumed: Quantities) -> Iterator[Spent]:
        holdings = self._ledger.holdings(pool.id)
        if holding := holdings.get(entry.device.name):
            for (name, needed), (_, capacity) in zip(consumed, entry.device.capacity, strict=True):
                left = capacity.amount - holding.consumed.get(name, 0)
                yield Spent(entry.id, "", name, needed, left, capacity.amount)
        elif entry.draws:
            used = drawn(pool, holdings)
            for counter, needed in entry.draws.items():
                total = pool.counters[counter]
                yield Spent(entry.id, *counter, needed, total - used.get(counter, 0), total)
