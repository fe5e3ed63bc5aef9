"""Only the pods that their limits would let run say that they lack a node."""

from collections import Counter

import pytest

from engine.volcano.builders import Cluster, declared
from engine.world import amounts, gang, node, queue
from pgsched.integrations.wording import reason, sentence
from yunikorn.builders import Site, pod, pods, task_group

NO_ROOM = node("tiny", cpu=0.5)


def asking(world):
    """How many pods of each app an autoscaler would add nodes for."""
    waiting = [task for task in world.wait_for(5).model.tasks.values() if task.row and task.row.wait]
    return dict(Counter(task.app.row.id for task in waiting if reason(task.row.wait) == "Unschedulable"))


def capped(cpu, *records):
    return Cluster(NO_ROOM, queue("team", maximum=amounts(cpu)), *records)


@pytest.mark.parametrize("make", [gang, declared])
@pytest.mark.parametrize(("cpu", "expected"), [(3, {}), (4, {"g0": 4}), (11, {"g0": 4, "g1": 4})])
def test_gangs_ask_whole_and_within_the_maximum(make, cpu, expected):
    world = capped(cpu, *(each for i in range(10) for each in make(f"g{i}", 4, queue="team")))
    assert asking(world) == expected
    world.restart()
    assert asking(world) == expected


def test_a_gangs_surplus_asks_only_as_far_as_the_maximum_and_never_without_the_gang():
    first, second = gang("a", 40, min_member=4, queue="team"), gang("b", 40, 0.25, min_member=8, queue="team")
    assert asking(capped(6.5, *first, *second)) == {"a": 6}


def test_the_next_gang_asks_when_the_first_has_gone():
    world = capped(4, *gang("a", 4, queue="team"), *gang("b", 4, queue="team"))
    assert asking(world) == {"a": 4}
    assert "counting the pods that already wait for a node" in sentence(world.wait("b-0"))
    world.remove(*(f"a-{i}" for i in range(4)))
    assert asking(world) == {"b": 4}


def test_those_that_ask_follow_a_changed_maximum():
    world = capped(4, *(each for name in "abc" for each in gang(name, 4, queue="team")))
    for cpu, pods_asking in ((4, 4), (12, 12), (8, 8)):
        world.put(queue("team", maximum=amounts(cpu)))
        assert sum(asking(world).values()) == pods_asking


def test_placeholder_gangs_ask_within_the_maximum():
    drivers = [pod(f"g{i}", queue="root.a", gang=[task_group("w", 4)]) for i in range(5)]
    assert asking(Site(NO_ROOM, *drivers, queues="{name: a, resources: {max: {vcore: 5}}}")) == {"g0": 4}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("limits: [{users: ['*'], maxresources: {vcore: 3}}]", {"a": 3, "c": 3}),
        ("limits: [{groups: [lab], maxresources: {vcore: 7}}]", {"a": 5, "b": 2}),
        ("limits: [{users: ['*'], maxapplications: 1}]", {"a": 5, "c": 5}),
        ("maxapplications: 2", {"a": 5, "b": 5}),
    ],
)
def test_limits_on_users_and_apps_count_too(limit, expected):
    users = {"a": "ann lab", "b": "ann lab", "c": "cy lab"}
    waiting = [each for app, user in users.items() for each in pods(app, 5, queue="root.q", user=user)]
    assert asking(Site(NO_ROOM, *waiting, queues=f"{{name: q, {limit}}}")) == expected
