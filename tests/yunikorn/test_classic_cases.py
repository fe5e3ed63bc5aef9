"""The behaviour that the application tests of YuniKorn's shim fixed before 1.5, case by case."""

import pytest

from engine.world import START, node
from pgsched.model.decisions import TaskRow
from pgsched.model.effects import Notice
from pgsched.model.history import Transitions
from pgsched.model.resources import total_of
from pgsched.model.states import APP_TRANSITIONS, AppEvent, AppState, IllegalTransition, after
from yunikorn.builders import Site, pod, pods, task_group

GROUPS = [task_group("a", 10, "500m", "500Mi"), task_group("b", 20, "1000m", "1000Mi")]
HARD = "placeholderTimeoutInSeconds=1 gangSchedulingStyle=Hard"


def step(state, *events):
    for event in events:
        state = after(APP_TRANSITIONS, state, event)
    return state


def refusal(state, event):
    with pytest.raises(IllegalTransition) as raised:
        step(state, event)
    return str(raised.value)


def with_queue(*records):
    return Site(*records, queues="{name: a}").settle()


def test_01_a_fresh_app_is_new_and_has_the_queue_it_gave():
    site = with_queue(pod("p", app="app", queue="root.a"))
    assert (site.states("app")[0], site.app("app").row.asked_queue, site.app("app").allocated) == ("New", "root.a", {})


def test_02_an_app_is_submitted_once():
    site = with_queue(pod("p0", app="app", queue="root.a")).add(pod("p1", app="app", queue="root.b"))
    events = [event for entry in site.entries(Transitions) if entry.of == "app" for event in entry.events]
    assert (events.count(AppEvent.SUBMIT), site.states("app")[1], site.queue_of("app")) == (1, "Submitted", "root.a")
    assert refusal(AppState.SUBMITTED, AppEvent.SUBMIT)


def test_03_an_app_cannot_run_before_it_is_accepted_nor_fail_while_new():
    assert refusal(AppState.NEW, AppEvent.RUN)
    assert refusal(AppState.SUBMITTED, AppEvent.RUN)
    assert refusal(AppState.NEW, AppEvent.FAIL)


def test_04_failing_takes_two_steps_and_warns_each_pod_that_has_no_node():
    for state in (AppState.SUBMITTED, AppState.ACCEPTED):
        assert (step(state, AppEvent.FAIL), step(state, AppEvent.FAIL, AppEvent.FAIL)) == ("Failing", "Failed")
    gated = pod("gated", app="app", at=START + 1, schedulingGates=[{"name": "g"}])
    site = Site(*pods("p", 2, app="app", gang=GROUPS, options=HARD), gated).settle()
    site.put(pod("bound", app="app", nodeName="elsewhere"))
    site.wait_for(1)
    warned = sorted(each.target.name for each in site.effects(Notice) if each.reason == "ApplicationFailed")
    assert (warned, site.app("app").row.state) == (["gated", "p0", "p1"], "Failing")
    site.finish("bound")
    assert site.settle().ended() == {"app": "Failed"}


def test_05_a_reservation_timeout_fails_the_waiting_pods():
    site = Site(*pods("p", 2, gang=GROUPS, options=HARD)).wait_for(1)
    assert site.failed() == dict.fromkeys(("p0", "p1"), "ResourceReservationTimeout")


def test_06_a_rejection_fails_the_waiting_pods():
    site = with_queue(*pods("p", 2, queue="root.b"))
    assert site.states("p") == ["New", "Submitted", "Rejected", "Failed"]
    assert site.failed() == dict.fromkeys(("p0", "p1"), "ApplicationRejected")
    assert site.events("p0") == ["TaskRejected", "TaskFailed", "ApplicationFailed"]


def test_07_a_release_needs_an_app_that_has_begun_and_keeps_its_state():
    assert refusal(AppState.NEW, AppEvent.RELEASE) == "event ReleaseAppAllocation inappropriate in current state New"
    assert [step(state, AppEvent.RELEASE) for state in (AppState.RUNNING, AppState.FAILING)] == ["Running", "Failing"]


def test_08_only_tasks_that_have_not_ended_are_live():
    def live():
        return sorted(f"{row.namespace}/{row.name}" for row in site.model.all(TaskRow).values())

    site = with_queue()
    assert live() == []
    site.add(*pods("rejected", 2, queue="root.b"))
    assert live() == []
    site.add(*pods("p", 2, queue="root.a"))
    assert live() == ["default/p0", "default/p1"]
    site.finish("p0", phase="Failed")
    site.add(node("n"))
    assert (live(), site.app("p").live) == (["default/p1"], 1)


def test_09_the_groups_add_up_to_the_ask_and_read_back_intact():
    site = Site(pod("p", gang=GROUPS, options=HARD)).settle()
    assert total_of(each.requests for each in site.placeholders()) == {"cpu": 25000, "memory": 26214400000, "pods": 30}
    gang = site.app("p").row.gang
    assert ([(each.name, each.size) for each in gang.children], gang.hard) == ([("a", 10), ("b", 20)], True)


def test_10_an_accepted_gang_reserves_unless_a_pod_of_it_has_a_node():
    site = Site(pod("p", gang=GROUPS)).settle()
    assert (site.app("p").row.state, len(site.placeholders())) == ("Reserving", 30)
    site = Site(node("n"), pod("bound", app="p", gang=GROUPS, nodeName="n"), *pods("p", 2)).settle()
    assert (site.app("p").row.state, site.created, len(site.placements())) == ("Running", [], 3)


@pytest.mark.parametrize(("gang", "host", "skips"), [(None, "", True), (GROUPS, "n", True), (GROUPS, "", False)])
def test_11_when_reservation_is_skipped(gang, host, skips):
    site = Site(pod("p0", app="p", gang=gang), pod("p1", app="p", gang=gang, nodeName=host)).settle()
    assert ("Reserving" not in site.states("p")) is skips


def test_12_recovery_keeps_all_that_the_app_said():
    options = "placeholderTimeoutInSeconds=1 gangSchedulingStyle=soft"
    site = with_queue(pod("p", queue="root.a", user="sue dev", gang=GROUPS, options=options, nodeName="n"))
    row = site.app("p").row
    assert site.states("p")[:3] == ["New", "Recovering", "Accepted"]
    assert (row.id, row.queue, row.namespace, row.user, row.user_groups) == ("p", "root.a", "default", "sue", ("dev",))
    assert (len(row.gang.children), row.gang.hard, row.gang.timeout_s) == (2, False, 1)
    message = refusal(AppState.SUBMITTED, AppEvent.RECOVER)
    assert message == "event RecoverApplication inappropriate in current state Submitted"


def test_13_an_app_resumes_once_all_its_placeholders_have_gone():
    marks = {"annotations": {"internal.yunikorn.apache.org/placeholder": "true"}, "nodeName": "n"}
    first = pod("p", gang=[task_group("a", 3)], options="placeholderTimeoutInSeconds=1")
    site = Site(node("n", cpu=2), first, *pods("tg-", 2, app="p", role="a", **marks))
    site.graceful = True
    states = [site.wait_for(1).app("p").row.state]
    for name in ("tg-0", "tg-1"):
        site.remove(name)
        states.append(site.settle().app("p").row.state)
    assert states == ["Resuming", "Resuming", "Running"]


def test_14_placeholders_are_told_apart_from_real_tasks():
    site = Site(pod("p", gang=[task_group("a", 2)])).settle()
    tasks = site.app("p").tasks.values()
    assert (len(tasks), [task.pod.name for task in tasks if task.member.synthetic]) == (3, site.created)


def test_15_a_labelled_pod_makes_an_app_and_hears_of_a_placeholders_timeout():
    options = "placeholderTimeoutInSeconds=60"
    site = with_queue(node("n"), pod("p", app="app00001", queue="root.a", gang=[task_group("a", 3)], options=options))
    assert (site.states("app00001")[0], site.states("p", of="task")[0]) == ("New", "New")
    assert len(site.wait_for(59).placeholders()) == 2
    assert (list(site.wait_for(1).placements()), site.app("app00001").row.state) == (["p"], "Running")
    (warning,) = (each for each in site.effects(Notice) if each.reason == "Placeholder timed out")
    assert (warning.target.name, warning.warning) == ("p", True)
    assert "placeholder has been timed out" in warning.note
