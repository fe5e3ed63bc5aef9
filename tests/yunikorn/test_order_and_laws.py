"""Who goes first, on which node, and who is evicted, under a queues.yaml."""

import pytest
from msgspec.structs import replace

from engine import world
from engine.world import START, node, nodes
from pgsched.model.history import Preemption
from pgsched.model.nodes import Node
from pgsched.model.queue_specs import QueueSettings
from yunikorn.builders import Site, pod, pods, task_group


def queue(name, guaranteed=None, maximum=None, children="", **properties):
    amounts = {"guaranteed": guaranteed, "max": maximum}
    resources = ", ".join(f"{key}: {{vcore: {cpu}}}" for key, cpu in amounts.items() if cpu)
    settings = ", ".join(f"{key.replace('_', '.')}: {value}" for key, value in properties.items())
    return f"{{name: {name}, resources: {{{resources}}}, properties: {{{settings}}}, queues: [{children}]}}"


def tree(*queues):
    return ", ".join(queues)


A, B = {"queue": "a"}, {"queue": "b"}
ORDERS = {
    "queues share by their guarantees": (tree(queue("a", 3), queue("b", 1)), A, B, (3, 1)),
    "or else by their maximums": (tree(queue("a", maximum=4), queue("b", maximum=12)), A, B, (1, 3)),
    "priority comes before shares": (tree(queue("a", 3), queue("b", 1)), A, B | {"priority": 1}, (0, 4)),
    "an offset adds to it": (tree(queue("a", priority_offset=2), queue("b")), A, B | {"priority": 1}, (4, 0)),
    "a fence hides it": (tree(queue("a"), queue("b", priority_policy="fence")), A, B | {"priority": 9}, (2, 2)),
    "fifo serves the older app whole": (queue("a"), A | {"at": START + 1}, A, (0, 4)),
    "also among apps of one second": (queue("a"), A, A, (4, 0)),
    "but priority first": (queue("a"), A, A | {"at": START + 1, "priority": 1}, (0, 4)),
    "unless that is disabled": (
        queue("a", application_sort_priority="disabled"), A, A | {"at": START + 1, "priority": 1}, (4, 0),
    ),
    "fair takes turns": (queue("a", application_sort_policy="fair"), A, A | {"at": START + 1}, (2, 2)),
    "a blocked app is skipped": (queue("a"), A | {"cpu": 5}, A | {"at": START + 1}, (0, 4)),
}  # fmt: skip


@pytest.mark.parametrize("name", ORDERS)
def test_order(name):
    queues, first, second, expected = ORDERS[name]
    site = Site(node("n"), *pods("x", 4, **first), *pods("y", 4, **second), queues=queues).settle()
    assert (len(site.placements("x")), len(site.placements("y"))) == expected


def test_an_offset_that_a_reload_changes_applies_to_pods_that_already_wait():
    site = Site(pod("x", **A), pod("y", **B), queues=tree(queue("a", priority_offset=1), queue("b"))).settle()
    site.reload(tree(queue("a", priority_offset=1), queue("b", priority_offset=2))).add(node("n", cpu=1))
    assert list(site.placements()) == ["y"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("", "n2"),
        ("type: binpacking", "n0"),
        ("type: binpacking, resourceweights: {vcore: 1, memory: 9}", "n1"),
    ],
)
def test_node_sort(policy, expected):
    busy = world.pod("cpu", 3, foreign=True, node="n0"), world.pod("memory", 0, 32, foreign=True, node="n1")
    site = Site(*nodes("n", 3), *busy, pod("p", **A), queues=queue("a"), partition=f"nodesortpolicy: {{{policy}}}")
    assert site.settle().placements("p") == {"p": expected}


IN_T = {"queue": "root.t.b"}
LAWS = {
    "a queue takes up to its guarantee": (tree(queue("a"), queue("b", 2)), A, B, 2),
    "and leaves the other its own": (tree(queue("a", 3), queue("b", 4)), A, B, 1),
    "without a guarantee it takes nothing": (tree(queue("a"), queue("b")), A, B | {"priority": 9}, 0),
    "nor from its own leaf": (queue("a", 8), A, A | {"priority": 9}, 0),
    "nor a higher priority": (tree(queue("a"), queue("b", 2)), A | {"priority": 1}, B, 0),
    "which an offset can give": (tree(queue("a", priority_offset=1), queue("b", 2)), A, B, 0),
    "or make up for": (tree(queue("a"), queue("b", 2, priority_offset=1)), A | {"priority": 1}, B, 2),
    "and a priority fence hides": (tree(queue("a", priority_policy="fence"), queue("b", 2)), A | {"priority": 9}, B, 2),
    "a disabled queue gives nothing": (tree(queue("a", preemption_policy="disabled"), queue("b", 2)), A, B, 0),
    "nobody reaches out of a fence": (
        tree(queue("a"), queue("t", children=queue("b", 2), preemption_policy="fence")), A, IN_T, 0,
    ),
    "but others reach in": (
        tree(queue("a", 2), queue("t", children=queue("b"), preemption_policy="fence")), IN_T, A, 2,
    ),
    "a parent's guarantee serves its leaves": (tree(queue("a"), queue("t", 3, children=queue("b"))), A, IN_T, 3),
    "but not against each other": (
        queue("t", 8, children=tree(queue("b"), queue("c"))), {"queue": "root.t.c"}, IN_T, 0,
    ),
    "unless the asker has one of its own": (
        queue("t", 8, children=tree(queue("b", 1), queue("c"))), {"queue": "root.t.c"}, IN_T, 1,
    ),
    "and shields them": (tree(queue("a", 4), queue("t", 3, children=queue("b"))), IN_T, A, 1),
    "a pod that may not preempt does not": (tree(queue("a"), queue("b", 2)), A, B | {"preemptionPolicy": "Never"}, 0),
    "opting out is no shield": (
        tree(queue("a"), queue("b", 2)), A | {"annotations": {"yunikorn.apache.org/allow-preemption": "false"}}, B, 2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LAWS)
def test_law(name):
    queues, holder, asker, taken = LAWS[name]
    site = Site(node("n"), *pods("x", 4, **holder), queues=queues).settle()
    assert site.add(*pods("y", 4, **asker)).wait_for(29).evicted() == []
    site.restart()
    assert len(site.wait_for(1).placements("y")) == taken
    assert len(site.wait_for(600).evicted()) == taken


def test_a_parent_at_its_maximum_is_a_fence():
    queues = tree(queue("a"), queue("t", maximum=2, children=tree(queue("b", 1, preemption_delay="1s"), queue("c"))))
    site = Site(node("n"), *pods("out", 2, **A), *pods("in", 2, queue="root.t.c"), queues=queues).settle()
    site.add(pod("y", **IN_T)).wait_for(1)
    assert (site.evicted(), len(site.placements("y"))) == (["in1"], 1)


def test_victims_go_newest_first_then_originators_then_those_that_opted_out():
    shy = {"annotations": {"yunikorn.apache.org/allow-preemption": "false"}}
    held = [pod(name, app="x", at=START + age, **A) for name, age in (("first", 0), ("old", 1), ("new", 2))]
    site = Site(node("n"), *held, pod("shy", app="x", at=START + 3, **shy), queues=tree(queue("a"), queue("b", 4)))
    for asker in pods("y", 4, **B):
        site.settle().add(asker).wait_for(30)
    assert [each.victim_pod for each in site.entries(Preemption)] == ["new", "old", "first", "shy"]


def test_a_gang_is_no_shield_and_its_driver_goes_last():
    gang = [task_group("driver", 1, 2), task_group("executor", 2)]
    owned = [replace(each, owner_pods=("driver",)) for each in pods("x", 2, role="executor", at=START + 1, **A)]
    site = Site(*nodes("n", 2, cpu=2), queues=tree(queue("a"), queue("b", 4)))
    site.add(pod("driver", 2, app="x", gang=gang, **A), *owned)
    assert site.add(pod("y0", 2, **B)).wait_for(30).evicted() == ["x0", "x1"]
    assert site.add(pod("y1", 2, **B)).wait_for(30).evicted() == ["driver", "x0", "x1"]


def test_nothing_is_evicted_with_preemption_off_or_across_dialects():
    queues = tree(queue("a"), queue("b", 2))
    off = Site(node("n"), *pods("x", 4, **A), queues=queues, partition="preemption: {enabled: false}").settle()
    assert off.add(pod("y", **B)).wait_for(600).evicted() == []
    mixed = Site(node("n"), *world.gang("g", 4, min_member=1), queues=queues).settle()
    assert mixed.add(pod("y", **B)).wait_for(600).evicted() == []
    mixed = Site(node("n"), *pods("x", 4, **A), world.queue("v", deserved={"cpu": 4000}), queues=queues).settle()
    assert mixed.add(*world.gang("g", 1, queue="v")).wait_for(600).evicted() == []


def test_a_daemon_sets_pod_clears_its_node_whatever_the_guarantees_and_is_never_a_victim():
    site = Site(*nodes("n", 2, cpu=1), *pods("x", 2, **A), queues=tree(queue("a", 2), queue("b", 2))).settle()
    there = next(name for name, host in site.placements().items() if host == "n1")
    site.add(replace(pod("agent", nodeSelector={"kubernetes.io/hostname": "n1"}, **A), daemon=True))
    assert (site.evicted(), site.placements("agent")) == ([there], {"agent": "n1"})
    site.reload(tree(queue("a"), queue("b", 2))).add(*pods("y", 2, **B)).wait_for(600)
    assert sorted(site.placements()) == ["agent", "y0"]


@pytest.mark.parametrize(("enabled", "delay", "left"), [("true", "60s", 2), ("false", "60s", 4), ("true", "0", 4)])
def test_quota_preemption_needs_both_settings_and_keeps_its_timer_across_a_restart(enabled, delay, left):
    site = Site(node("n"), *pods("x", 4, **A), queues=queue("a")).settle()
    lowered = queue("a", maximum=2, quota_preemption_delay=delay)
    site.reload(lowered, partition=f"preemption: {{quotapreemptionenabled: {enabled}}}").wait_for(59).restart()
    assert len(site.settle().placements()) == 4
    assert sorted(site.wait_for(1).placements()) == [f"x{i}" for i in range(left)]
    assert len(site.wait_for(600).placements()) == left


def test_min_run_time_puts_off_quota_preemption():
    site = Site(node("n"), *pods("x", 4, **A), queues=queue("a")).settle()
    site.reload(queue("a", maximum=2), partition="preemption: {quotapreemptionenabled: true}")
    queues = tuple(replace(each, quota_preemption_delay_s=10) for each in site.config.queues)
    site.config = replace(site.config, queues=queues, queue_settings=(QueueSettings("root.a", min_run_time_s=600),))
    assert not site.wait_for(599).evicted() and len(site.wait_for(20).evicted()) == 2


def test_an_excess_of_memory_does_not_cost_a_queue_its_guarantee_of_cpu():
    modest = "{name: a, resources: {guaranteed: {vcore: 4, memory: 1Mi}}}"
    site = Site(node("n"), *pods("a", 4, queue="root.a"), queues=tree(modest, queue("b", 4))).settle()
    assert not site.add(pod("b", queue="root.b")).wait_for(60).evicted()


def test_pods_on_a_deleted_node_do_not_put_a_queue_over_its_guarantee():
    site = Site(*nodes("n", 2, cpu=2), *pods("x", 4, **A), queues=tree(queue("a", 2), queue("b", 2))).settle()
    site.drop(Node, "n1")
    assert not site.add(*pods("y", 2, **B)).wait_for(60).evicted()


def test_pods_on_a_deleted_node_do_not_put_a_queue_over_a_lowered_maximum():
    site = Site(*nodes("n", 2, cpu=2), *pods("x", 4, **A), queues=queue("a")).settle()
    site.drop(Node, "n1")
    lowered = queue("a", maximum=2, quota_preemption_delay="10s")
    assert not site.reload(lowered, partition="preemption: {quotapreemptionenabled: true}").wait_for(30).evicted()
