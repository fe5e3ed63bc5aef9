"""What is left of a problem's devices, as a search takes them and puts them back."""

from collections.abc import Hashable, Sequence

from pgsched.engine.allocators.devices.causes import CAPACITY, CONSTRAINT, COUNTER, TAKEN
from pgsched.engine.allocators.devices.layout import Usage
from pgsched.engine.allocators.devices.problem import Option, Problem

Pick = tuple[Option, int]
"""A request's alternative, and one device for it."""


class Stock:
    def __init__(self, problem: Problem, usages: Sequence[Usage]) -> None:
        self.problem = problem
        slots = problem.slots
        self.holders = [0] * len(slots)
        self.whole = [False] * len(slots)
        """Taken, and not as shares."""
        self.room = [[each.amount for _, each in slot.capacity] if slot.shareable else [] for slot in slots]
        self.left = [[amount for _, amount in counters] for counters in problem.counters]
        """Of each group's counters."""
        self.picks: list[Pick] = []
        self._users: list[tuple[Option, ...]] = [()] * len(slots)
        self._values: list[list[int]] = [[] for _ in problem.constraints]
        first_slot = first_group = 0
        for layout, usage in zip(problem.hardware.layouts, usages, strict=True):
            for index, consumed in usage.taken:
                device = first_slot + index
                self.holders[device], self.whole[device] = 1, consumed is None
                self.room[device] = _less(self.room[device], consumed) if consumed else self.room[device]
            for index, drawn in usage.drawn:
                self.left[first_group + index] = _less(self.left[first_group + index], drawn)
            first_slot, first_group = first_slot + len(layout.slots), first_group + len(layout.counters)

    def hindrance(self, option: Option, device: int) -> tuple[str, str] | None:
        """The cause, and the constraint's attribute, if the device cannot be picked next."""
        slot = self.problem.slots[device]
        # Even admin access does not list a device twice in one claim.
        if self._users[device] and not slot.shareable and any(u.claim == option.claim for u in self._users[device]):
            return TAKEN, ""
        if not option.alternative.admin_access:
            if self.whole[device]:
                return TAKEN, ""
            if slot.shareable:
                for (_, amount), room in zip(option.candidates[device], self.room[device], strict=True):
                    if amount > room:
                        return CAPACITY, ""
            if not self.holders[device] and not self.counters_allow(device):
                return COUNTER, ""
        for index in option.constraints:
            _, spec, values = self.problem.constraints[index]
            if (chosen := self._values[index]) and (values[device] in chosen) == spec.distinct:
                return CONSTRAINT, spec.attribute
        return None

    def counters_allow(self, device: int) -> bool:
        slot = self.problem.slots[device]
        left = self.left[slot.group]
        return all(amount <= left[counter] for counter, amount in slot.draws)

    def take(self, option: Option, device: int) -> None:
        self.picks.append((option, device))
        self._users[device] += (option,)
        for index in option.constraints:
            self._values[index].append(self.problem.constraints[index].values[device])
        self._count(option, device, 1)

    def put_back(self) -> None:
        """Undo the last `take`."""
        option, device = self.picks.pop()
        self._users[device] = self._users[device][:-1]
        for index in option.constraints:
            self._values[index].pop()
        self._count(option, device, -1)

    def state(self, device: int) -> Hashable:
        """All that tells it from another candidate of the same requests, but for its group."""
        values = tuple([constraint.values[device] for constraint in self.problem.constraints])
        slot, held = self.problem.slots[device], (self.holders[device] > 0, self.whole[device], self._users[device])
        return slot.shareable, slot.draws, held, tuple(self.room[device]), values

    def _count(self, option: Option, device: int, sign: int) -> None:
        if option.alternative.admin_access:
            return
        slot, before = self.problem.slots[device], self.holders[device]
        self.holders[device] += sign
        if slot.shareable:
            self.room[device] = _less(self.room[device], [sign * amount for _, amount in option.candidates[device]])
        else:
            self.whole[device] = sign > 0
        if not (before and self.holders[device]):
            for counter, amount in slot.draws:
                self.left[slot.group][counter] -= sign * amount


def _less(amounts: Sequence[int], taken: Sequence[int]) -> list[int]:
    return [amount - part for amount, part in zip(amounts, taken, strict=True)]
