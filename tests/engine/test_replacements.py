"""The room that a started gang keeps for members that are being made again."""

import random

import pytest

from engine.world import GPU, START, World, gang, group, members, node, nodes, pod, pods, queue
from pgsched.engine.framework.replacements import awaits_replacement
from pgsched.engine.lifecycle.replacements import ARRIVAL_S, MOST_BREAKS, REST_S
from pgsched.integrations.wording import reason, sentence
from pgsched.model.drains import Drain
from pgsched.model.groups import Group
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.replacements import Replacement
from support.requests import request
from yunikorn import builders as yunikorn


def filler(name="filler", cpu=4, **fields):
    """It is older than any gang, so it would be served first."""
    return pod(name, cpu, namespace="other", created_at=START - 1, **fields)


def full(size=2, **fields):
    """The gang g has every node, and a filler waits."""
    world = World(queue("default"), *nodes("n", size), *gang("g", size, 4, **fields)).settle()
    world.put(filler())
    return world.settle()


def remake(world, index, cpu=4, **fields):
    world.put(*members("g", 1, cpu, first=index, created_at=world.now, **fields))
    return world.settle()


def terminate(world, *names, grace_s=30):
    for name in names:
        world.change(Pod, name, gone_by=world.now + grace_s)
    return world.settle()


def filled(world):
    return bool(world.settle().placements("filler"))


def stop_cleanly(world):
    terminate(world, "g-1").finish("g-1")


LOSSES = {
    "deleted": lambda world: world.remove("g-1"),
    "failed": lambda world: world.finish("g-1", phase="Failed"),
    "drained": lambda world: terminate(world, "g-1").wait_for(20).remove("g-1"),
    "deleted, and stopped cleanly": stop_cleanly,
}


@pytest.mark.parametrize("failover", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_members_room_goes_to_its_replacement(loss, failover):
    world = full()
    LOSSES[loss](world)
    world.wait_for(ARRIVAL_S - 1)
    if failover:
        world.restart()
    assert not filled(world) and awaits_replacement(world.session, world.app("g"))
    assert sentence(world.wait("filler")) == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were kept for a gang's replacement pod."
    )
    assert remake(world, 2).placements() == {"g-0": "n0", "g-2": "n1"}
    assert not awaits_replacement(world.session, world.app("g"))


@pytest.mark.parametrize("failover", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_room_that_no_replacement_takes_is_given_up_for_good(loss, failover):
    world = full()
    LOSSES[loss](world)
    world.wait_for(10)
    if failover:
        world.restart()
    assert filled(world.wait_for(ARRIVAL_S - 10)) and not awaits_replacement(world.session, world.app("g"))


ENDINGS = {
    "the others are deleted": lambda world: terminate(world, "g-0"),
    "the others fail": lambda world: world.finish("g-0", phase="Failed"),
    "the others succeed": lambda world: world.finish("g-0"),
    "its group is deleted": lambda world: world.drop(Group, "default/g"),
    "its minimum is lowered": lambda world: world.change(Group, "default/g", min_member=1),
    "it is killed": lambda world: world.put(request("kill", "default/g", "uid-g")),
    "the replacement goes to a new node": lambda world: world.put(
        node("new", 5), *members("g", 1, 5, first=2, created_at=world.now)
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_room_is_given_up_as_soon_as_no_replacement_is_due(ending):
    world = full()
    world.graceful = True
    world.put(filler("filler2"))
    world.remove("g-1")
    assert not filled(world)
    ENDINGS[ending](world)
    assert "n1" in world.settle().placements("filler").values()


def test_no_room_is_kept_for_a_member_that_succeeded_even_if_it_is_deleted_at_once():
    for deleted in (False, True):
        world = full()
        world.finish("g-1")
        if deleted:
            world.remove("g-1")
        assert filled(world) and not world.model.all(Replacement)


def test_room_is_kept_for_no_more_members_than_the_minimum_needs():
    world = full(4, min_member=3)
    world.put(filler("filler2"))
    world.remove("g-2", "g-3")
    assert len(world.settle().placements("filler")) == 1
    assert len(remake(world, 4).placements("g-")) == 3


def test_the_room_that_is_kept_is_that_of_the_role_that_is_short():
    roles = [*members("g", 3, 4, member={"role": "worker"}), *members("g", 1, 4, first=3, member={"role": "head"})]
    world = World(queue("default"), *nodes("n", 4), group("g", 3, min_by_role={"head": 1, "worker": 2}), *roles)
    before = world.settle().placements()
    world.put(filler(), filler("filler2"))
    world.remove("g-0", "g-3")
    assert list(world.settle().placements("filler").values()) == [before["g-0"]]


def test_a_gang_that_stays_broken_keeps_nothing_for_its_next_loss():
    world = full(3)
    world.remove("g-2")
    world.wait_for(ARRIVAL_S).put(filler("filler2"))
    world.remove("g-1")
    assert len(world.settle().placements("filler")) == 2


def test_a_gang_that_pgsched_evicts_keeps_nothing():
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 2), *gang("g", 2, 4)).settle()
    world.graceful = True
    world.put(filler(), *gang("urgent", 1, 4, priority_class="high"))
    assert world.settle().evicted() == ["g-0", "g-1"]
    world.remove("g-1")
    assert filled(world) and not world.model.all(Replacement)


def test_members_that_are_deleted_together_leave_no_trace():
    world = full()
    world.remove("g-0", "g-1")
    assert filled(world) and not world.model.all(Replacement)


def test_only_the_members_own_room_is_kept():
    world = World(queue("default"), node("n", 6), *gang("g", 2, 2)).settle()
    world.remove("g-1")
    world.put(*pods("p", 4))
    assert len(world.settle().placements("p")) == 2


def test_a_terminating_members_room_is_not_counted_twice():
    world = terminate(World(queue("default"), node("n", 6), *gang("g", 2, 2)).settle(), "g-1")
    world.put(*pods("p", 4))
    assert len(world.settle().placements("p")) == 2


@pytest.mark.parametrize(
    ("fields", "gets_in"),
    [
        ({"priority": 1}, True),
        ({"daemon": True, "namespace": "other"}, True),
        ({"priority": 1, "namespace": "other"}, False),
        ({"priority": 1, "member": {"may_preempt": False}}, False),
    ],
)
def test_only_daemons_and_pods_that_could_preempt_the_gang_take_its_room(fields, gets_in):
    world = full()
    world.remove("g-1")
    world.put(pod("urgent", 4, **fields))
    assert world.settle().placements("urgent") == ({"urgent": "n1"} if gets_in else {})


def test_a_higher_priority_takes_other_room_if_there_is_any():
    world = World(queue("default"), *nodes("n", 3), *gang("g", 2, 4)).settle()
    world.remove("g-1")
    world.put(pod("urgent", 4, priority=1))
    assert world.settle().placements("urgent") == {"urgent": "n2"}


@pytest.mark.parametrize("gone", [False, True])
def test_a_preemptor_of_the_same_priority_evicts_rather_than_take_the_room(gone):
    world = World(queue("default"), PriorityClass("high", 1), *nodes("n", 3), *gang("g", 2, 4, priority_class="high"))
    world.settle().put(*gang("low", 1, 4))
    terminate(world.settle(), "g-1")
    if gone:
        world.remove("g-1")
    world.put(*gang("rival", 1, 4, priority_class="high"))
    assert world.settle().placements("rival") == {"rival-0": "n2"} and world.evicted() == ["low-0"]


def test_a_replacement_that_is_larger_preempts_beside_its_own_room():
    world = World(queue("default"), PriorityClass("high", 1), node("n", 6), *gang("g", 2, 2, priority_class="high"))
    world.settle().put(*gang("low", 1, 2))
    world.settle().remove("g-1")
    assert sorted(remake(world.settle(), 2).placements()) == ["g-0", "g-2"]


def test_two_broken_gangs_do_not_keep_each_other_out_of_what_is_left():
    world = World(queue("default"), node("n"), *gang("g", 2), *gang("h", 2)).settle()
    world.remove("g-1", "h-1")
    world.put(pod("foreign", node="n", foreign=True))
    assert len(remake(world.settle(), 2, 1).placements("g-")) == 2


def test_a_replacement_does_not_take_another_broken_gangs_room():
    world = World(queue("default"), *nodes("n", 4), *gang("g", 2, 4), *gang("h", 2, 4)).settle()
    before = world.placements()
    world.remove("g-0", "h-1")
    world.put(*members("h", 1, 4, first=2))
    assert world.settle().placements()["h-2"] == before["h-1"]


def test_evicting_a_broken_gang_gains_the_room_that_it_kept():
    world = World(queue("default"), queue("owed", guaranteed={"cpu": 8000}), *nodes("n", 2), *gang("g", 2, 4))
    world.settle().remove("g-1")
    world.settle().put(*gang("heir", 2, 4, queue="owed"))
    assert sorted(world.settle().placements()) == ["heir-0", "heir-1"]


@pytest.mark.parametrize("comes", [False, True])
def test_the_members_quota_is_kept_too(comes):
    world = World(queue("default", maximum={GPU: 2}), *nodes("n", 4, gpus=1), *gang("g", 2, gpus=1)).settle()
    world.put(*gang("filler", 1, gpus=1, created_at=START - 1))
    world.settle().remove("g-1")
    wait = world.wait_for(ARRIVAL_S - 1).wait("filler-0")
    assert reason(wait) == "SchedulingSkipped" and "kept for a gang's replacement pod" in sentence(wait)
    if comes:
        remake(world, 2, 1, gpus=1)
    assert sorted(world.wait_for(1).placements()) == (["g-0", "g-2"] if comes else ["filler-0", "g-0"])


def test_a_repaired_node_goes_to_the_gang_that_was_drained_from_it():
    world = full()
    world.change(Node, "n1", cordoned=True)
    world.remove("g-1")
    remake(world.settle(), 2).wait_for(3600).restart()
    assert not awaits_replacement(world.session, world.settle().app("g"))
    world.change(Node, "n1", cordoned=False)
    assert world.settle().placements() == {"g-0": "n0", "g-2": "n1"}


def test_a_replacement_that_cannot_fit_keeps_the_room_no_longer():
    world = full()
    world.remove("g-1")
    assert filled(remake(world.settle(), 2, 5).wait_for(ARRIVAL_S))


def test_a_job_is_given_longer_as_its_backoff_doubles():
    world = full(controller="job")
    for failures, backoff_s in enumerate((10, 20, 40, 80, 160), 1):
        world.finish(f"g-{failures}", phase="Failed")
        remake(world.wait_for(backoff_s + 10), failures + 1, controller="job")
        assert not filled(world)


@pytest.mark.parametrize(("runs_s", "given_up"), [(60, True), (REST_S, False)])
def test_a_gang_in_a_crash_loop_stops_keeping_room(runs_s, given_up):
    world = full()
    for index in range(1, MOST_BREAKS + 1):
        world.remove(f"g-{index}")
        assert not filled(remake(world.wait_for(5), index + 1).wait_for(runs_s))
    world.remove(f"g-{MOST_BREAKS + 1}")
    assert filled(world) == given_up


def test_members_that_go_one_by_one_do_not_keep_room_for_long():
    world = full(40)
    for index in range(20):
        world.remove(f"g-{index}")
        world.wait_for(ARRIVAL_S - 1)
    assert filled(world)


def test_a_yunikorn_gang_keeps_its_members_room_and_its_users_quota():
    its = {"app": "g", "gang": [yunikorn.task_group("w", 2, 4)], "user": "ann", "queue": "root.q"}
    queues = "{name: q, limits: [{users: [ann], maxresources: {vcore: 8}}]}"
    site = yunikorn.Site(*nodes("n", 3), *yunikorn.pods("g", 2, 4, **its), queues=queues).settle()
    site.remove("g1")
    site.add(yunikorn.pod("anns", 4, user="ann", queue="root.q"), *yunikorn.pods("bobs", 2, 4, queue="root.q"))
    assert sorted(site.placements()) == ["bobs0", "g0"] and "user ann (counting" in sentence(site.wait("anns"))
    assert sorted(site.add(yunikorn.pod("g2", 4, **its)).placements()) == ["bobs0", "g0", "g2"]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_happens_no_room_stays_kept_and_no_row_outlives_its_gang(seed):
    rng = random.Random(seed)
    gangs = [each for name in "abc" for each in gang(name, 3, rng.choice((1, 2)), min_member=rng.choice((2, 3)))]
    world = World(queue("default"), *nodes("n", 4), *gangs).settle()
    world.put(*(filler(f"filler{i}", 1) for i in range(16)))
    for step in range(30):
        running = sorted(name for name in world.settle().placements() if "-" in name)
        name = rng.choice(running) if running else ""
        match rng.randrange(6) if name else 0:
            case 0 | 1:
                world.put(*members(rng.choice("abc"), 1, first=3 + step, created_at=world.now))
            case 2:
                world.finish(name, phase=rng.choice(("Failed", "Succeeded")))
            case 3:
                terminate(world, name)
            case 4:
                world.reap()
            case 5:
                world.restart()
        world.wait_for(rng.choice((0, 1, 20)))
    world.reap()
    world.wait_for(ARRIVAL_S)
    assert world.model.nodes.total_used["cpu"] == 16_000
    world.remove(*world.model.all(Pod))
    assert not world.settle().model.all(Replacement)


def test_a_gang_has_first_call_on_its_node_after_a_drain():
    world = full()
    world.put(Drain(lost_on := world.placements()["g-1"], START, START + 3600))
    world.remove("g-1")
    remake(world.settle(), 2).wait_for(3000)
    assert world.get(Replacement, "default/g").until is None
    assert world.wait_for(601).placements().get("g-2") == lost_on
