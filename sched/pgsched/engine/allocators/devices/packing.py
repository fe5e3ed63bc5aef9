"""Which devices a request should rather have, and how well a node's choice packs."""

from collections import Counter
from collections.abc import Sequence

from pgsched.engine.allocators.devices.layout import Draws
from pgsched.engine.allocators.devices.problem import Option
from pgsched.engine.allocators.devices.stock import Pick, Stock

EARLIER_ALTERNATIVE = 1000
"""The score for each alternative that a request need not fall back to."""
_STARTED, _ONE_ROOT, _PARTITIONS_KEPT, _ROOTS_KEPT, _TIGHT = 40, 30, 15, 10, 5
_LATE_BINDING = 0.1


class Packing:
    """It judges the stock as it was before the search, so it is asked only while nothing is picked."""

    def __init__(self, stock: Stock) -> None:
        self._stock, self._slots = stock, stock.problem.slots
        self._free = [self._free_fraction(group) for group in range(len(stock.left))]
        self._losses: dict[tuple[int, Draws], float] = {}
        self._started_roots = {slot.root for slot in self._slots if self._free[slot.group] < 1}

    def order(self, option: Option, devices: list[int]) -> list[int]:
        """Best first. A group's devices stay together, so that a request for several fills one GPU after another."""
        slots, least_loss = self._slots, dict[int, float]()
        for device in devices:
            group, loss = slots[device].group, self._loss(device)
            least_loss[group] = min(least_loss.get(group, loss), loss)
        roots = self._root_ranks(devices, option.count)

        def rank(device: int) -> tuple[float, ...]:
            slot = slots[device]
            group, free = slot.group, self._free[slot.group]
            return slot.binds_late, free == 1, least_loss[group], free, roots[slot.root], group, self._loss(device)

        return sorted(devices, key=rank)

    def roots(self, picks: Sequence[Pick]) -> set[str]:
        return {self._slots[device].root for _, device in picks} - {""}

    def harm(self, picks: Sequence[Pick]) -> tuple[int, int]:
        """What matters more than PCIe roots: devices that bind late, and whole GPUs that are started."""
        slots = [self._slots[device] for _, device in picks]
        return sum(slot.binds_late for slot in slots), len({s.group for s in slots if self._free[s.group] == 1})

    def score(self, picks: Sequence[Pick]) -> float:
        options = {option for option, _ in picks}
        spared = sum(each.request.alternatives[::-1].index(each.alternative) for each in options)
        taking = [pick for pick in picks if not pick[0].alternative.admin_access]
        return EARLIER_ALTERNATIVE * spared + (self._packing_score(taking) if taking else 0)

    def _packing_score(self, picks: Sequence[Pick]) -> float:
        devices, roots = [device for _, device in picks], self.roots(picks)
        late, broken = self.harm(picks)
        groups = {self._slots[device].group for device in devices}
        usable = {device for option in {option for option, _ in picks} for device in option.candidates}
        spoilt = {self._slots[each].root for each in usable if self._slots[each].group not in groups}
        score = (
            _STARTED * (1 - broken / len(devices))
            + _ONE_ROOT / max(len(roots), 1)
            + _PARTITIONS_KEPT / (1 + sum(map(self._loss, devices)))
            + _ROOTS_KEPT * (not (roots & spoilt) - self._started_roots)
            + _TIGHT * (1 - sum(self._free[group] for group in groups) / len(groups))
        )
        return score * _LATE_BINDING if late else score

    def _free_fraction(self, group: int) -> float:
        """1 only for a group of which nothing is taken."""
        stock = self._stock
        devices, counters = stock.problem.groups[group], stock.problem.counters[group]
        parts = [left / total for left, (_, total) in zip(stock.left[group], counters, strict=True) if total > 0]
        if not (held := [device for device in devices if stock.holders[device]]):
            return max(sum(parts) / len(parts), 0) if parts else 1
        for device in held:
            if not stock.whole[device]:
                sizes = zip(stock.room[device], self._slots[device].capacity, strict=True)
                parts += [room / capacity.amount for room, (_, capacity) in sizes if capacity.amount > 0]
        return min(max(sum(parts) / len(parts), 0), 0.999) if parts else 0

    def _loss(self, device: int) -> float:
        """The sizes of the group's partitions that are possible now, and would not be with this one taken."""
        stock, slot = self._stock, self._slots[device]
        if not slot.draws or stock.holders[device]:
            return 0
        if (slot.group, slot.draws) not in self._losses:
            counters, left = stock.problem.counters[slot.group], stock.left[slot.group].copy()
            for counter, amount in slot.draws:
                left[counter] -= amount
            lost = 0.0
            for other in stock.problem.groups[slot.group]:
                draws = self._slots[other].draws
                blocked = draws != slot.draws and any(amount > left[counter] for counter, amount in draws)
                if blocked and not stock.holders[other] and stock.counters_allow(other):
                    lost += sum(amount / counters[counter][1] for counter, amount in draws) / len(counters)
            self._losses[slot.group, slot.draws] = round(lost, 9)
        return self._losses[slot.group, slot.draws]

    def _root_ranks(self, devices: list[int], count: int) -> dict[str, int]:
        """The root that fits the rest best. While none has enough, the largest."""
        free = Counter(self._slots[device].root for device in devices)
        ranks: dict[str, int] = {}
        while free:
            enough = [(n != count, root not in self._started_roots, n, root) for root, n in free.items() if n >= count]
            root = min(enough)[-1] if enough else max(free, key=free.__getitem__)
            ranks[root] = len(ranks)
            count -= free.pop(root) * (not enough)
        return ranks
