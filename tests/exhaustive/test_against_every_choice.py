"""On small clusters, the engine starts every gang that can start, and evicts about as little as can be."""

import os

import pytest

from engine.world import RULES, World, config
from exhaustive.cases import FAMILIES, Dice
from exhaustive.oracle import Oracle
from pgsched.model.config import Rules
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation

SEEDS = range(int(os.environ.get("EXHAUSTIVE_SEEDS", 20)))
HIGH = PriorityClass("high", 100)
VICTIMS = {"single pods": {}, "gangs": {"largest_gang": 3}, "elastic gangs": {"largest_gang": 3, "elastic": True}}
SURPLUS_ONLY = config(rules=RULES | {"volcano": Rules(placement="object", whole_gangs=False)})


def case(family, seed, fullness, **residents):
    dice = Dice(f"{family} {seed}")
    nodes = dice.nodes()
    return [*nodes, *dice.residents(nodes, fullness, **residents), *dice.gang(family)]


def has_started(world):
    return world.app("g").lacks_room() is None


def first_victims(world):
    """Those for the gang's minimum. Its other members may evict more, each for itself."""
    for _ in range(100):
        plan = world.cycle()
        victims = {victim.pod.name for victim, _ in world.checked_victims(plan)}
        if has_started(world) or world.due_at is None or world.due_at > world.now:
            return victims
    raise AssertionError("the engine never comes to rest")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_gang_starts_in_free_room_if_it_can(family):
    cases = {seed: case(family, seed, (0, 3)) for seed in SEEDS}
    expected = {seed: Oracle(records).fits() for seed, records in cases.items()}
    assert {seed: has_started(World(*records).settle()) for seed, records in cases.items()} == expected
    assert any(expected.values())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_gang_that_fits_the_empty_cluster_gets_a_reservation_in_which_it_starts(family):
    reserved = 0
    for seed in SEEDS:
        records = case(family, seed, (6, 9))
        running = [each.name for each in records if isinstance(each, Pod) and each.node]
        oracle = Oracle(records)
        if family != "single" and oracle.fits(without=running) and not oracle.fits():
            world = World(*records).wait_for(70)
            reservation = world.get(Reservation, "default/g")
            assert reservation, seed
            world.finish(*[name for name in running if world.get(Pod, name).node in reservation.room])
            reserved += has_started(world.settle())
            assert has_started(world) or family == "apart", seed
    assert reserved or family == "single"


@pytest.mark.parametrize("victims", [*VICTIMS, "surplus only"])
def test_a_gang_preempts_if_it_can_and_hardly_any_plan_is_beaten(victims):
    whole_gangs, plans, beaten, missed = victims in VICTIMS, 0, [], []
    for family in FAMILIES:
        for seed in SEEDS:
            records = case(family, seed, (4, 7), **VICTIMS.get(victims, VICTIMS["elastic gangs"]))
            world, oracle = World(HIGH, *records, config=None if whole_gangs else SURPLUS_ONLY), Oracle(records)
            if oracle.fits():
                continue
            evicted = first_victims(world)
            if not has_started(world):
                sets = oracle.victim_sets(whole_gangs)
                largest = [each for each in sets if len(each) == max(map(len, sets))]
                missed += [(family, seed)] * any(map(oracle.fits, largest))
            else:
                plans += 1
                assert oracle.fits(without=evicted), (family, seed)
                beaten += [(family, seed)] * bool(oracle.better_than(evicted, whole_gangs))
    print(f"{victims}: {len(beaten)} of {plans} plans are beaten", beaten, missed)
    assert not missed and len(beaten) < 0.02 * plans


def test_two_members_that_swap_nodes_are_another_choice():
    world = World(HIGH, *case("apart", 140, (4, 7), **VICTIMS["gangs"]))
    assert first_victims(world) and has_started(world)
