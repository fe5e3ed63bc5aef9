"""Gangs that fit in few ways, also in clusters too large to try every way."""

import pytest

from engine.world import START, World, group, members, node, nodes, pod
from pgsched.engine.framework.budget import ACTION_STEPS, SEARCH_STEPS
from pgsched.engine.placement import progress
from pgsched.model.constraints import Constraints, HostPort
from pgsched.model.decisions import Allocation
from pgsched.model.reservations import Reservation
from pgsched.model.vgpu import Card, CardNeeds, CardRequest
from pgsched.model.volumes import EBS_DRIVER, AttachLimits
from pgsched.model.waits import Code
from placement.rules import HOST, RACK, having, term

BESIDE_LEADER = Constraints(near=(term(RACK, role="leader"),))


def sized(*gpus, **fields):
    return [group("g", len(gpus), **fields), *(members("g", 1, gpus=size, first=i)[0] for i, size in enumerate(gpus))]


def led(workers, **fields):
    leader = members("g", 1, gpus=8, labels={"role": "leader"})
    return [
        group("g", workers + 1, **fields),
        *leader,
        *members("g", workers, gpus=8, first=1, constraints=BESIDE_LEADER),
    ]


@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize("gpus", [(2, 3, 5, 6), (4, 3, 3, 2, 2, 2), (5, 4, 3, 3, 3, 2, 2, 2)])
def test_mixed_sizes_fill_their_nodes_exactly(gpus, pauses, monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 3 if pauses else SEARCH_STEPS)
    world = World(*nodes("n", sum(gpus) // 8, cpu=64, gpus=8), *sized(*gpus)).settle()
    assert len(world.placements()) == len(gpus)


def with_cards(name, *sizes_mib):
    return node(name, cards=tuple(Card(f"{name}-{i}", 10, size) for i, size in enumerate(sizes_mib)))


def share(memory_mib):
    return Constraints(cards=CardNeeds((CardRequest(memory_mib=memory_mib),)))


@pytest.mark.parametrize(
    ("cluster", "of_large", "of_small"),
    [
        ([with_cards("a", 12, 8), with_cards("b", 10, 10)], share(7), [share(6)] * 3),
        (
            [node("a"), node("b"), AttachLimits("a", {EBS_DRIVER: 3}), AttachLimits("b", {EBS_DRIVER: 2})],
            Constraints(),
            [Constraints(disks=((f"ebs/{i}", False),)) for i in range(3)],
        ),
    ],
    ids=["cards", "attach slots"],
)
def test_nodes_with_equal_amounts_are_each_tried_if_they_differ_in_their(cluster, of_large, of_small):
    small = [members("g", 1, first=i, constraints=each)[0] for i, each in enumerate(of_small, 1)]
    world = World(*cluster, group("g", 4), *members("g", 1, cpu=4, constraints=of_large), *small).settle()
    assert {uid: each.node for uid, each in world.model.all(Allocation).items()} == {
        "g-0": "b",
        **{each.key: "a" for each in small},
    }


@pytest.mark.parametrize("racks", [2, 300])
def test_a_leader_goes_to_the_only_rack_that_holds_its_workers(racks):
    cluster = [node(f"n{i:03}-{j}", gpus=8, labels={RACK: f"r{i}"}) for i in range(racks) for j in range(4)]
    world = World(*cluster, node("z", gpus=8, labels={RACK: f"r{racks - 1}"}), *led(4)).settle()
    assert len(world.placements()) == 5


def test_a_stream_of_small_pods_does_not_starve_a_leader_and_its_workers():
    world = World(*(node(name, 64, gpus=8, labels={RACK: name[0]}) for name in ("a0", "b0", "b1")))
    world.put(*(pod(f"p{i:03}", gpus=1, created_at=START - 1) for i in range(200)))
    world.settle().put(*led(1))
    for _ in range(60):
        world.wait_for(70).finish(min(world.placements("p")))
    assert sorted(world.settle().placements("g-").values()) == ["b0", "b1"]


def test_a_packing_that_cannot_be_ruled_out_quickly_is_given_up():
    """The amounts add up, but no node holds three of these members, and there are more than two for each."""
    cluster = [node(f"n{i}", 64, gpus=100 + i) for i in range(10)]
    world = World(*cluster, *sized(*(37 + i % 8 for i in range(21))))
    while world.cycles == 0 or world.due_at <= world.now:
        spent = world.session.budget.spent
        world.cycle()
        assert world.session.budget.spent - spent < ACTION_STEPS + SEARCH_STEPS and world.cycles < 10
    assert world.wait("g-0").code is Code.GANG_NO_ROOM


def test_a_gang_starts_although_one_that_differs_only_in_labels_cannot():
    apart = Constraints(apart=(term(HOST, solitary="yes"),))
    first = group("a", 2), *members("a", 2, constraints=apart, labels={"solitary": "yes"})
    world = World(node("n"), pod("old", 4, node="n"), *first, group("b", 2), *members("b", 2, constraints=apart))
    world.wait_for(10).finish("old")
    assert sorted(world.settle().placements()) == ["b-0", "b-1"]


NOWHERE, ONE_PORT = Constraints(node_terms=(having(rack="none"),)), Constraints(ports=(HostPort(80),))


@pytest.mark.parametrize(
    "specs",
    [
        [{"gpus": 4}] * 3 + [{"gpus": 1, "constraints": NOWHERE}],
        [{"gpus": 4}] * 2 + [{"gpus": 1, "constraints": ONE_PORT}] * 3,
        [{"gpus": 8, "labels": {"role": "leader"}}] + [{"gpus": 4, "constraints": BESIDE_LEADER}] * 4,
    ],
    ids=["fit nowhere", "repel each other", "need their leader"],
)
def test_an_elastic_gang_gets_a_reservation_though_its_smallest_members(specs):
    its = [each for i, spec in enumerate(specs) for each in members("g", 1, first=i, **spec)]
    running = [pod(f"old{i}", gpus=8, node=f"n{i}") for i in range(2)]
    world = World(*nodes("n", 2, cpu=16, gpus=8, labels={RACK: "a"}), *running, group("g", 3), *its)
    assert world.wait_for(100).get(Reservation, "default/g").room
