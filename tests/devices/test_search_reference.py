"""The search against a reference that tries every assignment, on random small nodes."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from devices.builders import ATTRIBUTES, DRIVER, alternative, claim_spec, device, device_slice, quantities
from devices.matching import Matching
from pgsched.model.device_requests import DeviceConstraint, DeviceRequest
from pgsched.model.devices import PCIE_ROOT, Capacity
from pgsched.model.taints import Taint, Toleration

COUNTERS = {f"set-{i}": quantities(a=3, b=2) for i in range(2)}
COLOURS = {f"{ATTRIBUTES}.colour == {n}": {n} for n in range(2)} | {"true": {0, 1}}


def random_devices(dice):
    plain = dice.random() < 0.4
    devices = []
    for i in range(dice.randint(2, 6)):
        attributes = {"type": "gpu", "colour": dice.randrange(2), PCIE_ROOT: dice.choice(["x", "x", "y", "z", None])}
        draws = {name: quantities(a=dice.randint(1, 2), b=dice.randint(0, 1)) for name in COUNTERS}
        fields = {
            "shareable": dice.random() < 0.25,
            "counters": () if plain else tuple(dice.sample(sorted(draws.items()), dice.choice([0, 1, 1, 1, 2]))),
            "taints": (Taint("hot", "NoSchedule"),) * (dice.random() < 0.08),
        }
        devices.append(device(f"d{i}", attributes, {"size": Capacity(dice.choice([3000, 4000]), 2000)}, **fields))
    return devices


def twin_devices(dice):
    """Two counter sets with equal devices, which the search takes for symmetric until their use differs."""
    kinds = [(dice.randrange(2), quantities(a=dice.randint(1, 3), b=dice.randint(0, 2))) for _ in range(3)]
    return [
        device(f"{name}-{i}", {"type": "gpu", "colour": colour, PCIE_ROOT: "x"}, {"size": 4}, counters=((name, draws),))
        for name in COUNTERS
        for i, (colour, draws) in enumerate(kinds)
    ]


def random_claim(dice, requests):
    def ask(name):
        return alternative(
            dice.choice([*COLOURS, "true"]),
            name=name,
            count=dice.choice([1, 1, 1, 1, 2, 2, 3, None]),
            admin_access=dice.random() < 0.07,
            tolerations=(Toleration("hot"),) * dice.randrange(2),
            capacity=dice.choice([(), (), quantities(size=1), quantities(size=4)]),
        )

    names = [f"r{i}" for i in range(requests)]
    parts = [DeviceRequest(name, tuple(ask(f"{name}/{j}") for j in range(dice.choice([1, 1, 2])))) for name in names]
    scope = dice.choice([(), (), ("r0",), ("r0/0", names[-1])])
    return claim_spec(*parts, *[DeviceConstraint(PCIE_ROOT, dice.random() < 0.4, scope)] * (dice.random() < 0.35))


def size_taken(ask, one):
    capacity = dict(one.capacity)["size"]
    return dict(ask.capacity).get("size", capacity.default or 0)


def ways(ask, devices):
    matching = [
        one
        for one in devices
        if dict(one.attributes)["colour"].value in COLOURS[ask.selectors[0]]
        and size_taken(ask, one) <= dict(one.capacity)["size"].amount
    ]
    usable = [one for one in matching if ask.tolerations or not one.taints]
    return list(combinations(usable, ask.count or len(matching))) if matching else []


def valid(specs, assignment, held):
    """`assignment` has (claim, alternative, devices) for each request, and `held` has (device, size)."""
    new = [(one, size_taken(ask, one)) for _, ask, devices in assignment for one in devices if not ask.admin_access]
    drawn = Counter()
    for one in {one for one, _ in held + new}:
        drawn.update({(name, counter): amount for name, draws in one.counters for counter, amount in draws})
    for one, _ in new:
        sizes = [size for other, size in held + new if other is one]
        if sum(sizes) > dict(one.capacity)["size"].amount if one.shareable else len(sizes) > 1:
            return False
    if any(amount > dict(COUNTERS[name])[counter] for (name, counter), amount in drawn.items()):
        return False
    for index, spec in enumerate(specs):
        own = [(ask.name, one) for claim, ask, devices in assignment if claim == index for one in devices]
        if max(Counter(one for _, one in own if not one.shareable).values(), default=0) > 1:
            return False
        for rule in spec.constraints:
            covered = [one for name, one in own if not rule.requests or {name, name[:2]} & set(rule.requests)]
            values = [dict(one.attributes).get(PCIE_ROOT) for one in covered]
            if None in values or (len(set(values)) < len(values) if rule.distinct else len(set(values)) > 1):
                return False
    return True


def earliest_alternatives(specs, devices, held):
    requests = [[(claim, ask) for ask in each.alternatives] for claim, s in enumerate(specs) for each in s.requests]
    for chosen in product(*requests):
        options = [[(claim, ask, way) for way in ways(ask, devices)] for claim, ask in chosen]
        if any(valid(specs, assignment, held) for assignment in product(*options)):
            return list(chosen)
    return None


@pytest.mark.parametrize("seed", range(4))
def test_the_search_agrees_with_trying_everything(seed):
    dice, served = random.Random(seed), 0
    world = Matching()
    for _ in range(60):
        devices = dice.choice([random_devices, random_devices, twin_devices])(dice)
        world.put(device_slice("n", devices, counter_sets=tuple(COUNTERS.items())))
        by_name, held, taken = {one.name: one for one in devices}, [], ()
        for _ in range(3):
            specs = tuple(
                random_claim(dice, requests) for requests in dice.choice([[1], [1], [2], [2], [1, 1], [2, 1]])
            )
            expected, found = earliest_alternatives(specs, devices, held), world.matcher.choose(specs, world.row())
            assert world.answer(*specs).startswith("never") == (earliest_alternatives(specs, devices, []) is None)
            assert (found is None) == (expected is None)
            if found is None:
                continue
            assignment = [
                (claim, ask, tuple(by_name[each.device] for each in found[claim].devices if each.request == ask.name))
                for claim, ask in expected
            ]
            assert all(way in ways(ask, devices) for _, ask, way in assignment)
            assert valid(specs, assignment, held)
            assert [takings for takings, _ in world.matcher.outcomes(specs)] == [tuple(s.takings for s in found)]
            new = tuple(each for solution in found for each in solution.devices)
            assert len(new) == sum(len(way) for _, _, way in assignment)
            assert world.matcher.available(world.matcher.decided, new)
            world.matcher.decided.add(new, 1)
            held += [(one, size_taken(ask, one)) for _, ask, way in assignment for one in way if not ask.admin_access]
            assert len(held) <= world.matcher.supply(world.row())[DRIVER].count
            taken, served = taken + new, served + 1
        world.matcher.decided.add(taken, -1)
    assert 30 < served < 150
