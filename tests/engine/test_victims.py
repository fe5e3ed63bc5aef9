"""Which victims are chosen, where several sets would do. tests/exhaustive compares many more with all the others."""

import pytest

from engine.world import GPU, START, World, gang, group, members, node, nodes, pod, queue
from pgsched.engine.plugin import PREEMPT, PreemptionRequest
from pgsched.engine.preemption.candidates import VictimCandidates
from pgsched.engine.preemption.cost import EvictionCost
from pgsched.engine.preemption.plans import EvictionPlan, Premise
from pgsched.engine.preemption.refinement import refine
from pgsched.model.constraints import Constraints, PodTerm
from pgsched.model.objects import DisruptionBudget, PriorityClass
from pgsched.model.workload import Topology
from placement.rules import HOST, RACK, having, term

HIGH = PriorityClass("high", 100)


def job(name, gpus, *hosts, **fields):
    """A running gang with a member on each of these nodes."""
    pods = [each for i, host in enumerate(hosts) for each in members(name, 1, gpus=gpus, first=i, node=host)]
    return [group(name, **{"min_member": len(hosts), **fields}), *pods]


def evicted_jobs(*records, cluster=None):
    world = World(HIGH, PriorityClass("mid", 5), *(cluster or nodes("n", 3, cpu=64, gpus=8)), *records).settle()
    assert world.app("g").lacks_room() is None
    return sorted({name.split("-")[0] for name in world.evicted()})


def urgent(size, gpus, **fields):
    return gang("g", size, gpus=gpus, priority_class="high", **fields)


FULL = job("other", 8, "n2", priority_class="high")


@pytest.mark.parametrize(
    ("residents", "asked", "victims"),
    [
        pytest.param(
            [*job("a", 2, "n0"), *job("b", 6, "n0"), *job("c", 8, "n1")], (1, 2), "a", id="the small job is enough"
        ),
        pytest.param(
            [*job("a", 2, "n0", priority_class="mid"), *job("b", 6, "n0"), *job("c", 8, "n1")], (1, 2), "b",
            id="priority comes before size",
        ),
        pytest.param(
            [*job("a", 1, "n0"), *job("b", 1, "n0"), *job("c", 6, "n0"), *job("d", 8, "n1")], (1, 2), "ab",
            id="two small jobs rather than one large",
        ),
        pytest.param(
            [*job("a", 4, "n0", "n1"), *job("b", 4, "n0"), *job("c", 4, "n1")], (2, 4), "a",
            id="a gang's room counts on all its nodes",
        ),
        pytest.param(
            [*job("a", 4, "n0", "n1"), *job("b", 4, "n0"), *job("c", 4, "n1")], (1, 4), "c",
            id="but not when one pod needs only one",
        ),
    ],
)  # fmt: skip
def test_the_least_work_is_destroyed(residents, asked, victims):
    assert evicted_jobs(*residents, *FULL, *urgent(*asked)) == list(victims)


def test_two_gangs_each_lose_their_surplus_rather_than_one_its_all():
    residents = *job("a", 2, "n0", "n0", min_member=1), *job("b", 2, "n0", "n0", "n1", "n1", min_member=3)
    world = World(HIGH, node("n0", gpus=8), node("n1", gpus=4), *residents, *urgent(1, 4)).settle()
    assert world.evicted() == ["a-1", "b-1"]


def test_under_a_maximum_too_the_small_job_is_enough():
    residents = *job("a", 1, "n0", queue="team"), *job("b", 7, "n1", queue="team")
    assert evicted_jobs(queue("team", maximum={GPU: 8}), *residents, *urgent(1, 1, queue="team")) == ["a"]


def test_a_gang_that_stays_broken_gives_way_before_a_smaller_job_of_a_lower_priority():
    residents = *job("broken", 8, "n0", "n1", priority_class="mid"), *job("small", 1, "n2"), *job("rest", 7, "n2")
    world = World(HIGH, PriorityClass("mid", 5), *nodes("n", 3, gpus=8), *residents).settle()
    world.remove("broken-1")
    world.put(pod("foreign", gpus=8, node="n1", foreign=True))
    world.wait_for(600).put(*urgent(1, 1))
    assert world.settle().evicted() == ["broken-0"]


@pytest.mark.parametrize("sizes", [(2, 1, 1), (1, 2, 1), (1, 1, 2)])
def test_an_elastic_gang_preempts_for_its_small_members_in_any_order(sizes):
    its = [each for i, gpus in enumerate(sizes) for each in members("g", 1, gpus=gpus, first=i)]
    assert evicted_jobs(*job("a", 2, "n0"), group("g", 2, priority_class="high"), *its, cluster=[node("n0", gpus=2)])


def test_victims_are_taken_in_the_rack_that_holds_the_leader_and_its_worker():
    racks = [node(name, gpus=8, labels={RACK: name[0]}) for name in ("a0", "b0", "b1")]
    leader = members("g", 1, gpus=8, labels={"role": "leader"})
    worker = members("g", 1, gpus=8, first=1, constraints=Constraints(near=(term(RACK, role="leader"),)))
    residents = *job("a", 1, "a0"), *job("b", 8, "b0"), *job("c", 8, "b1")
    assert evicted_jobs(*residents, group("g", 2, priority_class="high"), *leader, *worker, cluster=racks) == ["b", "c"]


@pytest.mark.parametrize("victim_comes_later", [False, True])
@pytest.mark.parametrize(
    ("repelled", "welcome"),
    [
        ({"labels": {"noisy": "yes"}}, {}),
        ({"labels": {"noisy": "yes"}, "app": "job"}, {"app": "job"}),
        ({"labels": {"noisy": "yes"}, "namespace": "loud"}, {"labels": {"noisy": "yes"}}),
    ],
    ids=["labels", "labels within an app", "namespaces"],
)
def test_a_pod_preempts_although_an_equal_one_is_repelled(repelled, welcome, victim_comes_later):
    shy = Constraints(apart=(PodTerm(HOST, having(noisy="yes"), (repelled.get("namespace", "default"),)),))
    shared = {"member": {"dialect": "volcano", "queue": "default"}}
    world = World(queue("default"), node("n0"), pod("shy", node="n0", foreign=True, constraints=shy))
    world.put(pod("peer", 2, node="n0", foreign=True), pod("low", node="n0", **shared))
    if not victim_comes_later:
        world.finish("peer")
    world.put(pod("a", 3, priority=9, **shared, **repelled))
    world.put(pod("b", 3, priority=9, created_at=START + 1, **shared, **welcome))
    world.wait_for(10).finish("peer")
    assert sorted(world.wait_for(10).placements()) == ["b", "shy"]


def guarded(name, gpus, host, **fields):
    return [group(name, **fields), *members(name, 1, gpus=gpus, node=host, labels={"guarded": "yes"})]


ONE_DISRUPTION = DisruptionBudget("default/b", "default", having(guarded="yes"), 1)


def test_a_disruption_budget_is_spent_on_the_pod_that_makes_enough_room():
    cheap = *guarded("a", 2, "n0"), *guarded("b", 2, "n0")
    dear = *guarded("c", 3, "n0", priority_class="mid"), *job("d", 1, "n0", priority_class="mid")
    assert evicted_jobs(ONE_DISRUPTION, *cheap, *dear, *urgent(1, 4), cluster=[node("n0", 9, gpus=8)]) == ["c", "d"]


def test_a_disruption_budget_is_spent_on_the_node_that_holds_the_whole_gang():
    residents = *guarded("a", 4, "n0"), *guarded("c", 8, "n1", priority_class="mid")
    cluster = node("n0", gpus=4), node("n1", gpus=8)
    assert evicted_jobs(ONE_DISRUPTION, *residents, *urgent(2, 4), cluster=cluster) == ["c"]


@pytest.mark.parametrize("others", [guarded, lambda *where: job(*where, priority_class="mid")])
def test_the_last_of_many_racks_is_taken_if_the_others_are_guarded_or_dearer(others):
    cluster = [node(f"n{i:02}{side}", gpus=8, labels={RACK: f"r{i:02}"}) for i in range(20) for side in "ab"]
    residents = [each for host in cluster[:-2] for each in others(f"v{host.key}", 8, host.key)]
    residents += [*job("x", 8, "n19a"), *job("y", 8, "n19b")]
    in_one_rack = urgent(2, 8, member={"topology": Topology(RACK, required=True)})
    assert evicted_jobs(ONE_DISRUPTION, *residents, *in_one_rack, cluster=cluster) == ["x", "y"]


@pytest.mark.parametrize("repeller", ["v", "g"])
def test_a_member_on_a_free_node_waits_for_the_victim_that_anti_affinity_keeps_it_from(repeller):
    def traits(name, other):
        return {
            "labels": {"job": name},
            "constraints": Constraints(apart=(term(RACK, job=other),) * (name == repeller)),
        }

    rack = node("n0", gpus=8, labels={RACK: "a"}), node("n1", gpus=4, labels={RACK: "a"})
    world = World(HIGH, *rack, *gang("v", 1, gpus=8, **traits("v", "g"))).settle()
    world.graceful = True
    world.put(group("g", 2, priority_class="high"), *members("g", 1, gpus=8, **traits("g", "v")))
    world.put(*members("g", 1, gpus=4, first=1, **traits("g", "v")))
    world.settle().put(pod("filler", gpus=4, namespace="other"))
    world.wait_for(20).reap()
    assert sorted(world.settle().placements()) == ["g-0", "g-1"]


def test_a_gang_whose_member_succeeded_and_was_deleted_is_not_taken_for_broken():
    world = World(HIGH, PriorityClass("mid", 5), *nodes("n", 2, gpus=8), *job("v", 8, "n0", "n1", priority_class="mid"))
    world.settle().finish("v-1")
    world.settle().put(*gang("x", 1, gpus=8))
    world.settle().remove("v-1")
    world.wait_for(5).put(*urgent(1, 8))
    assert world.settle().evicted() == ["x-0"]


def test_a_gang_within_its_share_is_not_taken_by_way_of_a_launcher_that_has_no_gpu():
    def mpi(name):
        return group(name, 2, name), *members(name, 1), *members(name, 1, gpus=6, first=1)

    queues = [queue(name, deserved={GPU: 8}) for name in "ab"]
    world = World(node("n0", gpus=8), node("n1", gpus=8, cordoned=True), *queues, *mpi("a")).settle()
    world.put(*mpi("b"))
    assert not world.wait_for(100).evicted()


@pytest.mark.parametrize(
    ("asker", "large"),
    [({"queue": "b"}, {}), ({"queue": "a", "priority_class": "high"}, {"member": {"may_preempt": False}})],
    ids=["beyond its share", "it may not preempt"],
)
def test_an_elastic_gang_evicts_nobody_for_a_member_that_it_could_not_have_asked_for(asker, large):
    queues = queue("a", deserved={GPU: 14}), queue("b", deserved={GPU: 2})
    residents = *job("x", 8, "n0", queue="a"), *job("y", 7, "n1", queue="a")
    nowhere = Constraints(node_terms=(having(rack="none"),))
    its = *members("g", 1, gpus=1), *members("g", 1, gpus=1, first=1, constraints=nowhere)
    its += (*members("g", 1, gpus=8, first=2, **large),)
    world = World(HIGH, *queues, *nodes("n", 2, gpus=8), *residents, group("g", 2, **asker), *its)
    assert not world.wait_for(100).evicted()


def test_a_plan_that_starts_from_a_gang_outside_the_shortlist_is_not_varied():
    world = World(
        *nodes("n", 3, gpus=8), *job("dear", 8, "n0", "n1"), *job("cheap", 8, "n2"), pod("p", gpus=8)
    ).settle()
    dear, cheap, asking = (tuple(world.app(name).tasks.values()) for name in ("dear", "cheap", "pod:p"))
    request = PreemptionRequest(PREEMPT, asking[0].app, asking, asking[0].shape.requests, whole_gangs=True)
    shortlisted = VictimCandidates(world.session, request, cheap)
    plan = EvictionPlan(False, shortlisted.cost([cheap]), Premise(0), (cheap,))
    dearer = EvictionPlan(False, plan.cost._replace(reluctance=1), Premise(0, (dear,)), (dear, cheap))
    hopeless = EvictionPlan(True, EvictionCost(), Premise(0), ())
    assert refine(shortlisted, [plan, dearer], lambda premise: hopeless, float("inf")) is plan


def test_the_room_of_another_schedulers_terminating_pods_is_waited_for():
    leaving = [pod(f"other{i}", 2, node="n0", foreign=True, gone_by=START + 30) for i in range(2)]
    world = World(*nodes("n", 2), *leaving, pod("low", 4, node="n1"), pod("urgent", 4, priority=10)).settle()
    world.reap()
    assert world.settle().placements() == {"low": "n1", "urgent": "n0"}
