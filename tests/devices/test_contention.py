"""Reservations, estimates, preemption and waking where amounts are only a bound."""

import random
from itertools import combinations

import pytest
from msgspec.structs import replace

from devices.builders import (
    ATTRIBUTES,
    GI,
    MIG_CLASS,
    allocated,
    device,
    device_class,
    device_slice,
    gpu,
    mig_slice,
    quantities,
    wanting,
    wanting_mig,
)
from devices.cluster import GPUS, DeviceWorld, claiming, gpu_node, sharing
from engine.volcano import test_vgpu as vgpu
from engine.world import START, World, gang, node, pod, pods, queue
from pgsched.model.constraints import Constraints, Requirement
from pgsched.model.device_claims import DeviceClaim, ReserveClaim
from pgsched.model.estimates import Outlook
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation
from pgsched.model.taints import Taint
from pgsched.model.waits import Code
from support.vgpu import asks

H100, L4 = (wanting(f"{ATTRIBUTES}.productName == '{name}'") for name in ("H100", "L4"))
MIXED = [node("n", cpu=64), device_slice("n", [gpu(0), gpu(1, "L4"), gpu(2, "L4")])]
TWO_OF_FOUR = [node("n", cpu=64), device_slice("n", [gpu(0), gpu(1, "L4"), gpu(2), gpu(3, "L4")])]
MIG = [node("n", cpu=64), device_class(MIG_CLASS, "mig"), mig_slice("n")]
HIGH = PriorityClass("high", 10)
SHARED = [node("n", cpu=64), device_slice("n", [gpu(0, shareable=True)])]


def share(gib):
    return wanting(capacity=quantities(memory=gib * GI))


def with_claim(spec):
    return lambda name, **fields: claiming(pod(name, **fields), spec)


def with_cards(**limits):
    return lambda name, **fields: [replace(vgpu.pod(name, asks(**limits)), **fields)]


def pair(name, **fields):
    return sharing(name, [pod(name, **fields), pod(f"{name}-twin", **fields)])


STREAMS = {
    "both H100s": (TWO_OF_FOUR, with_claim(wanting()), 4, claiming(gang("big", 2), H100)),
    "a whole GPU among partitions": (MIG, with_claim(wanting_mig("1g")), 7, claiming(pod("big"))),
    "a large partition": (MIG, with_claim(wanting_mig("1g")), 7, claiming(pod("big"), wanting_mig("4g"))),
    "a gang of partitions": (MIG, with_claim(wanting_mig("1g")), 7, claiming(gang("big", 2), wanting_mig("3g"))),
    "most of a shared GPU": (SHARED, with_claim(share(20)), 4, claiming(pod("big"), share(70))),
    "a shared claim": (gpu_node("n", 2), with_claim(wanting()), 2, sharing("c", gang("big", 2), wanting(count=2))),
    "behind shared claims": (gpu_node("n", 2), pair, 2, claiming(pod("big"), wanting(count=2))),
    "a whole vGPU card": ([vgpu.node("n")], with_cards(memory=4000), 8, [vgpu.pod("big", asks(cores=100))]),
}


@pytest.mark.parametrize("case", STREAMS)
def test_a_stream_of_small_pods_starves_nothing(case):
    cluster, small, at_once, big = STREAMS[case]
    world = DeviceWorld(queue("default"), *cluster)
    for i in range(3 * at_once + 3):
        world.put(*small(f"s{i:02}", created_at=world.now))
        if i == at_once:
            world.put(*big)
        running = sorted(world.wait_for(70).placements("s"))
        if world.placements("big"):
            return
        if i == at_once + 1:
            world.restart()
        if i >= at_once:
            world.remove(*[name for name in running if name.startswith(running[0])])
    pytest.fail("it starves")


def test_a_reservation_leaves_open_the_devices_that_its_holder_cannot_use():
    world = DeviceWorld(*MIXED, *claiming(pod("first"), H100)).settle()
    world.put(*claiming(pod("big"), H100))
    assert world.wait_for(70).get(Reservation, "default/pod:big").room.keys() == {"n"}
    world.put(*claiming(pod("cheap"), L4), pod("plain"))
    assert world.settle().placements().keys() == {"first", "cheap", "plain"}


def test_members_of_different_sizes_do_not_count_on_the_same_device():
    other = [node("m", cpu=64), device_slice("m", [gpu(0), gpu(1, "L4")])]
    world = DeviceWorld(queue("default"), *MIXED, *other, *claiming(pods("s", 2), H100)).settle()
    declared, first, second = gang("big", 2)
    world.put(*claiming([declared, first, replace(second, requests={"pods": 1})], H100))
    assert world.wait_for(70).get(Reservation, "default/big").room.keys() == {"m", "n"}


@pytest.mark.parametrize("case", ["H100", "whole GPU"])
def test_an_estimate_waits_for_the_pods_that_have_the_device(case):
    cluster, ends, spec = {
        "H100": (MIXED, [(L4, 100), (H100, 4000), (L4, 9000)], H100),
        "whole GPU": (MIG, [(wanting_mig("1g"), 2000), (wanting_mig("2g"), 4000)], wanting()),
    }[case]
    world = DeviceWorld(*cluster)
    for i, (its, run_time_s) in enumerate(ends):
        world.put(*claiming(pod(f"s{i}", member={"run_time_s": run_time_s}), its))
    world.settle().put(*claiming(pod("big"), spec))
    estimate = world.wait_for(20).get(Outlook, "root.default").estimates["default/pod:big"]
    assert estimate.earliest - START >= 500 and 4000 <= estimate.latest - START <= 8000


def test_a_victim_that_a_later_one_made_needless_is_spared():
    world = DeviceWorld(node("n", cpu=8), device_slice("n", [gpu(0), gpu(1), gpu(2, "L4")]))
    world.put(*claiming([pod("small", 1, priority=-1), pod("large", 6)], H100))
    world.settle().put(*claiming(pod("urgent", 6, priority=10), H100))
    assert world.settle().evicted() == ["large"] and world.placements().keys() == {"small", "urgent"}


@pytest.mark.parametrize("failover", [False, True])
def test_all_who_share_a_claim_go_for_a_gang_that_shares_one(failover):
    world = DeviceWorld(queue("default"), *gpu_node("n", 1), *sharing("old", gang("s", 3, min_member=1)), pod("other"))
    world.settle().graceful = True
    world.put(HIGH, *sharing("new", gang("urgent", 2, priority=10, priority_class="high")))
    assert world.settle().evicted() == ["s-0", "s-1", "s-2"] and not world.placements("urgent")
    if failover:
        world.restart()
    world.settle().reap()
    assert world.settle().devices() == {"urgent-0": ["n/gpu-0"], "urgent-1": ["n/gpu-0"]}
    assert len(world.evicted()) == 3


def test_the_card_with_the_fewest_partitions_is_cleared():
    world = DeviceWorld(*MIG[:2], mig_slice("n", 2), *claiming(pods("a", 2), wanting_mig("3g"))).settle()
    world.put(*claiming(pods("b", 7, created_at=START + 1), wanting_mig("1g")))
    world.settle().put(*claiming(pod("urgent", priority=10)))
    assert world.settle().evicted() == ["a0", "a1"] and "urgent" in world.placements()


def test_quota_is_not_sought_from_a_pod_whose_claim_would_pass_to_another():
    world = DeviceWorld(queue("default", maximum={GPUS: 2}), *gpu_node("n", 4), *claiming(gang("own", 1))).settle()
    world.put(*sharing("c", gang("s", 2, min_member=1, created_at=START + 1)))
    world.settle().put(HIGH, *claiming(gang("urgent", 1, priority=10, priority_class="high")))
    assert world.settle().evicted() == ["own-0"] and "urgent-0" in world.placements()


KINDS = {
    "mixed": (MIXED[1:], [H100, L4, wanting(), wanting(count=2)]),
    "MIG": ([MIG[1], mig_slice("n", 2)], [wanting(), *map(wanting_mig, ("1g", "2g", "3g", "4g"))]),
    "shares": ([device_slice("n", [gpu(i, shareable=True) for i in range(2)])], [share(n) for n in (20, 30, 50, 70)]),
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_victims_against_an_exhaustive_search(kind, seed):
    luck, (cluster, specs) = random.Random(seed), KINDS[kind]
    world = DeviceWorld(node("n", cpu=12), *cluster)
    for i in range(5):
        users = [
            pod(
                f"s{i}-{n}",
                luck.randint(1, 3),
                priority=luck.choice((0, 0, 0, 1, 20)),
                member={"may_preempt": False},
            )
            for n in range(luck.choice((1, 1, 2)))
        ]
        world.put(*sharing(f"c{i}", users, luck.choice(specs)))
        world.settle().remove(*[each.key for each in users if each.key not in world.placements()])
    before, spec, cpu = dict(world.settle().rows), luck.choice(specs), luck.randint(1, 7)

    def fits_without(names):
        trial = DeviceWorld(*before.values())
        trial.remove(*names)
        trial.put(*claiming(pod("urgent", cpu, member={"may_preempt": False}), spec))
        return "urgent" in trial.settle().placements()

    lower = [name for name in world.placements() if world.get(Pod, name).priority < 10]
    world.put(*claiming(pod("urgent", cpu, priority=10), spec))
    victims = world.settle().evicted()
    assert ("urgent" in world.placements()) == fits_without(lower)
    assert not victims or (
        "urgent" in world.placements() and not any(map(fits_without, combinations(victims, len(victims) - 1)))
    )


@pytest.mark.parametrize("kept_off_by", ["selector", "taint", None])
def test_a_selector_may_fail_on_a_node_that_the_pod_cannot_use(kept_off_by):
    taints = (Taint("odd", "NoSchedule"),) if kept_off_by == "taint" else ()
    odd = [node("odd", taints=taints), device_slice("odd", [device("gpu-0", {"type": "gpu"})])]
    terms = ((Requirement("kubernetes.io/hostname", "In", ("n",)),),) if kept_off_by == "selector" else None
    world = DeviceWorld(*MIXED, *odd, *claiming(pod("p", constraints=Constraints(node_terms=terms)), H100)).settle()
    if kept_off_by is None:
        assert world.wait("p").code is Code.DEVICE_CLAIM
        world.change(Node, "odd", cordoned=True)
    assert world.settle().placements() == {"p": "n"}


def steps_for_an_end(world, ask, waiting):
    """Pods of many users wait in a full cluster, so that no one of them speaks for the others."""
    world.put(*(each for i in range(7) for each in ask(f"r{i}")))
    world.settle().put(*(each for i in range(waiting) for each in ask(f"w{i}", member={"user": f"u{i % 100}"})))
    spent = world.wait_for(30).session.budget.spent
    world.remove("r0")
    assert len(world.settle().placements("w")) == 1
    return world.session.budget.spent - spent


def test_a_jobs_end_does_not_try_all_who_wait_for_devices():
    plain = steps_for_an_end(World(node("n", cpu=64, gpus=7)), lambda name, **f: [pod(name, gpus=1, **f)], 100)
    one_model = [node("n", cpu=64), device_slice("n", [*map(gpu, range(7)), gpu(7, "L4")])]
    assert steps_for_an_end(DeviceWorld(*one_model), with_claim(H100), 100) <= 2 * plain


def test_no_pod_sleeps_through_a_device_that_is_freed_after_its_pod_has_gone():
    world = DeviceWorld(*MIXED, *claiming(pod("first"), H100)).settle()
    world.controller_runs = False
    world.change(DeviceClaim, "default/first-gpu", reserved_for=("first", "another consumer"))
    world.put(*claiming(pod("next"), H100))
    world.settle().remove("first")
    assert not world.settle().placements()
    world.drop(DeviceClaim, "default/first-gpu")
    assert world.settle().placements() == {"next": "n"}


@pytest.mark.parametrize("preallocated", [False, True])
def test_nobody_is_evicted_for_a_device_that_would_stay_allocated(preallocated):
    claim, low = sharing("c", [pod("low")])
    world = DeviceWorld(*gpu_node("n", 1), replace(claim, devices=allocated("n", "gpu-0"), preallocated=preallocated))
    world.put(low)
    assert world.settle().devices() == {"low": ["n/gpu-0"]}
    assert [each.preallocated for each in world.effects(ReserveClaim)] == [preallocated]
    world.put(*claiming(pod("high", priority=10)))
    assert world.settle().evicted() == ([] if preallocated else ["low"])
