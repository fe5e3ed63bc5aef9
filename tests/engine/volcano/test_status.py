"""What is written to PodGroups and Queues, and when nothing is."""

import pytest
from msgspec.structs import replace

from engine.volcano.builders import Cluster, job, podless
from engine.world import World, amounts, gang, group, members, node, pod, queue
from pgsched.integrations.volcano.plugins.groups import RESEND_S
from pgsched.integrations.volcano.status import (
    CreateQueue,
    GroupStatus,
    QueueStatus,
    ReleaseQueueState,
    ReportGroup,
    ReportQueue,
    with_group_status,
    with_queue_status,
)
from pgsched.model.effects import Notice
from pgsched.model.groups import Group, QueueObject
from pgsched.model.pods import Pod
from pgsched.model.waits import Code

VOLCANO = pod("volcano-scheduler", 0, foreign=True, rival=True, node="n")


def summary(world, name):
    status = world.status(name)
    return status.phase, status.running, status.succeeded, status.failed, [kind for kind, _ in status.conditions]


def writes(world):
    return [effect for effect in world.sent if isinstance(effect, ReportGroup | ReportQueue | CreateQueue)]


def foreign_member(name):
    return replace(pod(f"{name}-theirs", foreign=True), app=f"default/{name}")


def test_the_life_of_a_group():
    world = Cluster(podless("a", 3, min_member=3)).settle()
    assert summary(world, "a") == ("Pending", 0, 0, 0, ["Unschedulable"])
    assert summary(world.then(node("n", 3)), "a") == ("Inqueue", 0, 0, 0, [])
    assert summary(world.then(*members("a", 2)), "a") == ("Inqueue", 0, 0, 0, ["Unschedulable"])
    assert world.effects(ReportGroup)[-1].wait.code is Code.GANG_INCOMPLETE
    assert summary(world.then(*members("a", 1, first=2)), "a") == ("Running", 3, 0, 0, ["Scheduled"])
    world.finish("a-0", phase="Failed")
    assert summary(world.settle(), "a") == ("Unknown", 2, 0, 1, ["Unschedulable"])
    assert summary(world.then(*members("a", 1, first=3)), "a") == ("Running", 3, 0, 1, ["Scheduled"])
    world.finish("a-1")
    assert summary(world.settle(), "a") == ("Running", 2, 1, 1, ["Scheduled"])
    world.finish("a-2", "a-3")
    assert summary(world.settle(), "a") == ("Completed", 0, 3, 1, ["Scheduled"])
    world.remove(*(f"a-{i}" for i in range(4)))
    assert summary(world.settle(), "a") == ("Completed", 0, 3, 1, ["Scheduled"])


def test_nothing_is_written_without_a_change_even_by_a_new_leader():
    world = Cluster(node("n"), queue("q"), *gang("a", 3, queue="q"), *gang("b", 3), podless("c", 99)).wait_for(100)
    before = writes(world)
    world.wait_for(1000).restart()
    assert writes(world.wait_for(1000)) == before


def test_a_write_that_got_lost_is_repeated_but_not_at_once():
    world = World(node("n"), queue("root"), queue("default"), group("a")).wait_for(RESEND_S - 1)
    assert len(writes(world)) == 3
    assert len(writes(world.wait_for(1))) == 6


def test_a_status_that_someone_else_overwrote_is_put_right():
    world = Cluster(node("n"), *gang("a", 2)).settle()
    world.put(with_group_status(world.get(Group, "default/a"), GroupStatus("Pending")))
    assert world.settle().phases("a") == ["Running"]


def test_a_group_that_volcano_admitted_stays_admitted():
    assert Cluster(node("n"), with_group_status(podless("a", 99), GroupStatus("Inqueue"))).settle().phases("a") == [
        "Inqueue"
    ]


def test_a_queue_shows_its_use_and_its_groups():
    tree = queue("parent"), queue("q", "parent")
    world = Cluster(node("n", gpus=2), *tree, *job("a", 2, "q", gpus=1), podless("b", 99, "q"), group("c", 1, "q"))
    used = amounts(2, gpus=2, pods=2)
    assert world.wait_for(2).queue_status("parent") == QueueStatus("Open", used)
    assert world.queue_status("q") == QueueStatus("Open", used, {"Running": 1, "Pending": 1, "Inqueue": 1})
    world.finish("a-0", "a-1")
    assert world.wait_for(2).queue_status("q").allocated == {}
    assert any(set(effect.dropped) == set(used) for effect in world.effects(ReportQueue))


def test_a_busy_queue_is_written_once_a_second():
    world = Cluster(node("n", 99), group("a")).wait_for(5)
    world.sent.clear()
    for i in range(20):
        world.then(*members("a", 1, first=i)).wait_for(0.1)
    assert sum(each.target.name == "default" for each in world.wait_for(2).effects(ReportQueue)) <= 4
    assert world.queue_status("default").allocated == amounts(20, pods=20)


def test_a_closing_queue_finishes_its_work_takes_no_more_and_closes():
    world = Cluster(node("n"), queue("q"), *job("a", 1, "q")).settle()
    world.put(with_queue_status(replace(queue("q", closed=True), version="7"), QueueStatus("Closing")))
    world.then(*members("a", 1, first=1), *job("b", 1, "q")).wait_for(2)
    assert world.counts("a", "b") == [2, 0] and world.wait("b-0").code is Code.QUEUE_CLOSED
    assert world.queue_status("q").state == "Closing"
    world.drop(Group, "default/a", "default/b")
    assert world.wait_for(2).queue_status("q").state == "Closed"
    assert [each.status.state for each in world.effects(ReportQueue) if each.version] == ["Closed"]


@pytest.mark.parametrize("name", ["root", "default"])
def test_volcanos_own_queues_are_created_and_made_again(name):
    world = Cluster().settle()
    world.drop(QueueObject, name)
    assert world.wait_for(2).queue_status(name).state == "Open"


def test_a_root_that_is_not_reclaimable_protects_nobody():
    shares = [queue(name, deserved=amounts(2)) for name in "ab"]
    world = Cluster(node("n"), queue("root", reclaimable=False), *shares, *job("a", 4, "a")).settle()
    assert world.then(*job("b", 2, "b")).counts("a", "b") == [2, 2]


def test_a_state_that_pgsched_owns_is_released_even_beside_volcano():
    world = Cluster(node("n"), VOLCANO, with_queue_status(queue("q"), QueueStatus(state_owner=1))).wait_for(
        RESEND_S + 1
    )
    assert [each.entry for each in world.effects(ReleaseQueueState)] == [1, 1]
    assert len(world.then(queue("q")).wait_for(1000).effects(ReleaseQueueState)) == 2


def test_without_the_crds_creating_them_is_tried_once_and_again_when_a_group_appears():
    world = World(node("n"), pod("p")).wait_for(1000)
    assert [each.target.name for each in writes(world)] == ["root", "default"]
    world.put(group("a"))
    assert len(world.settle().effects(CreateQueue)) == 4


def test_a_group_of_another_scheduler_is_never_written():
    world = Cluster(node("n"), group("a"), foreign_member("a"), *job("b", 1), foreign_member("b")).wait_for(100)
    assert world.effects(ReportGroup) == []


def test_queues_and_podless_groups_are_left_to_volcano_while_it_runs():
    world = Cluster(node("n"), VOLCANO, queue("q"), podless("a", 4), *gang("ours", 1, queue="q")).wait_for(100)
    assert {effect.target.name for effect in writes(world)} == {"ours"}
    assert "default/volcano-scheduler" in world.app("a").row.wait.detail
    world.drop(Pod, VOLCANO.key)
    assert world.wait_for(2).phases("a") != [""]
    assert [world.queue_status(name).state for name in ("q", "default")] == ["Open", "Open"]


def test_a_queue_in_a_loop_or_malformed_gets_one_warning():
    sound = queue("parent"), queue("child", "parent")
    world = Cluster(*sound, queue("x", "x"), replace(queue("y"), invalid="spec.capability: odd")).wait_for(5)
    notices = world.then(queue("z")).effects(Notice)
    assert [each.target.name for each in notices] == ["x", "y"]
    assert "loop" in notices[0].note and "spec.capability" in notices[1].note


def test_nothing_is_remembered_of_groups_that_went_before_their_status_showed():
    world = Cluster(node("n"), queue("default"))
    del world.handlers[ReportGroup]
    for i in range(5):
        world.then(*gang(f"g{i}", 1)).finish(f"g{i}-0")
        world.settle().remove(f"g{i}-0")
        world.drop(Group, f"default/g{i}")
    assert not world.settle().session.hooks.plugins["groups"]._sent
