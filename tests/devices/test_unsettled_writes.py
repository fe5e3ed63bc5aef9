"""A write to a claim stays in the outbox if its answer is lost. It must not be repeated once its pod is past it."""

import pytest

from devices.cluster import DeviceWorld, claiming, gpu_node, sharing
from engine.world import gang, pod
from pgsched.model.device_claims import DeviceClaim, ReserveClaim


def writes_in(world):
    return [each for each in world.outbox.values() if type(each) is ReserveClaim]


def land_unanswered(world, write):
    world.handlers[ReserveClaim](write)


@pytest.mark.parametrize("crash", [False, True])
def test_the_write_is_withdrawn_when_its_pod_is_bound(crash):
    world = DeviceWorld(*gpu_node("n0", 1), *sharing("lasting", [pod("first")]))
    world.cycle()
    land_unanswered(world, *writes_in(world))
    if crash:
        world.restart()
    world.cycle()
    assert not writes_in(world)
    assert world.settle().devices() == {"first": ["n0/gpu-0"]}


@pytest.mark.parametrize("crash", [False, True])
def test_the_write_is_withdrawn_when_its_pod_goes_while_the_gang_is_held(crash):
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(gang("g", 2)))
    world.cycle()
    landed, _ = writes_in(world)
    land_unanswered(world, landed)
    world.cycle()
    world.remove(landed.pod.uid)
    if crash:
        world.restart()
    world.cycle()
    assert not writes_in(world)


def test_a_new_leader_does_not_write_a_device_that_another_claim_has_got_meanwhile():
    world = DeviceWorld(*gpu_node("n0", 1), *claiming(pod("p")))
    world.cycle()
    (write,) = writes_in(world)
    world.put(DeviceClaim("default/theirs", "uid", world.claims()[0].spec, devices=write.devices))
    world.restart()
    world.cycle()
    assert not writes_in(world)
