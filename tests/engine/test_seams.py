"""The Statement, the tree of pod sets, and allocators and limits that the engine's core knows nothing of."""

import dataclasses

import numpy as np
import pytest

from engine import world as worlds
from engine.world import World, gang, group, members, node, nodes, pod, pods, queue
from pgsched.engine.framework.allocator import Allocator
from pgsched.engine.framework.limits import Cap, Limit
from pgsched.engine.framework.statement import Statement
from pgsched.engine.plugin import Ruling
from pgsched.integrations.plugins import registry
from pgsched.model.cluster import Index
from pgsched.model.decisions import Allocation, Choice
from pgsched.model.groups import Group
from pgsched.model.pods import Pod
from pgsched.model.resources import total_of
from pgsched.model.waits import INSUFFICIENT, Code
from pgsched.model.workload import PodSet


@pytest.fixture
def extended(monkeypatch):
    def extend(**more):
        changes = {"plugins": registry().plugins | more.get("plugins", {})}
        changes["limits"] = [*registry().limits, *more.get("limits", ())]
        monkeypatch.setattr(worlds, "registry", lambda: dataclasses.replace(registry(), **changes))

    return extend


def test_a_statement_that_is_not_committed_leaves_no_trace():
    world = World(node("n"), pod("old", 4, node="n"), pod("new", 4)).settle()
    session, (old, new) = world.session, map(world.model.tasks.get, ("old", "new"))
    before = sorted(map(repr, world.model.records())), dict(world.model.root.allocated)
    with Statement(session) as statement:
        statement.assume_gone(old)
        assert statement.try_place(new) is None
        statement.evict(old, "preempt", new, whole_gang=False)
        assert session.logged()
    assert (sorted(map(repr, world.model.records())), world.model.root.allocated) == before
    assert not world.model.signals and not world.cycle()


def test_what_a_statement_only_assumed_is_not_committed_and_wakes_nobody():
    world = World(node("n"), node("m", 1), pod("old", 4, node="n"), pod("new", 2)).settle()
    old, new = map(world.model.tasks.get, ("old", "new"))
    with Statement(world.session) as statement:
        statement.assume_gone(old)
        statement.place(new, world.model.nodes.row_of["n"], Choice("test"))
        statement.wait_for(new, [old])
        statement.commit()
    assert old.node_usage and not any("room" in str(topic) for topic in world.model.signals)
    assert {type(row).__name__ for row in world.cycle().changes.puts} <= {
        "Allocation",
        "TaskRow",
        "AppRow",
        "PastUsage",
    }


@pytest.mark.parametrize("method", ["record_changed", "stand_changed", "charge_changed"])
def test_an_index_that_raises_once_fails_the_cycle_and_blocks_no_node(method):
    world, failures = World(node("n")).settle(), []

    def follow(self, *_):
        if self.model.all(Allocation) and not failures:
            failures.append(ValueError("once"))
            raise failures[0]

    world.model.index(type("Faulty", (Index,), {"kinds": (Allocation,), method: follow}))
    world.failures = []
    world.put(pod("p", 4))
    with pytest.raises(ValueError, match="once"):
        world.settle()
    world.restart()
    assert world.settle().placements() == {"p": "n"}


def test_a_failure_in_the_core_is_not_swallowed(monkeypatch):
    world = World(node("n"), pod("p"))
    world.failures = []
    monkeypatch.setattr(Statement, "place", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        world.cycle()


@pytest.mark.parametrize(("cpus", "started"), [(4, []), (5, ["a", "a", "b", "b", "chief"])])
def test_a_pod_set_counts_the_pods_of_its_children(monkeypatch, cpus, started):
    workers = PodSet("workers", 4, children=(PodSet("a", 1), PodSet("b", 2)))
    monkeypatch.setattr(Group, "gang", PodSet(children=(PodSet("chief", 1), workers)))
    roles = ["spare"] * 3 + ["a"] * 2 + ["b"] * 2 + ["chief"]
    its = [each for i, role in enumerate(roles) for each in members("g", 1, first=i, member={"role": role})]
    world = World(queue("default"), node("n", cpus), group("g"), *its).settle()
    assert sorted(world.get(Pod, name).member.role for name in world.placements()) == started


class TwoPodsEach(Allocator):
    def slots(self, shape, rows):
        return (2 - self.model.nodes.used["pods"][rows]).clip(0)

    def shortages(self, shape, taken):
        yield Ruling(INSUFFICIENT, self.slots(shape, slice(None)) <= (0 if taken is None else taken), "licences")


def test_an_allocator_bounds_placements_and_gangs_and_says_what_is_short(extended):
    extended(plugins={"licences": TwoPodsEach})
    world = World(queue("default"), *nodes("n", 3, cpu=64), *gang("g", 7), *pods("p", 7)).settle()
    assert np.bincount([int(name[1]) for name in world.placements().values()]).tolist() == [2, 2, 2]
    assert [(each.subject, each.nodes) for each in world.wait("p6").causes] == [("licences", 3)]
    assert world.wait("g-0").code is Code.GANG_NO_ROOM
    world.finish("p0")
    assert "p6" in world.settle().placements()


class TwoCpusForEachLetter(Limit):
    def caps(self, app):
        def letter(each):
            return each.row.id.removeprefix("pod:")[0]

        used = total_of(each.allocated for each in app.queue.apps.values() if letter(each) == letter(app))
        return [Cap(Code.USER_LIMIT, app.queue.path, f"user {letter(app)}", {"cpu": 2000}, used)]


def test_a_limit_holds_back_wakes_and_lets_only_its_own_users_be_evicted(extended):
    extended(limits=[TwoCpusForEachLetter])
    users = [pod(f"{user}{i}", member={"user": user}) for user in "ab" for i in range(3)]
    world = World(node("n", 64), *users).settle()
    assert sorted(world.placements()) == ["a0", "a1", "b0", "b1"] and world.wait("a2").detail == "user a"
    world.finish("a0")
    assert "a2" in world.settle().placements()
    world.put(pod("b-urgent", priority=1, member={"user": "b"}))
    assert "b-urgent" in world.settle().placements() and world.evicted() == ["b1"]
