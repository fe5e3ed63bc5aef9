"""Kubernetes' own PodGroups, on the JSON that upstream generates from its types. Our API server serves none."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from engine.world import START, World, node, pod, pods
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.podgroups.integration import PodGroups
from pgsched.integrations.podgroups.objects import decode_group
from pgsched.integrations.podgroups.status import ReportGroupCondition
from pgsched.integrations.wording import sentence
from pgsched.model.api import DONE, STRATEGIC_PATCH, Response
from pgsched.model.groups import GroupsUnknown
from pgsched.model.waits import Code
from pgsched.model.workload import Topology
from pgsched.sandbox import objects as k

SCHEDULED = {
    "v1alpha2": "PodGroupScheduled",
    "v1alpha3": "PodGroupInitiallyScheduled",
    "v1beta1": "PodGroupInitiallyScheduled",
}


def upstream(version):
    """Every field is set in it, also those that exclude each other."""
    path = Path(__file__).parents[1] / f"data/kubernetes-api/scheduling.k8s.io.{version}.PodGroup.json"
    return json.loads(path.read_text())


def has_only_fields_of(value, full):
    if isinstance(value, list):
        return all(has_only_fields_of(each, full[0]) for each in value)
    if isinstance(value, dict):
        return all(name in full and has_only_fields_of(each, full[name]) for name, each in value.items())
    return type(value) is type(full)


def gang(count):
    return {"schedulingPolicy": {"gang": {"minCount": count}}}


def members(count, first=0, **options):
    for i in range(first, first + count):
        made = k.pod(f"g-{i}", schedulingGroup={"podGroupName": "g"}, **options)
        made["metadata"]["uid"] = f"g-{i}"
        yield replace(decode_pod({"pgsched"}, json.dumps(made).encode())[1], created_at=START)


class WithGroup(World):
    """It has the PodGroup `g`, to which it applies the scheduler's patches."""

    def __init__(self, version, spec, *records):
        assert has_only_fields_of(spec, upstream(version)["spec"])
        self.version, self.spec, self.conditions, self.revision = version, spec, {}, 0
        super().__init__(*records)
        self.handlers[ReportGroupCondition] = self._patch
        self._store()

    def said(self):
        return {kind: (each["status"], each["reason"]) for kind, each in self.conditions.items()}

    def _store(self):
        self.revision += 1
        meta = {"namespace": "default", "name": "g", "uid": "u", "resourceVersion": str(self.revision)}
        body = {"metadata": meta, "spec": self.spec, "status": {"conditions": list(self.conditions.values())}}
        self.put(decode_group(self.version, json.dumps(body).encode())[1])

    def _patch(self, effect):
        request = next(call(effect, Installation()))
        assert request.path == f"/apis/scheduling.k8s.io/{self.version}/namespaces/default/podgroups/g/status"
        body = json.loads(request.body)
        assert request.content_type == STRATEGIC_PATCH and has_only_fields_of(body, upstream(self.version))
        if body["metadata"].get("resourceVersion", str(self.revision)) == str(self.revision):
            self.conditions |= {each["type"]: each for each in body["status"]["conditions"]}
            self._store()


def test_each_version_is_read_as_upstream_writes_it():
    (collection,) = PodGroups().watched(Installation())
    for version, priority, unsupported in (
        ("v1beta1", 8, "CompositePodGroup"),
        ("v1alpha3", 8, "CompositePodGroup"),
        ("v1alpha2", 7, "spec.resourceClaims"),
    ):
        assert collection.path == f"/apis/scheduling.k8s.io/{version}/podgroups"
        key, group = collection.decode(json.dumps(upstream(version)).encode())
        assert key == "namespaceValue/schedulinggroup:nameValue" and collection.owns(key)
        assert (group.min_member, group.priority, group.topology) == (1, priority, Topology("keyValue", True))
        assert unsupported in group.unsupported
        collection = collection.fallback


@pytest.mark.parametrize("version", SCHEDULED)
def test_a_gang_starts_whole_is_preempted_whole_and_says_so(version):
    kind, mode = SCHEDULED[version], "PodGroup" if version == "v1alpha2" else {"all": {}}
    spec = gang(3) | {"disruptionMode": mode, "priority": 5}
    world = WithGroup(version, spec, node("a", 2), *members(4, priority=100)).settle()
    assert not world.placements() and world.said() == {kind: ("False", "Unschedulable")}
    assert "only 2 of the 3 pods" in world.conditions[kind]["message"]

    world.put(node("b", 2))
    assert len(world.settle().placements()) == 4 and world.said() == {kind: ("True", "Scheduled")}
    writes = len(world.effects(ReportGroupCondition))
    world.restart()
    assert len(world.wait_for(200).effects(ReportGroupCondition)) == writes

    world.put(pod("urgent", priority=6))
    assert world.settle().evicted() == ["g-0", "g-1", "g-2", "g-3"]
    world.put(*members(4, first=4, cpu=2))
    scheduled = ("False", "Unschedulable") if version == "v1alpha2" else ("True", "Scheduled")
    assert world.settle().said() == {kind: scheduled, "DisruptionTarget": ("True", "PreemptionByScheduler")}
    world.put(node("c", 8))
    assert world.settle().said() == {kind: ("True", "Scheduled"), "DisruptionTarget": ("False", "Scheduled")}


def test_pods_beyond_the_minimum_are_otherwise_evicted_singly():
    world = WithGroup("v1beta1", gang(3) | {"disruptionMode": {"single": {}}}, node("a", 4), *members(4)).settle()
    world.put(pod("urgent", priority=6))
    assert len(world.settle().evicted()) == 1 and "DisruptionTarget" not in world.said()


@pytest.mark.parametrize(("policy", "evicted"), [("Never", 0), ("PreemptLowerPriority", 2)])
def test_the_groups_priority_and_policy_decide_whether_it_preempts(policy, evicted):
    spec = gang(2) | {"priority": 5, "preemptionPolicy": policy}
    world = WithGroup("v1beta1", spec, node("a", 2), *pods("low", 2)).settle()
    world.put(*members(2))
    assert len(world.settle().evicted()) == evicted


def test_a_basic_groups_pods_start_one_by_one_in_one_domain():
    spec = {"schedulingPolicy": {"basic": {}}, "schedulingConstraints": {"topology": [{"key": "rack"}]}}
    world = WithGroup("v1beta1", spec, *members(3)).settle()
    assert world.said() == {"PodGroupInitiallyScheduled": ("False", "Unschedulable")}
    world.put(*(node(rack, 2, labels={"rack": rack}) for rack in "ab"))
    assert list(world.settle().placements().values()) in (["a", "a"], ["b", "b"])
    assert world.said() == {"PodGroupInitiallyScheduled": ("True", "Scheduled")}


def test_a_part_of_a_composite_group_waits_and_says_so():
    world = WithGroup("v1beta1", gang(1) | {"parentCompositePodGroupName": "all"}, node("a"), *members(1)).settle()
    assert world.wait("g-0").code is Code.UNSUPPORTED
    assert world.said() == {"PodGroupInitiallyScheduled": ("False", "SchedulerError")}


def test_a_group_that_may_not_be_listed_is_not_said_to_be_missing():
    denied = PodGroups().watched(Installation())[0].if_denied
    world = World(node("a"), denied, *members(1)).settle()
    assert "lacks the right to list podgroups.scheduling.k8s.io" in sentence(world.wait("g-0"))
    world.drop(GroupsUnknown, denied.key)
    assert sentence(world.settle().wait("g-0")) == "PodGroup g does not exist."


def test_a_write_that_was_overtaken_is_left_to_the_next_cycle():
    world = WithGroup("v1beta1", gang(2), *members(1)).settle()
    attempt = call(world.effects(ReportGroupCondition)[0], Installation())
    assert json.loads(next(attempt).body)["metadata"] == {"uid": "u", "resourceVersion": "1"}
    with pytest.raises(StopIteration) as end:
        attempt.send(Response(409, b"{}"))
    assert end.value.value == DONE
