"""The kubelet's admission by NUMA policy, and the accounting of promised CPUs."""

import itertools
import random

import pytest

from engine.world import config
from pgsched.engine.allocators.numa.alignment import narrowest
from pgsched.model.config import DEFAULT_TIERS, PluginConfig
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Notice
from pgsched.model.nodes import Node
from pgsched.model.numa import NumaNote, NumaReport
from pgsched.sandbox import objects as k
from volumes.manifests import numatopology, pinning
from volumes.storage_world import StorageWorld, record

BEST, RESTRICTED, SINGLE = "best-effort", "restricted", "single-numa-node"
NODE = k.node("n0", 64)


def promised(world, pod):
    allocation = world.get(Allocation, pod)
    return allocation and (list(allocation.promise.cpus) if allocation.promise else [])


# The node's report, the pod, and the CPUs that it is promised. None: it waits. Cells are 0-3 and 4-7.
ADMISSION = {
    "the first cell that fits": (numatopology("n0", free="1-7"), pinning("p", 4), [4, 5, 6, 7]),
    "single: too wide": (numatopology("n0"), pinning("p", 5), None),
    "single: scattered": (numatopology("n0", free="2-5"), pinning("p", 3), None),
    "containers are aligned one by one": (numatopology("n0"), pinning("p", 3, 3), [0, 1, 2, 4, 5, 6]),
    "and take from each other": (numatopology("n0"), pinning("p", 3, 3, 2), None),
    "restricted: as wide as it must be": (
        numatopology("n0", RESTRICTED),
        pinning("p", 5, policy=RESTRICTED),
        [0, 1, 2, 3, 4],
    ),
    "restricted: no wider": (numatopology("n0", RESTRICTED, "2-5"), pinning("p", 3, policy=RESTRICTED), None),
    "best effort: scattered": (numatopology("n0", BEST, "2-5"), pinning("p", 3, policy=BEST), [2, 3, 4]),
    "best effort: too few": (numatopology("n0", BEST, "2-5"), pinning("p", 5, policy=BEST), None),
    "reserved CPUs round up": (numatopology("n0", reserved="1500m"), pinning("p", 2, 3), [2, 3, 4, 5, 6]),
    "and are never handed out": (numatopology("n0", reserved="1"), pinning("p", 4, 4), None),
    "fractions are not pinned": (numatopology("n0"), pinning("p", "4500m"), []),
    "the policies must be equal": (numatopology("n0", RESTRICTED), pinning("p", 1), None),
    "the CPU manager must be static": (numatopology("n0", cpus="none"), pinning("p", 1), None),
    "a node without a report": (numatopology("elsewhere"), pinning("p", 1), None),
    "none asks for nothing": (numatopology("n0", "none"), pinning("p", 5, policy="none"), []),
    "the node's policy holds for a pod without one": (numatopology("n0"), pinning("p", 5, policy=None), None),
    "but not for one that is not Guaranteed": (numatopology("n0"), k.pod("p", 5), []),
    "spaces in a CPU set": (numatopology("n0", free=" 0, 5 - 6,4\n"), pinning("p", 3), [4, 5, 6]),
    "nothing is free": (numatopology("n0", free=""), pinning("p", 1), None),
}


@pytest.mark.parametrize("name", ADMISSION)
def test_admission(name):
    report, pod, cpus = ADMISSION[name]
    assert promised(StorageWorld(NODE, report, pod).settle(), "p") == cpus


def test_the_narrowest_cells_are_those_that_trying_every_set_finds():
    dice, cells = random.Random(0), [tuple(range(4 * i, 4 * i + 4)) for i in range(5)]
    subsets = [each for width in range(1, 6) for each in itertools.combinations(range(5), width)]
    subsets.sort(key=lambda each: (len(each), sum(1 << cell for cell in each)))
    for _ in range(300):
        free = set(dice.sample(range(20), dice.randint(1, 20)))
        count = dice.randint(1, len(free))
        best = next(each for each in subsets if sum(cpu // 4 in each for cpu in free) >= count)
        chosen = narrowest(cells, free, count)
        assert len(chosen) == count and chosen <= free and {cpu // 4 for cpu in chosen} == set(best)


@pytest.mark.parametrize(("weight", "node"), [(10, "n1"), (0, "n0")])
def test_fewer_cells_score_higher(weight, node):
    tiers = (*DEFAULT_TIERS, (PluginConfig("numa-aware", {"weight": weight}),))
    reports = numatopology("n0", BEST, "2-5"), numatopology("n1", BEST, "0-3")
    world = StorageWorld(NODE, k.node("n1", 64), *reports, pinning("p", 4, policy=BEST), config=config(tiers=tiers))
    assert world.settle().placements() == {"p": node}


def test_promised_cpus_outlast_stale_reports_and_restarts_but_not_their_pod():
    world = StorageWorld(NODE, numatopology("n0"), *(pinning(name, 3) for name in "abc")).settle()
    for free in ("0-7", "3,7", "0-7"):
        world.restart()
        assert set(world.put(numatopology("n0", free=free)).wait_for(400).placements()) == {"a", "b"}
    assert world.message("c") == "0/1 nodes are available: 1 node(s) couldn't satisfy the pod's NUMA policy."
    world.finish("b")
    assert promised(world.settle(), "c") == [4, 5, 6]


def test_cpus_that_the_kubelet_chose_instead_count_once():
    world = StorageWorld(NODE, numatopology("n0"), pinning("a", 4), pinning("b", 4, 4))
    assert promised(world.settle(), "a") == [0, 1, 2, 3]
    world.put(numatopology("n0", free="0-3"), pinning("c", 4)).settle()
    assert (promised(world, "b"), promised(world, "c")) == (None, [0, 1, 2, 3])


def test_cpus_that_were_taken_before_never_explain_a_promise():
    world = StorageWorld(NODE, numatopology("n0", free="4-7"), pinning("a", 4), pinning("b", 4))
    assert set(world.wait_for(3600).placements()) == {"a"}


def test_unless_they_were_an_ended_pods_and_the_report_stays_as_it_is():
    world = StorageWorld(NODE, numatopology("n0"), pinning("ended", 4)).settle()
    world.put(numatopology("n0", free="4-7")).settle().finish("ended")
    world.restart()
    assert set(world.put(pinning("a", 4), pinning("b", 4)).wait_for(119).placements()) == {"a"}
    assert set(world.wait_for(1).placements()) == {"a", "b"}


def test_a_report_that_names_its_pods_is_taken_at_its_word():
    def naming(pod):
        listed = [{"uid": pod, "containerAllocations": [{"allocations": {"cpu": "4-7"}}]}]
        return numatopology("n0", free="0-3", podAllocations=listed)

    world = StorageWorld(NODE, numatopology("n0"), pinning("a", 4)).settle()
    assert promised(world.put(naming("ended"), pinning("b", 4)).wait_for(400), "b") is None
    assert promised(world.put(naming("a")).settle(), "b") == [0, 1, 2, 3]


def test_another_schedulers_pod_counts_before_and_after_it_is_reported():
    theirs = pinning("theirs", 4, policy=None, nodeName="n0", schedulerName="other")
    for free in ("0-7", "0-3"):
        world = StorageWorld(NODE, numatopology("n0", free=free), theirs, pinning("a", 4), pinning("b", 4))
        assert set(world.settle().placements()) == {"theirs", "a"}


def test_only_the_victim_that_frees_a_cell_goes_and_a_stale_report_costs_no_other():
    world = StorageWorld(NODE, numatopology("n0"))
    for name, cpus, priority in (("a", 2, 0), ("b", 2, 20), ("c", 3, 5)):
        world.put(pinning(name, cpus, priority=priority)).settle()
    world.put(numatopology("n0", free="7"), pinning("p", 4, priority=10)).settle()
    assert (world.evicted(), promised(world, "p"), "p" in world.placements()) == (["c"], [4, 5, 6, 7], True)


@pytest.mark.parametrize(
    "text", ["0-x", "3-1", "0,,1", "-1", "0-99999999", "\u0663", pytest.param("0-7" * 10_000, id="long")]
)
def test_an_unreadable_cpu_set_keeps_out_only_pods_that_ask_for_a_policy(text):
    world = StorageWorld(NODE, numatopology("n0", free=text), pinning("asks", 1), pinning("plain", 1, policy=None))
    world.settle().restart()
    assert world.settle().placements() == {"plain": "n0"}
    told = [each for each in world.effects(Notice) if each.reason == "InvalidNumatopology"]
    assert [each.target.kind for each in told] == ["Numatopology", "Node"]
    assert "numares.cpu.allocatable" in told[0].note
    assert "asks" in world.put(numatopology("n0")).settle().placements()


def test_other_unreadable_fields_are_named():
    report = numatopology("n0")
    report["spec"]["cpuDetail"]["cpu8"] = {}
    assert record(report).unreadable.startswith("cpuDetail: 'cpu8'")
    assert record(numatopology("n0", reserved="lots")).unreadable.startswith("resReserved.cpu: 'lots'")


def test_a_report_goes_with_its_node_but_may_come_before_it():
    world = StorageWorld(numatopology("n0"), pinning("p", 1)).wait_for(400)
    assert world.put(NODE).settle().placements() == {"p": "n0"}
    world.drop(Node, "n0")
    world.restart()
    world.settle()
    assert not (world.model.all(NumaReport) or world.model.all(NumaNote))


def test_a_report_stays_if_its_node_returns_first():
    world = StorageWorld(NODE, numatopology("n0")).settle()
    world.drop(Node, "n0")
    world.cycle()
    assert world.put(NODE).settle().get(NumaReport, "n0")


@pytest.mark.parametrize("seed", range(10))
def test_with_timely_reports_a_pod_is_placed_exactly_if_a_contrary_kubelet_has_room(seed):
    dice, pinned, free = random.Random(seed), {}, set(range(24))
    world = StorageWorld(NODE, numatopology("n0", free="0-23", cells=3, size=8))
    for step in range(60):
        if pinned and dice.random() < 0.35:
            world.remove(ended := dice.choice(sorted(pinned)))
            free |= pinned.pop(ended)
        else:
            name, count = f"p{dice.randrange(100)}-{step}", dice.randint(1, 5)
            cells = [cpus for cell in range(3) if len(cpus := [cpu for cpu in free if cpu // 8 == cell]) >= count]
            assert (name in world.put(pinning(name, count)).settle().placements()) == bool(cells)
            if cells:
                pinned[name] = set(dice.sample(dice.choice(cells), count))
                free -= pinned[name]
            else:
                world.remove(name)
        world.put(numatopology("n0", free=",".join(map(str, free)), cells=3, size=8)).settle()
        if dice.random() < 0.2:
            world.restart()
