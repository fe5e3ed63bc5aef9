"""Volcano's resource-strategy-fit and both forms of its proportional filter, from the configuration's text."""

import json

import pytest

from engine.world import GPU, RULES, World, config, gang, group, members, node, pod, pods, queue
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.plugins import catalog
from pgsched.integrations.volcano.config import KEY, configure
from pgsched.integrations.volcano.pods import STRATEGY, STRATEGY_WEIGHTS
from pgsched.integrations.wording import sentence
from pgsched.model.pods import Strategy
from pgsched.sandbox import objects as k

MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
FORMS = {
    "resource-strategy-fit": {
        "proportional": {"enable": True, "resources": f"x/y, {GPU}", "resourceProportion": {f"{GPU}.cpu": 8}}
    },
    "predicates": {
        "predicate.ProportionalEnable": True,
        "predicate.resources": f"x/y, {GPU}",
        f"predicate.resources.{GPU}.cpu": 8,
    },
}


def world_with(name, arguments, *records, **flags):
    plugins = [{"name": "priority"}, {"name": name, "arguments": arguments, **flags}]
    text = json.dumps({"actions": "enqueue, allocate, backfill, preempt", "tiers": [{"plugins": plugins}]})
    configured, warnings = configure(config(rules=RULES), {KEY: text}, catalog())
    assert not [each for each in warnings if "argument" in each or "lacks" in each]
    return World(queue("default"), *records, config=configured).settle()


# With the pod, the node would have 25% of its CPU, 50% of its memory and 75% of its GPUs in use.
SCORES = {
    "CPU and memory are spread by default": ({}, None, 625),
    "a weighted mean": ({"resources": {GPU: MOST | {"weight": 3}, "memory": LEAST}}, None, 687.5),
    "the plugin's weight": ({"resourceStrategyFitWeight": 2}, None, 125),
    "a negative weight is the default": ({"resourceStrategyFitWeight": -1}, None, 625),
    "an unknown type spreads": ({"resources": {"cpu": {"type": "Other", "weight": 0}}}, None, 750),
    "the longest prefix": ({"resources": {"nvidia.*": LEAST, "nvidia.com/*": MOST}}, None, 750),
    "a name before a prefix": ({"resources": {GPU: LEAST, f"{GPU}*": MOST}}, None, 250),
    "invalid patterns": ({"resources": {"*": MOST, "*/gpu": MOST, "n*/*": MOST}}, None, 0),
    "the pod's own": ({}, (("cpu", Strategy(True, 1)), (GPU, Strategy(True, 4))), 650),
    "sra needs a weight": ({"sra": {"enable": True, "resources": "x/y"}}, None, 625),
    "sra needs its switch": ({"sra": {"weight": 2, "resources": "x/y"}}, None, 625),
    "sra counts what a node lacks": (
        {"sra": {"enable": True, "weight": 2, "resources": f"x/y, {GPU}", "resourceWeight": {"x/y": 3}}},
        None,
        625 + 150,
    ),
}


@pytest.mark.parametrize("name", SCORES)
def test_scores(name):
    arguments, own, expected = SCORES[name]
    twins = [node(each, cpu=4, memory=8, gpus=4) for each in "ab"]
    world = world_with("resource-strategy-fit", arguments, *twins, pod("p", 1, 4, 3, member={"strategies": own}))
    assert world.model.tasks["p"].allocation.choice.score == pytest.approx(expected)


ANNOTATIONS = {
    "packing": ("MostAllocated", '{"cpu": 2}', (("cpu", Strategy(True, 2)),)),
    "spreading": ("LeastAllocated", '{"cpu": 0}', (("cpu", Strategy(False, 0)),)),
    "an unknown type": ("Most", '{"cpu": 2}', None),
    "no weights": ("MostAllocated", "", None),
    "a negative weight": ("MostAllocated", '{"cpu": -1}', None),
    "no resource's name": ("MostAllocated", '{"a\\u0000": 1}', None),
}


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_annotations(name):
    kind, weights, expected = ANNOTATIONS[name]
    written = k.pod("p")
    written["metadata"] |= {"uid": "u", "annotations": {STRATEGY: kind, STRATEGY_WEIGHTS: weights}}
    member = decode_pod({"pgsched"}, json.dumps(written).encode())[1].member
    assert (member.strategies, len(member.warnings)) == (expected, expected is None)


@pytest.fixture(params=FORMS)
def filtered(request):
    """A world whose one node has 10 CPUs beyond those of its 8 GPUs."""
    host = node("n", cpu=74, memory=128, gpus=8)
    return lambda *records: world_with(request.param, FORMS[request.param], host, *records)


FILTERED = {
    "up to the limit": (pods("p", 3, cpu=5), 2),
    "a GB for each GPU by default": ([pod("p0", memory=120.5), pod("p1", memory=0.1)], 1),
    "pods with GPUs are exempt": ([pod("p", 74, gpus=1)], 1),
    "a taken GPU keeps nothing": ([pod("g", 1, gpus=2, node="n"), pod("p", 25)], 2),
    "a gang is counted whole": (gang("g", 3, cpu=4), 0),
    "a gang's workers make way for its launcher": (
        [group("g", 3), *members("g", 1, cpu=24), *members("g", 2, gpus=1, first=1)],
        3,
    ),
}


@pytest.mark.parametrize("name", FILTERED)
def test_the_filter(filtered, name):
    records, bound = FILTERED[name]
    assert len(filtered(*records).placements()) == bound


def test_the_flag_turns_the_filter_off():
    name, records = "resource-strategy-fit", (node("n", cpu=8, gpus=1), pod("p"))
    assert world_with(name, FORMS[name], *records, enablePredicate=False).placements() == {"p": "n"}


@pytest.mark.parametrize("event", [lambda world: world.finish("p0"), lambda world: world.put(pod("g", gpus=1))])
def test_a_pod_says_why_and_wakes(filtered, event):
    world = filtered(*pods("p", 2, cpu=8))
    assert sentence(world.wait("p1")).endswith(f"1 node(s) kept their CPU and memory for idle {GPU}.")
    event(world)
    assert "p1" in world.settle().placements()


PREEMPTIONS = {
    "no more than it takes": ([pod("a", 4), pod("b", 4, priority=1)], 6, ["a"]),
    "not those whose GPUs would keep more": ([pod("a", gpus=4), pod("b", 30, priority=1)], 20, ["b"]),
    "nobody in vain": ([pod("a", 4)], 11, []),
}


@pytest.mark.parametrize("name", PREEMPTIONS)
def test_preemption(filtered, name):
    running, cpu, victims = PREEMPTIONS[name]
    world = filtered(*running[:1])
    world.put(*running[1:])
    world.settle().put(pod("urgent", cpu, priority=9))
    assert world.wait_for(5).evicted() == victims
    assert ("urgent" in world.placements()) == bool(victims)


def test_a_reservation_drains_until_the_filter_passes(filtered):
    world = filtered(*pods("old", 2, cpu=4))
    world.put(pod("large", 10))
    world.wait_for(120).put(*pods("late", 2, cpu=4, created_at=world.now))
    for name in ("old0", "old1"):
        world.finish(name)
        world.wait_for(5)
    assert world.placements() == {"large": "n"}
