"""Gangs and single pods on a network of blocks and racks. tests/exhaustive compares random trees with every choice."""

from collections import Counter

import pytest
from msgspec.structs import replace

from engine.world import START, World, config, group, members, node, pod, pods
from pgsched.model.constraints import Constraints, Requirement
from pgsched.model.estimates import Outlook
from pgsched.model.objects import PriorityClass
from pgsched.model.reservations import Reservation
from pgsched.model.waits import Code
from pgsched.model.workload import SubgroupPolicy, Topology

RACK, BLOCK = Topology("rack", True), Topology("block", True)
NEAR = Topology("rack", False)


def racks(cpu=1, gpus=0, **sizes):
    """Nodes RACK-0, RACK-1, ... A rack's first letter is its block."""
    return [
        node(f"{rack}-{i}", cpu, gpus=gpus, labels={"block": rack[0], "rack": rack})
        for rack, size in sizes.items()
        for i in range(size)
    ]


def on_network(*records):
    return World(PriorityClass("high", 5), *records, config=config(topology=("block", "rack"))).settle()


def ranked(count, size=1, first=0):
    """Their names are not in the order of their ranks."""
    return [
        replace(each, key=f"g{rank * 7 % 101}", name=f"g{rank * 7 % 101}")
        for rank in range(first, first + count)
        for each in members("g", 1, labels={"part": str(rank // size)}, member={"rank": rank})
    ]


def parted(count, size, topology=BLOCK, inner=RACK, least=None, **fields):
    policy = SubgroupPolicy("w", keys=("part",), size=size, min_subgroups=least or count, topology=inner)
    declared = group("g", (least or count) * size, topology=topology, subgroup_policies=(policy,), **fields)
    return [declared, *ranked(count * size, size)]


def by_rank(world):
    hosts = world.settle().placements("g")
    return [hosts[name] for name in sorted(hosts, key=lambda name: world.model.tasks[name].member.rank)]


def racks_by_rank(world):
    return " ".join(host.split("-")[0] for host in by_rank(world))


def busy(*hosts, **member):
    return [pod(f"on-{host}", node=host, started_at=START, member={"dialect": "volcano", **member}) for host in hosts]


@pytest.mark.parametrize(
    ("fleet", "topology", "size", "expected"),
    [
        pytest.param(racks(a0=4, a1=4, b0=4, b1=1), NEAR, 4, {"b0": 4}, id="equal racks: the tighter block"),
        pytest.param(racks(a0=5, b0=3, b1=3, c0=4), NEAR, 6, {"b0": 3, "b1": 3}, id="one block before few racks"),
        pytest.param(racks(a0=2, a1=2, a2=2, b0=5, b1=4, b2=1), NEAR, 6, {"b0": 5, "b2": 1}, id="then few racks"),
        pytest.param(racks(a0=2, a1=2, a2=2, b0=5, c0=4), NEAR, 9, {"b0": 5, "c0": 4}, id="not the roomiest block"),
        pytest.param(racks(a0=9, b0=1, b1=2, b2=3), BLOCK, 5, {"b1": 2, "b2": 3}, id="few racks in a required block"),
        pytest.param(racks(a0=3, a1=2, b0=4), Topology("rack", False, "block"), 6, {}, id="no wider than its bound"),
    ],
)
def test_a_gang_spans_few_domains_at_each_level(fleet, topology, size, expected):
    world = on_network(*fleet, group("g", size, topology=topology), *ranked(size))
    assert Counter(racks_by_rank(world).split()) == expected


def test_neighbouring_ranks_share_nodes_and_racks():
    world = on_network(*racks(2, a0=1, a1=2), group("g", 6, topology=BLOCK), *ranked(6))
    assert by_rank(world) == ["a0-0", "a0-0", "a1-0", "a1-0", "a1-1", "a1-1"]


def test_subgroups_follow_each_other_through_the_racks_of_the_block_that_holds_them():
    world = on_network(*racks(a0=3, a1=3, a2=3, b0=4, b1=2, b2=3), *parted(4, 2))
    assert racks_by_rank(world) == "b0 b0 b0 b0 b1 b1 b2 b2"


def test_subgroups_that_prefer_a_rack_are_split_only_if_no_block_keeps_them_whole():
    fleet, gang = racks(a0=3, a1=1), parted(2, 2, inner=NEAR)
    assert racks_by_rank(on_network(*fleet, *racks(b0=2, b1=3), *gang)) == "b0 b0 b1 b1"
    assert Counter(racks_by_rank(on_network(*fleet, *gang)).split()) == {"a0": 3, "a1": 1}


def test_the_wait_names_the_level_that_is_in_the_way():
    waits = [on_network(*fleet, *parted(2, 2)).wait("g0") for fleet in (racks(a0=3, a1=1), racks(a0=2, b0=2))]
    assert [(each.code, each.subject) for each in waits] == [(Code.TOPOLOGY, "rack"), (Code.TOPOLOGY, "block")]


@pytest.mark.parametrize("topology", [BLOCK, Topology("block", False), None])
def test_later_subgroups_join_the_block_of_the_first(topology):
    world = on_network(*racks(a0=2, a1=3), *parted(1, 2, topology))
    world.put(*racks(b0=2), *ranked(2, 2, first=2))
    assert racks_by_rank(world) == "a0 a0 a1 a1"


def test_a_block_is_ranked_by_the_subgroups_beyond_the_minimum_too():
    world = on_network(*racks(a0=3, a1=1, b0=2, b1=3), *parted(2, 2, least=1))
    assert sorted(racks_by_rank(world).split()) == ["b0", "b0", "b1", "b1"]


def test_a_later_pod_goes_to_the_nearest_rack():
    world = on_network(*racks(a0=1, b0=2, b1=5), group("g", 2, topology=NEAR), *ranked(2))
    world.put(*ranked(1, first=2))
    assert racks_by_rank(world) == "b0 b0 b1"


def test_a_replacement_gets_the_room_that_was_kept_in_its_subgroups_rack():
    world = on_network(*racks(a0=2, a1=2), *parted(2, 2))
    before = by_rank(world)
    world.remove("g14")
    world.settle().put(*pods("other", 1))
    assert not world.settle().placements("other")
    world.put(*racks(4, a2=1), replace(ranked(1, 2, first=2)[0], key="g-again", name="g-again"))
    assert by_rank(world) == before


def test_preemption_takes_the_free_racks_of_a_block_first():
    fleet = racks(a0=2, a1=2, a2=3, b0=2, b1=2)
    world = on_network(*fleet, *busy("a0-0", "a0-1", "a1-0", "b0-0", "b1-0"))
    world.put(*parted(2, 2, priority_class="high"))
    assert racks_by_rank(world) == "a1 a1 a2 a2" and world.evicted() == ["on-a1-0"]


def test_a_reservation_and_its_estimate_wait_for_whole_racks_of_one_block():
    soon, later = busy("a0-0", "a0-1", "a0-2", "a1-0", "b0-0", run_time_s=200), busy("b1-0", run_time_s=900)
    world = on_network(*racks(a0=3, a1=1, b0=2, b1=2), *soon, *later, *parted(2, 2)).wait_for(75)
    assert sorted(world.get(Reservation, "default/g").room) == ["b0-0", "b0-1", "b1-0", "b1-1"]
    (outlook,) = (each for each in world.model.all(Outlook).values() if "default/g" in each.estimates)
    assert outlook.estimates["default/g"].latest == START + 900


@pytest.mark.parametrize("gpus", [0, 1])
def test_pods_without_a_topology_leave_whole_racks_free(gpus):
    daemon = pod("daemon", 0.1, node="a0-0", foreign=True, daemon=True)
    world = on_network(*racks(2, gpus, a0=2, b0=2, b1=2), daemon, pod("first", 2, gpus=gpus, node="b1-1"))
    world.put(*pods("small", 3, 2 - gpus / 2, gpus=gpus))
    assert sorted(world.settle().placements("small").values()) == ["b0-0", "b0-1", "b1-0"]


def test_a_pods_own_preference_beats_a_started_rack():
    likes = Constraints(preferred_nodes=((1, (Requirement("rack", "In", ("a0",)),)),))
    world = on_network(*racks(a0=2, b0=2), *busy("b0-0"), pod("p", constraints=likes))
    assert world.placements("p") == {"p": "a0-0"}
