import pytest

from engine.world import World, config, gang, node, nodes, pod
from pgsched.engine.placement.filters import selector_counts as census
from pgsched.engine.placement.filters import terms
from pgsched.model.config import PluginConfig
from pgsched.model.constraints import Constraints, HostPort, PodTerm
from pgsched.model.objects import Namespace
from pgsched.model.pods import Pod
from pgsched.model.taints import Taint, Toleration
from placement.rules import HOST, ZONE, causes, having, resident, ruled, spread, term, zoned

WEB = {"app": "web"}


def test_each_node_counts_under_the_first_filter_that_it_fails():
    fine = {"pool": "x", ZONE: "a"}
    world = World(
        node("cordoned", cordoned=True, taints=(Taint("k", "NoSchedule"),)),
        node("tainted", taints=(Taint("soft", "PreferNoSchedule"), Taint("k", "NoExecute", "v"))),
        node("elsewhere"),
        node("zoneless", labels={"pool": "x"}),
        *[node(name, labels=fine) for name in ("port", "disliked", "unfriendly")],
        resident("server", "port", ports=(HostPort(80, address="10.0.0.1"),)),
        resident("db", "disliked", {"app": "db"}),
        resident("loner", "unfriendly", apart=(term(**WEB),)),
        ruled(
            "p", WEB, node_terms=(having(pool="x"),), ports=(HostPort(80),), apart=(term(app="db"),),
            spreads=(spread(ZONE, WEB),),
        ),
    ).settle()  # fmt: skip
    codes = "cordoned", "node_affinity", "spread_label", "ports", "pod_anti_affinity", "existing_anti_affinity"
    assert causes(world, "p") == {("taint", "k: v"): 1} | {(code, ""): 1 for code in codes}


@pytest.mark.parametrize(
    ("operator", "bound", "tolerated"),
    [("Gt", "900", ["950"]), ("Lt", "900", ["-1", "800"]), ("Gt", "-2", ["-1", "800", "900", "950"]), ("Gt", "09", [])],
)
def test_a_toleration_compares_whole_numbers(operator, bound, tolerated):
    values = "-1", "800", "900", "950", "0999", "high", "9" * 19
    world = World(*[node(value, cpu=1, taints=(Taint("sla", "NoSchedule", value),)) for value in values])
    world.put(*[ruled(f"p{i}", tolerations=(Toleration("sla", "", bound, operator),)) for i in range(len(values))])
    assert sorted(world.settle().placements().values()) == tolerated


def test_a_pod_waits_for_a_node_that_declares_its_features():
    world = World(node("old", features=("A",)), ruled("p", node_features=("A", "B"))).settle()
    assert causes(world, "p") == {("node_feature", "B"): 1}
    world.put(node("upgraded", features=("A", "B")))
    assert world.settle().placements() == {"p": "upgraded"}


def test_a_taint_with_a_value_for_each_node_gives_a_short_message():
    world = World(*[node(f"n{i}", taints=(Taint("going", "NoSchedule", str(i)),)) for i in range(50)], pod("p"))
    found = causes(world.settle(), "p")
    assert len(found) == 9
    assert found["taint", "others"] == 42


@pytest.mark.parametrize(
    "tiers", [(), ((PluginConfig("predicates", {"predicate.TaintTolerationEnable": False}, off=("predicate",)),),)]
)
def test_no_configuration_turns_a_filter_off(tiers):
    world = World(node("n", taints=(Taint("k", "NoSchedule"),)), pod("p"), config=config(tiers=tiers)).settle()
    assert causes(world, "p") == {("taint", "k: "): 1}


def test_pods_of_one_batch_see_each_other():
    rules = {"apart": (term(**WEB),), "spreads": (spread(ZONE, WEB),)}
    world = World(*zoned(), node("a2", labels={ZONE: "a"}), node("a3", labels={ZONE: "a"}))
    world.put(*[ruled(f"p{i}", WEB, **rules) for i in range(6)])
    assert sorted(world.settle().placements().values()) == ["a0", "a1", "a2", "b0", "b1"]


def test_a_gang_that_wants_to_be_together_may_start_anywhere():
    together = Constraints(near=(term(ZONE, **WEB),))
    world = World(*zoned(), *gang("g", 6, labels=WEB, constraints=together)).settle()
    assert [name[0] for name in world.placements().values()] == ["a"] * 6


def test_a_namespace_label_lifts_anti_affinity():
    rivals = PodTerm(HOST, having(**WEB), (), having(team="red"))
    world = World(node("n"), Namespace("other", {"team": "red"}), resident("r", "n", WEB, namespace="other"))
    world.put(ruled("p", apart=(rivals,)))
    assert causes(world.settle(), "p") == {("pod_anti_affinity", ""): 1}
    world.put(Namespace("other", {"team": "blue"}))
    assert world.settle().placements("p") == {"p": "n"}


def test_only_a_pod_that_matters_wakes_one_that_waits():
    world = World(*zoned(), ruled("p", near=(term(ZONE, app="db"),))).settle()
    world.put(resident("cache", "a0", {"app": "cache"}))
    world.session.hooks.all["pre_predicate"].append((tried := []).append)
    world.settle()
    assert not tried
    world.put(resident("db", "b0", {"app": "db"}))
    assert world.settle().placements("p") == {"p": "b1"}


@pytest.mark.parametrize("rules", [{"ports": (HostPort(80),)}, {"apart": (term(**WEB),)}])
def test_preemption_evicts_the_pod_that_is_in_the_way(rules):
    world = World(node("n"), pod("bystander"), ruled("rival", WEB, **rules)).settle()
    world.put(pod("urgent", labels=WEB, priority=9, constraints=Constraints(**rules)))
    assert world.settle().evicted() == ["rival"]
    assert "urgent" in world.placements()


def test_a_placement_does_not_cost_as_much_as_there_are_selectors(monkeypatch):
    def matches_per_pod(jobs):
        calls = []
        for module in (census, terms):
            monkeypatch.setattr(module, "covers", lambda *given: calls.append(1) or covers(*given))
        world = World(*nodes("n", 10, cpu=100))
        for i in range(10 * jobs):
            labels = {"app": "train", "job": str(i % jobs)}
            world.put(ruled(f"p{i:04}", labels, apart=(term(**labels),), spreads=(spread(HOST, labels),)))
        assert len(world.settle().placements()) == 10 * jobs
        return len(calls) / (10 * jobs)

    covers = census.covers
    assert matches_per_pod(60) < 1.5 * matches_per_pod(5)


def test_counts_for_jobs_that_are_long_gone_are_dropped(monkeypatch):
    monkeypatch.setattr(census, "KEPT_COUNTS", 5)
    world = World(node("n"))
    for job in map(str, range(20)):
        world.put(ruled(job, {"job": job}, apart=(term(job=job),)))
        assert world.settle().get(Pod, job).node
        world.remove(job)
    assert len(world.model.index(census.SelectorCounts).counts) == 5


def test_a_count_over_many_nodes_survives_the_cluster_growing():
    world = World(*nodes("n", 70), *[ruled(f"p{i}", WEB, apart=(term(**WEB),)) for i in range(101)]).settle()
    world.put(*nodes("m", 30))
    placed = world.settle().placements()
    assert len(placed) == len(set(placed.values())) == 100
