"""deploy/user-identity-policy.yaml, on the real API server."""

import json
from pathlib import Path

import pytest
import urllib3
import yaml

from pgsched.integrations.yunikorn.names import USER_INFO, USERNAME
from pgsched.sandbox import objects as k
from support import eventually

POLICY = list(yaml.safe_load_all((Path(__file__).parents[2] / "deploy/user-identity-policy.yaml").read_text()))
ALICE = ("alice", "dev", "r&d")
CONTROLLER = ("system:serviceaccount:kube-system:job-controller",)


@pytest.fixture
def allowed(cluster, control_plane):
    """A function that makes a dry-run request as someone, and says whether the policy let it through."""
    http = urllib3.PoolManager(ca_certs=str(control_plane.certificate))

    def ask(caller, body, path=None, method="POST"):
        user, *groups = caller
        headers = urllib3.HTTPHeaderDict({"Authorization": f"Bearer {control_plane.token}", "Impersonate-User": user})
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        for group in (*groups, "system:masters"):
            headers.add("Impersonate-Group", group)
        url = f"{control_plane.url}{path or cluster.path(body['kind'])}?dryRun=All"
        reply = http.request(method, url, body=json.dumps(body), headers=headers)
        assert reply.status < 300 or (reply.status == 403 and b"yunikorn.apache.org/user" in reply.data), reply.data
        return reply.status < 300

    cluster.create(named("alice", name="hers"), k.pod("bare"), workload("Deployment", named("alice"), "hers"), *POLICY)
    eventually(lambda: not ask(ALICE, named("bob")), "the policy is in force")
    yield ask
    for each in reversed(POLICY):
        cluster.delete(each["kind"], each["metadata"]["name"])
    eventually(lambda: ask(ALICE, named("bob")), "the policy is lifted")
    http.clear()


def saying(text, name="p"):
    return k.pod(name, annotations={USER_INFO: text})


def named(user, *groups, name="p"):
    return saying(json.dumps({"user": user, "groups": groups}), name)


def workload(kind, pod, name="w"):
    template = {"metadata": pod["metadata"] | {"labels": pod["metadata"]["labels"] | {"a": "b"}}, "spec": pod["spec"]}
    if kind in ("Job", "CronJob"):
        spec = {"template": template | {"spec": pod["spec"] | {"restartPolicy": "Never"}}}
        spec = spec if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        return k.manifest("batch/v1", kind, name, spec=spec)
    if kind == "ReplicationController":
        return k.manifest("v1", kind, name, spec={"template": template})
    return k.manifest("apps/v1", kind, name, spec={"template": template, "selector": {"matchLabels": {"a": "b"}}})


def test_people_name_only_themselves_and_a_pods_user_never_changes(cluster, allowed):
    for pod in (
        k.pod("p"),
        named("alice"),
        named("alice", "r&d", "dev"),
        saying('{"user":"alice"}'),
        saying(' {\n "groups": ["dev"],\n "user": "alice"\n}\n'),
        # As YuniKorn's admission controller writes it.
        saying(r'{"user":"alice","groups":["dev","r\u0026d","system:authenticated"]}'),
        k.pod("p", labels={USERNAME: "alice"}),
    ):
        assert allowed(ALICE, pod), pod["metadata"]
    assert allowed((r"corp\alice",), named(r"corp\alice"))
    for pod in (
        named("bob"),
        named("dev"),
        named("alice", "admins"),
        named("alice", "groups"),
        named("alice", "alice"),
        saying('{"user":"alice","user":"bob"}'),
        saying('{"user":"alice","groups":[],"groups":["admins"]}'),
        saying(r'{"user":"alice","\u0075ser":"bob"}'),
        saying('{"groups":["admins"]}'),
        k.pod("p", labels={USERNAME: "bob"}),
    ):
        assert not allowed(ALICE, pod), pod["metadata"]
        assert allowed(CONTROLLER, pod)

    for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController"):
        assert allowed(ALICE, workload(kind, named("alice", "dev"))), kind
        assert not allowed(ALICE, workload(kind, named("bob"))), kind
        assert not allowed(ALICE, workload(kind, k.pod("p", labels={USERNAME: "bob"}))), kind
    deployment = cluster.path("Deployment", "hers")
    assert allowed(("bob",), {"spec": {"replicas": 2}}, deployment, "PATCH")
    assert not allowed(("bob",), workload("Deployment", named("carol"), "hers"), deployment, "PATCH")

    hers, bare = cluster.path("Pod", "hers"), cluster.path("Pod", "bare")
    assert allowed(("bob",), {"metadata": {"labels": {"a": "b"}}}, hers, "PATCH")
    as_bob = {"annotations": named("bob")["metadata"]["annotations"]}
    for caller in (("bob",), CONTROLLER):
        for path in (hers, bare, f"{hers}/status"):
            for metadata in (as_bob, {"labels": {USERNAME: "bob"}}):
                assert not allowed(caller, {"metadata": metadata}, path, "PATCH"), (path, metadata)
        assert not allowed(caller, {"metadata": {"annotations": {USER_INFO: None}}}, hers, "PATCH")
    binding = k.manifest("v1", "Binding", "hers", target={"kind": "Node", "name": "n"})
    assert allowed(("bob",), binding, f"{hers}/binding")
    assert not allowed(("bob",), binding | {"metadata": {"name": "hers", **as_bob}}, f"{hers}/binding")
