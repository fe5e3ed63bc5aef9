import random

import pytest
from msgspec.structs import replace

from engine.world import GPU, START, World, config, node, nodes, pod, pods
from pgsched.model.config import DEFAULT_TIERS, PluginConfig
from pgsched.model.constraints import Constraints
from placement.rules import having, resident, ruled, term

UNPACKED = tuple(tuple(plugin for plugin in tier if plugin.name != "packing") for tier in DEFAULT_TIERS)


def test_small_pods_leave_whole_nodes_for_a_large_one():
    world = World(*nodes("n", 3, cpu=64, gpus=8))
    for i in range(16):
        world.put(pod(f"small{i}", gpus=1))
        world.settle()
    world.put(pod("large", gpus=8))
    assert "large" in world.settle().placements()


def test_the_smallest_node_is_broken_into_first():
    world = World(node("a", 64, gpus=8), node("b", 16, gpus=2), pod("p", gpus=1)).settle()
    assert world.placements() == {"p": "b"}


def test_a_hungry_pod_does_not_strand_gpus():
    world = World(node("lean", 16, gpus=2), node("rich", 64, gpus=4), pod("hungry", 15, gpus=1, created_at=START - 1))
    world.put(*pods("p", 5, cpu=8, gpus=1))
    assert len(world.settle().placements()) == 6


def test_pods_without_gpus_use_gpu_nodes_last():
    world = World(node("gpu", 64, gpus=8), *nodes("cpu", 2), *pods("p", 9)).settle()
    assert [name for name, host in world.placements().items() if host == "gpu"] == ["p8"]


@pytest.mark.parametrize("scarce", "ab")
def test_scarce_nodes_are_saved_for_pods_that_need_them(scarce):
    world = World(*[node(name, 16, gpus=4, labels={"kind": name}) for name in "ab"])
    world.put(*pods("easy", 4, gpus=1, created_at=START - 1))
    world.put(*pods("picky", 4, gpus=1, constraints=Constraints(node_terms=(having(kind=scarce),))))
    assert len(world.settle().placements()) == 8


def test_the_only_node_large_enough_for_a_waiting_pod_is_saved():
    world = World(node("a", 128, gpus=8), node("b", 96, gpus=8), pod("small", 14, gpus=1, created_at=START - 1))
    world.put(pod("huge", 120, gpus=8))
    assert world.settle().placements() == {"small": "b", "huge": "a"}


@pytest.mark.parametrize("gpus", [0, 1])
@pytest.mark.parametrize(
    "wish", [{"preferred_nodes": ((1, having(kind="new")),)}, {"preferred_pods": ((1, term(app="db")),)}]
)
def test_a_pods_own_preference_comes_first(gpus, wish):
    world = World(node("cpu"), node("old", 16, gpus=2), node("new", 16, gpus=8, labels={"kind": "new"}))
    world.put(resident("db", "new", {"app": "db"}, cpu=8), pod("first", gpus=1))
    world.settle().put(ruled("p", gpus=gpus, **wish))
    assert world.settle().placements("p") == {"p": "new"}


@pytest.mark.parametrize(("arguments", "hosts"), [({}, 1), ({"packing.resources": "*/gpu, x/y"}, 3)])
def test_any_extended_resource_is_packed_unless_some_are_named(arguments, hosts):
    world = World(config=config(tiers=(*UNPACKED, (PluginConfig("packing", arguments),))))
    world.put(*[replace(each, allocatable=each.allocatable | {"example.com/fpga": 4}) for each in nodes("n", 3, cpu=8)])
    world.put(*[replace(each, requests=each.requests | {"example.com/fpga": 1}) for each in pods("p", 3)])
    assert len(set(world.settle().placements().values())) == hosts


def test_a_cluster_without_devices_is_unaffected():
    dice = random.Random(0)
    records = [node(f"n{i}", dice.choice((4, 16)), dice.choice((16, 64))) for i in range(10)]
    records += [pod(f"p{i}", dice.randint(1, 4), dice.randint(1, 8), gpus=int(i == 0)) for i in range(40)]
    unpacked = World(*records, config=config(tiers=UNPACKED))
    assert World(*records).settle().placements() == unpacked.settle().placements()


@pytest.mark.parametrize("seed", range(3))
def test_a_mixed_backlog_leaves_few_gpus_unused(seed):
    dice = random.Random(seed)
    fleet = [*nodes("big", 20, cpu=80, gpus=8), *nodes("rich", 20, cpu=64, gpus=2), *nodes("lean", 10, cpu=12, gpus=2)]
    kinds = dice.choices([(2, 1), (8, 1), (16, 1), (24, 0), (64, 8)], [30, 35, 20, 12, 3], k=240)
    backlog = [pod(f"p{i:03}", cpu, gpus=gpus) for i, (cpu, gpus) in enumerate(kinds)]

    def outcome(settings):
        placed = World(*fleet, *nodes("cpu", 10, cpu=48), *backlog, config=settings).settle().placements()
        sizes = [each.requests.get(GPU, 0) for each in backlog if each.name in placed]
        return sum(sizes), sizes.count(8)

    (used, large), (_, large_unpacked) = outcome(config()), outcome(config(tiers=UNPACKED))
    assert used >= 0.98 * 220
    assert large > large_unpacked
