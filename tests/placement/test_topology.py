from collections import Counter

import pytest

from engine.world import START, World, gang, group, members, node, pod, pods
from pgsched.engine.placement.topology import Settled
from pgsched.model.constraints import Constraints
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.waits import Code
from pgsched.model.workload import Topology
from placement.rules import RACK, ZONE, causes, term

REQUIRED, PREFERRED = Topology(RACK, required=True), Topology(RACK, required=False)
KIN = {"dialect": "volcano"}
BOTH = pytest.mark.parametrize("topology", [REQUIRED, PREFERRED], ids=["required", "preferred"])


def racks(cpu=1, zone="z", **sizes):
    """Nodes RACK-0, RACK-1, ..."""
    return [
        node(f"{rack}-{i}", cpu, labels={RACK: rack, ZONE: zone}) for rack, size in sizes.items() for i in range(size)
    ]


def near(size, topology=REQUIRED, min_member=None, name="g", **fields):
    return [group(name, min_member or size, topology=topology), *members(name, size, **fields)]


def used(world, prefix="g"):
    return dict(Counter(host.split("-")[0] for host in world.settle().placements(prefix).values()))


@BOTH
def test_a_gang_gets_the_tightest_domain_that_holds_it(topology):
    assert used(World(*racks(a=8, b=3, c=5, d=6), node("bare", 4), *near(4, topology))) == {"c": 4}


@BOTH
def test_the_annotation_may_be_on_the_pods(topology):
    assert used(World(*racks(a=8, b=3, c=5), *near(4, None, member={"topology": topology}))) == {"c": 4}


def test_members_beyond_the_minimum_count_when_a_domain_holds_them():
    assert used(World(*racks(a=2, b=6, c=9), *near(5, min_member=2))) == {"b": 5}
    assert used(World(*racks(a=2, b=4, c=3), *near(5, min_member=2))) == {"b": 4}


def test_a_gang_waits_whole_until_one_domain_has_room():
    world = World(*racks(a=2, b=4), pod("other", foreign=True, node="b-0"), *near(4))
    assert used(world) == {}
    wait = world.wait("g-0")
    assert (wait.code, wait.subject, wait.have, wait.need) == (Code.TOPOLOGY, RACK, 3, 4)
    world.remove("other")
    assert used(world) == {"b": 4}


def test_a_label_that_no_node_has_is_named():
    world = World(node("n", 8), *near(2)).settle()
    assert (world.wait("g-0").code, world.wait("g-0").subject) == (Code.TOPOLOGY, RACK)
    world.put(node("n", 8, labels={RACK: "a"}))
    assert used(world) == {"n": 2}


def test_a_preference_that_cannot_be_met_takes_few_domains():
    assert used(World(*racks(a=1, b=2, c=3, d=4), *near(6, PREFERRED))) == {"d": 4, "b": 2}
    assert used(World(node("bare", 8), *near(6, PREFERRED))) == {"bare": 6}


@pytest.mark.parametrize(("topology", "in_the_end"), [(REQUIRED, {"b": 4}), (PREFERRED, {"b": 4, "a": 1})])
def test_later_members_and_replacements_stay_in_the_domain(topology, in_the_end):
    world = World(*racks(a=9, b=4), *near(3, topology))
    assert used(world) == {"b": 3}
    world.remove("g-0")
    world.restart()
    world.put(*members("g", 1, first=3))
    assert used(world) == {"b": 3}
    world.put(*members("g", 2, first=4))
    assert used(world) == in_the_end
    world.remove(*world.model.all(Pod))
    assert not world.settle().model.index(Settled).apps


def test_a_gang_that_starts_over_may_move():
    world = World(*racks(a=9, b=3), *near(3)).settle()
    for name in world.placements():
        world.change(Pod, name, gone_by=START + 30)
    world.put(*members("g", 3, first=3))
    assert used(world) == {"b": 3, "a": 3}


def test_anti_affinity_counts_in_what_a_domain_holds():
    fleet = [each for i in range(20) for each in racks(4, **{f"small{i}": 2})]
    apart = Constraints(apart=(term(job="g"),))
    world = World(*fleet, *racks(4, fit=3, large=9), *near(3, labels={"job": "g"}, constraints=apart))
    assert used(world) == {"fit": 3}


def roles(topology=None, **sizes):
    found = [group("g", sum(sizes.values()), topology=topology)]
    for role, size in sizes.items():
        member = {"role": role, "topology": None if role == "free" else REQUIRED}
        found += members("g", size, first=len(found) - 1, member=member)
    return found


@pytest.mark.parametrize(
    ("fleet", "gang", "expected"),
    [
        pytest.param(racks(a=2, b=3, c=5, d=9), roles(x=3, y=2), {"c": 5}, id="together if they can be"),
        pytest.param(racks(a=1, b=3, c=3, d=3), roles(x=3, y=3, z=3), {"b": 3, "c": 3, "d": 3}, id="else a rack each"),
        pytest.param(racks(a=3, b=1), roles(free=1, x=3), {"a": 3, "b": 1}, id="a free role keeps out of the way"),
        pytest.param(
            racks(zone="1", a=2, b=1, c=1) + racks(zone="2", d=2, e=3),
            roles(Topology(ZONE, required=True), x=2, y=2),
            {"d": 2, "e": 2},
            id="racks within the group's zone",
        ),
    ],
)
def test_each_role_has_its_own_domain(fleet, gang, expected):
    assert used(World(*fleet, *gang)) == expected


def test_an_app_without_a_group_stays_together():
    job = pods("job", 3, app="job:j", member={"topology": REQUIRED}, created_at=START - 60)
    assert used(World(*racks(a=2, b=4, c=9), *job), "job") == {"b": 3}


def test_an_app_of_unknown_size_starts_where_there_is_most_room():
    world = World(*racks(a=1, b=4, c=2))
    for each in pods("job", 5, app="job:j", member={"topology": REQUIRED}):
        world.put(each)
        world.settle()
    assert used(world, "job") == {"b": 4}
    assert causes(world, "job4")["topology", RACK] == 3


def crowded(sizes, priorities):
    """Each node of a rack that `priorities` names runs a pod."""
    fleet = racks(**sizes)
    running = [
        pod(f"on-{each.key}", app=each.key, node=each.key, phase="Running", priority=priorities[rack], member=KIN)
        for each in fleet
        if (rack := each.labels[RACK]) in priorities
    ]
    return World(*fleet, *running).settle()


def test_preemption_clears_one_domain_and_evicts_no_more():
    sizes = {f"firm{i}": 3 for i in range(30)} | {"small": 2, "soft": 3, "spare": 3}
    world = crowded(sizes, dict.fromkeys(sizes, 9) | {"small": 0, "soft": 1, "spare": 1})
    world.remove("on-spare-0")
    world.put(PriorityClass("high", 5), group("g", 3, topology=REQUIRED, priority_class="high"), *members("g", 3))
    assert used(world) == {"spare": 3}
    assert world.evicted() == ["on-spare-1", "on-spare-2"]


@pytest.mark.parametrize(("topology", "evicted"), [(REQUIRED, 0), (PREFERRED, 1)])
def test_nothing_is_evicted_in_vain_or_for_a_preference(topology, evicted):
    world = crowded({"a": 2, "b": 2, "c": 2}, {"a": 0, "b": 0})
    world.put(PriorityClass("high", 5), group("g", 3, topology=topology, priority_class="high"), *members("g", 3))
    assert len(world.settle().evicted()) == evicted


@pytest.mark.parametrize("occupied", [False, True])
def test_a_gang_with_affinity_to_itself_finds_the_zone_that_holds_it(occupied):
    zones = {"a0": 6, "b0": 4, "b1": 4}
    hosts = [node(name, cpu, labels={ZONE: name[0]}) for name, cpu in zones.items()]
    low = [pod(f"low-{name}", cpu, node=name, priority=-1) for name, cpu in zones.items() if occupied]
    together = gang("g", 4, 2, labels={"job": "g"}, constraints=Constraints(near=(term(ZONE, job="g"),)))
    world = World(*hosts, *low, *together).settle()
    assert sorted(world.placements("g").values()) == ["b0", "b0", "b1", "b1"]
    assert "low-a0" not in world.evicted()
