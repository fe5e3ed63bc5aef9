"""The rule by which each extension point combines the plugins' answers."""

from types import SimpleNamespace

import numpy as np
import pytest

from engine.world import START, World, gang, node, pod, pods, queue
from pgsched.engine.framework.hooks import Hooks, Loaded
from pgsched.engine.plugin import PREEMPT, RECLAIM, Plugin, PreemptionRequest, Ruling, Vote
from pgsched.model.decisions import Promise, VolumePromise
from pgsched.model.waits import Code, Wait

PERMIT, ABSTAIN, REJECT = Vote.PERMIT, Vote.ABSTAIN, Vote.REJECT
FIRST, SECOND = Wait(Code.PLUGIN_REFUSED, "first"), Wait(Code.PLUGIN_REFUSED, "second")


def plugin(name="p", off=(), always=False, **hooks):
    """Each hook is a function of its arguments, or the answer itself."""
    methods = {
        hook: lambda _, *arguments, given=given: given(*arguments) if callable(given) else given
        for hook, given in hooks.items()
    }
    kind = type(name, (Plugin,), {"ALWAYS": always, **methods})
    return Loaded(name, kind(SimpleNamespace(model=None), {}), frozenset(off))


def answering(hook, tiers):
    return Hooks([[plugin(**{hook: answer}) for answer in tier] for tier in tiers])


@pytest.fixture(scope="module")
def world():
    """Apps a, b and c, each in the queue of its name. c is the oldest."""
    records = [pod("a", namespace="a"), pod("b", namespace="b"), pod("c", namespace="c", created_at=START - 1)]
    return World(*records).settle()


def ranks(**rank):
    return lambda thing: rank.get(
        str(getattr(thing, "path", getattr(thing, "key", getattr(thing, "uid", thing))))[-1], 0
    )


@pytest.mark.parametrize(
    ("hook", "combined", "things", "unranked"),
    [
        ("job_order", "job_key", lambda model: model.apps.values(), "cab"),
        ("queue_order", "queue_key", lambda model: model.root.children.values(), "abc"),
        ("task_order", "task_key", lambda model: model.tasks.values(), "cab"),
        ("cluster_order", "cluster_key", lambda _: "bca", "abc"),
    ],
)
def test_the_first_plugin_to_tell_two_apart_orders_them(world, hook, combined, things, unranked):
    def order(*tiers):
        ordered = sorted(things(world.model), key=getattr(Hooks(tiers), combined))
        return "".join("abc"[ranks(a=0, b=1, c=2)(thing)] for thing in ordered)

    first, second = {hook: ranks(b=-1)}, {hook: ranks(a=0, b=9, c=1)}
    assert order() == unranked
    assert order([plugin(**first)], [plugin(**second)]) == "bac"
    assert order([plugin(**second), plugin(**first)]) == "acb"
    assert order([plugin(**second, off=[hook])]) == unranked


def test_a_groups_tasks_go_by_their_index():
    world = World(queue("default"), *gang("big-job", 12)).settle()
    ordered = sorted(world.model.tasks.values(), key=Hooks().task_key)
    assert [task.uid for task in ordered] == [f"big-job-{i}" for i in range(12)]


def test_victims_go_in_the_reverse_of_job_and_task_order_unless_a_plugin_says():
    world = World(
        node("n", cpu=9), *pods("old", 2, app="old", created_at=START - 1), *pods("new", 2, app="new")
    ).settle()

    def order(hooks):
        return [task.uid for task in hooks.victims_in_order(world.model.tasks.values(), lambda _: 0)]

    assert order(Hooks()) == ["new1", "new0", "old1", "old0"]
    assert order(answering("victim_order", [[lambda task: task.uid != "old0"]])) == ["old0", "new1", "new0", "old1"]


@pytest.mark.parametrize(("rule", "hook"), [(PREEMPT, "preemptable"), (RECLAIM, "reclaimable")])
@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ([], ""),
        ([[None]], ""),
        ([["ab", "bc"]], "b"),
        ([["ab", None, "abc"]], "ab"),
        ([["ab"], ["c"]], "ab"),
        ([[None], ["c"]], "c"),
        ([["a", "b", "c"], ["bc"]], "bc"),
        ([["", "abc"]], ""),
        ([["az"]], "a"),
    ],
)
def test_nominations_intersect_within_a_tier_and_the_first_tier_with_any_wins(rule, hook, tiers, expected):
    assert "".join(answering(hook, tiers).nominees(PreemptionRequest(rule, None, (), {}), "abc")) == expected


@pytest.mark.parametrize(
    ("tiers", "expected"), [([], ""), ([["a", "c"], ["b"]], "ac"), ([["", ""], ["b"]], "b"), ([["a", "a"]], "a")]
)
def test_victim_tasks_unite_within_a_tier(tiers, expected):
    assert "".join(answering("victim_tasks", tiers).victim_tasks("abc")) == expected


@pytest.mark.parametrize(
    ("hook", "tiers", "expected"),
    [
        ("overused", [], False),
        ("overused", [[False], [True]], True),
        ("overused", [[False, False]], False),
        ("preemptive", [], True),
        ("preemptive", [[True], [False]], False),
        ("preemptive", [[True, True]], True),
        ("job_starving", [], False),
        ("job_starving", [[True, False], [True]], False),
        ("job_starving", [[True, True], [False]], True),
        ("job_starving", [[None], [True]], True),
        ("job_starving", [[None, True]], True),
        ("job_valid", [], None),
        ("job_valid", [[None], [FIRST, SECOND]], FIRST),
        ("pre_predicate", [], None),
        ("pre_predicate", [[None, SECOND], [FIRST]], SECOND),
        ("bind_ready", [[None], [FIRST]], FIRST),
        ("target_job", [], None),
        ("target_job", [["one"], ["other"]], "one"),
        ("target_job", [[None], ["other"]], None),
    ],
)
def test_answers_about_one_thing(hook, tiers, expected):
    assert getattr(answering(hook, tiers), hook)(object()) == expected


@pytest.mark.parametrize(("tiers", "expected"), [([], None), ([[None], [None]], None), ([[None], [FIRST]], FIRST)])
@pytest.mark.parametrize("hook", ["allocatable", "job_acceptable"])
def test_any_limit_in_any_tier_holds(hook, tiers, expected):
    assert getattr(answering(hook, tiers), hook)(None, None) == expected


@pytest.mark.parametrize(("tiers", "ready"), [([], True), ([[True], [True]], True), ([[True], [False]], False)])
def test_a_job_is_ready_if_all_agree(tiers, ready):
    assert (answering("job_ready", tiers).job_unready(None) is None) == ready


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ([], True),
        ([[ABSTAIN]], True),
        ([[PERMIT, REJECT]], False),
        ([[REJECT], [PERMIT]], False),
        ([[PERMIT, ABSTAIN], [REJECT]], True),
        ([[ABSTAIN], [REJECT]], False),
    ],
)
def test_a_tier_that_permits_without_a_rejection_decides(tiers, expected):
    assert answering("job_pipelined", tiers).job_pipelined(None) == expected
    assert (answering("job_enqueueable", tiers).job_enqueueable(None) is None) == expected


def test_a_rejection_can_say_why():
    assert answering("job_enqueueable", [[PERMIT, FIRST]]).job_enqueueable(None) == FIRST


@pytest.mark.parametrize("hook", ["job_enqueued", "reserved_nodes"])
def test_every_plugin_is_notified(hook):
    told = []
    Hooks([[plugin(**{hook: lambda n=n: told.append(n)}, off=[hook] * (n == 1))] for n in range(3)]).notify(hook)
    assert told == [0, 2]


@pytest.mark.parametrize("hook", ["predicate", "fixed_predicate"])
def test_rulings_of_all_tiers_count_and_share_one_flag(hook):
    one, other = Ruling("one", None), Ruling("other", None)
    assert getattr(answering(hook, [[[one]], [[], [other]]]), hook)(None) == [one, other]
    assert getattr(Hooks([[plugin(**{hook: [one]}, off=["predicate"])]]), hook)(None) == []


def test_scores_add_up_over_all_tiers():
    tiers = [[np.array([1.0, 2.0]), None], [np.array([10.0, 0.0])]]
    assert answering("node_order", tiers).node_order(None, SimpleNamespace(size=2)).tolist() == [11, 2]
    assert sum(answering("batch_node_order", tiers).batch_node_order(None, None)).tolist() == [11, 2]


def test_mapped_scores_are_floored_then_reduced_and_dropped_without_a_reducer():
    raw = np.array([1.9, 2.5])
    hooks = Hooks([[plugin(node_map=raw, node_reduce=lambda _, mapped, __: mapped * 10), plugin(node_map=raw)]])
    assert [scores.tolist() for scores in hooks.batch_node_order(None, None)] == [[10, 20]]


@pytest.mark.parametrize(
    ("tiers", "expected"), [([], None), ([[None], [0, 1]], (0, "p")), ([[2]], None), ([[None]], None)]
)
def test_the_first_plugin_to_pick_a_usable_node_wins(tiers, expected):
    assert answering("best_node", tiers).best_node(None, np.array([1, 5, -np.inf])) == expected


def test_promises_merge():
    volume = VolumePromise("claim")
    hooks = answering("promise", [[Promise((volume,)), None], [Promise(cpus=(1,))]])
    assert hooks.promise(None, 0) == Promise((volume,), (1,))


@pytest.mark.parametrize(
    ("tiers", "expected"), [([], ABSTAIN), ([[ABSTAIN], [PERMIT]], PERMIT), ([[PERMIT], [ABSTAIN], [REJECT]], REJECT)]
)
def test_one_rejection_in_any_tier_closes_a_queue_to_a_claim(tiers, expected):
    assert answering("gives_way", tiers).gives_way(PreemptionRequest(RECLAIM, None, (), {}), None) == expected


def test_a_veto_follows_its_flag_unless_its_plugin_always_runs():
    plain, always = (plugin(spares=True, off=["preemptable"], always=always) for always in (False, True))
    hooks = Hooks([[plain], [always]])
    assert hooks.guards("spares", PREEMPT) == [always.plugin]
    assert hooks.guards("spares", RECLAIM) == [plain.plugin, always.plugin]
