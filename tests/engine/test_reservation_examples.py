"""The worked examples of docs/reservations.md that test_reservations.py does not have."""

import pytest

from engine.test_reservations import HOUR, reserved, running, small
from engine.world import GPU, World, gang, nodes, pod, queue
from pgsched.model.reservations import Reservation

A, B = ({"dialect": "volcano", "queue": name} for name in "ab")

LARGE = {
    "over an eighth of the CPUs": (16, {"cpu": 9}, True),
    "an eighth of them": (16, {"cpu": 8}, False),
    "over an eighth of the GPUs": (16, {"gpus": 2}, True),
    "a single GPU": (16, {"gpus": 1}, False),
    "twice the average pod": (2, {"cpu": 4}, True),
    "less than that": (2, {"cpu": 3}, False),
}


@pytest.mark.parametrize("name", LARGE)
def test_which_pods_are_large(name):
    each_cpu, asked, expected = LARGE[name]
    busy = [pod(f"b{i}", each_cpu, gpus=8 * (i == 0)) for i in range(64 // each_cpu)]
    world = World(*nodes("n", 1, cpu=64, gpus=8), *busy).settle()
    world.put(pod("big", app="big", **asked))
    assert bool(reserved(world.wait_for(61))) == expected


def full_cluster(size, run_time_s=None):
    return World(*nodes("n", size, gpus=8), *(running(f"b{i}", f"n{i}", 8, run_time_s) for i in range(size)))


@pytest.mark.parametrize(("sizes", "holders"), [((30,), 1), ((8, 2), 2), ((8, 4), 1)])
def test_several_holders_together_need_at_most_a_quarter_of_the_cluster(sizes, holders):
    world = full_cluster(40)
    for i, size in enumerate(sizes):
        world.put(*gang(f"g{i}", size, 0, gpus=8))
    assert sorted(world.wait_for(90).model.all(Reservation)) == [f"default/g{i}" for i in range(holders)]


def test_spare_nodes_are_at_most_half_of_the_others():
    world = full_cluster(12)
    world.put(*gang("big", 8, 0, gpus=8))
    assert len(reserved(world.wait_for(61))) == 10


@pytest.mark.parametrize(("run_time_s", "placed"), [(HOUR, True), (6 * HOUR, False), (None, False)])
def test_a_job_that_goes_first_for_being_shorter_may_take_the_room(run_time_s, placed):
    big = gang("big", 4, 0, gpus=1, member={"run_time_s": 6 * HOUR})
    world = World(*nodes("n", 1, gpus=4), running("b", "n0"), *big).wait_for(61)
    assert reserved(world) and small(world, "s", run_time_s) == placed


SHARES = {
    "a runs nothing else": (0, 12, 0, False),
    "a is below its share and leaves b half of its own": (4, 8, 0, False),
    "b would be left nothing": (4, 12, 0, True),
    "a has its share already": (8, 4, 0, True),
    "b lacks its guarantee": (0, 12, 8, True),
}


@pytest.mark.parametrize("name", SHARES)
def test_whether_a_queue_below_its_share_may_take_the_room(name):
    elsewhere, needed, guaranteed, expected = SHARES[name]
    owners = [A] * (elsewhere // 4) + [B] * ((16 - elsewhere - needed) // 4)
    staying = [running(f"x{i}", f"n{i}", 4, 5000, member=owner) for i, owner in enumerate(owners)]
    in_the_way = [running(f"b{i}", f"n{i}", 1, 900, member=A) for i in range(len(owners), 4)]
    queues = queue("a"), queue("b", guaranteed={GPU: guaranteed} if guaranteed else {})
    big = gang("big", needed // 4, 0, gpus=4, queue="a")
    world = World(*nodes("n", 4, gpus=4), *queues, *staying, *in_the_way, *big).wait_for(61)
    assert len(reserved(world)) == needed // 4
    assert small(world, "s", member=B) == expected and not world.evicted()
