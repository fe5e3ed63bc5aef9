"""What a configuration asks for does happen, and nothing is evicted that Volcano would have left alone."""

import pytest

from engine.volcano.builders import HIGH, Cluster, conf, declared, job, podless
from engine.world import amounts, gang, group, members, node, nodes, pods, queue
from pgsched.model.history import Preemption

USUAL = "priority", "gang", "conformance"
NO_PREEMPT_VOTE = "priority", "{name: gang, enablePreemptable: false}", "conformance"
NO_RECLAIM_VOTE = "priority", "{name: gang, enableReclaimable: false}", "conformance"
HALF = amounts(4)


def configured(actions, first=USUAL, second=("capacity",), no_bundles=""):
    more = f"configurations: [{{name: {no_bundles}, arguments: {{allowWholeBundle: false, maxDomains: 4}}}}]"
    return conf(second, actions=f"enqueue, allocate, {actions}", first=first, more=more if no_bundles else "")


def contest(config, rule, running, size=1):
    """Queue qa has filled the cluster. A gang then comes that outranks it, or is owed half of the cluster."""
    shares = queue("qa", deserved=amounts(2)), queue("qb", deserved=HALF)
    world = Cluster(*nodes("n", 2), HIGH, *shares, *running, config=config).settle()
    fields = {"queue": "qa", "priority_class": "high"} if rule == "preempt" else {"queue": "qb"}
    return world.then(*gang("new", size, 4 // size, **fields)).wait_for(40)


WHOLE_GANGS = {
    "the gang plugin's vote": (configured("preempt, reclaim"), ()),
    "gangpreempt": (configured("gangpreempt, reclaim"), ("preempt",)),
    "gangreclaim": (configured("preempt, gangreclaim"), ("reclaim",)),
    "gangreclaim by weight": (configured("gangreclaim", second=["proportion"]), ("reclaim",)),
    "both": (configured("gangpreempt, gangreclaim"), ("preempt", "reclaim")),
    "beside the plain actions": (configured("preempt, reclaim, gangpreempt, gangreclaim"), ("preempt", "reclaim")),
    "no bundles to preempt": (configured("gangpreempt, gangreclaim", no_bundles="gangpreempt"), ("reclaim",)),
    "no bundles to reclaim": (configured("gangpreempt, gangreclaim", no_bundles="gangreclaim"), ("preempt",)),
    "no bundles, whatever the flag": (configured("gangpreempt", NO_PREEMPT_VOTE, no_bundles="gangpreempt"), ()),
    "no bundles and no gang plugin": (configured("gangpreempt", ["priority"], no_bundles="gangpreempt"), ()),
    "no bundles, but preempt breaks gangs": (
        configured("preempt, gangpreempt", NO_PREEMPT_VOTE, no_bundles="gangpreempt"),
        ("preempt",),
    ),
    "no vote on preempting": (configured("preempt, reclaim", NO_PREEMPT_VOTE), ("preempt",)),
    "no vote on reclaiming": (configured("preempt, reclaim", NO_RECLAIM_VOTE), ("reclaim",)),
    "no vote, by weight": (configured("reclaim", NO_RECLAIM_VOTE, ["proportion"]), ("reclaim",)),
    "a vote behind the tier that decides": (
        configured("preempt, reclaim", ["priority", "conformance"], ["gang", "capacity"]),
        ("preempt", "reclaim"),
    ),
    "a vote behind a tier that only preempt asks": (
        configured("preempt, reclaim", ["priority"], ["gang", "capacity"]),
        ("preempt",),
    ),
}


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
@pytest.mark.parametrize("name", WHOLE_GANGS)
def test_which_actions_take_a_gang_of_two_for_one_pod(name, rule):
    config, taking = WHOLE_GANGS[name]
    world = contest(config, rule, gang("old", 2, 4, queue="qa"))
    assert world.counts("old", "new") == ([0, 1] if rule in taking else [2, 0])
    assert all(each.whole_gang and each.rule == rule for each in world.entries(Preemption))


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
@pytest.mark.parametrize("no_bundles", [False, True])
def test_the_gang_actions_take_surplus_first(rule, no_bundles):
    config = configured(f"gang{rule}", no_bundles=f"gang{rule}" * no_bundles)
    assert contest(config, rule, gang("old", 8, min_member=4, queue="qa"), size=4).counts("old", "new") == [4, 4]


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
@pytest.mark.parametrize(("minimum", "expected"), [(1, [1, 0]), (3, [0, 1])], ids=["intact", "broken"])
def test_without_bundles_only_a_gang_that_is_already_broken_goes(rule, minimum, expected):
    running = group("old", minimum, "qa"), *members("old", 1, 4, node="n0"), *pods("x", 4, node="n1", foreign=True)
    world = contest(configured(f"gang{rule}", no_bundles=f"gang{rule}"), rule, running)
    assert world.counts("old", "new") == expected


@pytest.mark.parametrize(("action", "expected"), [("preempt", [4, 4]), ("gangpreempt", [8, 0])])
def test_gangpreempt_spares_an_equal_priority_that_drf_would_offer(action, expected):
    world = Cluster(node("n", 8), *job("a", 8), config=configured(action, second=["drf"])).settle()
    assert world.then(*gang("b", 4)).counts("a", "b") == expected


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
def test_no_gang_goes_whole_for_an_equal(action):
    world = Cluster(node("n"), *gang("a", 4), config=configured(action, ["conformance"], ["gang"])).settle()
    assert world.then(*gang("b", 4)).evicted() == []


@pytest.mark.parametrize(("action", "expected"), [("reclaim", [4, 4]), ("gangreclaim", [7, 1])])
def test_gangreclaim_serves_only_a_gangs_minimum(action, expected):
    records = node("n", 8), queue("qa"), queue("qb", deserved=HALF), *job("a", 8, "qa")
    assert Cluster(*records, config=configured(action)).settle().then(*job("b", 8, "qb")).counts("a", "b") == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (configured("reclaim"), [1, 1]),
        (configured("reclaim", second=["proportion"]), [1, 1]),
        (configured("reclaim", second=["{name: drf, enableHierarchy: true}"]), [1, 1]),
        (configured("reclaim", [*USUAL, "capacity"], ["drf"]), [2, 0]),
    ],
    ids=["capacity", "proportion", "hdrf", "one tier"],
)
def test_shares_in_a_later_tier_reclaim_a_job_of_one_pod(config, expected):
    running = *gang("old-a", 1, 4, queue="qa"), *gang("old-b", 1, 4, queue="qa")
    assert contest(config, "reclaim", running).counts("old", "new") == expected


def test_shares_in_a_later_tier_leave_an_elastic_gang_its_minimum():
    world = contest(configured("reclaim"), "reclaim", gang("old", 8, min_member=6, queue="qa"))
    assert world.counts("old", "new") == [8, 0]


@pytest.mark.parametrize("action", ["reclaim", "gangreclaim"])
@pytest.mark.parametrize(("plugin", "expected"), [("gang", [3, 1]), ("{name: gang, enableJobStarving: false}", [0, 4])])
def test_a_job_is_ended_for_a_pod_beyond_a_minimum_only_if_that_counts_as_starving(action, plugin, expected):
    singles = [record for i in range(4) for record in gang(f"old-{i}", 1, queue="qa")]
    config = configured(action, ["priority", plugin])
    world = Cluster(node("n"), queue("qa"), queue("qb", deserved=HALF), *singles, config=config).settle()
    assert world.then(*job("new", 4, "qb")).counts("old", "new") == expected


@pytest.mark.parametrize(
    "config",
    [
        configured("reclaim", second=["drf"]),
        configured("gangreclaim", second=["drf"]),
        configured("reclaim", NO_RECLAIM_VOTE, ["drf"]),
        configured("reclaim", second=["{name: proportion, enableReclaimable: false}"]),
    ],
)
@pytest.mark.parametrize(("minimum", "expected"), [(1, [6, 2]), (8, [8, 0])])
def test_where_no_share_judges_the_victims_a_minimum_takes_surplus(config, minimum, expected):
    records = node("n", 8), queue("qa"), queue("qb"), *gang("a", 8, min_member=minimum, queue="qa")
    world = Cluster(*records, config=config).settle()
    assert world.then(*gang("b", 4, min_member=2, queue="qb")).counts("a", "b") == expected


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
@pytest.mark.parametrize(
    "actions", ["enqueue, reclaim, allocate, backfill, preempt", "preempt, reclaim, allocate, enqueue"]
)
def test_actions_evict_wherever_they_are_listed(actions, rule):
    world = contest(conf(["capacity"], actions=actions), rule, job("old", 8, "qa"), size=4)
    assert world.counts("old", "new") == [4, 4]


@pytest.mark.parametrize("config", [None, conf(["capacity"])])
@pytest.mark.parametrize(("cpus", "expected"), [(32, [2, 2]), (8, [4, 0])], ids=["plentiful", "scarce too"])
def test_a_queue_that_is_over_its_share_of_cpus_reclaims_its_gpus(config, cpus, expected):
    shares = (queue(name, deserved=amounts(2, gpus=2)) for name in ("qa", "qb"))
    world = Cluster(node("n", cpus, gpus=4), *shares, *job("a", 4, "qa", cpu=2, gpus=1), config=config).settle()
    assert world.then(*gang("b", 2, 3, queue="qb", gpus=1)).counts("a", "b") == expected


@pytest.mark.parametrize(
    ("level", "org", "expected"),
    [(0, "deserved", [2, 2]), (1, "deserved", [4, 0]), (0, "guaranteed", [4, 0])],
)
def test_an_ancestors_share_shields_only_as_far_up_as_shares_reclaim(level, org, expected):
    config = conf([f"{{name: capacity, arguments: {{ancestorReclaimLevel: {level}}}}}"])
    tree = queue("org", **{org: HALF}), queue("qa", "org", deserved=amounts(2)), queue("qb", deserved=amounts(2))
    world = Cluster(node("n"), *tree, *job("a", 4, "qa"), config=config).settle()
    assert world.then(*gang("b", 2, queue="qb")).counts("a", "b") == expected


@pytest.mark.parametrize("action", ["reclaim", "gangreclaim"])
def test_a_gang_stays_if_its_going_would_break_a_guarantee(action):
    shares = queue("qa", guaranteed=amounts(2)), queue("qb", deserved=HALF)
    world = Cluster(node("n", 8), *shares, *gang("a", 8, queue="qa"), config=configured(action, NO_RECLAIM_VOTE))
    assert world.settle().then(*gang("b", 1, queue="qb")).counts("a", "b") == [8, 0]


@pytest.mark.parametrize(
    ("plugin", "phase"), [("{name: capacity, enableHierarchy: true}", "Inqueue"), ("capacity", "Pending")]
)
def test_a_tree_of_queues_admits_a_group_for_which_the_cluster_has_yet_to_grow(plugin, phase):
    records = node("n"), queue("team", maximum=amounts(gpus=8)), podless("a", 0, "team", gpus=8)
    world = Cluster(*records, config=conf([plugin])).settle()
    assert world.then(podless("b", 0, "team", gpus=1)).phases("a", "b") == [phase, "Pending"]


@pytest.mark.parametrize("config", [None, conf(["overcommit", "proportion"]), conf(["capacity"])])
@pytest.mark.parametrize("maximum", [{}, HALF])
def test_members_that_have_succeeded_book_nothing(config, maximum):
    world = Cluster(node("n"), queue("team", maximum=maximum), *declared("a", 4, "team"), config=config).settle()
    assert world.then(podless("b", 3, "team")).phases("b") == ["Pending"]
    world.finish("a-0", "a-1", "a-2")
    assert world.settle().phases("b") == ["Inqueue"]


def test_a_queue_that_borrowed_idle_room_does_not_starve_a_gang_within_its_share():
    """Volcano holds the borrower at its share, so the room that its jobs free adds up."""
    config = conf(["proportion"], actions="enqueue, allocate, backfill")
    world = Cluster(node("n", 8), queue("qa"), queue("qb"), *job("a", 24, "qa"), config=config).settle()
    world.then(*gang("b", 4, queue="qb")).wait_for(90)
    for _ in range(4):
        world.finish(min(world.placements("a-")))
        world.wait_for(10)
    assert world.counts("a", "b") == [4, 4]


LIMITS = {
    "minMember without the gang plugin": (
        configured("backfill", ["priority"]),
        job("old", 2),
        gang("new", 3),
    ),
    "capability without a share plugin": (
        configured("backfill", second=["drf"]),
        [queue("qa", maximum=amounts(1))],
        gang("new", 2, queue="qa"),
    ),
    "a share behind a tier that offers victims": (
        configured("reclaim"),
        [queue("qa", deserved=HALF), queue("qb", deserved=HALF), *job("old", 4, "qa")],
        gang("new", 1, queue="qb"),
    ),
    "a priority that drf would overrule": (
        configured("preempt", second=["drf"]),
        job("old", 4, priority_class="high"),
        gang("new", 1),
    ),
    "a cooldown under a gang action": (
        configured("gangpreempt", second=["cdp"]),
        gang("old", 4, member={"cooldown_s": 600}),
        gang("new", 1, priority_class="high"),
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_job_waits_that_volcano_starts_by_breaking_a_limit(name):
    config, running, new = LIMITS[name]
    world = Cluster(node("n"), HIGH, *running, config=config).settle().then(*new).wait_for(40)
    assert (world.counts("new"), world.evicted()) == ([0], [])
