"""Gangs that fit in few ways, also in clusters too large to try every way."""

import pytest

from engine.world import START, World, group, members, node, nodes, pod
from pgsched.engine.framework.budget import ACTION_STEPS, SEARCH_STEPS
from pgsched.engine.placement import progress
from pgsched.model.constraints import Constraints, HostPort
from pgsched.model.reservations import Reservation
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
