import pytest

from engine.test_reservations import running
from engine.world import GPU, START, World, gang, node, nodes, pod, queue
from pgsched.engine.reservation.run_times import sort_of
from pgsched.model.estimates import Outlook, RunTimes


def estimate(world, app, path="root.default"):
    found = world.get(Outlook, path).estimates[f"default/{app}"]
    return found.place, found.earliest and found.earliest - START, found.latest and found.latest - START, found.basis


def waiter(name, run_time_s=None, gpus=1, at=0, **member):
    return pod(name, 0, gpus=gpus, app=name, created_at=START + at, member={"run_time_s": run_time_s, **member})


def test_declared_run_times_bound_the_start_of_each_in_line():
    world = World(node("n", gpus=1), running("r", "n", run_time_s=600), waiter("b", 1000, at=1), waiter("a", 1000))
    world.wait_for(5)
    first, second = estimate(world, "a"), estimate(world, "b")
    assert (first[0], first[2:]) == (1, (600, ("declared",))) and 150 <= first[1] < 600
    assert second[0] == 2 and first[1] + 250 <= second[1] < 1600 <= second[2]


@pytest.mark.parametrize("run_time_s", [None, 1], ids=["undeclared", "overrun"])
def test_with_nothing_to_go_on_there_is_only_a_place(run_time_s):
    world = World(node("n", gpus=1), running("r", "n", run_time_s=run_time_s), waiter("a")).wait_for(5)
    assert estimate(world, "a") == (1, None, None, ())


def test_what_can_never_fit_gets_no_range_and_holds_up_no_other():
    world = World(node("n", gpus=1), running("r", "n", run_time_s=600), waiter("huge", gpus=2), waiter("a", at=1))
    assert estimate(world.wait_for(5), "huge")[1:3] == (None, None) and estimate(world, "a")[2] == 600


def test_the_history_of_similar_apps_serves_where_nothing_is_declared():
    world = World(node("n", gpus=1))
    for run, seconds in enumerate((300, 400, 500)):
        world.put(waiter(f"nightly-{run}"))
        world.wait_for(seconds).finish(f"nightly-{run}")
    world.settle().restart()
    world.put(waiter("nightly-9"), waiter("other", at=1))
    assert estimate(world.wait_for(15), "other") == (1, 1200 + 300, 1200 + 500, ("history",))
    assert [row.seconds for row in world.model.all(RunTimes).values()] == [(300, 400, 500)]


def test_a_holder_starts_by_the_last_declared_end_in_its_way():
    blockers = [running(f"b{i}", f"n{i}", 4, run_time_s=seconds) for i, seconds in enumerate((900, 300, 5000))]
    world = World(*nodes("n", 3, gpus=4), *blockers, *gang("big", 2, 0, gpus=4)).wait_for(80)
    assert estimate(world, "big")[2] == 900


def test_a_queues_maximum_counts_as_well_as_the_nodes():
    own = {"dialect": "volcano", "queue": "q"}
    world = World(node("n", gpus=8), queue("q", maximum={GPU: 1}), running("r", "n", run_time_s=600, member=own))
    world.put(waiter("a", **own))
    assert estimate(world.wait_for(5), "a", "root.q")[2] == 600


def test_the_line_goes_when_nobody_waits():
    world = World(node("n", gpus=1), running("r", "n"), waiter("a")).wait_for(5)
    world.finish("r")
    assert not world.wait_for(15).model.all(Outlook)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("job:backup-29012345", "job:backup-29012400", True),
        ("spark-8f3a77c1e2", "spark-0b19dd42aa", True),
        ("pod:train-x7kqz", "pod:train-bwzgt", True),
        ("job:train", "job:evaluate", False),
    ],
)
def test_apps_are_alike_if_their_names_differ_only_in_what_is_generated(one, other, alike):
    assert (sort_of("ns", "", one, {}) == sort_of("ns", "", other, {})) == alike
