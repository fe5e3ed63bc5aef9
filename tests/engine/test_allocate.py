import pytest

from engine.world import GPU, START, World, config, gang, group, members, node, nodes, pod, pods, queue
from pgsched.engine.actions import allocate
from pgsched.engine.framework.budget import TURNS
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Bind, ReportWait
from pgsched.model.groups import Group
from pgsched.model.history import WaitEnd
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.resources import INT64_MAX
from pgsched.model.waits import Cause, Code, Shortage


@pytest.mark.parametrize(
    ("records", "placed"),
    [
        pytest.param(
            [pod("a", 2), pod("b", 2, priority=1), pod("c", 2, created_at=START - 1)], "bc", id="priority, then age"
        ),
        pytest.param([pod("a", 5, priority=9), pod("b", 4)], "b", id="a pod that cannot fit blocks nobody"),
        pytest.param(
            [pod("f", 3, foreign=True, node="n"), pod("a", 2), pod("b", 1)], "bf", id="foreign pods take room"
        ),
        pytest.param(
            [pod("f", 4, foreign=True, node="n", phase="Failed"), pod("a", 4)], "a", id="ended pods take none"
        ),
        pytest.param([pod("f", 4, foreign=True, node="n", gone_by=START + 9), pod("a")], "f", id="terminating pods do"),
        pytest.param(
            [pod("f", 9, foreign=True, node="n"), pod("a", 0, memory=1)], "af", id="zero requests are not checked"
        ),
        pytest.param([pod("a", gpus=1), pod("b")], "b", id="a missing resource is zero"),
        pytest.param([pod(name, 0) for name in "abcd"], "abc", id="each pod takes a slot"),
        pytest.param([pod("a", 0), pod("b", 0), pod("c"), pod("d")], "acd", id="backfill comes last"),
        pytest.param([pod("a", gated=True), pod("b", gone_by=START), pod("c")], "c", id="gated and terminating pods"),
        pytest.param([pod("a", member={"unsupported": "resourceClaims"}), pod("b")], "b", id="unsupported"),
        pytest.param([pod("a", app="x", member={"unsupported": "x"}), pod("b", app="x")], "b", id="an odd sibling"),
        pytest.param(
            [pod("a", 3, app="x"), pod("b", 3, app="x", priority=1), pod("c", 1, app="x")], "bc", id="in an app"
        ),
    ],
)
def test_who_gets_a_node_of_4_cores_and_3_slots(records, placed):
    assert "".join(sorted(World(node("n", slots=3), *records).settle().placements())) == placed


def test_sums_at_the_edge_of_int64_do_not_wrap():
    huge = [Pod(name, "x", name, START, {"cpu": INT64_MAX, "pods": 1}, node="n") for name in "fg"]
    world = World(node("n"), *huge, pod("a"), pod("b", 2**70)).settle()
    assert set(world.placements()) == {"f", "g"}
    world.remove("f", "g")
    assert set(world.settle().placements()) == {"a"}


def test_a_wait_counts_nodes_by_cause_and_names_the_nearest_miss():
    cluster = node("small", 1), node("near", 3, gpus=1), node("outside", 9, gpus=1, selected=False)
    world = World(*cluster, pod("p", 4, gpus=1)).settle()
    wait = world.wait("p")
    assert wait.causes == (Cause("insufficient", "cpu", 2), Cause("insufficient", GPU, 1), Cause("not_selected", "", 1))
    assert (wait.nodes, wait.nearest, wait.shortages) == (3, "near", (Shortage("cpu", 4000, 0, 3000),))


def test_a_wait_is_reported_once_and_ends_in_history():
    world = World(node("n"), pod("p", 5)).wait_for(1000)
    world.restart()
    world.settle()
    assert len(world.effects(ReportWait)) == 1
    world.put(node("big", 8))
    world.settle()
    assert [(each.pod, each.since) for each in world.entries(WaitEnd)] == [("p", START)]


def test_new_figures_reach_every_pod_in_a_line():
    world = World(node("n"), *pods("p", 3, 5), *pods("q", 20, 5, app="job")).settle()
    world.put(node("m"))
    world.wait_for(5)
    assert {task.row.wait.nodes for task in world.model.tasks.values()} == {2}


@pytest.mark.parametrize("app", [None, "job"])
def test_freed_room_costs_a_few_tries_however_many_wait(app, monkeypatch):
    world = World(node("n"), *pods("p", 200, app=app), *pods("wide", 200, 5)).settle()
    tried, choose = [], world.session.fit.choose
    monkeypatch.setattr(world.session.fit, "choose", lambda task, *more: tried.append(task.uid) or choose(task, *more))
    world.settle()
    assert not tried
    world.finish("p0", "p1")
    world.settle()
    assert len(world.placements()) == 4
    assert len(tried) <= 4 and not any(name.startswith("wide") for name in tried)


@pytest.mark.parametrize("app", [None, "job"])
def test_only_the_pods_within_their_queues_maximum_ask_for_nodes(app):
    def asking():
        return sum(task.row.wait.code is Code.NO_NODE for task in world.model.tasks.values() if task.row.wait)

    capped = pods("p", 20, app=app, member={"dialect": "volcano", "queue": "capped"})
    world = World(queue("capped", maximum={"cpu": 5000}), node("n", 2), *capped).settle()
    assert (len(world.placements()), asking()) == (2, 3)
    world.remove("p0")
    world.restart()
    world.settle()
    assert (len(world.placements()), asking()) == (2, 3)
    world.put(queue("capped", maximum={"cpu": 9000}))
    world.settle()
    assert asking() == 7


def test_the_next_in_line_is_tried_if_the_head_is_deleted():
    world = World(node("n", 1), *pods("p", 3)).settle()
    world.remove("p0", "p1")
    assert list(world.settle().placements()) == ["p2"]


def test_a_cycle_places_a_bounded_batch_and_asks_for_another():
    world = World(*nodes("n", 20, cpu=100), *pods("p", TURNS + 100))
    plan = world.cycle()
    assert (plan.placed, plan.due_at) == (TURNS, world.now)
    assert len(world.settle().placements()) == TURNS + 100


def test_a_node_that_returns_keeps_its_pods():
    world = World(node("n"), *pods("p", 5)).settle()
    world.drop(Node, "n")
    world.settle().put(node("n"))
    assert len(world.settle().placements()) == 4


def test_a_refused_binding_is_tried_again_with_a_growing_pause():
    world = World(node("n"), pod("p"))
    bind, world.handlers[Bind] = world.handlers[Bind], world.refuse
    world.wait_for(10)
    assert len(world.effects(Bind)) == 5
    assert world.wait("p").code is Code.BIND_REFUSED and not world.get(Allocation, "p")
    world.handlers[Bind] = bind
    assert world.wait_for(10).placements() == {"p": "n"}


def test_room_that_another_has_taken_costs_a_waiting_gang_no_try(monkeypatch):
    world = World(node("n", 2), *(each for name in "abcd" for each in gang(name, 2))).settle()
    tried, place_minimum = [], allocate.place_minimum
    monkeypatch.setattr(
        allocate, "place_minimum", lambda *step: tried.append(step[1].app.row.id) or place_minimum(*step)
    )
    for name in "abc":
        world.finish(f"{name}-0", f"{name}-1")
        world.settle()
    assert tried == ["b", "c", "d"] and len(world.placements("d")) == 2


def test_a_node_that_refuses_bindings_is_passed_over():
    world = World(*nodes("n", 3), pod("p"))
    bind = world.handlers[Bind]
    world.handlers[Bind] = lambda effect: bind(effect) if effect.node == "n2" else world.refuse(effect)
    assert world.wait_for(5).placements() == {"p": "n2"}


class TestGangs:
    @pytest.mark.parametrize(("room", "sizes"), [([4, 4], [2, 2, 4]), ([6, 4], [3, 3, 4]), ([8, 8, 1], [1, 8, 8])])
    def test_members_of_mixed_sizes_are_packed_if_they_fit_no_other_way(self, room, sizes):
        hosts = [node(f"n{i}", cpu) for i, cpu in enumerate(room)]
        mixed = [each for i, cpu in enumerate(sizes) for each in members("g", 1, cpu, first=i)]
        assert len(World(*hosts, group("g", len(sizes)), *mixed).settle().placements()) == len(sizes)

    def test_its_smallest_members_make_its_minimum_if_its_first_would_take_all_the_room(self):
        world = World(node("n"), group("g", 2), *members("g", 1, 4), *members("g", 2, first=1)).settle()
        assert set(world.placements()) == {"g-1", "g-2"}

    def test_a_member_keeps_its_room_while_its_binding_is_refused_again_and_again(self):
        world = World(node("n", 2), *gang("g", 2), pod("rival", created_at=START + 1))
        bind = world.handlers[Bind]
        world.handlers[Bind] = lambda effect: world.refuse(effect) if effect.target.name == "g-1" else bind(effect)
        world.wait_for(5).restart()
        assert list(world.wait_for(5).placements()) == ["g-0"] and world.wait("g-1").code is Code.BIND_REFUSED
        world.handlers[Bind] = bind
        assert set(world.wait_for(10).placements()) == {"g-0", "g-1"}

    def test_its_pods_say_so_when_it_is_moved_to_a_queue_that_does_not_exist(self):
        world = World(node("n", 1), *gang("g", 2)).settle()
        world.change(Group, "default/g", queue="nope")
        assert world.settle().wait("g-0").code is Code.QUEUE_MISSING
        world.put(queue("nope"), node("m"))
        assert len(world.settle().placements()) == 2

    @pytest.mark.parametrize("size", [3, 12])
    def test_none_binds_until_all_can_and_all_are_told(self, size):
        world = World(queue("default"), node("n", size - 1), *gang("g", size)).settle()
        assert not world.placements()
        assert {(wait.code, wait.have, wait.need) for wait in map(world.wait, world.model.tasks)} == {
            (Code.GANG_NO_ROOM, size - 1, size)
        }
        assert world.wait("g-0").causes == (Cause("insufficient", "cpu", 1),)
        world.put(node("m", 1))
        assert world.cycle().placed == size

    def test_it_waits_for_its_pods(self):
        world = World(queue("default"), node("n"), group("g", 3), *members("g", 2)).settle()
        assert (world.wait("g-0").code, world.wait("g-0").have) == (Code.GANG_INCOMPLETE, 2)
        world.put(*members("g", 1, first=2))
        assert len(world.settle().placements()) == 3

    def test_a_member_that_cannot_fit_gives_way_to_one_that_can(self):
        world = World(queue("default"), node("n"), group("g", 2), *members("g", 1, 9), *members("g", 2, first=1))
        assert set(world.settle().placements()) == {"g-1", "g-2"}
        assert world.wait("g-0").code is Code.NO_NODE

    def test_each_role_gets_its_minimum(self):
        workers, chief = members("g", 4, member={"role": "w"}), members("g", 1, 2, first=9, member={"role": "c"})
        world = World(queue("default"), node("n"), group("g", 3, min_by_role={"c": 1, "w": 2}), *workers, *chief)
        assert set(world.settle().placements()) == {"g-0", "g-1", "g-9"}

    def test_members_that_ask_for_nothing_bind_with_the_rest(self):
        world = World(queue("default"), node("n"), group("g", 2), *members("g", 1, 0), *members("g", 1, 5, first=1))
        assert not world.settle().placements()
        world.put(node("m", 5))
        assert world.cycle().placed == 2

    def test_members_that_succeeded_still_count(self):
        world = World(queue("default"), node("n", 2), *gang("g", 3, min_member=2)).settle()
        world.finish("g-0", "g-1")
        assert list(world.settle().placements()) == ["g-2"]

    def test_a_member_whose_binding_failed_is_placed_again_before_anyone(self):
        world = World(queue("default"), node("n", 2), *gang("g", 2))
        world.cycle()
        world.refuse(world.outbox.pop("Bind/g-1"))
        world.put(pod("rival", priority=99, namespace="a"))
        assert set(world.settle().placements()) == {"g-0", "g-1"}

    def test_without_the_plugin_a_gang_is_still_whole(self):
        world = World(queue("default"), node("n"), *gang("g", 5), config=config(tiers=(), actions=("allocate",)))
        assert not world.settle().placements()

    def test_a_deleted_group_stops_scheduling(self):
        world = World(queue("default"), node("n", 1), *gang("g", 2, min_member=1)).settle()
        world.drop(Group, "default/g")
        world.put(node("m"))
        assert len(world.settle().placements()) == 1
        assert world.wait("g-1").code is Code.GROUP_MISSING


def test_new_figures_reach_a_long_line_a_few_pods_at_a_time():
    def told():
        return sum(task.row.wait.nodes == 2 for task in world.model.tasks.values())

    world = World(node("n0"), *pods("p", 300, cpu=9)).wait_for(20)
    world.put(node("n1"))
    world.settle()
    assert told() == 101
    world.wait_for(10)
    assert told() == 300
