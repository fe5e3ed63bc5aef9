"""Gangs that reserve their room with placeholder pods."""

import pytest
from msgspec.structs import replace

from engine.world import START, node, nodes
from pgsched.integrations.kubernetes import hints
from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.model.drains import Drain
from pgsched.model.effects import DeletePod
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import Budget, QueueSettings
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from support.requests import request
from yunikorn.builders import Site, configured, pod, pods, task_group

SOFT = "placeholderTimeoutInSeconds=60"
HARD = f"{SOFT} gangSchedulingStyle=Hard"
SPARK = [task_group("driver", 1), task_group("executor", 3)]


def driver(gang=SPARK, options=SOFT, app="job", cpu=1, **fields):
    return pod(f"{app}-driver", cpu, app=app, gang=gang, options=options, **fields)


def executors(count=3, cpu=1, app="job", **fields):
    return pods(f"{app}-exec", count, cpu, app=app, role="executor", **fields)


def test_pods_take_their_placeholders_nodes_and_nobody_slips_in():
    site = Site(
        *nodes("n", 2, cpu=2), driver(queue="root.q"), queues="{name: q, resources: {max: {vcore: 4}}}"
    ).settle()
    held = sorted(site.placements("tg-job-executor").values())
    assert (len(held), len(site.placements("job-driver"))) == (3, 1)
    site.graceful = True
    site.add(pod("intruder", queue="root.q", priority=9), *executors(4))
    assert not site.placements("job-exec")
    site.reap()
    site.settle()
    assert sorted(site.placements("job-exec").values()) == held
    assert (site.placeholders(), site.placements("intruder")) == ([], {})
    assert site.wait("job-exec3").code is Code.QUEUE_MAXIMUM
    assert site.states("job") == ["New", "Submitted", "Accepted", "Reserving", "Running"]
    assert site.events("job-driver") == [
        "CreatingPlaceholders", "PlaceholderAllocated", "GangReservationComplete", "Scheduling", "PodBindSuccessful",
    ]  # fmt: skip


def test_a_gang_behind_a_spent_budget_makes_no_placeholders_and_does_not_time_out():
    site = Site(node("n", cpu=8), pod("early", queue="root.q"), queues="{name: q}")
    site.config = replace(site.config, queue_settings=(QueueSettings("root.q", budget=Budget("day", {"cpu": 5000})),))
    site.wait_for(10).finish("early")
    site.add(driver(queue="root.q", options=HARD, at=site.now))
    assert site.wait_for(600).wait("job-driver").code is Code.BUDGET_SPENT and site.placeholders() == []
    site.wait_for(86400 - site.now % 86400 + 10).add(*executors(queue="root.q"))
    assert len(site.placements("job-")) == 4


def test_surplus_pods_and_pods_of_no_group_are_placed_like_any():
    site = Site(node("n", cpu=8), driver(), *executors(5), pod("helper", app="job", at=START + 1)).settle()
    assert (len(site.placements()), site.placeholders()) == (7, [])


def test_two_gangs_never_hold_half_the_room_each():
    site = Site(node("n", cpu=6), driver(app="a"), driver(app="b")).settle()
    assert (len(site.placements("tg-a")), site.placements("tg-b")) == (3, {})
    assert site.wait("b-driver").code is Code.PLACEHOLDERS
    site.finish("a-driver")
    site.settle()
    assert (site.placements("tg-a"), len(site.placements("tg-b")), len(site.placements("b-driver"))) == ({}, 3, 1)


@pytest.mark.parametrize("cpu", [0.5, 2])
def test_at_its_deadline_a_soft_gang_runs_loose_and_a_hard_one_fails(cpu):
    site = Site(node("n", cpu=cpu), driver(app="soft", cpu="500m"), driver(app="hard", options=HARD)).wait_for(59)
    assert (len(site.placeholders()), site.placements(), site.failed()) == (8, {}, {})
    site.wait_for(1)
    assert (site.placeholders(), list(site.placements())) == ([], ["soft-driver"])
    assert site.failed() == {"hard-driver": "ResourceReservationTimeout"}
    assert site.states("soft")[-3:] == ["Reserving", "Resuming", "Running"]
    assert site.states("hard")[-3:] == ["Reserving", "Failing", "Failed"]
    assert {"PlaceholderTimeOut", "GangSchedulingFailed"} <= set(site.events("soft-driver"))


def test_only_a_chosen_timeout_counts_the_first_pods_age():
    old = {"at": START - 3600}
    site = Site(node("n", cpu=1), driver(app="a", options=HARD, **old), driver(app="b", options=None, **old)).settle()
    assert (list(site.failed()), {name[:4] for name in site.created}) == (["a-driver"], {"tg-b"})
    assert not site.wait_for(899).placements()
    assert list(site.wait_for(1).placements()) == ["b-driver"]


def test_a_gang_held_by_max_apps_makes_no_placeholders_and_loses_no_time():
    site = Site(node("n", cpu=4), pod("first", queue="q"), queues="{name: q, maxapplications: 1}").settle()
    site.add(driver(options=HARD, queue="q")).wait_for(600)
    assert (site.app("job").row.state, site.created) == ("Accepted", [])
    assert site.wait("job-driver").code is Code.QUEUE_MAX_APPS
    site.finish("first")
    assert "job-driver" in site.settle().placements()


def test_a_gated_gang_makes_no_placeholders_and_loses_no_time():
    site = Site(node("n"), driver(options=HARD, schedulingGates=[{"name": "g"}])).wait_for(600)
    assert site.created == []
    assert "job-driver" in site.add(driver(options=HARD)).placements()


def test_a_pod_that_filters_keep_from_its_placeholders_node_goes_elsewhere():
    gang = [SPARK[0], task_group("executor", 1, nodeSelector={k.HOST: "n0"})]
    site = Site(*nodes("n", 2), driver(gang), *executors(1, nodeSelector={k.HOST: "n1"})).settle()
    assert (site.placements("job-exec"), site.placeholders()) == ({"job-exec0": "n1"}, [])


def test_pods_that_keep_apart_take_over_from_placeholders_that_do():
    apart = {"labels": {"role": "x"}, "affinity": k.anti_affinity({"role": "x"})}
    site = Site(*nodes("n", 3), driver([SPARK[0], task_group("executor", 3, **apart)])).settle()
    site.add(*executors(**apart))
    assert (sorted(site.placements("job-exec").values()), site.placeholders()) == (["n0", "n1", "n2"], [])


def test_placeholders_keep_to_one_rack_if_their_gang_must():
    racks = [node(f"n{i}", cpu=2 if i else 4, labels={"rack": "ab"[i > 0]}) for i in range(3)]
    first = driver([task_group("a", 4)], annotations={hints.REQUIRED_TOPOLOGY: "rack"})
    assert set(Site(*racks, first).settle().placements().values()) in ({"n0"}, {"n1", "n2"})


def test_pods_that_outgrow_their_placeholders_have_first_pick_of_the_room():
    site = Site(node("n", cpu=4), driver()).settle()
    site.add(pod("intruder", at=START - 1), *executors(cpu="1400m"))
    assert (sorted(site.placements()), site.placeholders()) == (["job-driver", "job-exec0", "job-exec1"], [])
    assert "PlaceholderTooSmall" in site.events("job-driver")


def test_a_refused_create_is_told_and_tried_again_and_the_gang_stays_a_gang():
    site = Site(node("n"), driver())
    site.handlers[CreatePlaceholder] = lambda effect: site.refuse(effect, f"{effect.target.name}: exceeded quota")
    site.wait_for(30)
    assert (site.placements(), site.events("job-driver").count("PlaceholderCreateFailed")) == ({}, 1)
    assert "exceeded quota" in site.wait("job-driver").detail
    site.handlers[CreatePlaceholder] = site.create
    assert "job-driver" in site.wait_for(10).placements()


def test_a_placeholder_that_is_lost_while_reserving_is_made_again():
    site = Site(driver()).settle()
    deleted, stopped, *_ = site.placeholders()
    site.remove(deleted.key)
    site.finish(stopped.key, phase="Failed")
    site.wait_for(10).add(node("n"))
    assert "job-driver" in site.placements()
    assert len(set(site.created)) == 4


@pytest.mark.parametrize("room", [1, 4])
@pytest.mark.parametrize("ending", ["deleted", "succeeded", "killed"])
def test_placeholders_go_with_their_app(ending, room):
    site = Site(node("n", cpu=room), driver()).settle()
    if ending == "killed":
        site.put(request("kill", "default/job", "job-driver"))
    else:
        (site.remove if ending == "deleted" else site.finish)("job-driver")
    assert site.settle().placeholders() == []
    assert site.wait_for(30).ended() == {"job": "Killed" if ending == "killed" else "Completed"}


def test_placeholders_that_arrive_after_their_app_has_gone_are_deleted():
    site = Site(node("n"), driver())
    site.cycle()
    site.remove("job-driver")
    site.cycle()
    site.deliver()
    assert (len(site.created), site.settle().placeholders(), site.placements()) == (4, [], {})


def test_an_id_that_is_used_again_at_once_gets_a_gang_again():
    site = Site(node("n"), driver()).settle()
    site.finish("job-driver")
    site.settle().add(pod("again", app="job", gang=SPARK))
    assert (len(set(site.created)), len(site.placeholders())) == (8, 3)


def test_placeholders_that_yunikorn_made_are_kept():
    marks = {"annotations": {"yunikorn.apache.org/placeholder": "true"}, "nodeName": "n"}
    site = Site(node("n"), driver(), *pods("tg-old", 2, app="job", role="executor", **marks)).settle()
    assert (len(site.created), len(site.placements("tg-old")), len(site.placements("job-driver"))) == (2, 2, 1)


@pytest.mark.parametrize(
    ("size", "settings", "figures"),
    [
        (5, "resources: {max: {vcore: 4500m, memory: 128Mi}}", "root.q: cpu 5 of 4500m, memory 320Mi of 128Mi"),
        (10_001, "", "10001 placeholders, and an app may have at most 10000"),
        (1, "properties: {application.sort.policy: fair}", "a gang needs fifo"),
    ],
)
def test_a_gang_that_can_never_fit_is_rejected_with_the_figures(size, settings, figures):
    site = Site(node("n"), driver([task_group("a", size)], queue="q"), queues=f"{{name: q, {settings}}}").settle()
    assert (site.failed(), site.created) == ({"job-driver": "ApplicationRejected"}, [])
    assert figures in site.failure()


def test_malformed_task_groups_hold_the_whole_app():
    site = Site(node("n"), driver([task_group("driver", 0)]), *executors()).wait_for(3600)
    assert (site.placements(), site.failed()) == ({}, {})
    assert all("minMember" in site.wait(name).detail for name in ("job-driver", "job-exec0"))
    assert site.events("job-driver") == ["TaskGroupsError"]


@pytest.mark.parametrize("size", [2, 0], ids=["sound", "malformed"])
def test_gang_scheduling_can_be_disabled(size):
    site = Site(node("n", cpu=1), driver([task_group("driver", size)]))
    site.config = configured(**{"service.disableGangScheduling": "true"})
    assert (list(site.settle().placements()), site.created) == (["job-driver"], [])


LIVES = {
    "runs": (4, SOFT, 3, {"job": "Completed"}),
    "leaves placeholders unused": (4, SOFT, 1, {"job": "Completed"}),
    "resumes": (2, SOFT, 1, {"job": "Completed"}),
    "fails": (2, HARD, 1, {"job": "Failed"}),
    "is killed": (4, SOFT, 1, {"job": "Killed"}),
}


def live(life, crash_at=None, resend=False):
    """A gang's whole life in single cycles. The scheduler loses its memory after one, or between its sends."""
    room, options, executor_count, _ = LIVES[life]
    site = Site(node("n", cpu=room), driver(options=options))
    site.graceful = True
    for second in range(0, 120, 10):
        site.now = START + second
        if second == 20:
            site.put(*executors(executor_count))
        if second == 40 and life == "is killed":
            site.put(request("kill", "default/job", "job-driver"))
        if second == 80:
            site.finish(*site.placements("job-"))
        for _ in range(10):
            busy = site.cycle()
            if site.cycles == crash_at:
                unacknowledged = dict(site.outbox)
                if resend:
                    site.deliver()
                    site.outbox = unacknowledged
                site.restart()
                site.cycle()
            site.deliver()
            site.reap()
            if not (busy or site.model.unseen):
                break
    outcome = {each.name: (each.node, each.phase, each.started_at) for each in site.model.all(Pod).values()}
    return site, (outcome, site.states("job"), site.ended(), site.failed(), sorted(site.created))


@pytest.mark.parametrize("life", LIVES)
def test_a_crash_after_any_cycle_changes_nothing(life):
    calm, expected = live(life)
    assert (calm.ended(), calm.placeholders(), len(calm.created)) == (LIVES[life][-1], [], 4)
    assert len(calm.effects(DeletePod)) >= 4
    for crash_at in range(1, calm.cycles + 1):
        for resend in (False, True):
            assert live(life, crash_at, resend)[1] == expected, (crash_at, resend)


def test_an_emptied_database_makes_no_twins_and_keeps_the_deadline():
    site = Site(node("n", cpu=2), driver(options=HARD)).wait_for(40)
    site.rows = {key: row for key, row in site.rows.items() if key[0].__name__ in ("Pod", "Node")}
    site.restart()
    assert (len(site.wait_for(19).created), site.failed()) == (4, {})
    assert list(site.wait_for(1).failed()) == ["job-driver"]


@pytest.mark.parametrize(("deadline_s", "placed"), [(600, 4), (7200, 0)])
def test_placeholders_take_a_node_before_its_drain_only_if_their_app_would_end_in_time(deadline_s, placed):
    site = Site(node("n", cpu=8), Drain("n", START + 3600), driver(activeDeadlineSeconds=deadline_s)).settle()
    assert len(site.placements()) == placed
