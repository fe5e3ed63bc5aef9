import pytest

from engine.test_properties import happenings
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.states import TaskState
from pgsched.store import feed
from pgsched.store.invariants import violations
from store.rows import allocation, app, contents, pod, task


@pytest.mark.parametrize("seed", range(2))
def test_whatever_the_engine_decides_can_be_stored_and_raises_no_alarm(replica, seed):
    leader = replica().lead()
    for world, _ in happenings(seed):
        world.history = []
        world.settle()
        stored = contents(leader.follower.model)
        puts = [row for row_id, row in world.rows.items() if stored.get(row_id) != row]
        leader.save(Plan(world.now, Changes(puts, list(stored.keys() - world.rows.keys())), history=world.history))
        assert violations(leader.connection) == []
    assert contents(feed.load(leader.connection)) == world.rows


def test_each_violation_is_named(replica):
    leader = replica().lead()
    cases = {
        "it has a task, but the pod is gone": [task("a")],
        "it has ended, but still holds room on n": [pod("b", node="n", phase="Failed"), task("b"), allocation("b")],
        "it asks for pgsched, but has no task": [pod("c")],
        "it runs on m but holds room on n": [pod("d", node="m"), task("d"), allocation("d")],
        "its task is Bound without an allocation": [pod("e"), task("e")],
        "its task is Scheduling but holds room on n": [pod("f"), task("f", TaskState.SCHEDULING), allocation("f")],
        "it holds room on n, but no binding is on its way": [
            pod("g"),
            task("g", TaskState.ALLOCATED),
            allocation("g", bound_at=None),
        ],
        "its queue root.gone has no row": [app(queue="root.gone")],
    }
    leader.store(Changes([row for rows in cases.values() for row in rows]))
    assert {found.what: found.name for found in violations(leader.connection)} == {
        what: "ns/" + rows[0].key[-1] for what, rows in cases.items()
    }
