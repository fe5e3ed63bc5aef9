"""Hold, release, top, move and kill, and queues that pods come to name."""

import pytest
from msgspec.structs import replace

from engine.world import START, World, gang, group, members, node, nodes, pod, pods, queue
from pgsched.model.controls import KilledOwner
from pgsched.model.effects import Notice, StopOwner
from pgsched.model.estimates import Outlook
from pgsched.model.groups import Group
from pgsched.model.history import AppEnd, Command, WaitEnd
from pgsched.model.owners import Owner, OwnerRef
from pgsched.model.pods import Pod
from pgsched.model.requests import Request
from pgsched.model.reservations import Reservation
from pgsched.model.waits import Code
from support.requests import request
from yunikorn import builders as y

JOB = Owner("default/job:j", "job", "default", "Job", "j", START)
WEB = Owner("default/deployment:web", "web", "default", "Deployment", "web", START)


def of_job(name, uid="job", **fields):
    return pod(name, app="job:j", owners=(JOB.ref,), controller=uid, **fields)


def of_web(name):
    owners = OwnerRef("ReplicaSet", "web-1"), WEB.ref
    return pod(name, app="replicaset:web-1", owners=owners, controller="set", member={"remade": True})


def ask(world, command, app_id, **fields):
    """Returns the result, or None while there is none."""
    world.put(asked := request(command, f"default/{app_id}", world.app(app_id).row.uid, **fields))
    return next((each.result for each in world.settle().entries(Command) if each.request == asked), None)


def notices(world, reason):
    return [each.note for each in world.effects(Notice) if each.reason == reason]


def name_queue(world, *names, **fields):
    for name in names:
        world.change(Pod, name, member=replace(world.get(Pod, name).member, **fields))
    return world.settle()


def test_a_held_pod_wants_nothing_and_stays_held_through_a_restart():
    world = World(node("n", 1), pod("running"), pod("p", created_at=START + 1)).settle()
    assert ask(world, "hold", "pod:p", by="ann", reason="bad data").outcome == "done"
    world.change(Pod, "p", priority=100)
    world.restart()
    world.wait_for(600)
    wait = world.wait("p")
    assert (wait.code, wait.subject, wait.detail) == (Code.ON_HOLD, "ann", "bad data")
    assert not (world.evicted() or world.model.root.pending or world.model.all(Outlook))
    world.remove("running")
    assert world.settle().placements() == {}
    assert ask(world, "release", "pod:p").outcome == "done" and world.placements() == {"p": "n"}
    assert ask(world, "release", "pod:p").outcome == "unchanged"


def test_a_tenant_can_neither_end_nor_replace_an_administrators_hold():
    world = World(pod("p")).settle()
    steps = [("hold", False), ("release", False), ("hold", False), ("hold", True), ("hold", False), ("release", False)]
    outcomes = [ask(world, command, "pod:p", is_admin=is_admin).outcome for command, is_admin in steps]
    assert outcomes == ["done", "done", "done", "done", "unchanged", "refused"]


def test_requests_of_one_cycle_apply_in_the_order_of_asking():
    world = World(pod("p")).settle()
    asked = [request(command, "default/pod:p", "p") for command in ("hold", "release", "dance", "hold")]
    world.put(*reversed(asked))
    assert [each.result.outcome for each in world.settle().entries(Command)] == ["done", "done", "refused", "done"]
    assert world.wait("p").code is Code.ON_HOLD


def test_a_held_gang_gives_up_its_reservation_and_its_booking():
    big = [group("big", 2, min_resources={"cpu": 4000}, created_at=START + 1), *members("big", 2, 2)]
    world = World(queue("default", maximum={"cpu": 5000}), node("n"), *gang("small", 1)).settle()
    world.put(*big)
    assert world.wait_for(120).model.all(Reservation)
    ask(world, "hold", "big")
    world.put(group("next", 1, min_resources={"cpu": 2000}))
    assert world.settle().app("next").row.admitted_at and not world.model.all(Reservation)


def test_a_hold_lets_a_started_gang_replace_just_what_it_needs():
    world = World(queue("default"), node("n", 2), *gang("g", 3, min_member=2)).settle()
    assert "keep its gang at 2" in ask(world, "hold", "g").detail
    world.put(node("m"))
    assert len(world.settle().placements()) == 2
    world.remove("g-0")
    world.put(*members("g", 1, first=3))
    assert (world.settle().placements().keys(), world.wait("g-3").code) == ({"g-1", "g-2"}, Code.ON_HOLD)


def test_a_raised_minimum_is_no_way_past_a_hold():
    world = World(queue("default"), node("n"), *gang("g", 2)).settle()
    ask(world, "hold", "g")
    world.change(Group, "default/g", min_member=4)
    world.put(*members("g", 2, first=2))
    assert (len(world.settle().placements()), world.wait("g-3").code) == (2, Code.ON_HOLD)


def test_a_hold_gives_back_room_that_was_promised():
    world = World(node("n", 1), pod("low")).settle()
    world.graceful = True
    world.put(pod("high", priority=10))
    assert world.settle().evicted() == ["low"]
    ask(world, "hold", "pod:high")
    world.reap()
    assert (world.settle().placements(), world.wait("high").code) == ({}, Code.ON_HOLD)


def test_a_hold_covers_a_jobs_later_pods_and_no_namesakes():
    world = World(node("n"), JOB, of_job("first")).settle()
    ask(world, "hold", "job:j")
    world.finish("first")
    world.wait_for(600).put(of_job("second"))
    assert world.settle().wait("second").code is Code.ON_HOLD
    world.remove("second")
    world.put(replace(JOB, uid="again"), of_job("third", "again"))
    assert world.settle().placements() == {"third": "n"}


@pytest.mark.parametrize("is_pending", [False, True])
def test_a_pod_that_is_made_again_is_not_held(is_pending):
    world = World(pod("p")).settle()
    world.put(request("hold", "default/pod:p", "p", members=("p",)))
    if not is_pending:
        world.settle()
    world.remove("p")
    world.put(node("n"), replace(pod("p"), key="again"))
    assert world.settle().placements() == {"p": "n"}


def test_a_held_gang_has_no_placeholders_and_does_not_time_out():
    hard = "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard"
    site = y.Site(y.pod("p", gang=[y.task_group("g", 2)], options=hard)).settle()
    assert site.placeholders()
    ask(site, "hold", "p")
    site.add(node("n")).wait_for(600)
    assert (site.placeholders(), site.failed(), site.wait("p").code) == ([], {}, Code.ON_HOLD)
    ask(site, "release", "p")
    assert "p" in site.wait_for(15).placements()


def test_a_hold_gives_back_the_room_that_was_promised_to_placeholders():
    site = y.Site(node("n", 2), *pods("low", 2, priority=-1)).settle()
    site.graceful = True
    site.add(y.pod("p", gang=[y.task_group("g", 2)]))
    assert len(site.wait_for(60).evicted()) == 2
    ask(site, "hold", "p")
    site.reap()
    assert (site.wait_for(600).placements(), site.placeholders(), site.wait("p").code) == ({}, [], Code.ON_HOLD)
    site.graceful = False
    ask(site, "release", "p")
    assert "p" in site.wait_for(15).placements()


@pytest.mark.parametrize("graceful", [False, True])
def test_a_held_gang_starts_only_the_pods_that_take_its_placeholders(graceful):
    site = y.Site(node("n", 8), y.pod("p", app="p", gang=[y.task_group("g", 3)])).wait_for(15)
    ask(site, "hold", "p")
    site.add(y.pod("loose", app="p"))
    assert "loose" not in site.wait_for(15).placements() and len(site.placeholders()) == 2
    site.graceful = graceful
    site.add(*y.pods("e", 3, app="p", role="g")).wait_for(5).restart()
    site.settle().reap()
    assert set(site.wait_for(15).placements()) == {"p", "e0", "e1"}
    assert site.wait("loose").code is site.wait("e2").code is Code.ON_HOLD
    ask(site, "release", "p")
    assert len(site.wait_for(15).placements()) == 5


def test_a_held_pod_that_cannot_take_its_placeholder_evicts_nobody():
    queues = "{name: a}, {name: b, resources: {guaranteed: {vcore: 8}}}"
    on_m, on_n = ({"nodeSelector": {"kubernetes.io/hostname": name}} for name in "mn")
    site = y.Site(node("m", 1), node("n", 2), y.pod("x", queue="a", **on_m), queues=queues).settle()
    site.add(y.pod("p", app="p", queue="b", gang=[y.task_group("g", 2, **on_n)])).wait_for(15)
    ask(site, "hold", "p")
    assert site.add(y.pod("e", app="p", queue="b", role="g", **on_m)).wait_for(60).evicted() == []
    ask(site, "release", "p")
    assert site.wait_for(60).evicted() == ["x"] and site.placements()["e"] == "m"


def test_top_goes_before_higher_priorities_and_shorter_jobs_which_do_not_then_evict_it():
    world = World(node("n", 1), pod("running", priority=50)).settle()
    world.put(pod("high", priority=10), pod("short", member={"run_time_s": 5}), *pods("last", 2, created_at=START + 1))
    world.wait_for(5)
    assert [ask(world, "top", f"pod:{name}").outcome for name in ("running", "last0", "last1")] == [
        "refused", "done", "done",
    ]  # fmt: skip
    world.restart()
    for leaves, starts in (("running", "last1"), ("last1", "last0")):
        world.remove(leaves)
        assert (world.wait_for(60).placements(), world.evicted()) == ({starts: "n"}, [])
    world.put(pod("later", priority=20, created_at=world.now))
    assert world.settle().evicted() == ["last0"]


@pytest.mark.parametrize("cpu", [1, 4])
def test_top_takes_the_room_that_is_reserved_for_another_of_its_queue(cpu):
    world = World(node("n"), *pods("running", 4, priority=50)).settle()
    world.put(pod("big", 4, priority=10), pod("chosen", cpu, created_at=START + 1))
    assert list(world.wait_for(120).model.all(Reservation)) == ["default/pod:big"]
    ask(world, "top", "pod:chosen")
    for number in range(4):
        world.remove(f"running{number}")
        world.wait_for(10)
    assert world.placements() == {"chosen": "n"}


def test_top_does_not_go_along_to_a_queue_that_the_app_comes_to_name():
    plain = pod("p", member={"labelled_queue": "a"})
    world = World(queue("a"), queue("b"), plain, *gang("g", 1, queue="a")).settle()
    assert [ask(world, "top", name).outcome for name in ("pod:p", "g")] == ["done", "done"]
    world.change(Group, "default/g", queue="b")
    name_queue(world, "p", labelled_queue="b")
    assert {(app.row.queue, app.row.top) for app in (world.app("pod:p"), world.app("g"))} == {("root.b", 0)}


def test_a_moved_group_is_under_the_other_queues_limits_whatever_changes():
    queues = queue("default"), queue("small", maximum={"cpu": 1000}), queue("other"), queue("top")
    world = World(*queues, *gang("g", 2)).wait_for(5)
    assert ask(world, "move", "g", queue="root.small").outcome == "done"
    assert {each.queue for each in world.entries(WaitEnd)} == {"root.default"}
    world.put(node("n"))
    world.change(Group, "default/g", queue="other")
    world.config = replace(world.config, version="later")
    world.restart()
    assert (world.settle().wait("g-0").code, world.wait("g-0").subject) == (Code.QUEUE_MAXIMUM, "root.small")
    assert "an administrator has moved the app" in notices(world, "QueueNotChanged")[0]
    world.put(queue("small", parent="top"))
    assert (len(world.settle().placements()), world.app("g").row.queue) == (2, "root.top.small")
    assert "pods on nodes" in ask(world, "move", "g", queue="root.other").detail


@pytest.mark.parametrize(
    ("path", "why"), [("root.top", "is a parent"), ("root.shut", "is not open"), ("root.gone", "no queue")]
)
def test_a_move_that_is_refused_changes_nothing(path, why):
    world = World(queue("top"), queue("low", parent="top"), queue("shut", closed=True), pod("p")).settle()
    before = world.app("pod:p").row
    assert why in ask(world, "move", "pod:p", queue=path).detail and world.app("pod:p").row == before


def test_a_move_rescues_an_app_that_no_queue_takes_and_no_namesake():
    world = World(queue("other"), pod("p", member={"dialect": "volcano", "queue": "typo"})).settle()
    ask(world, "move", "pod:p", queue="root.other")
    assert (world.app("pod:p").row.queue, world.wait("p").code) == ("root.other", Code.NO_NODE)
    world.remove("p")
    world.put(replace(pod("p"), key="again"))
    assert world.settle().app("pod:p").row.queue == "root.default"


def test_a_waiting_app_follows_its_pods_to_another_queue_or_says_why_not():
    world = World(queue("a"), queue("b"), *pods("p", 2, app="x", member={"dialect": "volcano", "queue": "a"})).settle()
    assert "do not all name it" in name_queue(world, "p0", queue="b").app("x").row.ignored_queue.why
    row = name_queue(world, "p1", queue="b").app("x").row
    assert (row.queue, row.ignored_queue, world.wait("p0").code) == ("root.b", None, Code.NO_NODE)
    assert "no such queue" in name_queue(world, "p0", "p1", queue="c").app("x").row.ignored_queue.why
    world.put(queue("c"))
    assert world.settle().app("x").row.queue == "root.c"
    assert name_queue(world, "p0", labelled_queue="a").app("x").row.queue == "root.a"
    world.put(node("n", 1))
    assert "pods on nodes" in name_queue(world.settle(), "p1", labelled_queue="b").app("x").row.ignored_queue.why
    assert (len(notices(world, "QueueChanged")), len(notices(world, "QueueNotChanged"))) == (2, 3)


def test_a_yunikorn_pod_that_comes_to_name_a_missing_queue_is_not_failed():
    site = y.Site(y.pod("p", queue="root.a"), queues="{name: a}, {name: b}").settle()
    assert "root.c does not exist" in name_queue(site, "p", queue="root.c").app("p").row.ignored_queue.why
    assert (name_queue(site, "p", queue="root.b").queue_of("p"), site.failed()) == ("root.b", {})


def test_a_kill_is_done_once_its_job_has_gone_though_the_first_effect_was_lost():
    world = World(node("n"), JOB, of_job("p")).settle()
    assert ask(world, "kill", "job:j", reason="runaway") is None
    world.handlers[StopOwner] = lambda effect: world.drop(Owner, JOB.key)
    world.restart()
    [done], [ended] = world.wait_for(61).entries(Command), world.entries(AppEnd)
    assert done.result.detail == "It is killed. Job j is deleted." and not world.model.all(Request)
    assert (ended.outcome, ended.app.failure) == ("cancelled", "Killed: by someone (runaway)")
    assert not world.wait_for(26 * 3600).model.all(KilledOwner)


UNSTOPPABLE = {
    "forbidden": JOB,
    "pgsched does not manage it": replace(JOB, uid="a namesake"),
    "JobSet all would bring it back": replace(JOB, controller=OwnerRef("JobSet", "all")),
}


@pytest.mark.parametrize("why", UNSTOPPABLE)
def test_an_owner_that_cannot_be_stopped_starts_no_more_pods_while_it_lives(why):
    world = World(node("n"), UNSTOPPABLE[why], of_job("p")).settle()
    world.handlers[StopOwner] = lambda effect: world.refuse(effect, "forbidden")
    assert f"Job j is still there ({why})" in ask(world, "kill", "job:j").detail
    assert bool(world.effects(StopOwner)) == (why == "forbidden")
    world.wait_for(300).put(of_job("next"))
    world.restart()
    assert world.wait_for(3 * 24 * 3600).wait("next").code is Code.OWNER_KILLED
    assert ask(world, "release", "job:j", is_admin=False).outcome == "refused"
    world.remove("next")
    world.put(replace(JOB, uid="again"), of_job("fresh", "again"))
    assert world.settle().placements() == {"fresh": "n"}


@pytest.mark.parametrize("may_stop", [("Job",), ("Deployment", "StatefulSet")])
def test_a_tenant_stops_only_the_kinds_that_they_may(may_stop):
    world = World(node("n"), JOB, of_job("p")).settle()
    world.handlers[StopOwner] = lambda effect: world.drop(Owner, JOB.key)
    world.put(replace(request("kill", "default/job:j", world.app("job:j").row.uid, "ann", False), may_stop=may_stop))
    [done] = world.settle().entries(Command)
    fate = "is deleted" if "Job" in may_stop else "is still there (ann may not delete Jobs in namespace default)"
    assert fate in done.result.detail and bool(world.effects(StopOwner)) == ("Job" in may_stop)


@pytest.mark.parametrize(
    ("namespace", "ref", "uid"),
    [("other", JOB.ref, "job"), ("default", OwnerRef("job", "j"), "job"), ("default", WEB.ref, "web")],
)
def test_a_false_owner_reference_neither_stops_nor_holds_anothers_work(namespace, ref, uid):
    world = World(node("n"), JOB, WEB, pod("p", namespace=namespace, app="x", owners=(ref,), controller=uid)).settle()
    world.put(request("kill", f"{namespace}/x", world.model.apps[f"{namespace}/x"].row.uid))
    assert [each.result.outcome for each in world.settle().entries(Command)] == ["done"]
    world.put(of_job("real"))
    assert "real" in world.settle().placements() and not world.effects(StopOwner)


def test_a_job_that_has_disowned_a_pod_is_not_killed_with_it():
    world = World(node("n"), JOB, of_job("real"), pod("p", app="x", owners=(JOB.ref,), controller="job")).settle()
    world.change(Pod, "p", owners=(), controller="")
    assert ask(world.settle(), "kill", "x").detail == "It is killed." and not world.effects(StopOwner)


def test_a_killed_deployment_runs_again_when_it_is_scaled_up():
    world = World(*nodes("n", 1), WEB, of_web("p")).settle()
    world.handlers[StopOwner] = lambda effect: world.put(replace(WEB, suspended=True), of_web("stray"))
    assert ask(world, "kill", "replicaset:web-1").detail == "It is killed. Deployment web is scaled to zero."
    assert world.wait("stray").code is Code.OWNER_KILLED
    world.put(WEB)
    assert world.settle().placements() == {"stray": "n0"}
