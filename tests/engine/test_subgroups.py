"""Subgroups by label, slices and pod set groups: each starts whole, goes whole, and keeps its members."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from advice.following import advice
from engine.test_owner_gangs import job, made
from engine.world import World, config, group, members, node, nodes, pod
from pgsched.integrations.kueue.pod_sets import SLICE_SIZE, SLICE_TOPOLOGY
from pgsched.model.constraints import Constraints, Requirement
from pgsched.model.groups import Group
from pgsched.model.history import Preemption
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.replacements import Replacement
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.waits import Code
from pgsched.model.workload import Slices, SubgroupPolicy, Topology

RACK, BLOCK = Topology("rack", True), Topology("block", True)
CLASSES = PriorityClass("low", 1), PriorityClass("high", 100)


def parted(min_member, size, least=0, name="g", topology=None, **fields):
    policy = SubgroupPolicy("w", keys=("part",), size=size, min_subgroups=least, topology=topology)
    return group(name, min_member, subgroup_policies=(policy,), **fields)


def part(value, count, cpu=1, first=0, name="g", **fields):
    """Pods VALUE0, VALUE1, ... of the group."""
    given = members(name, count, cpu, first=first, labels={"part": value}, **fields)
    return [replace(each, key=f"{value}{i}", name=f"{value}{i}") for i, each in enumerate(given, first)]


def sliced(ranks, size, *, ranked=True, **member):
    asked = {"slices": Slices(size, RACK), **member}
    return [members("g", 1, first=i, member={**asked, "rank": i if ranked else None})[0] for i in ranks]


def racks(*sizes, per_block=2):
    """Nodes with room for one pod each."""
    return [
        node(f"r{rack}n{i}", cpu=1, labels={"rack": f"r{rack}", "block": f"b{rack // per_block}"})
        for rack, size in enumerate(sizes)
        for i in range(size)
    ]


def running(world):
    return dict(Counter(name[0] for name in world.placements()))


def roles(world):
    return {task.pod.name: task.member.role for task in world.app("g").tasks.values()}


def reason(world, name):
    wait = world.wait(name)
    return wait.code, wait.subgroup, wait.have, wait.need


NOWHERE = Constraints(node_terms=((Requirement("pool", "In", ("none",)),),))
TWO_RACKS = Constraints(node_terms=((Requirement("kubernetes.io/hostname", "In", ("r0n0", "r1n0")),),))
STARTS = {
    "a surplus subgroup starts whole or not at all": (
        7, [parted(2, 2, 1), *(each for value in "abcd" for each in part(value, 2))], {"a": 2, "b": 2, "c": 2}
    ),
    "so does the first, without a minimum": (2, [parted(0, 3), *part("a", 3)], {}),
    "the minimum is rounded up to whole subgroups": (3, [parted(3, 2), *part("a", 2), *part("b", 2)], {}),
    "the size is no maximum": (3, [parted(1, 2, 1), *part("a", 4)], {"a": 3}),
    "extra pods take no room from a needed subgroup": (
        4, [parted(1, 2, 2), *part("a", 4), *part("b", 2)], {"a": 2, "b": 2}
    ),
    "pods of one subgroup do not make two": (9, [parted(1, 2, 2), *part("a", 4)], {}),
    "any that can be placed": (
        4, [parted(1, 2, 2), *part("a", 2, constraints=NOWHERE), *part("b", 2), *part("c", 1), *part("d", 2)],
        {"b": 2, "d": 2},
    ),
    "smaller ones in place of a larger": (
        4, [parted(1, 2, 2), *part("a", 2, cpu=2), *part("b", 2), *part("c", 2)], {"b": 2, "c": 2}
    ),
    "other pods count and go singly": (5, [parted(3, 2, 1), *part("a", 2), *members("g", 4)], {"a": 2, "g": 3}),
    "a subgroup in place of other pods": (2, [parted(2, 2), *part("a", 2), *members("g", 2, cpu=9)], {"a": 2}),
    "a role that holds the subgroups": (
        4,
        [
            parted(3, 2, 1, min_by_role={"head": 1, "w": 2}), *members("g", 1, member={"role": "head"}),
            *part("a", 2, member={"role": "w"}), *part("b", 2, member={"role": "w"}),
        ],
        {"a": 2, "g": 1},
    ),
    "a role that cuts across them": (
        3,
        [
            parted(2, 2, 1, min_by_role={"head": 1, "w": 1}), *part("a", 2, member={"role": "w"}),
            *part("b", 1, member={"role": "w"}), *part("b", 1, first=1, member={"role": "head"}),
        ],
        {"b": 2},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", STARTS)
def test_what_starts(name):
    cpu, records, expected = STARTS[name]
    assert running(World(node("n", cpu=cpu), *records).settle()) == expected


def test_the_first_policy_that_takes_a_pod_has_it():
    by_two = SubgroupPolicy("two", keys=("x", "y"))
    the_rest = SubgroupPolicy("rest", (Requirement("x", "Exists"),))
    labels = [{"x": "a-b", "y": "c"}, {"x": "a", "y": "b-c"}, {"x": "a", "y": ""}, {"y": "c"}]
    given = [members("g", 1, first=i, labels=each)[0] for i, each in enumerate(labels)]
    world = World(group("g", subgroup_policies=(by_two, the_rest)), *given).settle()
    assert roles(world) == {"g-0": "two/a-b,c", "g-1": "two/a,b-c", "g-2": "rest/all", "g-3": ""}

    world.change(Group, "default/g", subgroup_policies=())
    assert set(roles(world.settle()).values()) == {""} and not world.model.all(DerivedGang)


def test_reasons_name_the_subgroup():
    world = World(node("n", cpu=3), parted(1, 3, 2), *part("a", 3)).settle()
    assert reason(world, "a0") == (Code.GANG_INCOMPLETE, "", 3, 6)
    world.put(*part("b", 2))
    assert reason(world.wait_for(5), "a0") == (Code.GANG_INCOMPLETE, "w/b", 2, 3)
    world.put(*part("b", 1, first=2))
    assert reason(world.wait_for(5), "a0") == (Code.GANG_NO_ROOM, "w/b", 3, 6)

    world.put(node("n", cpu=8), *part("c", 3), *part("d", 3), *part("e", 1))
    assert running(world.wait_for(5)) == {"a": 3, "b": 3}
    assert [reason(world, name) for name in ("c0", "d0", "e0")] == [
        (Code.GANG_NO_ROOM, "w/c", 2, 3),
        (Code.GANG_NO_ROOM, "w/d", 2, 3),
        (Code.GANG_INCOMPLETE, "w/e", 1, 3),
    ]
    world.put(node("m", cpu=1))
    assert running(world.settle()) == {"a": 3, "b": 3, "c": 3}

    world.remove(*world.model.all(Pod))
    assert not (world.settle().model.all(DerivedGang) or world.model.all(DerivedRole))


@pytest.mark.parametrize(("wanted", "left"), [(1, 4), (2, 4), (3, 2), (4, 2), (5, 0)])
def test_preemption_takes_whole_subgroups(wanted, left):
    low = [each for value in "abc" for each in part(value, 2)]
    world = World(*CLASSES, *nodes("n", 6, cpu=1), parted(2, 2, 1, priority_class="low"), *low).settle()
    world.put(group("h", wanted, priority_class="high"), *members("h", wanted))
    found = running(world.settle())
    assert found.pop("h") == wanted and list(found.values()) == [2] * (left // 2)
    assert {each.whole_gang for each in world.entries(Preemption) if left} <= {False}


def test_a_pod_beyond_its_subgroups_size_goes_alone():
    world = World(*CLASSES, node("n", cpu=5), parted(4, 2, 2, priority_class="low"), *part("a", 3), *part("b", 2))
    world.settle().put(pod("h", priority=100))
    assert running(world.settle()) == {"a": 2, "b": 2, "h": 1}


def test_subgroups_preempt_whole_and_bind_together():
    singles = [pod(f"l{i}", priority=1) for i in range(5)]
    world = World(*CLASSES, *nodes("n", 5, cpu=1), *singles).settle()
    world.graceful = True
    world.put(parted(2, 2, 1, priority_class="high"), *(each for value in "abc" for each in part(value, 2)))
    victims = world.settle().evicted()
    assert len(victims) == 4
    for victim in victims:
        world.remove(victim)
        assert all(count == 2 for name, count in running(world.settle()).items() if name != "l")
    assert running(world) == {"a": 2, "b": 2, "l": 1}


def test_a_replacement_rejoins_its_subgroup_in_the_room_that_was_kept():
    world = World(*nodes("n", 4, cpu=1), parted(2, 2, 1), *part("a", 2), *part("b", 2)).settle()
    world.put(pod("other"))
    world.settle().remove("b1")
    assert [each.role for each in world.settle().get(Replacement, "default/g").members] == ["w/b"]
    world.restart()
    world.put(*part("b", 1, first=2))
    assert running(world.settle()) == {"a": 2, "b": 2}


def test_room_is_kept_for_a_needed_subgroup_that_is_lost_whole():
    world = World(*nodes("n", 2, cpu=2), parted(4, 2, 2), *part("a", 2), *part("b", 2)).settle()
    world.put(pod("other"))
    world.settle().remove("b0", "b1")
    world.wait_for(5).put(*part("b", 2, first=2))
    assert running(world.settle()) == {"a": 2, "b": 2}


def test_slices_go_by_rank_and_the_last_may_be_short():
    world = World(*racks(8), group("g", 5), *sliced([4, 0, 3, 1], 2)).settle()
    assert reason(world, "g-0") == (Code.GANG_INCOMPLETE, "main/slice-1", 1, 2)
    world.put(*sliced([2], 2))
    assert len(world.settle().placements()) == 5
    assert roles(world) == {f"g-{rank}": f"main/slice-{rank // 2}" for rank in range(5)}


def test_pods_without_ranks_keep_their_slices():
    world = World(*racks(5), group("g", 2), *sliced(range(7), 2, ranked=False)).settle()
    before = {name: role for name, role in roles(world).items() if name in world.placements()}
    assert before == {f"g-{i}": f"main/slice-{i // 2}" for i in range(4)}
    world.remove("g-0")
    world.restart()
    after = roles(world.settle())
    assert all(after[name] == before[name] for name in ("g-1", "g-2", "g-3"))
    assert after["g-6"] == "main/slice-0" and sorted(world.placements()) == ["g-1", "g-2", "g-3", "g-6"]


def test_pods_that_disagree_or_make_too_many_sets_wait(monkeypatch):
    world = World(*racks(8), group("g", 2), *sliced([0, 1], 2), *sliced([2], 3)).settle()
    assert world.wait("g-0").detail == "the pods of main ask for different slices"
    world.remove("g-2")
    assert len(world.settle().placements()) == 2

    monkeypatch.setattr("pgsched.engine.lifecycle.derived_sets.MOST_DERIVED_SETS", 3)
    world = World(node("n"), parted(1, 1), *part("a", 1), *part("b", 1), *part("c", 1)).settle()
    assert world.wait("a0").detail == "the gang's pods make more than 3 pod sets, which is the limit"


@pytest.mark.parametrize("seed", range(12))
def test_no_subgroup_is_ever_left_in_part(seed):
    draw = random.Random(seed)
    world, sizes = World(*CLASSES, *nodes("n", 4, cpu=draw.randint(2, 4))), {}
    for name in "ghij":
        size, least, priority = draw.randint(1, 3), draw.randint(0, 2), draw.choice(["low", "high"])
        world.put(parted(draw.randint(0, 4), size, least, name, priority_class=priority))
        for value in (f"{name}{letter}" for letter in "abc"):
            sizes[value] = size
            world.put(*part(value, size + draw.choice([-1, 0, 0, 0, 1]), draw.choice([1, 1, 2]), name=name))
        counts = Counter(each[:2] for each in world.settle().placements())
        assert all(count >= sizes[value] for value, count in counts.items())
        for app in world.model.apps.values():
            assert not (app.allocated and app.lacks_room())
        if draw.random() < 0.3:
            world.restart()


def spans(world, key="rack"):
    """The domains of each innermost set's running pods."""
    found, by_pod = {}, roles(world)
    for name, host in world.placements().items():
        found.setdefault(by_pod[name], set()).add(world.get(Node, host).labels[key])
    return found


def levelled(*records):
    return World(*records, config=config(topology=("block", "rack"))).settle()


def test_each_subgroup_gets_a_rack_in_the_gangs_block():
    declared = replace(parted(4, 2, 2, topology=RACK), topology=BLOCK)
    world = levelled(*racks(3, 1, 3, 2), declared, *(each for value in "abc" for each in part(value, 2)))
    before = spans(world)
    assert sorted(map(sorted, before.values())) == [["r2"], ["r3"]] and world.wait("c0").subgroup == "w/c"

    world.remove("a0")
    world.restart()
    world.put(*part("a", 1, first=2))
    assert spans(world.settle()) == before and len(world.placements()) == 4
    world.put(node("more", cpu=2, labels={"rack": "r9", "block": "b1"}))
    assert spans(world.settle()) == before | {"w/c": {"r9"}}


def test_a_subgroup_that_no_rack_holds_gives_way_to_others():
    given = *part("a", 2, constraints=TWO_RACKS), *part("b", 2), *part("c", 2)
    assert running(levelled(*racks(2, 2), parted(1, 2, 2, topology=RACK), *given)) == {"b": 2, "c": 2}


def test_a_further_subgroup_does_for_extra_pods_that_no_rack_holds():
    given = (each for value in "abc" for each in part(value, 3))
    assert running(levelled(*racks(2, 2, 2), parted(6, 2, 2, topology=RACK), *given)) == {"a": 2, "b": 2, "c": 2}


STARVING = {
    "a minimum of one": ([parted(1, 2, topology=RACK), *part("a", 2)], {"a"}),
    "no minimum": ([parted(0, 2, topology=RACK), *part("a", 2)], {"a"}),
    "no minimum, and no node takes the first": (
        [parted(0, 2), *part("a", 2, constraints=NOWHERE), *part("b", 2)], {"b"}
    ),
    "no minimum, and no rack holds the first": (
        [parted(0, 2, topology=RACK), *part("a", 2, constraints=TWO_RACKS), *part("b", 2)], {"b"}
    ),
    "no node takes the first": ([parted(2, 2, 1), *part("a", 2, constraints=NOWHERE), *part("b", 2)], {"b"}),
    "no rack holds the first": (
        [parted(2, 2, 1, topology=RACK), *part("a", 2, constraints=TWO_RACKS), *part("b", 2)], {"b"}
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", STARVING)
def test_room_is_reserved_for_subgroups_that_can_start(name):
    records, expected = STARVING[name]
    world = levelled(*racks(2, 2), *(pod(f"s{i}") for i in range(4)))
    world.put(*records)
    for i in range(4, 12):
        world.put(pod(f"s{i}", created_at=world.now))
        world.wait_for(40).remove(*list(world.placements("s"))[:1])
    assert running(world.settle()).keys() - {"s"} == expected


def test_the_lowest_ranks_start_first_and_in_order():
    found = levelled(*racks(4, 4), group("g", 2), *sliced(range(24), 2)).placements()
    assert sorted(found, key=found.get) == [f"g-{rank}" for rank in range(8)]


@pytest.mark.parametrize("slices", [None, Slices(4, RACK)])
def test_ranks_are_in_order_also_after_preemption(slices):
    hosts = racks(4, 4)
    victims = (pod(f"l{i}", priority=9 - i, node=each.key) for i, each in enumerate(hosts))
    world = levelled(*CLASSES, *hosts, *victims)
    world.graceful = True
    world.put(group("g", 8, topology=BLOCK, priority_class="high"), *sliced(range(8), 4, slices=slices))
    world.settle().reap()
    found = world.settle().placements("g")
    assert sorted(found, key=found.get) == [f"g-{rank}" for rank in range(8)]


def test_a_gang_that_awaits_its_victims_leaves_a_rack_that_is_split():
    world = levelled(*CLASSES, *racks(2, 2), *(pod(f"l{i}", priority=1) for i in range(4)))
    world.graceful = True
    world.put(group("g", 2, topology=RACK, priority_class="high"), *members("g", 2))
    world.change(Node, world.get(Pod, world.settle().evicted()[0]).node, labels={"rack": "r9", "block": "b0"})
    for _ in range(3):
        world.wait_for(5).reap()
    first, second = (world.get(Node, host).labels["rack"] for host in world.placements("g").values())
    assert first == second


def test_held_pods_do_not_outvote_those_that_run():
    world = levelled(*CLASSES, *racks(4), *(pod(f"l{i}", priority=1) for i in range(3)))
    world.graceful = True
    world.put(group("g", 1, topology=RACK, priority_class="high"), *members("g", 1))
    world.settle().put(*members("g", 3, first=1))
    for name in world.settle().evicted():
        world.change(Node, world.get(Pod, name).node, labels={"rack": "r9", "block": "b0"})
    assert len(world.evicted()) == 3
    for _ in range(3):
        world.wait_for(5).reap()
    assert list(world.placements("g")) == ["g-0"]


def test_slices_stay_in_the_block_that_their_pods_ask_for():
    world = levelled(*racks(3, 1, 2, 2), group("g", 4), *sliced(range(4), 2, topology=BLOCK))
    assert sorted(map(sorted, spans(world).values())) == [["r2"], ["r3"]]


@pytest.mark.parametrize(("name", "placed"), [("", 3), ("together", 0)])
def test_a_pod_set_group_shares_one_domain(name, placed):
    asked = {"topology": RACK, "set_group": name}
    given = *members("g", 1, member={**asked, "role": "head"}), *members("g", 2, first=1, member={**asked, "role": "w"})
    world = levelled(*racks(2, 2), group("g", 3), *given)
    assert len(world.placements()) == placed
    world.put(node("more", cpu=1, labels={"rack": "r1", "block": "b0"}))
    assert placed or spans(world.settle()) == {"head": {"r1"}, "w": {"r1"}}


def test_an_owners_waves_are_sliced_without_waiting_for_later_ones():
    def wave(*ranks):
        asked = {SLICE_TOPOLOGY: "rack", SLICE_SIZE: "4"}
        return [
            made([i], annotations=asked, labels={"batch.kubernetes.io/job-completion-index": str(i)})[0] for i in ranks
        ]

    world = levelled(*racks(4, 4, 4), job(6, completions=9), *wave(*range(6)))
    racks_of = {name: host[:2] for name, host in world.placements().items()}
    assert len({racks_of[f"j-{i}"] for i in range(4)}) == 1 and racks_of["j-4"] == racks_of["j-5"]
    world.finish(*racks_of)
    world.put(job(6, completions=9, status={"succeeded": 6}), *wave(6, 7, 8))
    assert sorted(world.settle().placements()) == ["j-6", "j-7", "j-8"]


def test_slices_without_a_size_are_the_replicas_that_their_owner_makes():
    declared, given = job(4), made(range(4), annotations={SLICE_TOPOLOGY: "rack"})
    given = [replace(each, member=replace(each.member, replica=i % 2, rank=i // 2)) for i, each in enumerate(given)]
    world = levelled(*racks(2, 2), declared, *given)
    assert world.wait("j-0").detail == "the pods of main ask for slices, and give no size"
    world.put(replace(declared, gang=replace(declared.gang, replica_sizes={"": 2})))
    found = {name: host[:2] for name, host in world.settle().placements().items()}
    assert found["j-0"] == found["j-2"] != found["j-1"] == found["j-3"]


def test_advice_for_a_group_without_pods_expects_its_subgroups():
    policy_or_none = parted(4, 2, 2, min_resources={"cpu": 4000}), group("g", 4, min_resources={"cpu": 4000})
    first, second = (advice(World(node("n", cpu=2), each).settle()) for each in policy_or_none)
    assert first and first == second
