"""The enqueue action, with overcommit, the queue plugins, sla and resourcequota."""

import pytest

from engine.volcano.builders import HIGH, Cluster, conf, declared, job, podless
from engine.world import START, amounts, gang, group, members, node, pod, pods, queue
from pgsched.engine.shares.bookings import PATIENCE_S
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.objects import Quota
from pgsched.model.waits import Code

NO_RESERVATIONS = "configurations: [{name: reserve, arguments: {enable: false}}]"


def overcommit(factor):
    return f"{{name: overcommit, arguments: {{overcommit-factor: {factor}}}}}"


def admitted(world):
    return sorted(each.name for each in world.model.all(Group).values() if each.status.get("phase") != "Pending")


@pytest.mark.parametrize(
    ("plugin", "used", "count"),
    [
        ("overcommit", 0, 12),
        ("overcommit", 7, 5),
        (overcommit(1), 0, 10),
        (overcommit(1.5), 0, 15),
        (overcommit(0.5), 0, 12),
        ("proportion", 0, 10),
        ("capacity", 0, 10),
        ("drf", 0, 20),
    ],
)
def test_how_many_podless_groups_a_cluster_admits(plugin, used, count):
    others = pods("other", used, foreign=True, node="n")
    world = Cluster(node("n", 10), *others, *(podless(f"g{i:02}", 1) for i in range(20)), config=conf([plugin]))
    assert admitted(world.settle()) == [f"g{i:02}" for i in range(count)]


def test_a_refusal_blocks_nobody_and_ends_when_the_cluster_grows():
    world = Cluster(node("n"), podless("a", 9), podless("b", 2), podless("c", gpus=1), group("d")).settle()
    assert admitted(world) == ["b", "d"] and world.app("a").row.wait.code is Code.CLUSTER_FULL
    assert admitted(world.then(node("m", 8, gpus=1))) == ["a", "b", "c", "d"]


def test_queues_are_admitted_in_turns_by_weight():
    groups = [podless(f"{name}{i}", 1, name) for name in "ab" for i in range(10)]
    world = Cluster(node("n", 10), queue("a", weight=2), queue("b"), *groups).settle()
    assert "".join(name[0] for name in admitted(world)) == "a" * 8 + "b" * 4


@pytest.mark.parametrize("config", [None, conf(["proportion"]), conf(["capacity"])])
@pytest.mark.parametrize("capped", ["team", "parent"])
def test_admitted_groups_book_their_queues_maximum_until_they_end(config, capped):
    limits = {capped: {"maximum": amounts(4)}}
    tree = queue("parent", **limits.get("parent", {})), queue("team", "parent", **limits.get("team", {}))
    world = Cluster(node("n", 16), *tree, *(podless(name, 3, "team") for name in "abc"), config=config).settle()
    wait = world.app("b").row.wait
    assert admitted(world) == ["a"] and wait.code is Code.QUEUE_MAXIMUM and wait.subject.endswith(capped)
    world.restart()
    assert admitted(world.then(*members("a", 1, 3))) == ["a"]
    world.finish("a-0")
    assert world.settle().phases(*"abc") == ["Completed", "Inqueue", "Pending"]
    world.drop(Group, "default/b")
    assert world.settle().phases("c") == ["Inqueue"]


def test_use_above_a_groups_minimum_does_not_hold_back_admission():
    records = queue("team", maximum=amounts(4)), podless("a", 1, "team"), *members("a", 4)
    world = Cluster(node("n", 16), *records).settle()
    assert admitted(world.then(podless("b", 3, "team"), podless("c", 1, "team"))) == ["a", "b"]


def test_a_running_driver_keeps_the_room_for_its_executors_until_it_fails():
    records = queue("team", maximum=amounts(4)), podless("a", 3, "team"), podless("b", 3, "team")
    world = Cluster(node("n", 16), *records, *members("a", 1), *members("b", 1)).wait_for(2 * PATIENCE_S)
    assert world.counts("a", "b") == [1, 0]
    world.finish("a-0", phase="Failed")
    assert world.settle().counts("b") == [1]


def test_a_booking_lapses_if_its_pods_never_come():
    records = queue("team", maximum=amounts(4)), podless("a", 4, "team"), podless("b", 2, "team")
    world = Cluster(node("n", 16), *records).wait_for(PATIENCE_S - 1)
    assert world.phases("b") == ["Pending"]
    assert world.wait_for(1).phases("a", "b") == ["Inqueue", "Inqueue"]


def test_a_group_over_both_a_maximum_and_the_cluster_is_told_of_the_maximum():
    world = Cluster(node("n"), queue("team", maximum=amounts(2)), *declared("a", 9, "team")).settle()
    assert world.wait("a-0").code is Code.QUEUE_MAXIMUM


def test_pods_on_an_absent_node_do_not_fill_the_cluster():
    world = Cluster(node("n"), *declared("a", 4)).settle()
    world.drop(Node, "n")
    assert world.then(node("m"), *declared("b", 4)).counts("b") == [4]


def test_a_higher_priority_is_admitted_past_lower_bookings():
    world = Cluster(node("n", 16), HIGH, queue("team", maximum=amounts(4)), *declared("low", 4, "team")).settle()
    assert world.then(*declared("high", 4, "team", priority_class="high")).counts("low", "high") == [0, 4]


def test_a_share_admits_only_as_much_as_it_covers():
    world = Cluster(node("n", 10), queue("qa"), queue("qb", deserved=amounts(6)), *job("a", 10, "qa")).settle()
    assert admitted(world.then(*(podless(f"b{i}", 3, "qb") for i in range(4)))) == ["a", "b0", "b1"]


def test_a_lent_guarantee_comes_back_even_under_volcanos_rules():
    queues = queue("qa"), queue("qb", guaranteed=amounts(4))
    world = Cluster(node("n", 8), *queues, *job("a", 8, "qa"), config=conf(["overcommit", "capacity"])).settle()
    assert world.counts("a") == [8]
    assert world.then(*declared("b", 4, "qb")).counts("a", "b") == [4, 4]


def test_without_the_action_everything_is_admitted():
    config = conf(["overcommit"], actions="allocate")
    world = Cluster(node("n"), podless("a", 99), podless("b", 99), *members("b", 1), config=config).settle()
    assert world.phases("a", "b") == ["Inqueue", "Running"]


def test_sla_serves_the_earliest_deadline():
    groups = group("a", created_at=START - 50), group("b", max_wait_s=30), group("c", max_wait_s=200)
    world = Cluster(node("n", 1), *groups, config=conf(["{name: sla, arguments: {sla-waiting-time: 100s}}"]))
    world.put(*members("a", 1), *members("b", 1), *members("c", 1))
    for name in "bac":
        assert list(world.settle().placements()) == [f"{name}-0"]
        world.finish(f"{name}-0")


def test_sla_admits_an_overdue_group_but_not_past_a_maximum():
    config = conf(["sla"], ["overcommit", "proportion"], more=NO_RESERVATIONS)
    records = queue("team", maximum=amounts(2)), *declared("a", 3, "team", max_wait_s=30), podless("b", 99)
    world = Cluster(node("n"), *records, config=config)
    assert admitted(world.wait_for(29)) == []
    assert admitted(world.wait_for(1)) == ["a"] and not world.placements()


@pytest.mark.parametrize(
    ("quotas", "records", "expected"),
    [
        ([Quota("default/q", amounts(4), amounts(1))], [podless("a", 3), podless("b", 1)], ["a"]),
        ([Quota("default/q", amounts(4), amounts(2))], [podless("a", 3), podless("b", 1)], ["b"]),
        ([Quota("default/q", amounts(9)), Quota("default/r", amounts(2))], [podless("a", 3)], []),
        ([Quota("elsewhere/q", amounts(1)), Quota("default/q", amounts(gpus=1))], [podless("a", 3)], ["a"]),
        ([Quota("default/q", amounts(3), amounts(3))], declared("a", 3), ["a"]),
    ],
    ids=["admitted count", "used counts", "each quota", "others do not", "own pods count once"],
)
def test_resourcequota(quotas, records, expected):
    assert admitted(Cluster(node("n", 16), *quotas, *records, config=conf(["resourcequota"])).settle()) == expected


def test_deleting_a_quota_lifts_it():
    world = Cluster(node("n"), Quota("default/q", amounts(1)), podless("a", 3), config=conf(["resourcequota"])).settle()
    assert (world.app("a").row.wait.code, world.app("a").row.wait.subject) == (Code.NAMESPACE_QUOTA, "q")
    world.drop(Quota, "default/q")
    assert admitted(world.settle()) == ["a"]


def test_bookings_never_hold_back_pods_without_a_minimum():
    world = Cluster(node("n"), podless("a", 4), pod("p"), *gang("b", 3)).settle()
    assert len(world.placements()) == 4


@pytest.mark.parametrize("maximum", [{}, amounts(4)])
def test_by_default_a_booking_keeps_no_room_from_pods_that_are_all_there(maximum):
    world = Cluster(node("n"), queue("team", maximum=maximum), podless("early", 4, "team")).settle()
    assert world.then(*declared("late", 2, "team")).counts("late") == [2]


def test_by_default_a_group_is_not_admitted_past_a_resource_quota():
    world = Cluster(node("n"), Quota("default/compute", amounts(2)), podless("a", 3), podless("b", 2)).settle()
    assert world.phases("a", "b") == ["Pending", "Inqueue"]
