"""What pods, namespaces and priority classes say in YuniKorn's words."""

import json

import pytest

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.yunikorn import objects
from pgsched.integrations.yunikorn.integration import YuniKorn
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.pods import Member
from pgsched.sandbox import objects as k

Y = "yunikorn.apache.org/"
GROUP = {"name": "a", "minMember": 2, "minResource": {"cpu": "500m", "memory": 1024}}


def read(labels=None, annotations=None, **spec):
    pod = k.pod("p", labels=labels, annotations=annotations, **spec)
    pod["metadata"]["uid"] = "uid"
    found = wire.decode(wire.encode(pod), wire.Pod)
    app, member = YuniKorn().member(found, Member("yunikorn"))
    return app, YuniKorn().annotated(found.metadata, member)


def gang(groups, options=""):
    text = groups if isinstance(groups, str) else json.dumps(groups)
    return read(annotations={Y + "task-groups": text, Y + "schedulingPolicyParameters": options})[1]


def meta(annotations):
    return wire.ObjectMeta(annotations={Y + key: text for key, text in annotations.items()})


def test_the_first_source_of_an_id_or_queue_wins_and_a_conflict_is_reported():
    labels = {Y + "app-id": "1", "applicationId": "3", "spark-app-selector": "4", Y + "queue": "a", "queue": "c"}
    annotations = {Y + "app-id": "2", Y + "queue": "b"}
    app_id, member = read(labels, annotations)
    assert (app_id, member.queue, len(member.warnings)) == ("1", "a", 2)
    app_id, member = read(labels | {Y + "app-id": "", Y + "queue": ""}, annotations)
    assert (app_id, member.queue) == ("2", "b")
    app_id, member = read({"applicationId": "3", "spark-app-selector": "4", "queue": "c"})
    assert (app_id, member.queue, member.warnings) == ("3", "c", ())
    assert read({"spark-app-selector": "4"})[0] == "4"


def test_generated_ids():
    assert read(schedulerName="yunikorn")[0] == "yunikorn-default-autogen"
    assert read({"applicationId": "default-uniqueautogen"})[0] == "default-uid"
    assert read({"queue": "root.a"})[0] == ""


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ('{"user": "sue", "groups": ["a", "b"]}', ("sue", ("a", "b"), 0)),
        ('{"user": "", "groups": null}', ("nobody", (), 0)),
        ("sue", ("nobody", (), 1)),
        ("", ("old", (), 0)),
    ],
)
def test_user(info, expected):
    _, member = read({Y + "username": "old"}, {Y + "user.info": info})
    assert (member.user, member.user_groups, len(member.warnings)) == expected


@pytest.mark.parametrize(("text", "last_choice"), [("false", True), ("true", False), ("never", None), ("", None)])
def test_allow_preemption(text, last_choice):
    assert read(annotations={Y + "allow-preemption": text})[1].last_choice is last_choice
    assert objects.priority_class(meta({"allow-preemption": text}), PriorityClass("c", 1)).last_choice is bool(
        last_choice
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (0, False, 0)),
        (" placeholderTimeoutInSeconds=30  gangSchedulingStyle=Hard\n", (30, True, 0)),
        ("placeholderTimeoutInSeconds=-1", (0, False, 0)),
        ("placeholderTimeoutInSeconds=1m gangSchedulingStyle=hard", (0, False, 2)),
    ],
)
def test_gang_options(options, expected):
    member = gang([GROUP], options)
    assert (member.gang.timeout_s, member.gang.hard, len(member.warnings)) == expected


@pytest.mark.parametrize(
    ("groups", "named"),
    [
        ('[{"name": "a",}]', "not a JSON list"),
        (GROUP, "not a JSON list"),
        ("[" + '{"a":[' * 50_000, "not a JSON list"),
        ([GROUP | {"name": ""}], "name"),
        ([GROUP, GROUP], "[1]: name: there are two groups"),
        ([GROUP | {"minMember": 0}], "minMember"),
        ([GROUP | {"minMember": "2"}], "minMember"),
        ([{"name": "a", "minMembers": 2, "minResource": {}}], "did you mean 'minMember'"),
        ([{"name": "a", "minMember": 2}], "minResource"),
        ([GROUP | {"minResource": {"cpu": "-1"}}], "minResource 'cpu'"),
        ([GROUP | {"minResource": {"memory": "1GB"}}], "minResource 'memory'"),
        ([GROUP | {"minResource": {"pods": 1}}], "minResource 'pods'"),
        ([GROUP | {"tolerations": {"key": "a"}}], "tolerations"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_malformed_task_groups_name_the_field(groups, named):
    member = gang(groups)
    assert not member.gang.children
    assert named in member.gang.invalid
    assert Y + "task-groups" in member.gang.invalid


def test_keys_of_task_groups_may_have_any_case_and_a_stray_one_is_reported():
    member = gang([{"Name": "a", "minmember": 2, "MinResource": {"cpu": 0.5}, "nodeSelecter": {}}])
    assert [(each.name, each.size, each.requests) for each in member.gang.children] == [
        ("a", 2, {"cpu": 500, "pods": 1})
    ]
    assert "did you mean 'nodeSelector'" in member.warnings[0]


def test_namespace_annotations():
    given = {
        "namespace.quota": '{"cpu": "1.5", "nvidia.com/gpu": "0"}',
        "namespace.max.memory": "1Gi",
        "namespace.guaranteed": '{"memory": "1k"}',
        "namespace.maxApps": "3",
        "parentqueue": "root.teams",
    }
    tags = {"namespace.parentqueue": "root.teams"}
    expected = Namespace("n", {}, {"cpu": 1500, "nvidia.com/gpu": 0}, {"memory": 1000}, 3, tags)
    assert objects.namespace(meta(given), Namespace("n")) == expected
    assert objects.namespace(meta({"namespace.max.cpu": "2"}), Namespace("n")).maximum == {"cpu": 2000}
    unreadable = {"namespace.quota": "cpu: 2", "namespace.guaranteed": '{"cpu": "-1"}', "namespace.maxApps": "few"}
    assert objects.namespace(meta(unreadable), Namespace("n")) == Namespace("n")
