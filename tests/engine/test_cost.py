"""What a full cluster costs, counted in tries, steps and rows. The benchmarks have the times."""

import pytest

from engine.volcano.builders import Cluster, podless
from engine.world import START, World, gang, group, members, node, nodes, pod, pods, queue
from pgsched.engine.framework.budget import ACTION_STEPS, SEARCH_STEPS
from pgsched.engine.placement import progress
from pgsched.integrations.volcano.plugins.groups import RESEND_S
from pgsched.integrations.volcano.status import ReportGroup, with_group_status
from pgsched.model.effects import Evict
from pgsched.model.groups import Group
from pgsched.model.history import WaitEnd
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.waits import Code
from pgsched.model.workload import Topology


def turns(world, monkeypatch):
    served, serve = [], world.session.serve
    monkeypatch.setattr(world.session, "serve", lambda app, step: served.append(app.row.id) or serve(app, step))
    return served


def test_one_finished_pod_costs_a_few_tries_however_many_equal_gangs_wait(monkeypatch):
    waiting = [record for i in range(300) for record in gang(f"g{i:03}", 2, 2)]
    world = World(queue("default"), node("n"), *pods("old", 2, 2, node="n"), *waiting).wait_for(30)
    served = turns(world, monkeypatch)
    world.finish("old0")
    world.settle()
    assert len(set(served)) <= 1
    world.finish("old1")
    assert sorted(world.settle().placements()) == ["g000-0", "g000-1"] and len(set(served)) <= 2


@pytest.mark.parametrize("shows", [True, False], ids=["written", "still unsent"])
def test_a_waiting_groups_status_costs_it_no_try(monkeypatch, shows):
    world = World(queue("default"), node("n", 1), *gang("a", 2, 2)).wait_for(RESEND_S - 10)
    served, sent = turns(world, monkeypatch), world.effects(ReportGroup)
    if shows:
        world.put(with_group_status(world.get(Group, "default/a"), sent[-1].status))
    world.wait_for(RESEND_S)
    assert not served and len(world.effects(ReportGroup)) == len(sent) + (not shows)


def test_equal_gangs_each_name_a_member_of_their_own():
    world = World(queue("default"), node("n", 1), *gang("a", 3), *gang("b", 3)).settle()
    world.put(node("m", 1))
    world.wait_for(10)
    waits = [world.wait(f"{name}-0") for name in "ab"]
    assert [(each.subject, each.have, each.nodes) for each in waits] == [("a-2", 2, 2), ("b-2", 2, 2)]


def test_freed_room_is_offered_to_other_queues_only_while_it_lasts(monkeypatch):
    queues = [f"q{i}" for i in range(20)]
    waiting = [each for name in queues for cpu in (3, 4) for each in gang(f"{name}-{cpu}", 1, cpu, queue=name)]
    world = World(*map(queue, queues), node("n"), pod("old", 4, node="n"), *waiting).wait_for(30)
    served = turns(world, monkeypatch)
    world.finish("old")
    assert len(world.settle().placements()) == 1 == len(set(served))


def test_freed_room_wakes_only_the_groups_that_it_admits(monkeypatch):
    queues = [f"q{i}" for i in range(20)]
    waiting = [podless(f"{name}-{cpu}", cpu, name) for name in queues for cpu in (3, 4)]
    world = Cluster(*map(queue, queues), node("n"), pod("old", 4, node="n"), *waiting).wait_for(30)
    served = turns(world, monkeypatch)
    world.finish("old")
    assert world.settle().phases(*(each.name for each in waiting)).count("Inqueue") == 1 == len(set(served))


def test_a_short_job_far_back_among_its_equals_takes_reserved_room():
    def job(name, run_s, at):
        return pod(name, 2, member={"run_time_s": run_s}, created_at=START + at)

    running = [job("brief", 100, 0), job("lasting", 1000, 0)]
    world = World(node("n"), *running).settle()
    world.put(
        pod("wide", 4, created_at=START + 1), *(job(f"long{i}", 5000 + i, 2) for i in range(20)), job("short", 50, 3)
    )
    world.wait_for(100).finish("brief")
    assert sorted(world.settle().placements()) == ["lasting", "short"]


def differing(size, **fields):
    its = [each for i in range(size) for each in members("g", 1, 4, first=i, memory=1 + i / 1000, **fields)]
    return [group("g", size, priority_class="high"), *its]


@pytest.mark.parametrize("full", [False, True])
def test_a_search_that_runs_out_of_steps_goes_on_while_others_bind(full, monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 60)
    low = [each for i in range(40) for each in gang(f"low{i}", 1, 4, node=f"n{i}")] if full else []
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 40, cpu=4.5), *low).settle()
    world.put(*differing(40))
    cycles = 0
    while not world.placements("g-"):
        world.put(pod(f"small{cycles}", 0.01))
        plan, cycles = world.cycle(), cycles + 1
        assert sum(type(each) is Evict for each in plan.effects) in (0, len(low) // 2)
        world.deliver()
        assert len(world.placements("small")) == cycles < 50
    assert cycles > 2 and len(world.placements("g-")) == 40


def test_a_paused_search_gives_up_the_choices_that_no_longer_hold(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 30)
    world = World(queue("default"), *nodes("n", 22), *differing(20))
    world.cycle()
    world.put(pod("foreign0", 4, node="n0", foreign=True), pod("foreign1", 4, node="n1", foreign=True))
    assert len(set(world.settle().placements("g-").values()) - {"n0", "n1"}) == 20


def test_no_cycle_spends_much_more_than_its_budget():
    low = [each for i in range(400) for each in gang(f"low{i}", 1, 4, node=f"n{i}")]
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 400), *low).settle()
    world.put(*differing(400))
    while len(world.placements("g-")) < 400:
        spent = world.session.budget.spent
        world.cycle()
        world.deliver()
        assert world.session.budget.spent - spent < ACTION_STEPS + SEARCH_STEPS and world.cycles < 30


def test_cordoning_a_node_ends_nobodys_wait():
    world = World(*nodes("n", 3), *pods("old", 3, 4), *pods("p", 30, created_at=START + 1)).wait_for(30)
    ended = len(world.entries(WaitEnd))
    world.change(Node, "n0", cordoned=True)
    world.wait_for(30)
    assert len(world.entries(WaitEnd)) == ended
    wait = world.wait("p29")
    assert wait.code is Code.NO_NODE and [each.code for each in wait.causes] == ["cordoned", "insufficient"]


def test_an_app_whose_many_differing_pods_fit_nowhere_comes_to_rest(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 50)
    misfits = [pod(f"p{i:03}", 5 + i / 1000, app="job", priority=1) for i in range(200)]
    world = World(node("n"), pod("low", 4, node="n"), *misfits, pod("z", 4, app="job", priority=1))
    assert list(world.settle().placements()) == ["z"] and world.cycles > 10
    assert all(world.wait(each.key).code is Code.NO_NODE for each in misfits)


def test_a_gang_whose_paused_search_fails_keeps_its_reason_and_comes_to_rest(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 3)
    world = Cluster(queue("default"), *nodes("n", 3), *differing(4)).settle()
    reports = len(world.effects(ReportGroup))
    world.change(Group, "default/g", priority_class="")
    assert world.wait_for(400).app("g").row.wait.code is Code.GANG_NO_ROOM
    assert len(world.effects(ReportGroup)) == reports


@pytest.mark.parametrize("full", [False, True])
def test_a_paused_search_gets_past_the_members_that_it_tries_twice(full, monkeypatch):
    """The amounts suffice in either rack, but the large members leave gaps that are too small for the others."""
    monkeypatch.setattr(progress, "SEARCH_STEPS", 3)
    racks = [node(f"{rack}{i}", labels={"rack": rack}) for rack in "ab" for i in range(9)]
    low = [each for i in range(9) for each in gang(f"low{i}", 1, 4, node=f"a{i}")] if full else []
    world = World(queue("default"), PriorityClass("high", 1), *racks, *low).settle()
    world.put(group("g", 15, priority_class="high", topology=Topology("rack", required=True)))
    world.put(*members("g", 9, 3), *members("g", 6, 1.5, first=9))
    assert world.settle().wait("g-0").code is Code.TOPOLOGY and not world.evicted()


def test_a_gang_of_very_many_roles_is_tried_in_few_sets_of_domains():
    near = Topology("kubernetes.io/hostname", required=True)
    its = [each for i in range(500) for each in members("g", 1, first=i, member={"role": f"r{i}", "topology": near})]
    world = World(queue("default"), *nodes("n", 20, cpu=25), group("g", 501), *its).settle()
    app = world.app("g")
    assert len(list(world.session.hooks.gang_domains(app, list(app.pending.values()), ()))) == 4
    world.change(Group, "default/g", min_member=500)
    assert len(world.settle().placements()) == 500


def test_room_that_comes_during_a_paused_search_spares_its_victims(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 2)
    low = [each for i in range(20) for each in gang(f"low{i}", 1, 4, node=f"n{i}")]
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 20), *low).settle()
    world.put(*differing(10))
    assert not any(world.cycle().evicted for _ in range(5))
    world.put(*nodes("new", 9))
    assert len(world.settle().placements("g-")) == 10 and len(world.evicted()) == 1


def test_a_gang_finds_its_victims_in_one_cycle_though_a_look_at_all_nodes_takes_more_steps_than_that(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 100)
    low = [each for i in range(200) for each in gang(f"low{i}", 1, 4, node=f"n{i}")]
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 200), *low).settle()
    world.put(*gang("g", 8, 4, priority_class="high"))
    assert world.cycle().evicted == 8


def test_a_paused_search_that_takes_elastic_gangs_whole_comes_to_its_end(monkeypatch):
    monkeypatch.setattr(progress, "SEARCH_STEPS", 20)
    low = [each for i in range(10) for each in gang(f"low{i}", 2, 2, min_member=1, node=f"n{i}")]
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 10), *low).settle()
    world.put(*gang("g", 10, 4, priority_class="high"))
    assert len(world.settle().placements("g-")) == 10
