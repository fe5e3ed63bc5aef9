"""Gangs that an owner declares, from its manifest and its pods' to their nodes."""

import json
from itertools import count

import pytest
from msgspec.structs import replace

from engine.world import World, node, pod
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.owners.objects import MIN_MEMBER, decode_owner
from pgsched.integrations.volcano.groups import decode_group
from pgsched.model.api import Response
from pgsched.model.effects import FindOwner, ReportWait
from pgsched.model.history import AppEnd, WaitEnd
from pgsched.model.owners import Gang, GangOwner, Owner, OwnerAbsent, OwnerRef, OwnersDenied
from pgsched.model.pods import Pod
from pgsched.model.waits import Code, Wait
from pgsched.model.workload import PodSet

GANG = "pgsched.io/gang"
WHOLE = {GANG: "true"}
CREATED = "1970-01-12T13:46:40Z"


def metadata(name, **more):
    return {"namespace": "default", "name": name, "uid": name, "creationTimestamp": CREATED, **more}


def owner(kind="Job", annotations=WHOLE, template=None, status=None, scheduler="pgsched", uid="j", **spec):
    spec["template"] = {"metadata": {"annotations": template or {}}, "spec": {"schedulerName": scheduler}}
    manifest = {"metadata": metadata("j", uid=uid, annotations=annotations), "spec": spec, "status": status or {}}
    return decode_owner(kind, {"pgsched"}, json.dumps(manifest).encode())[1]


def job(size=6, **fields):
    return owner(**{"parallelism": size, "completions": size, **fields})


def made(numbers, kind="Job", name="j", annotations=None, labels=None):
    api = "batch/v1" if kind == "Job" else "apps/v1"
    reference = {"apiVersion": api, "kind": kind, "name": name, "uid": name, "controller": True}
    labels = {"pod-template-hash": name.rpartition("-")[2], **(labels or {})}
    spec = {"schedulerName": "pgsched", "containers": [{"resources": {"requests": {"cpu": "1"}}}]}
    more = {"ownerReferences": [reference], "annotations": annotations or {}, "labels": labels}
    manifests = ({"metadata": metadata(f"{name}-{i}", **more), "spec": spec} for i in numbers)
    return [decode_pod({"pgsched"}, json.dumps(each).encode())[1] for each in manifests]


def placed(world, *records):
    world.put(*records)
    return len(world.settle().placements())


ROLLING = {"replicas": 8, "updatedReplicas": 3}
SIZES = {
    "all of a Job": (job(), 6, False),
    "by its template": (job(annotations={}, template=WHOLE), 6, False),
    "a number": (job(annotations={GANG: "4"}), 4, False),
    "no more than it makes at once": (job(annotations={GANG: "9"}), 6, False),
    "Volcano's annotation": (job(annotations={MIN_MEMBER: "5"}), 5, False),
    "the owner before its template": (job(annotations={GANG: "4"}, template=WHOLE), 4, False),
    "another scheduler's": (job(scheduler="default-scheduler"), 6, False),
    "fewer completions": (job(completions=2), 2, False),
    "the last wave": (job(completions=14, status={"succeeded": 12}), 2, False),
    "failed indexes": (job(status={"succeeded": 1, "failedIndexes": "0,2-4"}), 1, False),
    "a work queue": (owner(parallelism=6), 6, False),
    "a work queue after a success": (owner(parallelism=6, status={"succeeded": 1}), 5, True),
    "a Deployment": (owner("Deployment", replicas=6), 6, False),
    "a rolling update": (owner("Deployment", replicas=6, status={**ROLLING, "replicas": 6}), 6, True),
    "Recreate": (owner("Deployment", replicas=6, status=ROLLING, strategy={"type": "Recreate"}), 6, False),
    "OrderedReady": (owner("StatefulSet", replicas=6), 6, True),
    "Parallel": (owner("StatefulSet", replicas=6, podManagementPolicy="Parallel"), 6, False),
}


@pytest.mark.parametrize("name", SIZES)
def test_the_size_comes_from_the_owner(name):
    row, size, stepwise = SIZES[name]
    pods = made(range(6), *(("ReplicaSet", "j-a") if row.kind == "Deployment" else (row.kind,)))
    world = World(node("n", cpu=size - 1), row)
    assert placed(world, *pods[:size]) == 0
    assert placed(world, node("n", cpu=size)) == size
    if size > 1:
        assert placed(World(node("n", cpu=size), row), pods[0]) == stepwise


@pytest.mark.parametrize(
    "fields", [{"annotations": {}}, {"annotations": {GANG: "false", MIN_MEMBER: "6"}}, {"template": {GANG: "False"}}]
)
def test_other_jobs_are_no_gangs(fields):
    world = World(node("n"), job(**fields))
    assert placed(world, *made(range(6), annotations=fields.get("template"))) == 4
    assert world.app("job:j").minimum == 0


@pytest.mark.parametrize("marks", [{GANG: each} for each in ("yes", "", "0", "-1", "²")] + [{MIN_MEMBER: "true"}])
def test_a_malformed_value_waits_until_it_is_corrected(marks):
    world = World(node("n"), job(2, annotations=marks))
    assert placed(world, *made(range(2))) == 0
    assert world.wait("j-0").code is Code.INVALID and next(iter(marks)) in world.wait("j-0").detail
    assert placed(world, job(2)) == 2


@pytest.mark.parametrize("earlier", [[], [job(annotations={}, uid="namesake")]])
def test_a_late_owner_lets_no_part_through(earlier):
    world = World(node("n"), *earlier, *made(range(6))).wait_for(25)
    assert world.wait("j-0") == Wait(Code.OWNER_UNSEEN, "Job j") and len(world.effects(FindOwner)) == 3
    world.restart()
    assert placed(world, job()) == 0 and world.wait("j-0").code is Code.GANG_NO_ROOM
    assert placed(world, node("m")) == 6


def test_a_gang_outlasts_its_owner_for_a_while_and_no_pod_waits_for_good():
    world = World(node("n"), job(), *made(range(6))).settle()
    world.handlers[FindOwner] = lambda effect: world.put(effect.if_not)
    world.drop(Owner, "default/job:j")
    assert not world.wait_for(29).placements()
    assert len(world.wait_for(2).placements()) == 4 and len(world.effects(FindOwner)) == 1
    world.remove(*(f"j-{i}" for i in range(6)))
    assert not world.wait_for(1200).model.all(OwnerAbsent)


@pytest.mark.parametrize("annotations", [{}, WHOLE])
def test_pods_keep_their_reason_and_their_place_while_a_deleted_owner_is_looked_for(annotations):
    world = World(node("n", cpu=0), job(2, annotations=annotations), *made(range(2))).settle()
    before = world.wait("j-0"), world.app("job:j").row.wait, len(world.effects(ReportWait))
    world.drop(Owner, "default/job:j")
    assert placed(world, node("m")) == 0 and world.effects(FindOwner)
    assert (world.wait("j-0"), world.app("job:j").row.wait, len(world.effects(ReportWait))) == before
    world.remove("j-0", "j-1")
    assert [end.wait.code for end in world.settle().entries(WaitEnd)] == [before[0].code] * 2


def test_without_the_right_to_read_jobs_only_marked_pods_wait():
    world = World(node("n"), OwnersDenied("Job", "jobs"))
    assert placed(world, *made([0], name="plain"), *made([0], annotations=WHOLE)) == 1
    assert world.wait("j-0") == Wait(Code.OWNER_DENIED, "Job j", "jobs") and not world.effects(FindOwner)
    world.drop(OwnersDenied, "Job")
    assert placed(world, job(1)) == 2


@pytest.mark.parametrize("end", ["corrected", "deleted"])
def test_only_marked_pods_wait_for_an_unreadable_owner(end):
    stored = {name: [{"metadata": metadata(name), "spec": {"parallelism": "many"}}] for name in ("j", "plain")}

    def find(effect):
        next(attempt := call(effect, Installation()))
        with pytest.raises(StopIteration) as answer:
            attempt.send(Response(200, json.dumps({"items": stored[effect.target.name]}).encode()))
        world.put(*answer.value.value.found)

    world = World(node("n"))
    world.handlers[FindOwner] = find
    assert placed(world, *made([0], name="plain"), *made([0], annotations=WHOLE)) == 1
    assert world.wait_for(200).wait("j-0") == Wait(Code.OWNER_UNREADABLE, "Job j")
    assert len(world.effects(FindOwner)) == 3
    if end == "corrected":
        assert placed(world, job(1)) == 2
    else:
        stored["j"] = []
        assert placed(world.wait_for(120)) == 2


def test_only_a_list_can_say_that_an_owner_is_absent():
    [effect] = World(node("n"), *made([0])).settle().effects(FindOwner)
    next(attempt := call(effect, Installation()))
    with pytest.raises(ValueError, match="items"):
        attempt.send(Response(200, b'{"status": "ok"}'))


def test_each_wave_starts_whole():
    world = World(node("n"), job(4, completions=10), *made(range(4))).settle()
    world.finish(*world.placements())
    assert (
        placed(world, pod("other", node="n"), job(4, completions=10, status={"succeeded": 4}), *made(range(4, 8))) == 1
    )
    world.remove("other")
    assert placed(world) == 4
    world.finish(*world.placements())
    assert placed(world, *made([8, 9])) == 0
    assert placed(world, job(4, completions=10, status={"succeeded": 8})) == 2
    world.finish(*world.placements())
    world.put(job(4, completions=10, status={"succeeded": 10, "conditions": [{"type": "Complete", "status": "True"}]}))
    assert [(end.app.id, end.outcome) for end in world.settle().entries(AppEnd)][-1] == ("job:j", "succeeded")


def test_scaling_and_suspension_are_followed():
    world = World(node("n"), owner("Deployment", replicas=0), *made(range(6), "ReplicaSet", "j-a")).settle()
    assert world.wait("j-a-0").code is Code.OWNER_SUSPENDED
    assert placed(world, owner("Deployment", replicas=6)) == 0
    world.remove("j-a-4", "j-a-5")
    assert placed(world, owner("Deployment", replicas=4)) == 4


def test_a_template_keeps_the_pods_of_a_rolling_update_in_one_gang():
    pods = [*made(range(5), "ReplicaSet", "j-a", WHOLE), *made(range(3), "ReplicaSet", "j-b", WHOLE)]
    world = World(node("n"), owner("Deployment", {}, WHOLE, ROLLING, replicas=6))
    assert placed(world, *pods) == 0 and world.app("deployment:j").minimum == 6


def test_a_replica_set_of_a_rolling_update_needs_its_pods_less_the_surge():
    world = World(node("n", cpu=2), owner("Deployment", status=ROLLING, replicas=6))
    assert placed(world, *made(range(5), "ReplicaSet", "j-b")) == 0
    assert placed(world, node("n", cpu=3)) == 3


@pytest.mark.parametrize("template", [None, WHOLE])
@pytest.mark.parametrize(("unavailable", "surge", "room"), [(2, 2, 8), (2, 0, 8), (0, 2, 9), (1, 8, 8)])
def test_a_rolling_update_needs_no_room_for_its_surge(template, unavailable, surge, room):
    old, new = (made(range(8), "ReplicaSet", name, template) for name in ("j-a", "j-b"))
    world = World(node("n", cpu=room), owner("Deployment", template=template, replicas=8), *old).settle()
    for _ in range(10):
        for _ in range(min(len(world.placements()) - (8 - unavailable), len(old))):
            world.remove(old.pop().name)
        updated = min(8 + surge - len(old), 8)
        status = {"replicas": len(old) + updated, "updatedReplicas": updated}
        world.put(*(each for each in new[:updated] if each.key not in world.model.all(Pod)))
        placed(world, owner("Deployment", template=template, status=status, replicas=8))
    assert sorted(world.placements()) == [each.name for each in new]


def pod_group(name, size):
    return decode_group(json.dumps({"metadata": metadata(name), "spec": {"minMember": size}}).encode())[1]


def test_the_group_that_volcanos_controller_makes_changes_nothing_but_a_named_one_wins():
    world = World(node("n"), job(), *made(range(6)), pod_group("podgroup-j", 1))
    for i in range(6):
        assert placed(world, *made([i], annotations={"scheduling.k8s.io/group-name": "podgroup-j"})) == 0
    assert world.app("podgroup-j").minimum == 6
    named = made(range(6), annotations={"scheduling.k8s.io/group-name": "mine"})
    assert {(each.app, each.member.owner) for each in named} == {("default/mine", None)}


def test_an_app_that_others_may_share_cannot_be_the_gang_of_one_owner():
    shared = {"applicationId": "shared"}
    world = World(node("n"), job(2))
    assert placed(world, *made(range(2), labels=shared)) == 0
    assert "annotate its pod template" in world.wait("j-0").detail
    assert placed(world, *made(range(2), labels=shared, annotations=WHOLE)) == 2


def test_stages_start_one_by_one_and_the_outer_owner_has_the_verdict():
    ref, serial = OwnerRef("JobSet", "s"), count()
    tree = PodSet(children=(PodSet("init", 1), PodSet("a", 3), PodSet("b", 3)))
    gang = Gang(tree, stages={"a": 1, "b": 1}, jobs={"a": ("s-a",)})
    outer = Owner("default/jobset:s", "s", "default", "JobSet", "s", 0, gang=gang, completes=True)
    inner = Owner("default/job:s-a", "a", "default", "Job", "s-a", 0, ref, parallelism=3)

    def of(role, number):
        member = {"owner": GangOwner(ref, "s"), "role": role}
        return [pod(f"{role}{next(serial)}", app=ref.id, member=member, controller=role) for _ in range(number)]

    world = World(node("n", cpu=6), outer, inner)
    assert placed(world, *of("init", 1)) == 1
    world.finish("init0")
    assert placed(world) == placed(world, *of("a", 3)) == 0
    assert placed(world, *of("b", 3)) == 6
    world.finish("a1", "a2", "a3", "b4")
    assert placed(world, *of("a", 1)) == 2
    assert placed(world, replace(inner, parallelism=1)) == 3
    world.drop(Pod, *world.placements())
    assert not world.settle().entries(AppEnd)
    assert placed(world, replace(outer, outcome="succeeded")) == 0
    assert [end.outcome for end in world.entries(AppEnd)] == ["succeeded"]
