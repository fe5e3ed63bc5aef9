"""What protects a pod from eviction: pdb, cdp, nodegroup, and having just evicted others."""

import pytest
from msgspec.structs import replace

from engine.volcano.builders import HIGH, Cluster, conf, job
from engine.world import amounts, gang, node, pod, pods, queue
from pgsched.integrations.volcano.plugins.nodegroup import LABEL
from pgsched.model.constraints import Requirement
from pgsched.model.effects import Evict
from pgsched.model.objects import DisruptionBudget
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import NodeGroups

WEB = {"app": "web"}


def budget(allowed, name="web", namespace="default", **fields):
    return DisruptionBudget(f"{namespace}/{name}", namespace, (Requirement("app", "In", ("web",)),), allowed, **fields)


def full_of_web(*records, config=None):
    return Cluster(node("n"), HIGH, *pods("web", 4, labels=WEB), *records, config=config).settle()


@pytest.mark.parametrize("config", [None, conf(["pdb"]), conf(["drf"])], ids=["default", "last tier", "unlisted"])
@pytest.mark.parametrize(
    ("budgets", "needed", "evicted"),
    [
        ([budget(2)], 2, 2),
        ([budget(2)], 3, 0),
        ([budget(0)], 1, 0),
        ([budget(0, namespace="other")], 3, 3),
        ([budget(4), budget(4, "second")], 1, 0),
    ],
)
def test_a_gang_evicts_within_the_budget_or_not_at_all(config, budgets, needed, evicted):
    world = full_of_web(*budgets, config=config).then(*gang("urgent", needed, priority_class="high"))
    assert len(world.evicted()) == len(world.placements("urgent")) == evicted


def test_a_budget_holds_across_preemptors_cycles_and_a_restart():
    world = full_of_web(budget(2))
    del world.handlers[Evict]  # The API server has yet to answer.
    assert len(world.then(*pods("urgent", 3, priority=9)).evicted()) == 2
    world.restart()
    assert len(world.then(pod("later", priority=9)).evicted()) == 2
    assert len(world.then(budget(1, disrupted=tuple(world.evicted()))).evicted()) == 3


def test_unprotected_pods_go_instead():
    world = Cluster(node("n"), budget(0), *pods("web", 3, labels=WEB), pod("bare", priority=5)).settle()
    assert world.then(pod("urgent", priority=9)).evicted() == ["bare"]


@pytest.mark.parametrize(("always_allow", "evicted"), [(True, ["web1"]), (False, [])])
def test_an_unready_pod_is_outside_a_budget_that_says_so(always_allow, evicted):
    world = full_of_web(budget(0, always_allow_unready=always_allow))
    world.change(Pod, "web1", ready=False)
    assert world.then(pod("urgent", priority=9)).evicted() == evicted


def test_reclaim_keeps_to_a_budget_too():
    world = full_of_web(budget(1), queue("q", deserved=amounts(4)))
    assert world.then(*gang("b", 2, queue="q")).evicted() == []


def test_a_pod_is_preempted_as_soon_as_it_has_cooled_down():
    world = Cluster(node("n", 1), pod("low", member={"cooldown_s": 40})).wait_for(10)
    assert world.then(pod("urgent", priority=9)).wait_for(29).evicted() == []
    assert world.wait_for(1).evicted() == ["low"]


def test_a_cooldown_needs_its_plugin():
    world = Cluster(node("n", 1), pod("low", member={"cooldown_s": 40}), config=conf()).settle()
    assert world.then(pod("urgent", priority=9)).evicted() == ["low"]


def grouped_nodes():
    return [node("bare", 1), *(node(name, 1, labels={LABEL: name}) for name in "xyz")]


def order_of_nodes(world):
    placements = world.settle().placements()
    return [placements[name] for name in sorted(placements)]


@pytest.mark.parametrize(
    ("groups", "arguments", "expected"),
    [
        (None, "{}", ["bare", "x", "y", "z"]),
        (None, "{strict: false}", ["bare"]),
        (NodeGroups(required=("y",)), "{}", ["y"]),
        (NodeGroups(required=("z",), preferred=("y",), avoided=("x",)), "{}", ["z", "y", "x"]),
        (NodeGroups(required=("x", "y"), forbidden=("x",)), "{}", ["y"]),
        (NodeGroups(forbidden=("y",), avoided=("x",)), "{}", ["bare", "z", "x"]),
        (NodeGroups(preferred=("z", "x")), "{}", ["x", "z"]),
        (NodeGroups(preferred=("z", "x")), "{enablePreferredOrder: true}", ["z", "x"]),
    ],
)
def test_nodegroup(groups, arguments, expected):
    config = conf([f"{{name: nodegroup, arguments: {arguments}}}"])
    world = Cluster(*grouped_nodes(), queue("q", node_groups=groups), *job("a", 4, "q"), config=config)
    assert order_of_nodes(world) == expected


def test_affinity_is_inherited_is_named_as_the_cause_and_may_change():
    parent = queue("parent", node_groups=NodeGroups(required=("y",)))
    world = Cluster(*grouped_nodes(), parent, queue("q", "parent"), *job("a", 2, "q"))
    assert order_of_nodes(world) == ["y"]
    assert ("node_group", 3) in [(cause.code, cause.nodes) for cause in world.wait("a-1").causes]
    world.put(replace(parent, spec=replace(parent.spec, node_groups=NodeGroups(required=("y", "z")))))
    assert order_of_nodes(world) == ["y", "z"]


@pytest.mark.parametrize(("config", "left"), [(None, 0), (conf(), 1)])
def test_under_volcanos_rules_pods_without_a_group_are_a_gang_of_one(config, left):
    ungrouped = pods("low", 2, app="replicaset:low", member={"dialect": "volcano"})
    world = Cluster(node("n", 2), HIGH, *ungrouped, config=config).settle()
    world.then(*gang("a", 1, priority_class="high"), *gang("b", 1, priority_class="high"))
    assert len(world.placements("low")) == left


def test_a_cycle_never_evicts_for_a_pod_and_then_reclaims_its_room():
    cluster = Cluster(queue("default"), queue("b", deserved=amounts(4)), config=conf(["capacity"]))
    cluster.then(node("n0"), *pods("low", 4))
    cluster.put(pod("high", priority=9), *job("owed", 1, "b", cpu=2))
    gains = cluster.checked_victims(cluster.cycle())
    assert sorted(app.key for _, app in gains) == ["default/owed", "default/owed", "default/pod:high"]
    cluster.deliver()
    assert [len(cluster.settle().placements(name)) for name in ("low", "high", "owed")] == [1, 1, 1]
