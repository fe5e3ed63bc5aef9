"""The depth-first search for devices that serve all of a pod's claims on one node."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pgsched.engine.allocators.devices.causes import (
    CONSTRAINT,
    COUNTER,
    TAKEN,
    TOO_LONG,
    TOO_MANY,
    Refusal,
    nearest,
)
from pgsched.engine.allocators.devices.layout import Usage
from pgsched.engine.allocators.devices.packing import Packing
from pgsched.engine.allocators.devices.problem import Option, Problem
from pgsched.engine.allocators.devices.stock import Pick, Stock
from pgsched.model.device_requests import MOST_DEVICES

MOST_PICKS = 256
"""For one pod. It bounds the depth of recursion."""
_STEPS_FOR_ONE_ROOT = 2000

Candidates = dict[Option, list[int]]
"""One alternative for each request, with its devices in the order in which to try them."""


class Found(NamedTuple):
    picks: tuple[Pick, ...]
    score: float


class _OutOfSteps(Exception):
    pass


class Search:
    """It is complete: unless its steps run out, it finds devices if there are any. A step is a look at one device."""

    def __init__(self, problem: Problem, usages: Sequence[Usage], steps: int) -> None:
        self.steps_left = steps
        self._problem, self._stock = problem, Stock(problem, usages)
        self._packing = Packing(self._stock)
        self._free: Candidates = {}
        self._refusals: list[Refusal] = []

    def run(self, requests: Sequence[Sequence[Option]]) -> Found | Refusal:
        """Each request gets the earliest alternative that leaves some way to serve those after it."""
        possible = []
        try:
            for options in requests:
                self._at, self._refusals = options[0], [option.refusal for option in options if option.refusal]
                possible.append([option for option in options if not option.refusal and self._fits_alone(option)])
                if not possible[-1]:
                    return nearest(self._refusals)
            self._refusals = []
            self._spend(0, depth=len(possible))
            picks = self._choose(possible, [])
        except _OutOfSteps:
            return self._at.refused(TOO_LONG)
        if picks is None:
            return self._refusals[0]
        picks = self._under_one_root(picks)
        return Found(picks, self._packing.score(picks))

    def _fits_alone(self, option: Option) -> bool:
        free = self._unhindered(option, list(option.candidates), option.count)
        self._free[option] = self._packing.order(option, free)
        return len(free) >= option.count

    def _choose(self, requests: list[list[Option]], chosen: list[Option]) -> tuple[Pick, ...] | None:
        """Before each choice of an alternative, those made so far must be able to go together."""
        while len(chosen) < len(requests) and len(requests[len(chosen)]) == 1:
            chosen = chosen + requests[len(chosen)]
        picks = self._solve({option: self._free[option] for option in chosen})
        if picks is None or len(chosen) == len(requests):
            return picks
        for option in requests[len(chosen)]:
            if (picks := self._choose(requests, [*chosen, option])) is not None:
                return picks
        return None

    def _under_one_root(self, picks: tuple[Pick, ...]) -> tuple[Pick, ...]:
        """One request's order of devices sees to this already. Several, such as for a GPU and a NIC, must agree."""
        options, packing, slots = dict.fromkeys(option for option, _ in picks), self._packing, self._problem.slots
        if len(options) < 2 or len(packing.roots(picks)) < 2:
            return picks
        sizes = Counter(slots[device].root for option in options for device in self._free[option])
        steps_left, self.steps_left = self.steps_left, _STEPS_FOR_ONE_ROOT
        with suppress(_OutOfSteps):
            for root in sorted(filter(None, sizes), key=sizes.__getitem__):
                near = {each: [d for d in self._free[each] if slots[d].root in (root, "")] for each in options}
                if all(len(devices) >= option.count for option, devices in near.items()):
                    better = self._solve(near)
                    if better and packing.harm(better) <= packing.harm(picks):
                        picks = better
                        break
        self.steps_left = steps_left
        return picks

    def _solve(self, candidates: Candidates) -> tuple[Pick, ...] | None:
        self._spend(sum(map(len, candidates.values())), depth=sum(option.count for option in candidates))
        needs = [(option, devices, option.count) for option, devices in candidates.items()]
        if len(needs) > 1 and (refusal := self._excess(needs)):
            self._refuse(refusal)
            return None
        self._candidates = candidates
        self._options = sorted(candidates, key=lambda option: len(candidates[option]) / max(option.count, 1))
        self._roles: dict[int, Hashable] = {}
        try:
            return tuple(self._stock.picks) if self._fill(-1, [], 0) else None
        finally:
            while self._stock.picks:
                self._stock.put_back()

    def _excess(self, needs: list[tuple[Option, list[int], int]]) -> Refusal | None:
        """Whether the totals alone rule out so many more of these devices, which a search is slowest to find."""
        slots, names = self._problem.slots, self._problem.counters
        in_claim, needed = Counter[int](), Counter[str]()
        devices, counters, count = set[int](), set[tuple[int, int]](), 0
        for option, free, missing in needs:
            if len(free) < missing:
                return option.refused(TAKEN)
            in_claim[option.claim] += missing
            if in_claim[option.claim] > MOST_DEVICES:
                return option.refused(TOO_MANY)
            if option.alternative.admin_access or any(slots[device].shareable for device in free):
                continue
            devices.update(free)
            if (count := count + missing) > len(devices):
                return option.refused(TAKEN)
            if not (free and all(slots[device].draws for device in free)):
                continue
            self._spend(len(free))
            draws = [{names[slots[d].group][at][0]: amount for at, amount in slots[d].draws} for d in free]
            counters.update((slots[d].group, at) for d in free for at, _ in slots[d].draws)
            needed.update({name: missing * min(each.get(name, 0) for each in draws) for name in draws[0]})
            left = Counter[str]()
            for group, at in counters:
                left[names[group][at][0]] += self._stock.left[group][at]
            if not needed <= left:
                return option.refused(COUNTER)
        return None

    def _fill(self, position: int, devices: list[int], missing: int) -> bool:
        """Pick `missing` more of `devices` for the option at `position`, and then all for those after it."""
        while not missing:
            position += 1
            if position == len(self._options):
                return True
            devices, missing = self._candidates[self._options[position]], self._options[position].count
        option = self._at = self._options[position]
        devices = self._unhindered(option, devices, missing)
        while len(devices) >= missing and self._varied_enough(option, devices, missing):
            self._stock.take(option, devices[0])
            if self._fill(position, devices[1:], missing - 1):
                return True
            self._stock.put_back()
            devices = self._unlike_first(devices)
            if len(devices) >= missing and self._hopeless(position, devices, missing):
                break
        return False

    def _hopeless(self, position: int, devices: list[int], missing: int) -> bool:
        """Looking ahead is dear, so it is done only on the way back from a dead end, to reach its cause quickly."""
        later = [
            (option, self._unhindered(option, self._candidates[option], option.count), option.count)
            for option in self._options[position + 1 :]
        ]
        return bool(later and self._excess([(self._options[position], devices, missing), *later]))

    def _unhindered(self, option: Option, devices: list[int], missing: int) -> list[int]:
        self._spend(len(devices))
        hindrances = [self._stock.hindrance(option, device) for device in devices]
        free = [device for device, hindrance in zip(devices, hindrances, strict=True) if not hindrance]
        if len(free) < missing and (causes := set(filter(None, hindrances))):
            self._refuse(nearest([option.refused(*cause) for cause in sorted(causes)]))
        return free

    def _varied_enough(self, option: Option, devices: list[int], missing: int) -> bool:
        for _, spec, values in (self._problem.constraints[index] for index in option.constraints):
            if spec.distinct and len({values[device] for device in devices}) < missing:
                self._refuse(option.refused(CONSTRAINT, spec.attribute))
                return False
        return True

    def _unlike_first(self, devices: list[int]) -> list[int]:
        """No solution has the first, so none has a device that could swap with it, alone or with its whole group."""
        if len(devices) == 1:
            return []
        slots, groups, stock = self._problem.slots, self._problem.groups, self._stock
        if not self._roles:
            lists = [(option, set(free)) for option, free in self._candidates.items()]
            self._roles = {
                device: tuple([option.candidates[device] if device in free else None for option, free in lists])
                for device in range(len(slots))
            }

        def state(device: int) -> Hashable:
            return self._roles[device], stock.state(device)

        def group_state(group: int) -> object:
            self._spend(len(groups[group]))
            return stock.left[group], [state(device) for device in groups[group]]

        self._spend(len(devices))
        first, own = state(devices[0]), slots[devices[0]].group
        alike = {device for device in devices if state(device) == first}
        if others := {slots[device].group for device in alike} - {own}:
            own_state = group_state(own)
            different = {group for group in others if group_state(group) != own_state}
            alike = {device for device in alike if slots[device].group not in different}
        return [device for device in devices if device not in alike]

    def _refuse(self, refusal: Refusal) -> None:
        if refusal not in self._refusals[:1] and len(self._refusals) < MOST_DEVICES:
            self._refusals.append(refusal)

    def _spend(self, steps: int, depth: int = 0) -> None:
        self.steps_left -= steps + 1
        if self.steps_left < 0 or depth > MOST_PICKS:
            raise _OutOfSteps
