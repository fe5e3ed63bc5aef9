import pytest
from msgspec.structs import replace

from engine.world import RULES, START, World, config, gang, node, pod, pods, queue
from pgsched.model.config import Rules
from pgsched.model.decisions import Allocation, AppRow, TaskRow
from pgsched.model.effects import Bind
from pgsched.model.history import AppEnd, Arrival, Release, Transitions
from pgsched.model.pods import Pod
from pgsched.model.states import APP_TRANSITIONS, AppEvent, AppState, IllegalTransition, after
from pgsched.model.waits import Code
from support.requests import request


def states(world, of, name):
    entries = [each for each in world.entries(Transitions) if (each.of, each.name) == (of, name)]
    return " ".join([entries[0].states[0], *(state for each in entries for state in each.states[1:])])


def test_an_unlisted_transition_is_an_error():
    with pytest.raises(IllegalTransition, match="RunApplication inappropriate in current state New"):
        after(APP_TRANSITIONS, AppState.NEW, AppEvent.RUN)


def test_a_pods_whole_life_goes_to_history_and_leaves_no_row():
    world = World(node("n"), pod("p", app="job")).wait_for(5)
    world.finish("p")
    world.settle()
    assert states(world, "task", "p") == "New Pending Scheduling Allocated Bound Completed"
    assert states(world, "app", "job") == "New Submitted Accepted Running Completed"
    (release,) = world.entries(Release)
    assert (release.reason, release.allocation.node, release.allocation.bound_at) == ("succeeded", "n", START)
    assert len(world.entries(Arrival)) == len(world.entries(AppEnd)) == 1
    assert not [kind for kind, _ in world.rows if kind in (AppRow, TaskRow, Allocation)]
    world.restart()
    assert not world.cycle().history


def test_a_restart_changes_nothing():
    world = World(queue("default"), node("n"), *pods("p", 6), *gang("g", 3)).wait_for(5)
    world.restart()
    plan = world.cycle()
    assert not (plan.changes or plan.history)


def test_bound_pods_are_adopted_into_an_empty_database():
    world = World(node("n"), pod("p", app="job", node="n", started_at=START - 60)).settle()
    assert states(world, "app", "job") == "New Recovering Accepted Running"
    allocation = world.get(Allocation, "p")
    assert (allocation.choice.by, allocation.bound_at, allocation.queue) == ("adopted", START - 60, "root.default")


def test_the_cluster_has_the_last_word_on_where_a_pod_is():
    world = World(node("n"), node("other", 0), pod("p"))
    world.cycle()
    world.change(Pod, "p", node="other")
    world.settle()
    assert world.get(Allocation, "p").node == "other" and not world.effects(Bind)


def test_a_committed_binding_keeps_its_room_through_a_restart():
    world = World(node("n"), pod("p", 4))
    world.cycle()
    world.put(pod("rival", 4, namespace="other", priority=9))
    world.restart()
    assert list(world.settle().placements()) == ["p"]


def test_a_binding_from_an_old_backup_is_withdrawn_if_its_room_has_gone():
    world = World(node("n"), pod("p", 4))
    world.cycle()
    world.put(pod("since", 4, node="n"))
    world.restart()
    assert list(world.settle().placements()) == ["since"] and not world.effects(Bind)


def test_a_resize_counts():
    world = World(node("n"), pod("p", 4), pod("q", 2)).settle()
    world.put(replace(world.get(Pod, "p"), requests={"cpu": 2000, "pods": 1}))
    assert set(world.settle().placements()) == {"p", "q"} and world.get(Allocation, "p").requests["cpu"] == 2000


def test_an_app_lingers_and_then_its_id_is_free():
    world = World(node("n"), pod("p", app="job"), config=config(rules=RULES | {"plain": Rules(linger_s=30)})).settle()
    world.finish("p")
    world.wait_for(20).put(pod("q", app="job"))
    world.settle().finish("q")
    assert not world.wait_for(29).entries(AppEnd)
    world.wait_for(2).put(pod("r", app="job"))
    assert [each.app.uid for each in world.settle().entries(AppEnd)] == ["p"] and world.app("job").row.uid == "r"


def test_a_killed_app_retires_only_when_its_pods_have_gone():
    world = World(node("n", 1), *pods("p", 2, app="job")).settle()
    world.graceful = True
    world.put(request("kill", "default/job", "another run"))
    assert world.settle().app("job").row.state is AppState.RUNNING
    world.put(request("kill", "default/job", "p0"))
    assert world.settle().app("job").row.state is AppState.KILLING
    world.reap()
    world.settle()
    assert states(world, "app", "job").endswith("Killing Killed") and states(world, "task", "p0").endswith(
        "Killing Killed"
    )
    assert [each.reason for each in world.entries(Release)] == ["killed"]


def test_nothing_is_placed_until_the_configuration_has_been_valid():
    world = World(node("n"), pod("p"), config=config(rules={"plain": Rules(on_hold="it is broken")})).settle()
    assert (world.wait("p").code, world.wait("p").detail) == (Code.CONFIG_MISSING, "it is broken")
    world.config = config()
    assert world.settle().placements() == {"p": "n"}


def test_a_pod_that_goes_as_its_app_is_killed_leaves_no_row():
    world = World(node("n"), *pods("p", 2, app="job")).settle()
    world.remove("p0")
    world.put(request("kill", "default/job", world.app("job").row.uid))
    world.settle()
    assert not (world.model.all(TaskRow) or world.model.all(Allocation))
