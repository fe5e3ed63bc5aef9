"""The room that other schedulers and DaemonSets are about to take."""

import pytest
from msgspec.structs import replace

from engine.world import START, World, node, pod, pods
from pgsched.engine.plugins.neighbours import ARRIVAL_S, DRAIN_S
from pgsched.model.constraints import NODE_NAME, Constraints, HostPort, Requirement
from pgsched.model.pods import DaemonSet, Pod
from pgsched.model.taints import Taint, Toleration
from placement.rules import HOST, causes, having, resident, ruled, term


def tied(name, cpu, to="n", key=NODE_NAME, foreign=True, **fields):
    rules = Constraints(((Requirement(key, "In", (to,)),),))
    return pod(name, cpu, foreign=foreign, constraints=rules, **fields)


def nominee(cpu, priority=100, **fields):
    return pod("nominee", cpu, foreign=True, nominated_node="n", priority=priority, **fields)


def daemon_set(cpu, **constraints):
    return DaemonSet("default/agent", pod("default/agent", cpu, foreign=True, constraints=Constraints(**constraints)))


def full(*records):
    """Four of ten pods fill the node."""
    world = World(node("n"), *pods("p", 10)).settle()
    world.put(*records)
    return world.settle()


def preempt(world):
    victims = list(world.placements("p"))
    for name in victims:
        world.change(Pod, name, gone_by=world.now + 600, preempted=True)
    return victims


def test_the_gaps_that_a_nominees_victims_leave_stay_empty_however_long_they_take():
    world = full(nominee(4))
    for victim in preempt(world):
        world.wait_for(140).remove(victim)
        assert len(world.settle().placements()) == 3 - int(victim[1])
    assert causes(world, "p9") == {("nominated", ""): 1}
    world.change(Pod, "nominee", node="n", nominated_node="")
    assert world.settle().placements() == {"nominee": "n"}


def test_a_nominee_that_never_comes_loses_its_room_and_has_it_again_when_it_preempts_again():
    world = World(node("n"), nominee(4), *pods("p", 10))
    assert not world.wait_for(ARRIVAL_S - 1).placements()
    assert len(world.wait_for(1).placements()) == 4
    victims = preempt(world)
    world.settle().remove(*victims)
    assert not world.settle().placements()


def test_a_withdrawn_nomination_frees_the_room_at_once():
    world = World(node("n"), nominee(4), pod("p")).settle()
    world.remove("nominee")
    assert world.settle().placements() == {"p": "n"}


KEPT = {
    "a nominee's room": ([nominee(3)], 1),
    "not from a higher priority": ([nominee(3, priority=-1)], 4),
    "a tied pod's room": ([tied("t", 0.5)], 3),
    "by its hostname label": ([node("n", labels={HOST: "host"}), tied("t", 0.5, "host", HOST)], 3),
    "whatever its priority, since it is about to be bound": ([tied("t", 0.5, priority=-1)], 3),
    "the sum of several": ([tied("t", 1), tied("u", 1), nominee(1)], 1),
    "not on another node": ([tied("t", 1, "m")], 4),
    "not if it is too large for the node": ([tied("t", 5)], 4),
    "nor for what other schedulers have left": ([tied("t", 4), resident("r", "n")], 3),
    "not while it is gated": ([tied("t", 1, gated=True)], 4),
    "nor while it is being deleted": ([tied("t", 1, gone_by=START)], 4),
    "a DaemonSet's pod that has yet to be made": ([daemon_set(0.5)], 3),
    "not where the DaemonSet does not run": ([daemon_set(0.5, node_terms=(having(pool="gpu"),))], 4),
    "once, when its pod waits": ([daemon_set(1), tied("d", 1, daemon=True, daemon_set="agent")], 3),
    "and when it runs": ([daemon_set(1), tied("d", 1, daemon=True, daemon_set="agent", node="n")], 3),
    "and when it is ours": ([daemon_set(1), tied("z", 1, foreign=False, daemon=True, daemon_set="agent")], 3),
}


@pytest.mark.parametrize("name", KEPT)
def test_what_is_kept(name):
    records, placed = KEPT[name]
    world = World(node("n"), *pods("p", 10))
    world.put(*records)
    assert len(world.settle().placements("p")) == placed


def test_nothing_is_kept_for_a_pod_that_the_node_would_not_admit():
    ours = [ruled(f"p{i}", tolerations=(Toleration(),)) for i in range(5)]
    world = World(node("n", taints=(Taint("k", "NoSchedule"),)), tied("t", 1), daemon_set(1), *ours)
    assert len(world.settle().placements()) == 4


def test_a_new_node_keeps_a_daemon_sets_room_only_briefly_if_no_pod_is_made():
    world = World(daemon_set(0.5), *pods("p", 10)).wait_for(1000)
    world.put(node("n"))
    assert len(world.settle().placements()) == 3
    assert len(world.wait_for(ARRIVAL_S).placements()) == 4


def test_a_daemon_set_that_makes_no_pod_is_not_awaited_again_whenever_room_comes_free():
    world = World(node("n"), daemon_set(1), *pods("p", 10)).wait_for(ARRIVAL_S)
    world.finish("p0")
    assert len(world.settle().placements()) == 4


def test_a_rolling_update_of_a_daemon_set_keeps_its_room():
    old = tied("old", 1, daemon=True, daemon_set="agent", node="n")
    world = World(node("n"), daemon_set(1), old, *pods("p", 10)).wait_for(1000)
    world.remove("old")
    assert len(world.settle().placements()) == 3


def test_a_full_node_drains_for_a_tied_pod():
    world = full(tied("t", 2)).wait_for(10 * DRAIN_S)
    world.finish("p0")
    world.wait_for(DRAIN_S - 1).finish("p1")
    assert sorted(world.settle().placements()) == ["p2", "p3"]


def test_a_drain_that_cannot_finish_happens_once():
    world = full(tied("t", 4))
    world.finish("p1", "p2", "p3")
    assert len(world.settle().placements()) == 1
    assert len(world.wait_for(DRAIN_S).placements()) == 4
    world.finish("p4", "p5", "p6")
    assert len(world.settle().placements()) == 4


def test_a_drain_does_not_begin_again_because_another_schedulers_pod_came_and_went():
    world = full(tied("t", 4))
    world.finish("p0")
    world.wait_for(DRAIN_S).finish("p1")
    world.put(resident("r", "n"))
    world.settle().remove("r")
    assert len(world.settle().placements()) == 4


@pytest.mark.parametrize(
    ("its", "ours"),
    [
        ({"ports": (HostPort(80),)}, {"ports": (HostPort(80, address="10.0.0.1"),)}),
        ({"apart": (term(app="ours"),)}, {}),
        ({}, {"apart": (term(app="its"),)}),
    ],
)
def test_a_pod_that_a_nominee_would_have_to_evict_again_stays_away(its, ours):
    coming = nominee(1, labels={"app": "its"}, constraints=Constraints(**its))
    world = World(node("n"), coming, ruled("clashing", {"app": "ours"}, **ours), pod("other"))
    assert world.settle().placements() == {"other": "n"}


def test_nobody_is_evicted_for_room_that_a_nominee_will_take():
    world = full(nominee(2))
    world.put(pod("urgent", 2, priority=50))
    assert not world.settle().evicted()


def test_a_preemptor_gives_its_held_room_to_a_nominee_of_higher_priority():
    world = full()
    world.graceful = True
    world.put(pod("urgent", 4, priority=50))
    world.settle().put(replace(nominee(4), priority=100))
    world.settle().reap()
    assert not world.settle().placements()
