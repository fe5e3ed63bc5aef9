"""Where Volcano goes wrong, and the orders of events that a scheduler's cache has to survive."""

import pytest
from msgspec.structs import replace

from engine.volcano.builders import ALL_ACTIONS, HIGH, Cluster, conf, declared, job, podless
from engine.world import GPU, START, amounts, gang, group, members, node, pod, pods, queue
from pgsched.model.effects import ReportWait
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM, Code

VOLCANOS_DEFAULT = conf(["overcommit", "drf", "proportion"], actions="enqueue, allocate, backfill")
EITHER = pytest.mark.parametrize("config", [None, VOLCANOS_DEFAULT], ids=["pgsched", "volcano"])
OPTED_IN = "configurations: [{name: enqueue, arguments: {beforeAdmission: true}}]"


def told(world):
    return {effect.target.name: effect.wait for effect in world.effects(ReportWait)}


@EITHER
def test_equal_shares_too_small_for_anyone_do_not_idle_the_cluster(config):
    jobs = *declared("a", 1, "qa", gpus=2), *declared("b", 1, "qb", gpus=2)
    assert len(Cluster(node("n", gpus=3), queue("qa"), queue("qb"), *jobs, config=config).settle().placements()) == 1


@EITHER
@pytest.mark.parametrize("capability", [{}, amounts(gpus=8)])
def test_a_group_that_no_node_can_hold_keeps_no_quota_from_others(config, capability):
    cluster = node("n0", gpus=4), node("n1", gpus=4), queue("team", maximum=capability)
    world = Cluster(
        *cluster, *declared("huge", 1, "team", gpus=8), *declared("small", 2, "team", gpus=4), config=config
    )
    assert world.settle().counts("huge", "small") == [0, 2]


@pytest.mark.parametrize(
    ("config", "admits"),
    [
        (None, True),
        (conf(["overcommit", "capacity"], more=OPTED_IN), True),
        (conf(["overcommit", "proportion"], more=OPTED_IN), True),
        (conf(["overcommit", "capacity"], actions=ALL_ACTIONS), False),
    ],
)
@pytest.mark.parametrize("fields", [{"queue": "qb"}, {"queue": "qa", "priority_class": "high"}], ids=["share", "rank"])
def test_a_full_cluster_admits_a_group_that_can_evict(config, admits, fields):
    queues = queue("qa"), queue("qb", deserved=amounts(4))
    world = Cluster(node("n", 8), HIGH, *queues, *job("a", 8, "qa"), config=config).settle()
    assert world.then(podless("b", 4, min_member=4, **fields)).phases("b") == ["Inqueue" if admits else "Pending"]
    assert world.evicted() == []
    assert world.then(*members("b", 4)).wait_for(200).counts("a", "b") == ([4, 4] if admits else [8, 0])


@pytest.mark.parametrize("config", [None, conf(["capacity"]), conf(["proportion"]), VOLCANOS_DEFAULT])
def test_guarantees_beyond_the_cluster_are_scaled_down_and_lent(config):
    queues = queue("qa", guaranteed=amounts(18)), queue("qb", guaranteed=amounts(6))
    world = Cluster(node("n", 8), *queues, *job("b", 8, "qb"), config=config).settle()
    assert world.counts("b") == [8]
    assert world.then(*job("a", 8, "qa")).counts("a", "b") == ([0, 8] if config is VOLCANOS_DEFAULT else [6, 2])


def test_guarantees_shrink_and_grow_with_the_cluster():
    queues = queue("qa", guaranteed=amounts(8)), queue("qb", guaranteed=amounts(8)), queue("other")
    world = Cluster(node("n", 8), *queues, *job("x", 8, "other")).settle()
    assert world.then(*job("a", 8, "qa")).counts("a") == [4]
    assert world.then(node("m", 8), *members("x", 8, first=8, node="m")).wait_for(20).counts("a") == [8]


@EITHER
@pytest.mark.parametrize("records", [gang("a", 6), declared("a", 6)], ids=["admitted", "not admitted"])
def test_autoscalers_see_every_member_of_a_waiting_gang(config, records):
    waits = told(Cluster(node("n"), *records, config=config).settle())
    assert len(waits) == 6 and all(wait.code in LACK_OF_ROOM for wait in waits.values())


@EITHER
@pytest.mark.parametrize("records", [gang("a", 3, queue="q", gpus=1), declared("a", 3, "q", gpus=1)])
def test_a_maximum_names_the_queue_and_the_resource(config, records):
    waits = told(Cluster(node("n", gpus=8), queue("q", maximum=amounts(gpus=2)), *records, config=config).settle())
    assert len(waits) == 3
    for wait in waits.values():
        assert wait.code in CONFIGURED_MAXIMUMS and (wait.subject, wait.shortages[0].resource) == ("root.q", GPU)


def test_a_pod_says_that_its_group_or_queue_is_missing_and_goes_on_when_they_appear():
    world = Cluster(node("n"), *members("a", 1)).settle()
    assert told(world)["a-0"].code is Code.GROUP_MISSING
    wait = told(world.then(group("a", 1, "q")))["a-0"]
    assert (wait.code, wait.subject, world.phases("a")) == (Code.QUEUE_MISSING, "q", ["Pending"])
    assert world.then(queue("q")).counts("a") == [1]


@pytest.mark.parametrize(
    ("records", "code"),
    [
        ([group("a", unsupported="spec.networkTopology")], Code.UNSUPPORTED),
        ([group("a", invalid="spec.minResources")], Code.INVALID),
        ([group("a", 1, "x"), queue("x", "y"), queue("y", "x")], Code.QUEUE_REFUSED),
        ([group("a", 1, "q33"), queue("q1"), *(queue(f"q{i + 1}", f"q{i}") for i in range(1, 33))], Code.QUEUE_REFUSED),
        ([group("a", 1, "x"), queue("x"), queue("y", "x")], Code.QUEUE_REFUSED),
        ([group("a", 1, "x"), queue("x", "absent")], Code.QUEUE_MISSING),
        ([group("a", 1, "x"), queue("x", "y"), queue("y", closed=True)], Code.QUEUE_CLOSED),
    ],
)
def test_one_bad_object_holds_only_its_own_pods_and_says_why(records, code):
    world = Cluster(node("n"), *records, *members("a", 1), *gang("b", 2)).settle()
    assert (world.wait("a-0").code, world.phases("a"), world.counts("b")) == (code, ["Pending"], [2])
    assert world.then(group("a")).counts("a") == [1]


def test_a_group_without_a_queue_takes_its_namespaces():
    world = Cluster(node("n"), Namespace("default", default_queue="q"), queue("q"), *gang("a", 1)).settle()
    assert world.app("a").row.queue == "root.q"


def test_a_deleted_group_or_queue_stops_scheduling_at_once_and_harms_nothing():
    world = Cluster(node("n", 2), queue("q"), *job("a", 3), *gang("b", 3, queue="q")).settle()
    world.drop(Group, "default/a")
    world.drop(QueueObject, "q")
    assert world.then(node("m")).counts("a", "b") == [2, 0]
    assert [world.wait(name).code for name in ("a-2", "b-0")] == [Code.GROUP_MISSING, Code.QUEUE_MISSING]
    world.remove("a-0", "a-1", "a-2")
    assert world.settle().app("a") is None


def test_a_group_made_again_under_its_name_starts_afresh():
    world = Cluster(node("n"), podless("a", 1)).settle()
    assert world.then(replace(podless("a", 99, created_at=START + 5), uid="second")).phases("a") == ["Pending"]


def test_deleting_one_default_priority_class_leaves_the_other():
    classes = PriorityClass("old", 5, is_default=True), PriorityClass("new", 7, is_default=True)
    world = Cluster(*classes, group("a"), group("b", priority_class="absent")).settle()
    world.drop(PriorityClass, "old")
    assert [world.settle().app(name).row.priority for name in "ab"] == [7, 7]


def test_pods_count_on_a_node_that_comes_late_or_comes_back():
    theirs = pod("theirs", 2, foreign=True, node="n"), pod("done", 4, foreign=True, node="n", phase="Succeeded")
    world = Cluster(*theirs, *job("a", 4)).settle()
    assert world.then(node("n")).counts("a") == [2]
    world.drop(Node, "n")
    assert world.settle().then(node("n")).counts("a") == [2]


def test_a_pod_deleted_while_it_binds_frees_its_room():
    world = Cluster(node("n", 1), *pods("p", 2))
    world.cycle()
    world.remove("p0")
    assert list(world.settle().placements()) == ["p1"]


@pytest.mark.parametrize(("fields", "phase"), [({"cordoned": True}, "Inqueue"), ({"ready": False}, "Pending")])
def test_cordoned_nodes_count_in_the_clusters_size_and_unready_ones_do_not(fields, phase):
    assert Cluster(node("n", **fields), podless("a", 4)).settle().phases("a") == [phase]


@pytest.mark.parametrize("group_first", [True, False])
def test_volcanos_controller_may_put_pods_in_a_group_after_they_were_seen(group_first):
    loose = pods("a-", 3, app="replicaset:web", member={"dialect": "volcano", "queue": "q"})
    world = Cluster(node("n", 2), queue("q"), *loose).settle()
    if group_first:
        world.then(podless("a", 1, "q"))
    for each in members("a", 3):
        world.change(Pod, each.key, app=each.app, member=each.member)
        world.settle()
    if not group_first:
        world.then(podless("a", 1, "q"))
    assert world.then(node("m")).wait_for(2).counts("a") == [3]
    assert (world.phases("a"), world.app("replicaset:web"), world.evicted()) == (["Running"], None, [])
    assert world.queue_status("q").allocated == amounts(3, pods=3)
