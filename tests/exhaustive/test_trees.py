"""On small networks, every gang starts whose tree fits, and one that prefers a level spans the fewest domains."""

import os
import random
from functools import cache
from itertools import combinations
from typing import NamedTuple

import pytest

from engine.world import World, config, group, members, node, pod
from pgsched.model.objects import PriorityClass
from pgsched.model.reservations import Reservation
from pgsched.model.workload import SubgroupPolicy, Topology

SEEDS = range(int(os.environ.get("EXHAUSTIVE_SEEDS", 12)))
LEVELS = "zone", "block", "rack"
ZONE, BLOCK, RACK = 1, 2, 3
"""A rack is a path of three names, and its domain at a level is so many of them."""


class Set(NamedTuple):
    depth: int
    """Of the level that it requires, or 0."""
    own: int = 0
    children: tuple = ()

    @property
    def size(self):
        return self.own + sum(child.size for child in self.children)


def fits(tree, slots):
    """Tries each domain for each set. Equal pods fit if no domain has fewer slots than are confined to it."""
    domains = {rack[:depth] for rack in slots for depth in range(RACK + 1)}

    def taking(left, domain, pods):
        return tuple(room - pods * (domain[: len(its)] == its) for its, room in zip(domains, left, strict=True))

    @cache
    def place(sets, left):
        if not sets:
            return True
        (each, parent), *others = sets
        return any(
            min(rest := taking(left, domain, each.own)) >= 0
            and place((*((child, domain) for child in each.children), *others), rest)
            for domain in domains
            if len(domain) == max(each.depth, len(parent)) and domain[: len(parent)] == parent
        )

    room = tuple(sum(count for rack, count in slots.items() if rack[: len(domain)] == domain) for domain in domains)
    return sum(slots.values()) >= tree.size and place(((tree, ()),), room)


def spanned(racks, depth):
    return [len({rack[:level] for rack in racks}) for level in range(ZONE, depth + 1)]


def fewest(tree, slots, depth):
    subsets = (each for count in range(len(slots)) for each in combinations(slots, count + 1))
    in_order = sorted(subsets, key=lambda racks: spanned(racks, depth))
    return spanned(next(racks for racks in in_order if fits(tree, {rack: slots[rack] for rack in racks})), depth)


class Case:
    """Racks have the same names in each block. Every pod takes one CPU."""

    def __init__(self, family, seed, free=0.75, priority=0):
        dice = random.Random(f"{family} {seed}")
        paths = [(zone, block, rack) for zone in "yz" for block in "ab" for rack in "012"]
        self.racks, self.slots, self.capacity, self.records, self.blockers = {}, {}, {}, [], {}
        for path in dice.sample(paths, dice.randint(4, 8)):
            self.slots[path] = self.capacity[path] = 0
            for name in (f"{''.join(path)}-{i}" for i in range(dice.randint(1, 3))):
                cpu = dice.randint(1, 3)
                taken = [f"on-{name}-{i}" for i in range(cpu) if dice.random() > free]
                self.racks[name], self.blockers[name] = path, taken
                self.slots[path] += cpu - len(taken)
                self.capacity[path] += cpu
                self.records.append(node(name, cpu, labels=dict(zip(LEVELS, path, strict=True))))
                self.records += [
                    pod(each, node=name, priority=priority, member={"dialect": "volcano"}) for each in taken
                ]
        self.tree = FAMILIES[family](dice)
        self.sets = []
        """The level of each, and its pods."""

    def world(self, prefers=0, **fields):
        policies, pods = [], []

        def add(each, labels, member):
            first = len(pods)
            pods.extend(members("g", each.own, first=first, labels=labels, member=member))
            for child in each.children:
                name, topology = f"s{len(policies)}-{len(pods)}", Topology(LEVELS[child.depth - 1], True)
                if child.children:
                    add(child, {}, {"role": name, "topology": topology})
                else:
                    policies.append(SubgroupPolicy(name, (), (name,), child.size, 1, topology))
                    add(child, {name: "x"}, member)
            self.sets.append((each.depth, [its.name for its in pods[first:]]))

        add(self.tree, {}, {})
        bound = LEVELS[self.tree.depth - 1] if self.tree.depth else ""
        topology = Topology(LEVELS[prefers - 1], False, bound) if prefers else Topology(bound, True) if bound else None
        declared = group("g", len(pods), topology=topology, subgroup_policies=tuple(policies), **fields)
        return World(PriorityClass("high", 100), *self.records, declared, *pods, config=config(topology=LEVELS))

    def used(self, world):
        """The gang's racks, once each of its sets is seen to be in one domain."""
        hosts = world.placements("g-")
        assert len(hosts) in (0, self.tree.size)
        for depth, names in self.sets if hosts else ():
            assert len({self.racks[hosts[name]][:depth] for name in names}) == 1
        return {self.racks[host] for host in hosts.values()}


def in_racks(dice, fewest, most, largest):
    return tuple(Set(RACK, dice.randint(1, largest)) for _ in range(dice.randint(fewest, most)))


FAMILIES = {
    "flat": lambda dice: Set(dice.choice((0, 0, ZONE)), dice.randint(2, 16)),
    "equal": lambda dice: Set(dice.randint(0, BLOCK), 0, in_racks(dice, 1, 1, 3) * dice.randint(2, 5)),
    "unequal": lambda dice: Set(dice.randint(0, BLOCK), dice.randint(0, 2), in_racks(dice, 2, 5, 4)),
    "levels": lambda dice: Set(dice.randint(0, ZONE), 0, (Set(BLOCK, dice.randint(2, 6)), *in_racks(dice, 1, 3, 4))),
    "nested": lambda dice: Set(
        dice.randint(0, ZONE), 0, tuple(Set(BLOCK, dice.randint(0, 2), in_racks(dice, 1, 2, 3)) for _ in "ab")
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tree_starts_if_it_can_and_spans_the_fewest_of_the_domains_that_it_prefers(family):
    started = 0
    for seed in SEEDS:
        case, prefers = Case(family, seed), (0, BLOCK, RACK)[seed % 3]
        used = case.used(case.world(prefers).settle())
        assert bool(used) == fits(case.tree, case.slots), seed
        if used and prefers > case.tree.depth:
            assert spanned(used, prefers) == fewest(case.tree, case.slots, prefers), seed
        started += bool(used)
    assert started


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tree_evicts_only_if_it_then_starts(family):
    for seed in SEEDS[: len(SEEDS) // 4]:
        case = Case(family, seed, free=0.4)
        world = case.world(priority_class="high").settle()
        assert bool(case.used(world)) == fits(case.tree, case.capacity), seed
        assert bool(world.evicted()) == (fits(case.tree, case.capacity) and not fits(case.tree, case.slots)), seed


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tree_gets_a_reservation_only_if_it_starts_in_that(family):
    for seed in SEEDS[: len(SEEDS) // 4]:
        case = Case(family, seed, free=0.2)
        if not fits(case.tree, case.slots):
            world = case.world().wait_for(70)
            reservation = world.get(Reservation, "default/g")
            assert bool(reservation) == fits(case.tree, case.capacity), seed
            if reservation:
                world.finish(*(name for host in reservation.room for name in case.blockers[host]))
                assert case.used(world.settle()), seed


@pytest.mark.parametrize(("family", "seed"), [("levels", 401), ("nested", 482), ("nested", 608)])
def test_sets_that_need_a_block_each_take_no_more_racks_than_they_must(family, seed):
    case = Case(family, seed)
    assert spanned(case.used(case.world(RACK).settle()), RACK) == fewest(case.tree, case.slots, RACK)
