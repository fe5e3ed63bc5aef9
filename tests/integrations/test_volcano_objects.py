import json

import pytest

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.volcano import pods
from pgsched.integrations.volcano.groups import decode_group
from pgsched.integrations.volcano.objects import decode_config_map
from pgsched.integrations.volcano.queues import decode_queue
from pgsched.model.pods import Member
from pgsched.model.queue_specs import NodeGroups

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def member_of(pod):
    return pods.protected(pod.metadata, pods.member(pod, Member("volcano"))[1])


def raw(spec=None, annotations=None, labels=None, **rest):
    metadata = {"name": "x", "uid": "u", "annotations": annotations or {}, "labels": labels or {}}
    return json.dumps({"metadata": metadata, "spec": spec or {}, **rest}).encode()


def fields(record, expected):
    return {name: getattr(record, name) for name in expected}


GROUPS = {
    "names of a quota": (
        raw({"minResources": {"count/pods": 2, "pods": 2, "requests.cpu": 3, "limits.cpu": 9, f"requests.{GPU}": 1}}),
        {"min_resources": {"pods": 2, "cpu": 3000, GPU: 1}},
    ),
    "the CRD's default queue": (raw({"queue": "default"}), {"queue": ""}),
    "roles": (raw({"minMember": 3, "minTaskMember": {"ps": 1, "idle": 0}}), {"min_by_role": {"ps": 1}}),
    "waiting time": (raw(annotations={"sla-waiting-time": "1m30s"}), {"max_wait_s": 90}),
    "protected by label": (raw(labels={"volcano.sh/preemptable": "false"}), {"preemptable": False}),
}

QUEUES = {
    "defaults": (raw(), {"weight": 1, "reclaimable": True, "closed": False, "node_groups": None}),
    "zeros": (raw({"capability": {"cpu": 0, "memory": "1Ki", GPU: 0}}), {"maximum": {"memory": 1024, GPU: 0}}),
    "shares": (
        raw({"deserved": {"cpu": "1.5"}, "guarantee": {"resource": {"cpu": 1}}}),
        {"deserved": {"cpu": 1500}, "guaranteed": {"cpu": 1000}},
    ),
    "closing": (raw(status={"state": "Closing"}), {"closed": True}),
    "affinity": (
        raw({"affinity": {"nodeGroupAntiAffinity": {REQUIRED: ["a"]}}}),
        {"node_groups": NodeGroups(forbidden=("a",))},
    ),
    "hierarchy": (
        raw(annotations={"volcano.sh/hierarchy": "root/eng/prod", "volcano.sh/hierarchy-weights": "1/2.5/nan"}),
        {"hierarchy": (("root", 1), ("eng", 2.5), ("prod", 1))},
    ),
}

PODS = {
    "group and role": (
        raw(annotations={pods.GROUP: "g", pods.QUEUE: "q"}, labels={pods.ROLE: "ps"}),
        {"needs_group": True, "role": "ps", "queue": "q"},
    ),
    "queue alone": (raw(annotations={pods.QUEUE: "q"}), {"needs_group": False, "queue": "q"}),
    "task priority": (raw(annotations={pods.TASK_PRIORITY: "7"}), {"task_priority": 7}),
    "annotation before label": (
        raw(annotations={pods.PREEMPTABLE: "true"}, labels={pods.PREEMPTABLE: "false", pods.COOLDOWN: "10m"}),
        {"preemptable": True, "cooldown_s": 600, "warnings": ()},
    ),
    "doubt protects": (raw(annotations={pods.PREEMPTABLE: "never"}), {"preemptable": False}),
}


@pytest.mark.parametrize("name", GROUPS)
def test_groups(name):
    text, expected = GROUPS[name]
    assert fields(decode_group(text)[1], expected) == expected


@pytest.mark.parametrize("name", QUEUES)
def test_queues(name):
    text, expected = QUEUES[name]
    assert fields(decode_queue(text)[1].spec, expected) == expected


@pytest.mark.parametrize("name", PODS)
def test_pods(name):
    text, expected = PODS[name]
    assert fields(member_of(wire.decode(text, wire.Pod)), expected) == expected


def test_malformed_fields_are_named():
    assert decode_group(raw({"minResources": {"cpu": "1e1.5"}}))[1].invalid.startswith("spec.minResources: ")
    assert decode_queue(raw({"capability": {"cpu": "1e1.5"}}))[1].invalid.startswith("spec.capability: ")
    pod = wire.decode(raw(annotations={pods.TASK_PRIORITY: "high", pods.COOLDOWN: "soon"}), wire.Pod)
    warnings = member_of(pod).warnings
    assert [warning.partition(":")[0] for warning in warnings] == [pods.TASK_PRIORITY, pods.COOLDOWN]


def test_only_the_schedulers_key_of_the_map_is_kept():
    _, record = decode_config_map(raw(data={"volcano-scheduler.conf": "a", "token": "secret"}))
    assert record.data == {"volcano-scheduler.conf": "a"}


def test_a_configuration_in_another_encoding_says_so():
    _, record = decode_config_map(raw(binaryData={"volcano-scheduler.conf": "//5hAA=="}))
    assert record.unreadable == "volcano-scheduler.conf is not UTF-8 text: save it as UTF-8"
