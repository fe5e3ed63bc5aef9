"""Shared cards, from Kubernetes' JSON to bindings. The tests play the device plugin."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from engine.world import START, World, config, group, queue
from pgsched.engine.allocators.vgpu.handover import TIMEOUT_S
from pgsched.engine.allocators.vgpu.holdings import Holdings
from pgsched.engine.shadow import Shadow
from pgsched.integrations.kubernetes.nodes import decode_node
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.plugins import registry
from pgsched.integrations.volcano import vgpu
from pgsched.integrations.volcano.config import KEY, configure
from pgsched.integrations.wording import sentence
from pgsched.integrations.yaml_text import ConfigError
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Bind
from pgsched.model.history import Release
from pgsched.model.pods import Pod
from pgsched.model.vgpu import CardShare
from pgsched.model.waits import Code
from support.vgpu import asks, card, card_node, card_pod


def node(name="n0", *cards, **options):
    return decode_node((), json.dumps(card_node(name, *(cards or (card("a"), card("b"))), **options)).encode())[1]


def pod(name, *containers, **options):
    written = card_pod(name, *containers, **options)
    written["metadata"]["uid"] = name
    return replace(decode_pod({"pgsched"}, json.dumps(written).encode())[1], created_at=START)


def running(name, given, **options):
    return replace(pod(name, asks(), nodeName="n0", annotations={vgpu.GIVEN: given}, **options), phase="Running")


def given(world):
    binds = world.effects(Bind)
    return {each.target.name: vgpu.annotations(each.node, each.handover)[vgpu.GIVEN] for each in binds}


def slow_plugin(world):
    """Pods stay untaken until `take`."""

    def bind(effect):
        world._bind(effect)
        world.change(Pod, effect.target.uid, phase="Pending", handover_turn=effect.handover.turn)

    world.handlers[Bind] = bind
    return world


def untaken(world):
    return [each.name for each in world.model.all(Pod).values() if each.handover_turn is not None]


def take(world):
    (name,) = untaken(world)
    world.change(Pod, name, phase="Running", handover_turn=None)
    world.settle()


def configured(arguments):
    text = f"actions: allocate\ntiers:\n- plugins: [{{name: gang}}, {{name: deviceshare, arguments: {arguments}}}]"
    return configure(config(), {KEY: text}, registry().catalog)


CARDS = card("a"), card("b", 32000, "A100"), card("c", healthy=False)
CHOICES = {
    "a number alone takes all the memory": ([asks()], {}, "a,NVIDIA,16000,0:"),
    "amounts are for each card": ([asks(2, 1000, 30)], {}, "a,NVIDIA,1000,30:b,NVIDIA,1000,30:"),
    "a percentage replaces memory": ([asks(2, 1, percent=25)], {}, "a,NVIDIA,4000,0:b,NVIDIA,8000,0:"),
    "memory alone is one card": ([asks(None, 20000)], {}, "b,NVIDIA,20000,0:"),
    "containers keep their order": ([asks(1, 9000), {}, asks(1, 15000)], {}, "b,NVIDIA,9000,0:;a,NVIDIA,15000,0:"),
    "a type": ([asks(1, 1)], {"nvidia.com/use-gputype": "h100,a100"}, "b,NVIDIA,1,0:"),
    "not a type": ([asks(1, 1)], {"nvidia.com/nouse-gputype": "T4"}, "b,NVIDIA,1,0:"),
    "a UUID": ([asks(1, 1)], {"volcano.sh/vgpu-use-gpuuuid": "x, b"}, "b,NVIDIA,1,0:"),
    "not a UUID": ([asks(1, 1)], {"volcano.sh/vgpu-nouse-gpuuuid": "a"}, "b,NVIDIA,1,0:"),
    "copied annotations count for nothing": ([asks()], {vgpu.GIVEN: "a,NVIDIA,9,9:"}, "a,NVIDIA,16000,0:"),
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_cards_that_a_pod_gets(name):
    containers, annotations, expected = CHOICES[name]
    assert given(World(node("n0", *CARDS), pod("p", *containers, annotations=annotations)).settle()) == {"p": expected}


WAITS = {
    "8000 MiB free (the next best has 6000 MiB)": (asks(1, 8000), "a,NVIDIA,10000,0:b,NVIDIA,12000,0:", {}),
    "50% of their cores free (the next best has 40%)": (asks(2, 1, 50), "a,NVIDIA,1,60:", {}),
    "100% of their cores free": (asks(2, 1, 100), "a,NVIDIA,1,0:", {}),
    "1% of their cores free (the next best has 0%)": (asks(2, 1), "a,NVIDIA,1,100:", {}),
    "that take another container": (asks(2, 1), "a,NVIDIA,1,0:;" * 10, {}),
    "the pod needs 1 with 17000 MiB": (asks(1, 17000), "", {}),
    "the pod needs 3 with 100% of their memory": (asks(3), "", {}),
    "of a type and UUID": (asks(), "", {"nvidia.com/use-gputype": "H100"}),
    "a vGPU in the mode 'mig'": (asks(), "", {vgpu.MODE: "mig"}),
}


@pytest.mark.parametrize("words", WAITS)
def test_a_wait_says_what_is_short(words):
    container, taken, annotations = WAITS[words]
    other = running("other", taken, schedulerName="other")
    world = World(node(), other, pod("p", container, annotations=annotations)).settle()
    assert words in sentence(world.wait("p"))
    world.remove("other")
    assert ("p" in world.settle().placements()) == bool(taken)


def test_nodes_whose_cards_cannot_be_used():
    world = World(node("n0", card("a", mode="mig")), node("n1", "a,ten,1,NVIDIA,true:"), pod("p", asks())).settle()
    assert [cause.code for cause in world.wait("p").causes] == ["vgpu_mig", "vgpu_none"]
    world.put(node("n1", "a,10,16000,NVIDIA-T4,true:"))
    assert world.settle().placements() == {"p": "n1"}


@pytest.mark.parametrize(("policy", "cards"), [("binpack", 1), ("''", 1), ("spread", 4)])
def test_the_policy_chooses_among_cards_and_nodes(policy, cards):
    chosen, warnings = configured(f"{{deviceshare.VGPUEnable: true, deviceshare.SchedulePolicy: {policy}}}")
    pods = [pod(f"p{i}", asks(1, 2000)) for i in range(4)]
    world = World(node(), node("n1", card("c"), card("d")), *pods, config=chosen).settle()
    assert not warnings and len(given(world)) == 4 and len(set(given(world).values())) == cards


def test_settings_that_pgsched_cannot_follow():
    assert configured("{deviceshare.GPUSharingEnable: true, deviceshare.AscendHAMiVNPUEnable: false}")
    with pytest.raises(ConfigError, match="place a pod wrongly"):
        configured("{deviceshare.AscendHAMiVNPUEnable: true}")
    chosen, _ = configured("{deviceshare.GPUExclusiveRules: [{team: a}]}")
    world = World(node(), pod("p", asks(), labels={"team": "a"}), pod("q", asks()), config=chosen).settle()
    assert world.wait("p").code is Code.UNSUPPORTED and list(world.placements()) == ["q"]


def test_a_gang_on_one_node_is_handed_over_pod_by_pod_across_restarts():
    members = [pod(f"g{i}", asks(1, 2000), group="g") for i in range(14)]
    world = slow_plugin(World(node(), group("g", 14), *members))
    world.cycle()
    world.restart()
    world.cycle()
    assert sum(type(effect) is Bind for effect in world.outbox.values()) == 1
    for bound in range(1, 15):
        assert len(world.wait_for(TIMEOUT_S - 1).placements()) == bound
        world.restart()
        take(world.settle())
    assert not world.entries(Release)


def test_a_gang_gets_all_its_cards_or_none():
    apart = {"volcano.sh/vgpu-podgroup-policy": "spread"}
    members = [pod(f"g{i}", asks(1, 1000), group="g", annotations=apart) for i in range(3)]
    world = World(node(), group("g", 3), *members).settle()
    assert not world.model.all(Allocation) and "same PodGroup" in sentence(world.wait("g0"))
    world.put(node("n1", card("c")))
    assert len(set(given(world.settle()).values())) == 3


def test_a_pod_that_is_never_taken_neither_blocks_the_node_nor_passes_on_its_cards():
    world = slow_plugin(World(node(), *(pod(name, asks(1, 1000)) for name in "pqr"))).settle()
    assert untaken(world) == ["p"] and world.wait("q").code is Code.DEVICES_BINDING
    assert len(untaken(world.wait_for(TIMEOUT_S))) == 2
    world.finish(*untaken(world), phase="Failed")
    first, second, third = (each.handover.turn for each in world.settle().effects(Bind))
    assert third < first < second


def test_cards_that_are_lost_during_a_hold_are_chosen_again():
    world = slow_plugin(World(node(), pod("p", asks(1, 1000)), pod("q", asks(1, 1000)))).settle()
    world.put(running("other", "a,NVIDIA,15000,0:", schedulerName="other"))
    take(world)
    assert given(world) == {"p": "a,NVIDIA,1000,0:", "q": "b,NVIDIA,1000,0:"}


def test_only_the_holder_that_is_in_the_way_is_evicted():
    holders = {"x": "a,NVIDIA,9000,0:", "y": "a,NVIDIA,3000,0:", "z": "b,NVIDIA,8000,0:", "w": "b,NVIDIA,1000,0:"}
    pods = [running(name, shares, priority=9 * (name == "z")) for name, shares in holders.items()]
    world = World(node(), *pods).settle()
    world.graceful = True
    world.put(pod("p", asks(1, 12000), priority=5))
    assert world.wait_for(5).evicted() == ["x"] and not given(world)
    world.reap()
    assert given(world.settle()) == {"p": "a,NVIDIA,12000,0:"}


def test_a_queue_counts_the_requests_as_written():
    in_queue = {"scheduling.volcano.sh/queue-name": "q"}
    pods = [pod(name, asks(2, 3000), annotations=in_queue) for name in "abc"]
    world = World(node(), queue("q", maximum={vgpu.MEMORY: 6000}), *pods).settle()
    assert list(world.placements()) == ["a", "b"] and world.wait("c").code is Code.QUEUE_MAXIMUM


@pytest.mark.parametrize("shadow", [False, True])
def test_an_adopted_pod_has_its_cards_on_record(shadow):
    world = World(node(), running("p", "a,NVIDIA,1000,10:;b,NVIDIA,2000,0:junk:"))
    if shadow:
        world.engine = Shadow(world.model, registry())
    assert world.settle().get(Allocation, "p").promise.cards == (CardShare("a", 1000, 10), CardShare("b", 2000, 0, 1))


def test_other_pods_build_no_index():
    world = World(node(), pod("p", {})).settle()
    assert world.placements() and Holdings not in world.model._indexes


@pytest.mark.parametrize("seed", range(3))
def test_no_card_is_overfilled(seed):
    chance, world = random.Random(seed), World(node(), node("n1", card("c"), card("d")))
    world.graceful = True
    for step in range(60):
        container = asks(chance.choice([1, 1, 2]), chance.randint(1, 12) * 1000, chance.choice([0, 30, 100]))
        world.put(pod(f"p{step}", container, priority=chance.randrange(3)))
        if chance.random() < 0.3:
            world.reap()
            world.remove(*list(world.placements())[:1])
        if chance.random() < 0.1:
            world.restart()
        memory, cores = Counter(), Counter()
        for name in world.wait_for(3).placements():
            for share in world.get(Allocation, name).promise.cards:
                memory[share.uuid] += share.memory_mib
                cores[share.uuid] += share.cores
        assert max(memory.values(), default=0) <= 16000 and max(cores.values(), default=0) <= 100
    assert len(given(world)) > 10
