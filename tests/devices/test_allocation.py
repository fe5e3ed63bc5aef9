import random

import pytest
from msgspec.structs import replace

from devices.builders import (
    ATTRIBUTES,
    GI,
    GPU_CLASS,
    MIG_CLASS,
    allocated,
    alternative,
    claim_spec,
    device_class,
    device_slice,
    first_available,
    gpu,
    gpu_slice,
    mig_slice,
    quantities,
    wanting,
    wanting_mig,
)
from devices.cluster import GPUS, DeviceWorld, claiming, gpu_node, sharing
from engine.world import GPU, World, gang, node, pod, pods, queue
from pgsched.engine.allocators.devices.abandoned import PATIENCE_S
from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.model.constraints import Requirement
from pgsched.model.decisions import Allocation, AppRow, TaskRow
from pgsched.model.device_claims import DeviceClaim, ReleaseClaim, ReserveClaim
from pgsched.model.devices import IMPLICIT_PREFIX, Capacity, DeviceClass, DeviceSlice, DevicesUnknown
from pgsched.model.effects import Bind, ReportWait
from pgsched.model.extras import ExtraAllocatable, ExtraRequests
from pgsched.model.history import Release
from pgsched.model.nodes import Node
from pgsched.model.pods import ClaimRef, Pod
from pgsched.model.waits import Code

H100 = f"{ATTRIBUTES}.productName == 'H100'"
SERVING = device_class(extended_resource=GPU)


def test_a_pod_binds_once_its_claim_shows_its_devices_and_says_nothing_meanwhile():
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pod("p"), wanting(count=2))).settle()
    assert [type(each) for each in world.sent if type(each) in (ReserveClaim, Bind, ReportWait)] == [ReserveClaim, Bind]
    assert world.devices() == {"p": ["n0/gpu-0", "n0/gpu-1"]}
    allocation = world.get(Allocation, "p")
    assert (allocation.requests[GPUS], allocation.promise.claims[0].uuids) == (2, ("GPU-n0-0", "GPU-n0-1"))


def test_no_device_is_allocated_while_a_collection_cannot_be_read():
    unknown = DevicesUnknown("resourceclaims", "pgsched lacks the right to list resourceclaims")
    world = DeviceWorld(SERVING, *gpu_node("n0", 2), unknown, *claiming(pod("claims")), pod("extended", gpus=1))
    assert not world.settle().placements() and unknown.reason in world.wait("claims").detail
    assert [cause.code for cause in world.wait("extended").causes] == ["devices_unknown"]
    world.drop(DevicesUnknown, unknown.key)
    assert world.settle().placements().keys() == {"claims", "extended"}


def test_a_cluster_without_devices_builds_nothing_for_them():
    world = World(node("n0"), pod("p")).settle()
    assert Holdings not in world.model._indexes
    world.put(pod("q", resource_claims=(ClaimRef("gpu", "mine"),)))
    assert world.settle().wait("q").detail == 'could not find resourceclaim "mine"'


@pytest.mark.parametrize("late", [DeviceClaim, DeviceSlice, DeviceClass, Node, Pod])
def test_objects_may_come_in_any_order_and_leave_no_row_behind(late):
    records = [device_class(), *gpu_node("n0", 1), *claiming(pod("p"))]
    world = DeviceWorld()
    world.drop(DeviceClass, GPU_CLASS)
    world.put(*[each for each in records if type(each) is not late])
    assert not world.settle().placements()
    world.put(*[each for each in records if type(each) is late])
    assert world.settle().devices() == {"p": ["n0/gpu-0"]}
    for each in records:
        world.drop(type(each), each.key)
    world.wait_for(60)
    assert not [kind for kind, _ in world.rows if kind in (ExtraRequests, ExtraAllocatable)]


def test_an_ended_pods_device_is_promised_at_once_and_written_when_its_claim_lets_go():
    world = DeviceWorld(*gpu_node("n0", 1), *claiming(pod("first"))).settle()
    world.put(*claiming(pod("second")))
    world.settle().controller_runs = False
    world.remove("first")
    world.wait_for(20).restart()
    assert world.wait_for(20).wait("second").detail == "another claim has let go of its devices"
    assert len(world.effects(ReserveClaim)) == 1
    world.controller_runs = True
    assert world.settle().devices() == {"second": ["n0/gpu-0"]}


def test_a_gang_short_of_devices_writes_nothing():
    world = DeviceWorld(*gpu_node("n0", 3), *claiming(gang("g", 4))).settle()
    assert not world.effects(ReserveClaim)
    world.put(*gpu_node("n1", 1))
    assert len(world.settle().devices()) == 4


@pytest.mark.parametrize("crash", [False, True])
def test_a_gang_that_is_rolled_back_holds_no_device(crash):
    world = DeviceWorld(*gpu_node("n0", 2), *gpu_node("n1", 2), *claiming(gang("g", 4)))
    world.cycle()
    world.deliver()
    assert world.allocated() == 4
    world.drop(Node, "n1")
    if crash:
        world.restart()
    assert (world.wait_for(60).allocated(), world.placements()) == (0, {})


def test_a_conflict_with_another_schedulers_claim_is_decided_again():
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pod("p")))
    world.cycle()
    (write,) = (each for each in world.outbox.values() if type(each) is ReserveClaim)
    world.put(DeviceClaim("default/theirs", "uid", wanting(), devices=write.devices))
    world.deliver()
    (device,) = world.wait_for(1).devices()["p"]
    assert device != f"n0/{write.devices[0].device}" and len(world.effects(ReleaseClaim)) == 1


@pytest.mark.parametrize("change", ["deleted", "terminating", "remade"])
def test_a_held_pod_whose_claim_changes_is_placed_again_by_the_claim_as_it_is(change):
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pod("p")))
    world.cycle()
    world.outbox.clear()
    if change == "deleted":
        world.drop(DeviceClaim, "default/p-gpu")
    else:
        fields = {"uid": "new", "spec": wanting(count=2)} if change == "remade" else {"terminating": True}
        world.change(DeviceClaim, "default/p-gpu", **fields)
    world.wait_for(30)
    assert world.allocated() == 2 if change == "remade" else world.wait("p").code is Code.DEVICE_CLAIM


def test_a_held_pod_whose_claim_goes_before_it_was_written_waits():
    world = DeviceWorld(*gpu_node("n0", 1), *claiming(pod("first"))).settle()
    world.controller_runs = False
    world.remove("first")
    world.put(*claiming(pod("p")))
    world.settle().drop(DeviceClaim, "default/p-gpu")
    assert world.settle().wait("p").code is Code.DEVICE_CLAIM


def test_an_emptied_database_bills_running_pods_devices_and_frees_those_of_unbound_ones():
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pod("runs"))).settle()
    world.put(*claiming(pod("held")))
    world.cycle()
    world.deliver()
    decisions = (Allocation, AppRow, TaskRow, ExtraRequests, ExtraAllocatable)
    world.rows = {key: row for key, row in world.rows.items() if key[0] not in decisions}
    world.restart()
    assert len(world.wait_for(1).devices()) == 2 and len(world.effects(ReleaseClaim)) == 1
    adopted = world.get(Allocation, "runs")
    assert (adopted.requests[GPUS], adopted.promise.claims[0].uuids) == (1, ("GPU-n0-0",))


def test_a_refused_write_gives_the_room_up_and_says_why():
    world = DeviceWorld(*gpu_node("n0", 1), *claiming(pod("p")))
    reserve, world.handlers[ReserveClaim] = world.handlers[ReserveClaim], lambda each: world.refuse(each, "forbidden")
    world.settle()
    assert [each.reason for each in world.entries(Release)] == ["refused"] and "forbidden" in world.wait("p").detail
    world.handlers[ReserveClaim] = reserve
    assert world.wait_for(60).placements() == {"p": "n0"}


def test_binding_conditions_hold_the_gang_and_a_failure_frees_the_device():
    slow = gpu_slice("n0", 2, binding_conditions=("Attached",), failure_conditions=("Broken",))
    world = DeviceWorld(node("n0"), slow, *claiming(gang("g", 2))).wait_for(20)
    assert world.wait("g-0").detail == "its devices have the condition Attached"
    world.change(DeviceClaim, "default/g-0-gpu", awaited="")
    world.change(DeviceClaim, "default/g-1-gpu", failed="Broken")
    assert (world.settle().allocated(), world.placements()) == (0, {})
    for claim in world.wait_for(20).claims():
        world.change(DeviceClaim, claim.key, awaited="")
    assert len(world.settle().placements()) == 2


def test_a_shared_claim_keeps_its_pods_together_and_is_paid_once_by_whoever_stays():
    small = [node("n0", cpu=2), gpu_slice("n0", 1), node("n1", cpu=3), gpu_slice("n1", 1)]
    world = DeviceWorld(*small, queue("q", maximum={GPUS: 1}), *sharing("one", gang("g", 3, queue="q"))).settle()
    assert set(world.placements().values()) == {"n1"} and world.allocated() == 1
    for name in ("g-0", "g-1"):
        assert world.model.queues["root.q"].allocated[GPUS] == 1
        world.finish(name)
        world.settle()
    assert world.get(Allocation, "g-2").requests[GPUS] == 1


def test_a_gpu_counts_once_however_it_is_asked_for():
    implicit = replace(pod("c"), requests={"pods": 1, IMPLICIT_PREFIX + GPU_CLASS: 1})
    world = DeviceWorld(SERVING, *gpu_node("dra", 2), node("plugin", gpus=1), *claiming(pod("a")), implicit).settle()
    world.put(pod("b", gpus=1), pod("d", gpus=1))
    assert world.settle().placements() == {"a": "dra", "b": "plugin", "c": "dra"}
    assert (world.allocated(), world.model.root.allocated[GPU], world.model.nodes.total[GPU]) == (2, 3, 3)
    world.finish("a")
    assert world.settle().devices()["d"] == ["dra/gpu-0"]


@pytest.mark.parametrize("key", [GPUS, GPU])
def test_a_maximum_holds_under_either_name(key):
    asking = [*claiming(gang("a", 2, min_member=1, queue="q")), *gang("b", 2, min_member=1, queue="q", gpus=1)]
    world = DeviceWorld(SERVING, *gpu_node("n0", 8), queue("q", maximum={key: 3}), *asking).settle()
    assert world.allocated() == len(world.placements()) == 3


@pytest.mark.parametrize(
    ("spec", "size", "maximum", "expected"),
    [
        (wanting(count=None), 1, 3, [2]),
        (wanting(count=None), 2, 5, []),
        (wanting(count=None), 2, 6, [2, 4]),
        (claim_spec(first_available(alternative(name="m/big", count=4), alternative(name="m/small"))), 1, 3, [1]),
        (claim_spec(first_available(alternative(name="m/big", count=2), alternative(name="m/small"))), 2, 3, [1, 2]),
        (wanting(count=None, admin_access=True), 1, 0, [2]),
    ],
)
def test_a_claim_pays_for_what_it_gets(spec, size, maximum, expected):
    hosts = [*gpu_node("n0", 2), *gpu_node("n1", 4)]
    world = DeviceWorld(*hosts, queue("q", maximum={GPUS: maximum}), *claiming(gang("g", size, queue="q"), spec))
    assert sorted(map(len, world.settle().devices().values())) == expected
    assert world.model.root.allocated.get(GPUS, 0) == (sum(expected) if maximum else 0)


def test_shares_count_their_rounded_capacity():
    memory = Capacity(80 * GI * 1000, least=8 * GI * 1000, step=8 * GI * 1000)
    card = device_slice("n0", [gpu(0, memory=memory, shareable=True)])
    asking = claiming(gang("g", 3, min_member=1, queue="q"), wanting(capacity=quantities(memory=20 * GI)))
    world = DeviceWorld(node("n0"), card, queue("q", maximum={f"memory.{GPUS}": 70 * GI}), *asking).settle()
    assert len(world.placements()) == 2 and world.model.root.allocated[f"memory.{GPUS}"] == 48 * GI


def test_devices_that_every_node_reaches_count_once():
    pool = device_slice("", [gpu(0), gpu(1)], pool="fabric")
    world = DeviceWorld(node("n0", cpu=1), node("n1", cpu=1), node("n2", cpu=1), pool, *claiming(pods("p", 3))).settle()
    assert len(world.placements()) == world.model.nodes.total[GPUS] == 2
    world.change(Node, "n0", ready=False)
    assert world.settle().model.nodes.total[GPUS] == 2


def test_a_nodes_change_recounts_the_others_only_if_it_shared_devices_with_them(monkeypatch):
    pool = device_slice("", [gpu(0), gpu(1)], pool="fabric", reach=((Requirement("fabric", "Exists"),),))
    world = DeviceWorld(*(node(name, labels={"fabric": ""}) for name in "ab"), pool, *gpu_node("c", 1)).settle()
    counted, update = set(), world.session.update
    monkeypatch.setattr(world.session, "update", lambda kind, key, new: counted.add(key) or update(kind, key, new))
    world.change(Node, "c", cordoned=True)
    assert world.settle().model.nodes.total[GPUS] == 3 and counted == {"c"}
    world.change(Node, "a", labels={})
    assert world.settle().model.nodes.total[GPUS] == 3 and counted == {"a", "b", "c"}


def test_a_capacity_counts_as_a_resource_while_any_device_gives_it_out_in_shares():
    cards = [device_slice(name, [gpu(0, shareable=True)]) for name in "ab"]
    world = DeviceWorld(node("a"), node("b"), *cards, *gpu_node("c", 1)).settle()
    totals = []
    for card in cards:
        world.drop(DeviceSlice, card.key)
        totals.append(world.settle().model.nodes.total.get(f"memory.{GPUS}"))
    assert totals == [160 * GI, None]


def test_another_schedulers_devices_are_taken_even_before_its_pod_is_bound():
    theirs = DeviceClaim("default/theirs", "uid", wanting(), devices=allocated("n0", "gpu-0"), reserved_for=("x",))
    world = DeviceWorld(*gpu_node("n0", 1), theirs, *claiming(pod("p")))
    world.controller_runs = False
    assert world.settle().wait("p").code is Code.NO_NODE
    world.controller_runs = True
    assert world.settle().placements() == {"p": "n0"}


def test_preemption_takes_the_holder_of_the_device_that_is_needed():
    mixed = device_slice("n0", [gpu(0, "L4"), gpu(1, "H100"), gpu(2, "L4"), gpu(3, "L4")])
    world = DeviceWorld(node("n0", cpu=64), mixed, *claiming(pod("holder"), wanting(H100))).settle()
    world.put(*claiming(pods("other", 2)))
    world.settle().put(*claiming(pod("urgent", priority=10), wanting(H100)))
    assert world.wait_for(60).devices()["urgent"] == ["n0/gpu-1"] and world.evicted() == ["holder"]


def test_nobody_is_evicted_for_a_device_that_is_on_its_way_back():
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pods("low", 2))).settle()
    world.controller_runs = False
    world.remove("low0")
    world.put(*claiming(pod("urgent", priority=10)))
    world.wait_for(60).controller_runs = True
    assert "urgent" in world.settle().devices() and not world.evicted()


@pytest.mark.parametrize("seed", range(12))
def test_crashes_and_lost_answers_neither_double_nor_leak(seed):
    dice = random.Random(seed)
    hosts = [*gpu_node("n0", 4), *gpu_node("n1", 3, "L4"), node("n2", cpu=64), mig_slice("n2")]
    world = DeviceWorld(SERVING, device_class(MIG_CLASS, "mig"), *hosts)
    specs = [wanting(), wanting(H100), wanting(count=2), wanting(count=None), wanting_mig("1g"), wanting_mig("3g")]
    for step in range(60):
        name, spec, priority = f"j{step}", dice.choice(specs), dice.choice([0, 0, 5])
        live = [each.key for each in world.model.all(Pod).values() if not each.ended]
        match dice.randrange(8):
            case 0:
                world.put(*claiming(pod(name, priority=priority), spec))
            case 1:
                world.put(*claiming(gang(name, dice.randint(2, 3)), spec))
            case 2:
                world.put(*sharing(name, pods(f"{name}-", 2), spec), pod(name, gpus=1, priority=priority))
            case 3 | 4 if live:
                dice.choice([world.remove, world.finish])(dice.choice(live))
            case 5:
                world.restart()
        world.now += dice.choice([0, 1, 5])
        world.controller_runs = dice.random() < 0.5
        world.cycle()
        late = {key: each for key, each in world.outbox.items() if dice.random() < 0.4}
        world.outbox = {key: each for key, each in world.outbox.items() if key not in late or dice.random() < 0.3}
        world.deliver()
        world.outbox = late
    world.controller_runs = True
    running = world.wait_for(120).placements().keys()
    assert not world.model.held
    assert all(claim.reserved_for and running >= set(claim.reserved_for) for claim in world.claims() if claim.devices)
    used = world.model.root.allocated
    assert used.get(GPU, 0) + used.get(f"deviceclass/{MIG_CLASS}", 0) == world.allocated()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("end", ["finish", "remove"])
def test_a_claim_that_the_controller_overlooks_is_freed(end, restarts):
    world = DeviceWorld(*gpu_node("n", 1), *claiming(pod("first"))).settle()
    world.controller_runs = False
    getattr(world, end)("first")
    world.settle().put(*claiming(pod("next")))
    if restarts:
        world.settle().restart()
    assert "next" not in world.wait_for(PATIENCE_S - 1).devices()
    assert world.wait_for(2).devices() == {"next": ["n/gpu-0"]}
