"""Kueue's pod groups, and working beneath Kueue, from the pods' JSON to their nodes."""

import json
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from engine.world import START, World, node
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.kueue.pod_groups import FAST_ADMISSION, NAME, SERVING, TOTAL_COUNT
from pgsched.integrations.owners.objects import decode_owner
from pgsched.integrations.wording import sentence
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k

REQUIRED = "kueue.x-k8s.io/podset-required-topology"
ADMITTED = {"kueue.x-k8s.io/workload": "g"}
GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}, {"name": "kueue.x-k8s.io/topology"}]}
HOST = "kubernetes.io/hostname"


def decoded(made, owner=None):
    made["metadata"] |= {"uid": made["metadata"]["name"], "namespace": "default"}
    if owner:
        kind = {"apiVersion": "batch/v1" if owner == "Job" else "apps/v1", "kind": owner}
        made["metadata"]["ownerReferences"] = [kind | {"name": "o", "uid": "o", "controller": True}]
    return replace(decode_pod({"pgsched", "volcano"}, json.dumps(made).encode())[1], created_at=START)


def member(name, count="3", annotations=None, owner=None, **spec):
    annotations = {TOTAL_COUNT: count, **(annotations or {})}
    return decoded(k.pod(name, labels={NAME: "g"}, annotations=annotations, **spec), owner)


def running(**annotations):
    world = World(node("n", 3), *(member(name, annotations=annotations) for name in "abc")).settle()
    assert len(world.placements()) == 3
    return world


def test_the_example_binds_whole_or_not_at_all():
    text = (Path(__file__).parents[2] / "examples/gangs/kueue-pod-group.yaml").read_text()
    world = World(node("n", 1), *map(decoded, yaml.safe_load_all(text))).settle()
    assert not world.placements() and world.wait("pair-leader").code is Code.GANG_NO_ROOM
    world.put(node("m", 1))
    assert len(world.settle().placements()) == 2


def test_a_group_waits_for_its_pods_which_name_it_in_either_way():
    world = World(node("n"), member("a"), member("b")).settle()
    world.restart()
    assert sentence(world.settle().wait("a")) == "The gang has 2 of the 3 pods that it needs."
    world.put(decoded(k.pod("c", labels={NAME: "other"}, annotations={NAME: "g", TOTAL_COUNT: "3"})))
    assert len(world.settle().placements()) == 3


@pytest.mark.parametrize("count", ["2", "", "0", "-3", "3.0", " 3", "three", "9" * 5000])
def test_a_wrong_count_holds_the_group_until_it_is_corrected(count):
    world = World(node("n"), member("a"), member("b"), member("c", count)).settle()
    assert not world.placements() and all(TOTAL_COUNT in sentence(world.wait(name)) for name in "abc")
    world.put(member("c"))
    assert len(world.settle().placements()) == 3


def test_replacements_start_together():
    world = running()
    world.finish("a", "b", phase="Failed")
    world.put(member("d"))
    assert list(world.settle().placements()) == ["c"]
    world.put(member("e"))
    assert list(world.settle().placements()) == ["c", "d", "e"]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_replacement_does_not_wait_for_pods_that_have_succeeded(deleted):
    world = running()
    world.finish("a")
    world.settle().remove(*"a"[:deleted])
    world.settle().finish("b", phase="Failed")
    world.restart()
    world.put(member("d"))
    assert list(world.settle().placements()) == ["c", "d"]


def test_the_last_pod_is_replaced_and_a_later_run_is_a_whole_gang_again():
    world = running()
    world.finish("a", "b")
    world.finish("c", phase="Failed")
    world.wait_for(600).put(member("d"))
    assert list(world.settle().placements()) == ["d"]
    world.finish("d")
    world.settle().put(member("e"), member("f"))
    assert not world.settle().placements()


def test_a_serving_group_always_needs_its_full_count():
    world = running(**{SERVING: "true"})
    world.finish("a", "b")
    world.put(member("d", annotations={SERVING: "true"}))
    assert list(world.settle().placements()) == ["c"]


@pytest.mark.parametrize(
    "options",
    [
        {"annotations": {FAST_ADMISSION: "true"}},
        {"annotations": {"pgsched.io/gang": "false"}},
        {"owner": "StatefulSet"},
        {"schedulerName": "volcano"},
    ],
)
def test_pods_that_are_left_to_their_owner_or_dialect(options):
    pod = member("a", **options)
    assert "kueue" not in pod.app and pod.member.gang is None


@pytest.mark.parametrize("level", [HOST, "rack"])
def test_it_binds_where_kueue_says_once_the_last_gate_is_lifted(level):
    """Kueue has given each of two pod sets a rack of its own."""
    asked, chosen = ADMITTED | {REQUIRED: "rack"}, {"a": "n", "b": "m", "c": "m"}
    world = World(*(node(name, labels={"rack": name}) for name in "nm"))
    world.put(*(member(name, annotations=asked, **GATED) for name in chosen))
    for name, domain in chosen.items():
        assert not world.settle().placements()
        world.put(member(name, annotations=asked, nodeSelector={level: domain}))
    assert world.settle().placements() == chosen


@pytest.mark.parametrize(("annotations", "selector"), [(ADMITTED, {"flavor": "spot"}), ({}, {HOST: "n"})])
def test_a_topology_that_kueue_has_not_assigned_holds(annotations, selector):
    assert member("a", annotations=annotations | {REQUIRED: "rack"}, nodeSelector=selector).member.topology.required


@pytest.mark.parametrize("gang", ["true", "6"])
def test_a_job_that_was_admitted_in_part_starts(gang):
    job = k.job(k.pod("o"), 6)
    job["metadata"] |= {"uid": "o", "annotations": {"pgsched.io/gang": gang, "kueue.x-k8s.io/job-min-parallelism": "2"}}
    job["spec"]["parallelism"] = 3
    owner = decode_owner("Job", {"pgsched"}, json.dumps(job).encode())[1]
    world = World(node("n", 2), owner, *(decoded(k.pod(name), "Job") for name in "abc")).settle()
    assert not world.placements()
    world.put(node("m", 1))
    assert len(world.settle().placements()) == 3


@pytest.mark.parametrize(("last_count", "bound"), [("4", 4), ("5", 0)])
def test_a_group_in_slices_still_needs_all_its_pods(last_count, bound):
    slices = {"kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/podset-slice-size": "2"}
    world = World(*(node(name, 2, labels={"rack": name}) for name in "nm"))
    world.put(*(member(name, "4", slices) for name in "ab"))
    assert not world.settle().placements()
    world.put(member("c", "4", slices), member("d", last_count, slices))
    assert len(world.settle().placements()) == bound
