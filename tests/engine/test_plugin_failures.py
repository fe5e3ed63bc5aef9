"""Outside plugins: one that raises is named and stalls only the job at hand."""

import numpy as np
import pytest

from engine.world import World, config, gang, node, nodes, pod, pods, queue
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.engine.plugins.predicates import Predicates
from pgsched.integrations.plugins import registry
from pgsched.model.config import DEFAULT_ACTIONS, DEFAULT_TIERS, PluginConfig
from pgsched.model.constraints import Requirement
from pgsched.model.decisions import Allocation, TaskRow
from pgsched.model.history import Preemption
from pgsched.model.waits import Code


@pytest.fixture
def with_plugin(monkeypatch):
    def build(*records, actions=DEFAULT_ACTIONS, base=Plugin, **hooks):
        monkeypatch.setitem(registry().plugins, "outside", type("Outside", (base,), hooks))
        world = World(*records, config=config(actions=actions, tiers=(*DEFAULT_TIERS, (PluginConfig("outside"),))))
        world.failures = []
        return world

    return build


def raising_for_bad(answer=None):
    def hook(self, subject, *_):
        if "bad" in repr(subject):
            raise ValueError("it went wrong\x00")
        return answer

    return hook


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        ("advance", None), ("job_order", 0), ("job_valid", None), ("allocatable", None), ("job_ready", True),
        ("pre_predicate", None), ("predicate", ()), ("batch_node_order", None), ("best_node", None), ("promise", None),
    ],
)  # fmt: skip
def test_only_the_job_at_hand_waits(with_plugin, hook, answer):
    world = with_plugin(node("n"), node("m"), pod("bad"), pod("good"), **{hook: raising_for_bad(answer)}).wait_for(40)
    assert list(world.placements()) == ["good"]
    wait = world.wait("bad")
    assert (wait.code, wait.subject) == (Code.PLUGIN_FAILED, "outside") and "it went wrong" in wait.detail
    assert "\x00" not in wait.detail and {name for name, _ in world.failures} == {"outside"}


def test_a_gang_is_not_left_half_placed_and_goes_on_when_the_plugin_does(with_plugin):
    failing = {"g-2"}

    def predicate(self, task):
        assert task.uid not in failing
        return ()

    world = with_plugin(queue("default"), node("n"), *gang("g", 3), predicate=predicate).settle()
    assert not world.placements() and not world.model.root.allocated
    failing.clear()
    assert len(world.wait_for(20).placements()) == 3


def test_a_failure_in_the_search_for_victims_evicts_nobody(with_plugin):
    def spares(self, claim, victim):
        assert not claim.victims
        return False

    world = with_plugin(node("n"), *pods("low", 4, node="n"), pod("urgent", 2, priority=1), spares=spares).settle()
    assert not world.evicted() and world.wait("urgent").code is Code.PLUGIN_FAILED
    assert world.model.root.allocated["cpu"] == 4000


@pytest.mark.parametrize("hook", ["open", "close", "queue_order"])
def test_a_failure_that_is_no_one_jobs_stalls_none(with_plugin, hook):
    world = with_plugin(
        node("n"), pod("a", namespace="a"), pod("b", namespace="b"), **{hook: lambda self, *_: 1 / 0}
    ).settle()
    assert len(world.placements()) == 2 and world.failures[0][0] == "outside"


def test_a_plugin_that_cannot_be_built_holds_every_job(with_plugin):
    world = with_plugin(node("n"), pod("p"), __init__=lambda *_: 1 / 0).settle()
    assert (world.wait("p").code, world.wait("p").subject) == (Code.PLUGIN_FAILED, "outside")


@pytest.mark.parametrize("hook", ["node_order", "batch_node_order"])
@pytest.mark.parametrize("score", [np.nan, 1e308, -np.inf])
def test_no_score_puts_a_pod_on_a_full_node(with_plugin, hook, score):
    def scores(self, _, nodes):
        return np.full(nodes.size, score)

    world = with_plugin(node("full", 0), node("n"), node("m"), pod("p"), **{hook: scores}).settle()
    assert world.placements()["p"] in ("n", "m")


def test_shuffle_evicts_what_a_plugin_picks_unless_it_is_protected(with_plugin):
    residents = {"node": "n", "phase": "Running"}
    world = with_plugin(
        queue("default"), node("n", 9), pod("free", **residents), pod("system", critical=True, **residents),
        *gang("g", 3, min_member=2, **residents),
        actions=("allocate", "shuffle"), victim_tasks=lambda self, running: running,
    ).wait_for(30)  # fmt: skip
    assert world.evicted() == ["free", "g-0"]
    assert {(each.rule, each.preemptor_pod) for each in world.entries(Preemption)} == {("shuffle", None)}


def test_a_pod_that_goes_while_a_plugin_fails_leaves_no_rows(with_plugin):
    failing = []
    world = with_plugin(node("n"), *pods("p", 2, app="job"), advance=lambda *_: failing and 1 / 0).settle()
    failing.append(True)
    world.remove("p0")
    world.settle()
    assert world.failures and not world.get(TaskRow, "p0") and not world.get(Allocation, "p0")


def test_a_score_that_fails_when_room_is_freed_stalls_only_the_job_that_waits(with_plugin):
    def node_order(self, shape, nodes):
        assert shape.requests["cpu"] < 4000

    world = with_plugin(node("n"), pod("old", node="n"), pod("large", 4), node_order=node_order).settle()
    world.remove("old")
    assert world.settle().wait("large").code is Code.PLUGIN_FAILED


def add_request(self, shape, nodes):
    used = nodes.used("cpu")
    used += 1000 * shape.requests["cpu"]


def clear_mask(self, task, *arrays):
    arrays[-1][:] = False


def clear_scores(self, task, scores):
    scores[:] = -np.inf


@pytest.mark.parametrize(
    "hooks",
    [
        {"node_order": add_request}, {"batch_node_order": clear_mask}, {"node_map": clear_mask},
        {"node_map": lambda self, task, feasible: np.zeros(len(feasible)), "node_reduce": clear_mask},
        {"best_node": clear_scores},
    ],
)  # fmt: skip
def test_a_plugin_may_modify_the_arrays_that_it_is_handed(with_plugin, hooks):
    records = *nodes("n", 12, cpu=8), *(pod(f"p{i}", 1 + i // 8 / 10, created_at=i) for i in range(40))
    world = with_plugin(*records, **hooks).settle()
    assert not world.failures and world.model.all(Allocation) == World(*records).settle().model.all(Allocation)


@pytest.mark.parametrize(
    "array",
    [
        lambda nodes: nodes.used["cpu"], lambda nodes: nodes.allocatable["cpu"], lambda nodes: nodes.usable,
        lambda nodes: nodes.domains("zone")[0], lambda nodes: nodes.matching((Requirement("zone", "Exists"),)),
    ],
)  # fmt: skip
def test_a_plugin_that_writes_to_the_models_arrays_fails_by_name(with_plugin, array):
    world = with_plugin(node("n"), pod("p"), job_valid=lambda self, _: array(self.model.nodes).fill(0)).settle()
    assert world.wait("p").subject == "outside" and "read-only" in world.wait("p").detail


def test_a_subclass_of_a_built_in_plugin_is_asked_about_every_pod(with_plugin):
    def predicate(self, task):
        return [Ruling("not there", np.array(self.model.nodes.names) == "a")]

    world = with_plugin(node("a"), node("b"), pod("p"), base=Predicates, predicate=predicate).settle()
    assert world.placements() == {"p": "b"}


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        ("predicate", None), ("predicate", [Ruling("x", np.zeros(3, bool))]), ("job_valid", "no"), ("best_node", 99),
        ("node_order", [1, 2, 3]), ("batch_node_order", "high"), ("promise", 1), ("job_order", None),
    ],
)  # fmt: skip
def test_a_malformed_answer_fails_in_the_plugins_name(with_plugin, hook, answer):
    answers = iter([0, answer] if hook == "job_order" else [])
    world = with_plugin(node("n"), node("m"), *pods("p", 2), **{hook: lambda *_: next(answers, answer)}).settle()
    assert (world.wait("p1").code, world.wait("p1").subject) == (Code.PLUGIN_FAILED, "outside")
