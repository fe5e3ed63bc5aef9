"""How apps end, by their pods and by their Jobs."""

import pytest
from msgspec.structs import replace

from engine.world import RULES, START, World, config, gang, group, members, node, pod, pods, queue
from pgsched.integrations.installation import Installation
from pgsched.integrations.registry import watched
from pgsched.kube.buffer import Buffer
from pgsched.model.api import Batch
from pgsched.model.config import Rules
from pgsched.model.groups import Group
from pgsched.model.history import AppEnd, Release
from pgsched.model.owners import GangOwner, LateVerdict, Owner, OwnerRef
from pgsched.model.pods import LateNews, Pod
from pgsched.model.records import Changes
from pgsched.service.ingest import Facts
from support.requests import request

JOB = "default/job:j"


def job(uid="first", **fields):
    return Owner(JOB, uid, "default", "Job", "j", START, **fields)


def of_job(uid="first"):
    return {"owners": (OwnerRef("Job", "j"),), "controller": uid}


def jobs_pod(name, uid="first"):
    return pod(name, app="job:j", **of_job(uid))


def outcomes(world):
    return [each.outcome for each in world.settle().entries(AppEnd)]


def play(world, steps):
    for step in steps.split(", "):
        verb, name = step.split()
        if verb == "add":
            world.put(pod(name, app="a"))
        elif verb == "delete":
            world.remove(name)
        elif verb == "stop":
            world.change(Pod, name, phase="Failed", deleted_at=world.now, gone_by=world.now + 30)
        else:
            world.finish(name, phase={"succeed": "Succeeded", "fail": "Failed"}[verb])
        world.wait_for(5)


BY_PODS = {
    "succeed p0, succeed p1": "succeeded",
    "fail p0, fail p1": "failed",
    "fail p0, succeed p1": "failed",
    "fail p0, delete p1": "failed",
    "fail p0, add retry, succeed p1, succeed retry": "succeeded",
    "delete p0, add again, succeed p1, succeed again": "succeeded",
    "delete p0, stop p1": "cancelled",
    "succeed p0, delete p1": "unknown",
}


@pytest.mark.parametrize("steps", BY_PODS)
def test_without_a_job_the_pods_decide(steps):
    world = World(node("n"), *pods("p", 2, app="a")).settle()
    play(world, steps)
    assert outcomes(world) == [BY_PODS[steps]]


def test_a_driver_speaks_for_its_executors():
    world = World(node("n"), pod("driver", app="a"), *pods("e", 2, app="a", owner_pods=("driver",))).settle()
    play(world, "fail e0, succeed driver, delete e1")
    assert outcomes(world) == ["succeeded"]


def test_a_job_is_one_app_through_its_retries_and_a_restart():
    world = World(node("n"), job(controller=OwnerRef("CronJob", "c")), jobs_pod("p")).settle()
    play(world, "fail p")
    world.restart()
    world.wait_for(600).put(jobs_pod("retry"))
    world.wait_for(10).finish("retry")
    last_pod_at = world.now
    assert outcomes(world.wait_for(7)) == []
    world.change(Owner, JOB, outcome="succeeded")
    (end,) = world.settle().entries(AppEnd)
    assert (end.outcome, end.app.uid, end.app.ends.at) == ("succeeded", "p", last_pod_at)
    assert [each.id for each in end.app.owners] == ["job:j", "cronjob:c"]


@pytest.mark.parametrize(("steps", "outcome"), [("delete q", "cancelled"), ("succeed q", "succeeded")])
def test_a_job_that_goes_without_a_verdict_is_judged_by_its_last_pod(steps, outcome):
    world = World(node("n"), job(), jobs_pod("p"), jobs_pod("q")).settle()
    play(world, f"succeed p, {steps}")
    world.drop(Owner, JOB)
    assert outcomes(world) == [outcome]


VERDICTS = {"succeeded": "succeed p, stop q", "failed": "stop p, succeed q"}
"""With ends of pods that alone would say otherwise."""


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("verdict", VERDICTS)
def test_a_jobs_verdict_outlasts_the_job(verdict, restarts):
    world = World(node("n"), job(), jobs_pod("p"), jobs_pod("q")).settle()
    world.change(Owner, JOB, outcome=verdict)
    world.settle().drop(Owner, JOB)
    if restarts:
        world.settle().restart()
    play(world, VERDICTS[verdict])
    assert outcomes(world) == [verdict]


@pytest.mark.parametrize("successor", [None, job("second")], ids=["gone", "made again"])
@pytest.mark.parametrize("is_stored", [False, True], ids=["with the deletion", "before a list"])
@pytest.mark.parametrize("verdict", VERDICTS)
def test_a_verdict_counts_though_its_job_goes_before_any_cycle_has_seen_it(verdict, is_stored, successor):
    world = World(node("n"), job(), jobs_pod("p"), jobs_pod("q")).settle()
    facts = Facts({(Owner, JOB): successor})
    if is_stored:
        world.change(Owner, JOB, outcome=verdict)
    else:
        facts.deleted[JOB] = job(outcome=verdict)
    changes = facts.changes(world.model)
    world.put(*changes.puts)
    world.drop(Owner, *(key for _, key in changes.drops))
    world.restart()
    play(world.settle(), VERDICTS[verdict])
    assert outcomes(world) == [verdict] and not world.model.all(LateVerdict)


def test_a_verdict_counts_though_its_job_was_never_stored():
    world = World(node("n"), jobs_pod("p")).settle()
    world.put(*Facts({(Owner, JOB): None}, deleted={JOB: job(outcome="failed")}).changes(world.model).puts)
    play(world.settle(), "stop p")
    assert outcomes(world) == ["failed"]


def owner(kind, name, uid, **fields):
    return Owner(f"default/{kind.lower()}:{name}", uid, "default", kind, name, START, **fields)


def pod_of(name, controller, app="a", **fields):
    return pod(name, app=app, owners=(controller.ref,), controller=controller.uid, **fields)


def test_a_failed_job_is_not_forgotten_among_many():
    first, *others = (owner("Job", f"j{i}", f"uid{i}") for i in range(40))
    world = World(node("n", cpu=64), first, pod_of("j0", first), pod("keeper", app="a")).settle()
    world.change(Owner, first.key, outcome="failed")
    world.settle().put(*others, *(pod_of(each.name, each) for each in others))
    world.settle().finish("keeper", "j0", *(each.name for each in others))
    for each in others:
        world.change(Owner, each.key, outcome="succeeded")
    assert outcomes(world) == ["failed"]


@pytest.mark.parametrize("successors_verdict", [None, "succeeded"])
def test_an_operators_job_keeps_its_verdict_when_it_is_made_again(successors_verdict):
    old = owner("PyTorchJob", "t", "old", completes=True)
    world = World(node("n"), old, pod_of("p", old, member={"owner": GangOwner(old.ref, old.uid)})).settle()
    world.change(Owner, old.key, outcome="failed")
    world.settle().put(replace(old, uid="new", outcome=successors_verdict))
    world.settle().remove("p")
    assert outcomes(world) == ["failed"]


def test_a_jobset_that_is_made_again_is_another_app_from_its_first_pod():
    def job_set(uid):
        outer = owner("JobSet", "s", uid, completes=True)
        jobs = [owner("Job", name, f"{name}-{uid}", controller=outer.ref, parallelism=1) for name in "ab"]
        return outer, *jobs, *(pod_of(job.uid, job, member={"owner": GangOwner(outer.ref, uid)}) for job in jobs)

    world = World(node("n"), *job_set("old")).settle()
    for name in ("a-old", "b-old"):
        world.change(Pod, name, deleted_at=world.now, gone_by=world.now + 30)
    for record in job_set("new"):
        world.settle().put(record)
    world.settle().remove("a-old", "b-old")
    world.settle().finish("a-new", "b-new")
    world.change(Owner, "default/jobset:s", outcome="succeeded")
    assert outcomes(world) == ["cancelled", "succeeded"]


def test_one_of_an_apps_jobs_can_fail_and_go_while_another_runs():
    other = replace(job("other"), key="default/job:k", name="k")
    its_pod = pod("q", app="job:j", owners=(other.ref,), controller="other")
    world = World(node("n"), job(), other, jobs_pod("p"), its_pod).settle()
    world.change(Owner, JOB, outcome="failed", reason="DeadlineExceeded")
    play(world, "stop p")
    world.drop(Owner, JOB)
    play(world, "succeed q")
    world.change(Owner, other.key, outcome="succeeded")
    assert outcomes(world) == ["failed"]


@pytest.mark.parametrize("steps", ["stop p", "fail p", "succeed p"])
def test_a_job_that_a_list_no_longer_has_may_have_ended_in_any_way(steps):
    world = World(node("n"), job(), jobs_pod("p")).settle()
    play(world, steps)
    jobs = next(each for each in watched(Installation()) if each.kind is Owner and each.owns(JOB))
    world.put(*Facts(listed={jobs: set()}).changes(world.model).puts)
    world.drop(Owner, JOB)
    assert outcomes(world) == ["unknown"]


@pytest.mark.parametrize("together", ["in a batch", "in a transaction", "before a cycle"])
@pytest.mark.parametrize(
    ("first", "second", "with_pods"),
    [("failed", "", "first"), ("failed", "succeeded", "first"), ("", "failed", "second")],
)
def test_a_verdict_counts_though_a_namesake_is_deleted_with_it(first, second, with_pods, together):
    world = World(node("n"), job("first"), jobs_pod("p", with_pods), jobs_pod("q", with_pods)).settle()
    jobs = next(each for each in watched(Installation()) if each.kind is Owner and each.owns(JOB))
    facts, buffer = Facts(), Buffer(jobs, lambda: None)
    buffer.drop(JOB, job("first", outcome=first))
    if together != "in a batch":
        facts.add(buffer.take())
    if together == "before a cycle":
        world.put(*facts.changes(world.model).puts)
        facts = Facts()
    buffer.drop(JOB, job("second", outcome=second))
    facts.add(buffer.take())
    world.put(*facts.changes(world.model).puts)
    world.drop(Owner, JOB)
    play(world.settle(), VERDICTS["failed"])
    assert outcomes(world) == ["failed"]


@pytest.mark.parametrize(("steps", "outcome"), [("fail p", "failed"), ("succeed p", "succeeded")])
def test_once_jobs_may_not_be_listed_the_pods_decide(steps, outcome):
    world = World(node("n"), job(), jobs_pod("p")).settle()
    jobs = next(each for each in watched(Installation()) if each.kind is Owner and each.owns(JOB))
    facts = Facts()
    facts.add(Batch(jobs, Changes(), "", listed=set(), stand_in=jobs.if_denied))
    world.put(*facts.changes(world.model).puts)
    world.drop(Owner, JOB)
    play(world.settle(), steps)
    assert outcomes(world) == [outcome]


@pytest.mark.parametrize("deletion", [{}, {"deleted_at": START + 1, "gone_by": START + 31}], ids=["failed", "stopped"])
@pytest.mark.parametrize("is_first_end_seen", [True, False])
def test_a_retry_that_came_and_went_unwatched_counts(is_first_end_seen, deletion):
    world = World(node("n"), job(), jobs_pod("p")).settle()
    world.now += 1
    world.change(Pod, "p", phase="Failed", ended_at=world.now, **deletion)
    if is_first_end_seen:
        world.settle()
    world.now += 100
    retry = replace(jobs_pod("q"), node="n", phase="Succeeded", started_at=START + 10, ended_at=START + 20)
    world.put(LateNews("q", START + 5, retry))
    world.drop(Owner, JOB)
    (end,) = world.settle().entries(AppEnd)
    assert (end.outcome, end.app.ends.at) == ("succeeded", START + 20)
    assert [each.allocation.pod for each in world.entries(Release)] == ["p", "q"] and not world.model.all(LateNews)


def test_a_job_that_is_made_again_is_another_app():
    world = World(node("n"), job(), jobs_pod("p")).settle()
    world.remove("p")
    world.put(job("second"), jobs_pod("q", "second"))
    assert outcomes(world) == ["cancelled"] and world.app("job:j").row.jobs == {"j": "second"}


@pytest.mark.parametrize("terminating", [True, False])
def test_a_job_that_is_made_again_while_its_old_pod_stops_is_another_app(terminating):
    world = World(node("n"), job(), jobs_pod("p")).wait_for(5)
    if terminating:
        world.change(Pod, "p", gone_by=world.now + 30)
    world.put(job("second"), pod("q", app="job:j", created_at=world.now, **of_job("second")))
    world.settle().restart()
    play(world, "succeed q, stop p")
    world.change(Owner, JOB, outcome="succeeded")
    ends = [(e.outcome, e.app.uid, e.app.started_at, e.app.ends.at) for e in world.settle().entries(AppEnd)]
    assert ends == [("cancelled", "p", START, START + 5), ("succeeded", "q", START + 5, START + 5)]


def test_an_app_that_waits_for_its_job_can_be_killed():
    world = World(node("n"), job(), jobs_pod("p")).settle()
    play(world, "fail p")
    world.put(request("kill", JOB, "p"))
    assert outcomes(world) == ["cancelled"]


def test_a_group_keeps_its_jobs_verdict_and_its_last_pods_end_until_it_is_deleted():
    world = World(queue("default"), node("n"), job(), *gang("g", 2, **of_job())).wait_for(5)
    play(world, "succeed g-0, succeed g-1")
    world.put(*members("g", 1, first=2, **of_job()))
    world.settle().remove("g-0", "g-1", "g-2")
    last_pod_at = world.now
    world.change(Owner, JOB, outcome="failed", reason="DeadlineExceeded")
    world.wait_for(60).drop(Owner, JOB)
    world.wait_for(60).drop(Group, "default/g")
    (end,) = world.settle().entries(AppEnd)
    assert (end.outcome, end.app.ends.at) == ("failed", last_pod_at)
    assert end.app.ends.failure.startswith("DeadlineExceeded: ")


def test_a_group_that_never_ran_is_cancelled():
    world = World(queue("default"), node("n"), group("empty"), *gang("big", 2, 4)).wait_for(5)
    world.remove("big-0", "big-1")
    world.drop(Group, "default/empty", "default/big")
    assert [(each.outcome, each.app.started_at) for each in world.settle().entries(AppEnd)] == [("cancelled", None)] * 2


def test_lingering_is_no_part_of_the_run():
    world = World(node("n"), pod("p"), config=config(rules=RULES | {"plain": Rules(linger_s=30)})).wait_for(5)
    world.finish("p")
    assert [each.app.ends.at for each in world.wait_for(60).entries(AppEnd)] == [START + 5]


def test_an_app_that_was_found_running_and_ended_in_an_outage_has_its_pods_times():
    world = World(node("n"), pod("p", node="n", created_at=START - 70, started_at=START - 60)).settle()
    world.now += 500
    world.change(Pod, "p", phase="Succeeded", ended_at=START + 10)
    world.restart()
    (end,) = world.settle().entries(AppEnd)
    assert (end.outcome, end.app.started_at, end.app.ends.at) == ("succeeded", START - 60, START + 10)


def test_a_pod_that_went_unseen_gives_no_outcome():
    world = World(node("n"), pod("p")).settle()
    world.now += 500
    world.remove("p")
    world.put(LateNews("p", seen_at=START + 10))
    (end,) = world.settle().entries(AppEnd)
    assert (end.outcome, end.app.ends.at) == ("unknown", START + 10)


@pytest.mark.parametrize("is_gone", [False, True])
@pytest.mark.parametrize(
    ("phase", "deleted_s", "grace_s", "outcome"),
    [
        ("Succeeded", 20, 0, "succeeded"),
        ("Succeeded", 10, 0, "succeeded"),
        ("Failed", 20, 0, "failed"),
        ("Succeeded", 8, 30, "cancelled"),
        ("Failed", 10, 30, "cancelled"),
    ],
)
def test_a_deletion_cancels_only_what_had_not_ended(phase, deleted_s, grace_s, outcome, is_gone):
    world = World(node("n"), pod("p")).settle()
    world.now += 500
    times = {"ended_at": START + 10, "deleted_at": START + deleted_s, "gone_by": START + deleted_s + grace_s}
    last = replace(world.model.all(Pod)["p"], phase=phase, **times)
    if is_gone:
        world.remove("p")
    world.put(LateNews("p", last=last) if is_gone else last)
    assert outcomes(world) == [outcome]
