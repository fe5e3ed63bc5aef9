"""Which devices serve a claim, why none do, and how that follows changes."""

import random

import pytest
from msgspec.structs import replace

from devices.builders import (
    ATTRIBUTES,
    DRIVER,
    GI,
    GPU_CLASS,
    MIG_CLASS,
    allocated,
    alternative,
    claim_spec,
    device,
    device_slice,
    first_available,
    gpu,
    gpu_slice,
    mig_slice,
    quantities,
    request,
    wanting,
    wanting_mig,
)
from devices.matching import Matching, node
from pgsched.engine.allocators.devices.answers import MOST_STEPS, Taking
from pgsched.engine.allocators.devices.ledger import DEVICES_FREED
from pgsched.engine.allocators.devices.report import Spent
from pgsched.engine.allocators.devices.search import Search
from pgsched.engine.allocators.devices.supply import Supply
from pgsched.model.constraints import NODE_NAME, Requirement
from pgsched.model.device_requests import DeviceConstraint
from pgsched.model.devices import PCIE_ROOT, Capacity, DeviceClass, DeviceTaintRule
from pgsched.model.taints import Taint, Toleration

H100, A100 = (f"{ATTRIBUTES}.productName == '{model}'" for model in ("H100", "A100"))
HOT = Taint("hot", "NoSchedule")
RACK = ((Requirement("rack", "In", ("a",)),),)
ONE, ALL = wanting(), wanting(count=None)
SAME_ROOT, OTHER_ROOTS = DeviceConstraint(PCIE_ROOT), DeviceConstraint(PCIE_ROOT, distinct=True)
H100_OR_A100 = claim_spec(first_available(alternative(H100, name="gpu/new"), alternative(A100, name="gpu/old")))
MIG = mig_slice("n")


def on_n(*devices, **fields):
    return device_slice("n", devices, **fields)


def shared(minor, **policy):
    return gpu(minor, memory=Capacity(80_000, **{k: v * 1000 for k, v in policy.items()}), shareable=True)


def share(memory):
    return wanting(capacity=quantities(memory=memory))


def mig_request(profile, name, count=1):
    return request(f"{ATTRIBUTES}.profile == '{profile}'", name=name, device_class=MIG_CLASS, count=count)


# Each claim is made in turn, and keeps what it gets.
SCENARIOS = {
    "no devices": ([], [(ONE, "never no_match"), (ALL, "never no_match")]),
    "counts": ([gpu_slice("n", 2)], [(wanting(count=3), "never too_few"), (ALL, "gpu-0 gpu-1"), (ONE, "taken")]),
    "all must be free": ([gpu_slice("n", 2)], [(ONE, "gpu-0"), (ALL, "taken")]),
    "32 devices a claim": (
        [gpu_slice("n", 40)],
        [(ALL, "never too_many"), (claim_spec(request(count=20), request(name="b", count=13)), "never too_many")],
    ),
    "highest generation": ([on_n(gpu(0), key="old"), on_n(gpu(1), generation=1)], [(ALL, "gpu-1")]),
    "incomplete pool": ([on_n(gpu(0), slice_count=2)], [(ONE, "never pool")]),
    "another node's slice completes it": (
        [on_n(gpu(0), slice_count=2), device_slice("m", [gpu(1)], "other", pool="n", slice_count=2)],
        [(ALL, "gpu-0")],
    ),
    "an incomplete pool stops only All": (
        [on_n(gpu(0)), on_n(gpu(1), pool="p", slice_count=2)],
        [(ALL, "never pool"), (ONE, "gpu-0")],
    ),
    "duplicate device": ([on_n(gpu(0), gpu(0))], [(ONE, "never pool")]),
    "unknown counter": ([replace(MIG, counter_sets=())], [(ONE, "never pool")]),
    "counters in their own slice": (
        [replace(MIG, counter_sets=(), slice_count=2), replace(MIG, key="counters", devices=(), slice_count=2)],
        [(ONE, "gpu-0"), (wanting_mig("1g"), "counter")],
    ),
    "match": (
        [gpu_slice("n", 4)],
        [(claim_spec(request(count=3), SAME_ROOT), "never constraint"), (ONE, "gpu-0")],
    ),
    "distinct": ([gpu_slice("n", 4)], [(claim_spec(request(count=2), OTHER_ROOTS), "gpu-0 gpu-2")]),
    "a value's type must match too": (
        [on_n(device("a", {"type": "gpu", "x": 1}), device("b", {"type": "gpu", "x": True}))],
        [(claim_spec(request(count=2), DeviceConstraint(f"{DRIVER}/x")), "never constraint")],
    ),
    "alternatives in order": (
        [on_n(gpu(0, "A100"), gpu(1))],
        [(H100_OR_A100, "gpu-1"), (H100_OR_A100, "gpu-0"), (H100_OR_A100, "taken")],
    ),
    "admin access": (
        [gpu_slice("n", 1)],
        [(wanting(admin_access=True), "gpu-0"), (ONE, "gpu-0"), (wanting(count=None, admin_access=True), "gpu-0")],
    ),
    "taints": (
        [on_n(gpu(0, taints=(HOT,)))],
        [(ONE, "never tainted"), (wanting(tolerations=(Toleration("hot"),)), "gpu-0")],
    ),
    "taint rules": (
        [
            on_n(gpu(0), gpu(1, "A100"), gpu(2)),
            DeviceTaintRule("named", HOT, DRIVER, "n", "gpu-0"),
            DeviceTaintRule("selected", HOT, device_class=GPU_CLASS, selectors=(A100,)),
            DeviceTaintRule("elsewhere", HOT, pool="m"),
            DeviceTaintRule("harmless", Taint("note", "None")),
        ],
        [(ONE, "gpu-2"), (ONE, "taken")],
    ),
    "a device with an unknown field": ([on_n(gpu(0, unsupported="x"), gpu(1))], [(ONE, "gpu-1"), (ONE, "taken")]),
    "binding conditions last": (
        [on_n(gpu(0, binding_conditions=("ready",)), pool="a"), on_n(gpu(1))],
        [(ONE, "gpu-1"), (ONE, "gpu-0")],
    ),
    "capacity only filters whole devices": (
        [on_n(gpu(0, memory=40), gpu(1, memory=80))],
        [(share(50), "gpu-1"), (share(50), "taken"), (wanting(capacity=quantities(cores=1)), "never no_match")],
    ),
    "an unrequested capacity costs all of it": ([on_n(shared(0))], [(ONE, "gpu-0"), (share(1), "capacity")]),
    "a started GPU is filled first": (
        [on_n(shared(0), shared(1))],
        [
            (share(50), "gpu-0"),
            (share(60), "gpu-1"),
            (share(20), "gpu-1"),
            (share(30), "gpu-0"),
            (share(1), "capacity"),
        ],
    ),
    "small partitions leave room for large ones": (
        [mig_slice("n", 2)],
        [
            (wanting_mig("1g"), "gpu-0-mig-1g-6"),
            (wanting_mig("2g"), "gpu-0-mig-2g-4"),
            (wanting_mig("4g"), "gpu-0-mig-4g-0"),
            (ONE, "gpu-1"),
            (wanting_mig("1g"), "counter"),
        ],
    ),
    "3g leaves room for 4g": ([MIG], [(wanting_mig("3g"), "gpu-0-mig-3g-4"), (wanting_mig("4g"), "gpu-0-mig-4g-0")]),
    "several devices under one root, and single ones beside those taken": (
        [gpu_slice("n", 8)],
        [(ONE, "gpu-0"), (wanting(count=2), "gpu-2 gpu-3"), (wanting(count=3), "gpu-1 gpu-4 gpu-5"), (ONE, "gpu-6")],
    ),
    "two requests under one root": (
        [on_n(gpu(0, root=0), gpu(1, root=1), gpu(2, "A100", root=1), gpu(3, "A100", root=1), gpu(4, "A100", root=2))],
        [(claim_spec(request(H100), request(A100, name="b")), "gpu-1 gpu-2")],
    ),
    "symmetry and totals settle large questions": (
        [mig_slice("n", 8)],
        [
            (claim_spec(mig_request("4g", "a", 5), mig_request("3g", "b", 12)), "never counter"),
            (
                claim_spec(mig_request("3g", "a", 8), mig_request("2g", "b", 16), mig_request("1g", "c")),
                "never counter",
            ),
            (claim_spec(mig_request("1g", "a", 9), DeviceConstraint(f"{DRIVER}/parentUUID", True)), "never constraint"),
        ],
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    records, steps = SCENARIOS[name]
    world = Matching(*records)
    assert [world.take(spec) for spec, _ in steps] == [expected for _, expected in steps]


@pytest.mark.parametrize(
    ("capacity", "asked", "consumed"),
    [
        (Capacity(80_000, default=10_000), None, 10),
        (Capacity(80_000, valid_values=(10_000, 40_000)), 11, 40),
        (Capacity(80_000, valid_values=(10_000, 40_000)), 41, None),
        (Capacity(80_000, least=5000, step=10_000, most=30_000), 1, 5),
        (Capacity(80_000, least=5000, step=10_000, most=30_000), 16, 25),
        (Capacity(80_000, least=5000, step=10_000, most=30_000), 26, None),
        (Capacity(80_000), 81, None),
    ],
)
def test_request_policies(capacity, asked, consumed):
    world = Matching(on_n(gpu(0, memory=capacity, shareable=True)))
    spec = wanting(capacity=((f"{DRIVER}/memory", asked * 1000),) if asked else ())
    assert [each.consumed for each in world.devices(spec)] == ([quantities(memory=consumed)] if consumed else [])


def test_partitions_that_fill_every_gpu_exactly_are_found():
    spec = claim_spec(mig_request("3g", "a", 8), mig_request("2g", "b", 16))
    expected = {f"gpu-{minor}-mig-{placement}" for minor in range(8) for placement in ("2g-0", "2g-2", "3g-4")}
    assert set(Matching(mig_slice("n", 8)).answer(spec).split()) == expected


def test_claims_are_served_together():
    world = Matching(on_n(gpu(0), gpu(1, "A100")))
    first, second = world.matcher.choose((ONE, wanting(H100, capacity=quantities(memory=5))), world.row())
    assert first == (allocated("n", "gpu-1"), ((Requirement(NODE_NAME, "In", ("n",)),),), ("GPU-1",), first.takings)
    assert first.takings + second.takings == (Taking(GPU_CLASS, 1, ()), Taking(GPU_CLASS, 1, quantities(memory=5)))
    assert world.answer(wanting(H100), wanting(H100)) == "never too_few"


@pytest.mark.parametrize(
    ("source", "nodes", "reach"),
    [
        (device_slice("", [gpu(0)], pool="p"), {"n", "a", "b"}, None),
        (device_slice("", [gpu(0)], pool="p", reach=RACK), {"a", "b"}, RACK),
        (device_slice("", [gpu(0, reach=RACK)], pool="p", per_device=True), {"a", "b"}, RACK),
        (device_slice("", [gpu(0, node="a")], pool="p", per_device=True), {"a"}, "pinned"),
        (device_slice("", [gpu(0, binds_to_node=True)], pool="p", reach=RACK), {"a", "b"}, "pinned"),
    ],
)
def test_which_nodes_reach_a_device(source, nodes, reach):
    world = Matching(source, node("a", rack="a"), node("b", rack="a"))
    assert [world.names(mask) for _, mask in world.matcher.outcomes((ONE,))] == [nodes]
    (solution,) = world.matcher.choose((ONE,), world.row("a"))
    assert solution.reach == (((Requirement(NODE_NAME, "In", ("a",)),),) if reach == "pinned" else reach)
    world.matcher.decided.add(solution.devices, 1)
    assert world.matcher.outcomes((ONE,)) == []


def test_nodes_are_scored_by_alternative_and_then_by_packing():
    world = Matching(gpu_slice("a", 4), gpu_slice("b", 4), gpu_slice("c", 4, "A100"), mig_slice("x"), mig_slice("y"))
    world.matcher.decided.add(allocated("b", "gpu-0") + allocated("c", "gpu-0") + allocated("y", "gpu-0-mig-1g-6"), 1)
    assert (world.best_node(H100_OR_A100), world.best_node(wanting_mig("1g"))) == ("b", "y")
    world.matcher.decided.add(allocated("b", "gpu-2"), 1)
    assert world.best_node(wanting(H100, count=2)) == "a"


def test_devices_that_are_yet_to_be_given_back_are_avoided():
    world = Matching(gpu_slice("n", 2))
    world.matcher.written.add(allocated("n", "gpu-0"), 1)
    assert [world.take(ONE), world.take(ONE)] == ["gpu-1", "gpu-0"]


@pytest.mark.parametrize(
    ("held", "more", "fits"),
    [
        (allocated("n", "gpu-0"), allocated("n", "gpu-0"), False),
        (allocated("n", "gpu-0"), allocated("n", "gpu-0", admin_access=True), True),
        (allocated("unknown", "x"), allocated("unknown", "x"), False),
        (allocated("n", "gpu-0-mig-4g-0"), allocated("n", "gpu-0-mig-3g-4"), True),
        (allocated("n", "gpu-0-mig-4g-0"), allocated("n", "gpu-0-mig-3g-0"), False),
        (allocated("m", "gpu-0", consumed=quantities(memory=40)),) * 2 + (True,),
        (allocated("m", "gpu-0", consumed=quantities(memory=41)),) * 2 + (False,),
        (allocated("m", "gpu-0"), allocated("m", "gpu-0", consumed=quantities(memory=1)), False),
    ],
)
def test_overdrawing(held, more, fits):
    matcher = Matching(MIG, device_slice("m", [shared(0)])).matcher
    matcher.written.add(held, 1)
    assert matcher.available(matcher.written, more) == fits
    assert not matcher.overdrawn(matcher.written, held)
    matcher.written.add(more, 1)
    assert matcher.overdrawn(matcher.written, more) != fits


def test_a_device_is_offered_until_it_is_tainted_or_gone():
    world, devices = Matching(gpu_slice("n", 1)), allocated("n", "gpu-0")
    tolerant = (wanting(tolerations=(Toleration(),)),)
    assert world.matcher.offered(devices, (ONE,))
    world.put(DeviceTaintRule("all", HOT))
    assert (world.matcher.offered(devices, (ONE,)), world.matcher.offered(devices, tolerant)) == (False, True)
    world.put(on_n(gpu(1)))
    assert not world.matcher.offered(devices, tolerant)


def test_only_freeing_signals():
    world = Matching(gpu_slice("n", 1))
    world.matcher.decided.add(allocated("n", "gpu-0"), 1)
    world.matcher.decided.add(allocated("n", "gpu-0", admin_access=True), -1)
    assert DEVICES_FREED not in world.model.signals
    world.matcher.decided.add(allocated("n", "gpu-0"), -1)
    assert DEVICES_FREED in world.model.signals


def test_supply_and_its_changes():
    world = Matching(mig_slice("n", 2), device_slice("m", [shared(0, least=10), shared(1)]), node("bare"))
    matcher, nothing = world.matcher, frozenset()
    assert {name: each.count for name, each in matcher.supply(world.row()).items()} == {GPU_CLASS: 2, MIG_CLASS: 14}
    assert matcher.supply(world.row("m")) == {
        GPU_CLASS: Supply(8 + 110, quantities(memory=160), nothing, {"memory"}, 2)
    }
    assert (matcher.take_changed(), matcher.take_changed()) == ({"n", "m"}, set())
    world.put(device_slice("", [gpu(0)], pool="p", reach=RACK), node("n", other="label"))
    assert matcher.take_changed() == set()
    world.put(node("bare", rack="a"))
    assert matcher.take_changed() == {"bare"}
    far = Supply(1, quantities(memory=80 * GI), {(DRIVER, "p", "gpu-0")}, nothing, 1)
    assert matcher.supply(world.row("bare")) == {GPU_CLASS: far}
    world.put(DeviceClass("any"))
    assert matcher.take_changed() == {"n", "m", "bare"}


def test_the_report_has_the_figures():
    others = on_n(gpu(1, "A100"), gpu(2), gpu(3, taints=(HOT,)), gpu(4, memory=1), shared(5), pool="p")
    world = Matching(MIG, others)
    held = allocated("n", "gpu-0-mig-1g-0") + allocated("p", "gpu-2")
    world.matcher.decided.add(held + allocated("p", "gpu-5", consumed=quantities(memory=70)), 1)
    report = world.matcher.report((wanting(H100, capacity=quantities(memory=20)),), world.row())
    assert (report.refusal.request, report.impossible) == ("gpu", False)
    (found,) = report.alternatives
    assert (found.on_node, found.of_class, found.excluded, found.too_small) == (19, 6, ((H100, 1),), 1)
    assert (found.matching, found.taken, found.free) == (4, ((DRIVER, "p", "gpu-2"),), ())
    assert found.tainted == (((DRIVER, "p", "gpu-3"), HOT),)
    assert found.spent == (
        Spent((DRIVER, "n", "gpu-0"), "gpu-0", "compute", 7000, 6000, 7000),
        Spent((DRIVER, "p", "gpu-5"), "", "memory", 20_000, 10_000, 80_000),
    )
    assert len(world.matcher.devices_on(world.row())) == 19


@pytest.fixture
def searches(monkeypatch):
    """The steps that each search takes."""
    steps, run = [], Search.run

    def counted(search, requests):
        before, found = search.steps_left, run(search, requests)
        steps.append(before - search.steps_left)
        return found

    monkeypatch.setattr(Search, "run", counted)
    return steps


def test_equal_nodes_share_a_search(searches):
    names = [f"n{i}" for i in range(20)]
    world = Matching(*(gpu_slice(name, 4) for name in names))
    assert [world.take(ONE, on=name) for name in names for _ in range(4)] == [f"gpu-{i}" for i in range(4)] * 20
    assert len(searches) == 5 + 1


def test_a_hard_claim_costs_little_and_says_so(searches):
    def pigeonholes(name, size):
        """Pairs of devices draw on one counter, so that at most `size` of them fit, and no two pairs are alike."""
        sets = tuple((f"set-{i}", quantities(places=i + 1)) for i in range(size))
        devices = [gpu(i, counters=(sets[i // 2],)) for i in range(2 * size)]
        return device_slice(name, devices, counter_sets=sets)

    world = Matching(*(pigeonholes(f"n{size}", size) for size in range(25, 30)))
    assert {world.answer(wanting(count=30), on=f"n{size}") for size in range(25, 30)} == {"never search"}
    assert sum(searches) < 4 * MOST_STEPS
    assert world.answer(ONE, on="n25") == "gpu-0"


@pytest.mark.parametrize("seed", range(3))
def test_following_changes_gives_what_starting_anew_does(seed):
    dice, world, held = random.Random(seed), Matching(), []
    names = [f"n{i}" for i in range(10)]

    def random_record():
        name, devices = dice.choice(names), [gpu(minor) for minor in range(dice.randint(1, 3))]
        return dice.choice(
            [
                node(name, rack=dice.choice("ab")),
                node(name),
                device_slice(name, devices, generation=dice.randrange(2)),
                mig_slice(name),
                device_slice("", devices, pool="far", reach=dice.choice([RACK, None])),
                device_slice(name, [gpu(part := dice.randrange(2))], f"wide-{part}", pool="wide", slice_count=2),
                DeviceTaintRule("rule", HOT, pool=dice.choice([name, "far"])),
            ]
        )

    def answers(of):
        present = sorted(name for name in names if name in of.model.nodes.row_of)
        return [(name, of.answer(spec, on=name)) for name in present for spec in (ONE, wanting(count=2))]

    for _ in range(80):
        (world.drop if dice.random() < 0.25 else world.put)(random_record())
        if (name := dice.choice(names)) in world.model.nodes.row_of:
            held.append(world.devices(ONE, on=name))
            world.matcher.decided.add(held[-1], 1)
        if held and dice.random() < 0.3:
            world.matcher.decided.add(held.pop(dice.randrange(len(held))), -1)
        if dice.random() < 0.4:
            anew = Matching()
            anew.put(*world.model.records())
            anew.matcher.decided.add(sum(held, ()), 1)
            assert answers(world) == answers(anew)
