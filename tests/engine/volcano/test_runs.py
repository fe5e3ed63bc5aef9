"""Which Succeeded pods count towards the minimum of a PodGroup that is used more than once."""

import pytest

from engine.volcano.builders import Cluster
from engine.world import START, group, members, node, pod
from pgsched.model.decisions import AppRow
from pgsched.model.pods import Pod
from pgsched.model.waits import Code

FIRST = ["g-0", "g-1", "g-2", "g-3"]


def started(*owners):
    """A gang of four that fills its node, each pod with one of these owners."""
    pods = [members("g", 1, first=i, controller=owner)[0] for i, owner in enumerate(owners)]
    return Cluster(node("n"), group("g", 4), *pods).settle()


def later(owner, count=4, first=4, cpu=1):
    return members("g", count, cpu, first=first, controller=owner, created_at=START + first)


def completes(world):
    world.finish(*FIRST)


def fails(world):
    world.finish(*FIRST[:2])
    world.finish(FIRST[2], phase="Failed")
    world.remove(FIRST[3])


def is_still_stopping(world):
    world.finish(*FIRST[:3])
    world.change(Pod, FIRST[3], gone_by=START + 30)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("end", "old", "new"),
    [(completes, "a", "b"), (fails, "a", "b"), (is_still_stopping, "a", "b"), (completes, "", "")],
)
def test_the_next_run_starts_whole(end, old, new, restart):
    world = started(*[old] * 4)
    end(world)
    world.then(pod("hog", 2))
    for each in later(new):
        if restart:
            world.restart()
        assert world.then(each).placements("g-").keys() <= set(FIRST)
    assert world.wait("g-4").code is Code.GANG_NO_ROOM and world.phases("g") != ["Running"]
    world.remove("hog", *world.placements("g-"))
    assert world.settle().counts("g") == [4]
    world.finish("g-4", "g-5", "g-6", "g-7")
    assert world.settle().phases("g") == ["Completed"]


def test_a_run_that_waited_behind_the_last_one_starts_whole():
    world = started(*"aaaa").then(*later("b", cpu=2))
    completes(world)
    assert world.settle().counts("g") == [0]
    assert world.then(node("m")).counts("g") == [4]


def test_a_first_sight_of_both_runs_tells_them_apart():
    done = members("g", 4, controller="a", phase="Succeeded", node="n")
    world = Cluster(node("n", 2), group("g", 4), *done, *later("b")).settle()
    assert world.counts("g") == [0] and world.status("g").succeeded == 4


@pytest.mark.parametrize("owners", ["aaaa", "aabb", [""] * 4])
def test_a_replacement_counts_on_its_own_runs_successes(owners):
    world = started(*owners)
    world.finish(*FIRST[:2])
    world.remove(*FIRST[2:])
    world.settle().restart()
    assert world.then(*later(owners[-1], 2)).counts("g") == [2]


@pytest.mark.parametrize("owners", ["aaaa", "aabb"])
def test_a_jobs_last_completion_runs_alone(owners):
    world = started(*owners)
    completes(world)
    assert world.settle().then(*later(owners[-1], 1)).counts("g") == [1]


def test_the_second_runs_own_successes_count():
    world = started(*"aaaa")
    completes(world)
    world.settle().then(*later("b")).finish("g-4", "g-5")
    world.remove("g-6", "g-7")
    assert world.settle().then(*later("b", 1, first=8)).counts("g") == [0]
    assert world.then(*later("b", 1, first=9)).counts("g") == [2]


def test_a_run_goes_on_when_its_row_is_lost():
    world = started(*"aabb")
    world.finish(*FIRST[:2])
    world.settle().drop(AppRow, "default/g")
    world.restart()
    world.settle().remove("g-3")
    assert world.then(*later("b", 1)).counts("g") == [2]


def test_a_deleted_pod_that_exits_cleanly_is_no_success():
    world = started(*"aaaa")
    for name in FIRST:
        world.change(Pod, name, phase="Succeeded", gone_by=START + 30)
    assert world.then(pod("hog", 2)).then(*later("a")).counts("g") == [0]
