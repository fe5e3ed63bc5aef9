"""A backlog's rows are stored when their pods have had a turn, and nothing is lost by that."""

from collections import Counter

import pytest

from engine.world import World, nodes, pod, pods
from pgsched.engine import newcomers
from pgsched.engine.actions import allocate
from pgsched.model.decisions import Allocation, AppRow, TaskRow
from pgsched.model.history import Arrival, Transitions

BATCH, PODS = 5, 30


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(allocate, "BATCH", BATCH)
    monkeypatch.setattr(newcomers, "BACKLOG", BATCH)


def stored(world, kind):
    return {key: row for (of, key), row in world.rows.items() if of is kind}


def assert_whole(world, arrivals=PODS):
    for kind in (AppRow, TaskRow, Allocation):
        assert stored(world, kind) == world.model.all(kind)
    assert list(Counter(entry.pod.key for entry in world.entries(Arrival)).values()) == [1] * arrivals
    reached = {}
    for entry in world.entries(Transitions):
        assert entry.states[0] == reached.get((entry.of, entry.uid), "New")
        reached[entry.of, entry.uid] = entry.states[-1]


@pytest.mark.parametrize("app", [None, "job"])
def test_each_row_is_stored_once_and_after_its_apps(app):
    world, writes = World(*nodes("n", 5), *pods("p", PODS - 1, app=app), pod("last", app=app, priority=1)), Counter()
    first = world.cycle()
    assert (len(world.model.all(TaskRow)), len(stored(world, TaskRow))) == (PODS, BATCH)
    assert "last" in stored(world, Allocation)
    writes.update((type(row), row.key) for row in first.changes.puts)
    while world.due_at == world.now:
        writes.update((type(row), row.key) for row in world.cycle().changes.puts)
        assert {row.app for row in stored(world, TaskRow).values()} <= stored(world, AppRow).keys()
    assert {count for (kind, _), count in writes.items() if kind in (AppRow, TaskRow)} == {1}
    assert_whole(world)


@pytest.mark.parametrize("app", [None, "job"])
def test_pods_that_go_before_their_turn_are_in_history(app):
    world = World(*nodes("n", 5), *pods("p", PODS, app=app))
    world.cycle()
    world.remove(*[f"p{i}" for i in range(20, PODS)])
    assert_whole(world.settle())


def test_a_new_leader_makes_the_rows_again():
    world = World(*nodes("n", 5), *pods("p", PODS))
    world.cycle()
    world.restart()
    assert len(world.settle().placements()) == 20
    assert_whole(world)


def test_no_row_is_held_back_for_long():
    world = World(*nodes("n", 5), *pods("p", PODS))
    world.cycle()
    world.now += newcomers.PATIENCE_S
    world.cycle()
    assert_whole(world)
