"""How fairshare, proportion, capacity and drf divide a cluster, and what they take back."""

import pytest

from engine.volcano.builders import HIGH, Cluster, conf, job
from engine.world import GIB, START, amounts, gang, node, pods, queue
from pgsched.engine.plugins.proportion import Bid, divide
from pgsched.model.groups import QueueObject
from pgsched.model.pods import Pod
from pgsched.model.waits import Code

HDRF = "{name: drf, enableHierarchy: true}"
POLICIES = {"default": None, "proportion": conf(["proportion"]), "capacity": conf(["capacity"]), "hdrf": conf([HDRF])}
CAPACITIES = ["default", "capacity"]


def cpus(count):
    return amounts(count)


def levels(path, *weights):
    return tuple(zip(path.split("/"), (1, *weights), strict=True))


@pytest.mark.parametrize(
    ("room", "bids", "expected"),
    [
        (12, [(2, 0, 99), (1, 0, 99)], [8, 4]),
        (12, [(2, 0, 3), (1, 0, 99)], [3, 9]),
        (12, [(5, 0, 99), (1, 6, 99)], [6, 6]),
        (12, [(1, 0, 1), (1, 5, 99), (1, 0, 99)], [1, 5, 5]),
        (12, [(1, 0, 3), (1, 10, 99), (1, 0, 99)], [1, 10, 1]),
        (12, [(1, 0, 2), (1, 0, 3)], [2, 3]),
        (0, [(1, 0, 2)], [0]),
    ],
)
def test_dividing_by_weight(room, bids, expected):
    given = divide(room, {i: Bid(*bid) for i, bid in enumerate(bids)})
    assert [given[i] for i in range(len(bids))] == expected


@pytest.mark.parametrize(
    ("policy", "a", "b", "expected"),
    [
        *((policy, {"weight": 2}, {}, [8, 4]) for policy in ("default", "proportion", "hdrf")),
        *((policy, {"weight": 9, "maximum": cpus(3)}, {}, [3, 9]) for policy in POLICIES),
        *((policy, {}, {"priority": 1}, [0, 12]) for policy in CAPACITIES),
        *((policy, {"deserved": cpus(9)}, {"deserved": cpus(3)}, [9, 3]) for policy in CAPACITIES),
        *((policy, {"weight": 9}, {"guaranteed": cpus(5)}, [7, 5]) for policy in ("default", "proportion")),
        ("default", {"deserved": amounts(gpus=4)}, {}, [6, 6]),
    ],
)
def test_a_contended_cluster_is_divided_without_evictions(policy, a, b, expected):
    records = node("n", 12, gpus=4), queue("qa", **a), queue("qb", **b), *job("a", 12, "qa"), *job("b", 12, "qb")
    world = Cluster(*records, config=POLICIES[policy]).settle()
    assert (world.counts("a", "b"), world.evicted()) == (expected, [])


@pytest.mark.parametrize("policy", ["default", "proportion"])
def test_weights_apply_at_each_level_of_the_tree(policy):
    tree = queue("eng"), queue("x", "eng", weight=2), queue("y", "eng"), queue("z")
    jobs = [record for name in "xyz" for record in job(name, 12, name)]
    assert Cluster(node("n", 12), *tree, *jobs, config=POLICIES[policy]).settle().counts(*"xyz") == [4, 2, 6]


@pytest.mark.parametrize("queues", [("qa", "qb"), ("qa", "qa")], ids=["queues", "jobs"])
def test_dominant_resources_are_evened_out(queues):
    records = *job("a", 9, queues[0], cpu=1, memory=4), *job("b", 9, queues[1], cpu=3, memory=1)
    assert Cluster(node("n", 9, 18), queue("qa"), queue("qb"), *records).settle().counts("a", "b") == [3, 2]


def test_hierarchical_drf_is_not_misled_by_siblings_that_use_different_resources():
    queues = (
        queue("sci", hierarchy=levels("root/sci", 1)),
        queue("dev", hierarchy=levels("root/eng/dev", 1, 1)),
        queue("prod", hierarchy=levels("root/eng/prod", 1, 1)),
    )
    jobs = *job("sci", 10, "sci", memory=1), *job("dev", 10, "dev"), *job("prod", 10, "prod", cpu=0, memory=1)
    world = Cluster(node("n", 10, 10), *queues, *jobs, config=POLICIES["hdrf"]).settle()
    assert (world.counts("sci", "dev", "prod"), world.evicted()) == ([5, 5, 5], [])


def test_hierarchical_drf_reclaims_by_the_weights_where_branches_part():
    queues = queue("qa", hierarchy=levels("root/x/a", 1, 9)), queue("qb", hierarchy=levels("root/y/b", 3, 1))
    world = Cluster(node("n", 8), *queues, *job("a", 8, "qa"), config=POLICIES["hdrf"]).settle()
    assert world.then(*job("b", 8, "qb")).counts("a", "b") == [2, 6]


@pytest.mark.parametrize(
    ("policy", "a", "b", "expected"),
    [
        *((policy, {"deserved": cpus(4)}, {"deserved": cpus(4)}, [4, 4]) for policy in CAPACITIES),
        *((policy, {}, {"deserved": cpus(3)}, [5, 3]) for policy in CAPACITIES),
        *((policy, {}, {"guaranteed": cpus(3)}, [5, 3]) for policy in CAPACITIES),
        *((policy, {"deserved": cpus(6)}, {"deserved": cpus(6)}, [6, 2]) for policy in CAPACITIES),
        *((policy, {"guaranteed": cpus(7)}, {"deserved": cpus(4)}, [7, 1]) for policy in CAPACITIES),
        *((policy, {}, {"deserved": cpus(4), "maximum": cpus(2)}, [6, 2]) for policy in CAPACITIES),
        *((policy, {}, {"weight": 9}, [8, 0]) for policy in CAPACITIES),
        *((policy, {"reclaimable": False}, {"deserved": cpus(4)}, [8, 0]) for policy in POLICIES),
        ("default", {}, {"deserved": amounts(gpus=1)}, [8, 0]),
        ("proportion", {}, {"weight": 3}, [2, 6]),
        ("proportion", {"guaranteed": cpus(5)}, {"weight": 3}, [5, 3]),
    ],
)
def test_what_is_reclaimed(policy, a, b, expected):
    world = Cluster(node("n", 8), queue("qa", **a), queue("qb", **b), *job("a", 8, "qa"), config=POLICIES[policy])
    assert world.settle().counts("a") == [8]
    world.then(*job("b", 8, "qb")).wait_for(50)
    assert (world.counts("a", "b"), len(world.evicted())) == (expected, 8 - expected[0])


def test_plain_pods_give_way_to_a_configured_share():
    world = Cluster(node("n"), queue("q", deserved=cpus(1)), *pods("p-", 4)).settle()
    assert world.then(*job("b", 2, "q")).counts("p", "b") == [3, 1]


def test_a_gang_larger_than_its_share_reclaims_nothing():
    world = Cluster(node("n", 8), queue("qa"), queue("qb", deserved=cpus(4)), *job("a", 8, "qa")).settle()
    assert world.then(*gang("b", 5, queue="qb")).evicted() == []


@pytest.mark.parametrize(
    ("policy", "share", "expected"),
    [("default", "deserved", [0, 4]), ("capacity", "deserved", [8, 0]), ("default", "guaranteed", [8, 0])],
)
def test_a_gang_over_its_share_goes_whole_or_not_at_all(policy, share, expected):
    queues = queue("qa", **{share: cpus(4)}), queue("qb", deserved=cpus(4))
    world = Cluster(node("n", 8), *queues, *gang("a", 8, queue="qa"), config=POLICIES[policy]).settle()
    assert world.then(*gang("b", 4, queue="qb")).counts("a", "b") == expected


@pytest.mark.parametrize(("policy", "expected"), [("default", [4, 4]), ("capacity", [8, 0])])
def test_an_unused_guarantee_of_memory_shields_borrowed_cpus_only_if_strict(policy, expected):
    queues = queue("qa", guaranteed=amounts(4, 32)), queue("qb", deserved=cpus(4))
    world = Cluster(node("n", 8), *queues, *job("a", 8, "qa", memory=1), config=POLICIES[policy]).settle()
    assert world.then(*job("b", 8, "qb")).counts("a", "b") == expected


def test_a_parents_share_protects_its_children_from_outsiders_but_not_from_each_other():
    tree = queue("eng", deserved=cpus(4)), queue("x", "eng"), queue("y", "eng", deserved=cpus(2))
    others = queue("ops", deserved=cpus(8)), queue("misc")
    world = Cluster(node("n", 8), *tree, *others, *job("x", 4, "x"), *job("misc", 4, "misc")).settle()
    assert world.then(*job("ops", 8, "ops")).counts("x", "misc", "ops") == [4, 0, 4]
    assert world.then(*job("y", 8, "y")).counts("x", "y", "ops") == [2, 2, 4]


@pytest.mark.parametrize(
    ("config", "reclaimed"),
    [(None, 3), (conf(["capacity"]), 0), (conf(["{name: capacity, arguments: {ancestorReclaimLevel: 1}}"]), 3)],
)
def test_a_child_reclaims_with_its_parents_share(config, reclaimed):
    tree = queue("eng", deserved=cpus(3)), queue("x", "eng"), queue("misc")
    world = Cluster(node("n", 8), *tree, *job("misc", 8, "misc"), config=config).settle()
    assert world.then(*job("x", 8, "x")).counts("x") == [reclaimed]


def test_a_share_comes_back_from_a_sibling_when_the_parent_is_at_its_maximum():
    tree = queue("eng", maximum=cpus(4)), queue("x", "eng"), queue("y", "eng", deserved=cpus(2))
    world = Cluster(node("n", 16), *tree, *job("x", 8, "x")).settle()
    assert world.then(*job("y", 8, "y")).counts("x", "y") == [2, 2]


@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
def test_volcanos_guarantee_is_kept_idle_if_it_could_not_be_taken_back(plugin):
    queues = queue("qa"), queue("qb", guaranteed=cpus(3))
    world = Cluster(node("n", 8), *queues, *job("a", 8, "qa"), config=conf([plugin], actions="enqueue, allocate"))
    assert world.settle().counts("a") == [5] and world.wait("a-7").code is Code.GUARANTEED_ELSEWHERE
    world.change(QueueObject, "qb", spec=queue("qb", guaranteed=cpus(2)).spec)
    assert world.settle().counts("a") == [6]
    assert world.then(*job("b", 8, "qb")).counts("a", "b") == [6, 2]

    whole = Cluster(node("n", 8), *queues, *gang("a", 6, queue="qa"), config=conf([plugin])).settle()
    assert whole.counts("a") == [0]


def test_drf_preempts_an_equal_priority_only_where_configured_and_only_to_an_even_split():
    for config, expected in ((conf(["drf"]), [5, 4]), (None, [9, 0])):
        world = Cluster(node("n", 9), *job("a", 9), config=config).settle()
        assert world.then(*gang("b", 4)).counts("a", "b") == expected
    world = Cluster(node("n", 9), *job("a", 9), config=conf(["drf"])).settle()
    assert world.then(*gang("b", 5)).evicted() == []


def test_huge_amounts_do_not_overflow():
    queues = queue("qa", guaranteed={"memory": 2**80}), queue("qb", deserved={"memory": 2**80}, weight=2**31)
    records = node("n", 8, 8), *queues, *job("a", 8, "qa", memory=1), *job("b", 8, "qb", memory=1)
    for config in POLICIES.values():
        assert Cluster(*records, config=config).settle().model.nodes.total_used["memory"] == 8 * GIB


def test_a_queue_reclaims_as_soon_as_it_falls_below_its_share():
    queues = queue("qa"), queue("qb", deserved=cpus(2))
    world = Cluster(node("n", 6), *queues, *job("small", 1, "qb"), *job("a", 5, "qa")).settle()
    assert world.then(*job("b", 1, "qb", cpu=2)).counts("b") == [0]
    world.finish("small-0")
    assert world.settle().counts("a", "b") == [4, 1]


def test_a_queue_within_its_share_of_what_is_scarce_gives_nothing_back():
    share = amounts(2, memory=1)
    world = Cluster(node("n"), queue("qa", deserved=share), queue("qb", deserved=share), queue("qc"))
    world.then(*job("c", 2, "qc", created_at=0), *job("a", 2, "qa", memory=4))
    assert world.then(*job("b", 2, "qb")).counts("a", "b", "c") == [2, 2, 0]


def test_a_namespace_named_like_a_parent_queue_shares_with_its_children():
    records = queue("org", maximum=cpus(4)), queue("team", "org"), *job("a", 4, "team")
    world = Cluster(node("n", 8), *records, *pods("plain-", 4, namespace="org")).settle()
    assert world.counts("a", "plain") == [2, 2]


def test_by_default_a_queue_takes_its_share_back_before_it_evicts_its_own():
    shares = queue("qa", deserved=cpus(2)), queue("qb", deserved=cpus(2))
    world = Cluster(node("n"), HIGH, *shares, *job("a", 1, "qa"), *job("b", 3, "qb")).settle()
    assert world.then(*job("urgent", 1, "qa", priority_class="high")).counts("a", "b", "urgent") == [1, 2, 1]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("lost_by", "evicted"), [("b", 2), ("a", 0)], ids=["it may reclaim", "it is not over"])
def test_pods_on_a_deleted_node_are_no_part_of_a_share(policy, lost_by, evicted):
    queues = (queue(name, deserved=cpus(2)) for name in "abc")
    running = *job("x", 4 if evicted else 2, "a", node="n"), *job("lost", 4, lost_by, node="deleted")
    fixed = pods("fixed", 0 if evicted else 2, node="n", foreign=True)
    world = Cluster(node("n"), *queues, *running, *fixed, config=POLICIES[policy]).settle()
    halves = policy == "hdrf"  # It divides what the two queues can have, and reads no `deserved`.
    assert len(world.then(*job("y", 2, "b")).wait_for(20).evicted()) == max(evicted, halves)


def test_a_pod_on_a_deleted_node_that_begins_to_leave_is_taken_off_its_share_only_once():
    queues = (queue(name, deserved=cpus(2)) for name in "ab")
    running = *job("x", 2, "a", node="n"), *job("lost", 2, "a", node="deleted"), *job("y", 3, "b", node="n")
    world = Cluster(node("n", 5), *queues, *running, *job("old", 2, "b", cpu=0, node="n", gone_by=START + 900))
    assert not world.then(*job("z", 1, "a")).wait_for(20).evicted()
    world.remove("old-0", "old-1")
    for name in ("lost-0", "lost-1"):
        world.change(Pod, name, gone_by=START + 900)
    assert not world.wait_for(60).evicted()
