"""The chart's admission policy, on an API server that has its feature gate on."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import urllib3
import yaml

from pgsched.integrations.kubernetes.users import GROUPS, USER
from pgsched.sandbox import objects as k
from pgsched.sandbox import programs
from pgsched.sandbox.control_plane import ControlPlane
from pgsched.sandbox.replica import Replica
from support import eventually

CHART = Path(__file__).parents[2] / "deploy/helm/pgsched"
VALUES = ["--set=image=pgsched:test,admissionPolicy.enabled=true,admissionPolicy.databaseNamespace=db"]
ENABLED, FORGED = {"pgsched.io/enabled": "true"}, {USER: "boss", GROUPS: "admins"}
DEFAULT = "default-scheduler"


def controller(name):
    return f"system:serviceaccount:kube-system:{name}-controller"


def plain(name="p", namespace="lab", **fields):
    return k.pod(name, namespace=namespace, **{"schedulerName": DEFAULT} | fields)


def user_of(found):
    spec = found["spec"].get("jobTemplate", found)["spec"]
    return spec.get("template", found)["metadata"].get("annotations", {}).get(USER)


def helm(*arguments, **environment):
    command = [programs.fetch("kubernetes-helm") / "helm", *arguments, CHART, "--namespace=pgsched", *VALUES]
    return subprocess.check_output(command, env=os.environ | environment)


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("admission")
    with ControlPlane(folder / "kubernetes", ("MutatingAdmissionPolicy",)) as plane:
        plane.client.create(k.namespace("lab", labels=ENABLED), k.namespace("db", labels=ENABLED))
        for name in ("kube-system", "pgsched"):
            plane.client.patch("Namespace", name, {"metadata": {"labels": ENABLED}})
        helm("install", "pgsched", KUBECONFIG=str(plane.kubeconfig), HELM_CACHE_HOME=str(folder))
        yield plane


@pytest.fixture(scope="module")
def send(plane):
    """A function that creates an object as someone, or patches one, and returns the server's answer."""
    http = urllib3.PoolManager(ca_certs=str(plane.certificate))

    def request(user, target, patch=None, part="", keep=False):
        headers = urllib3.HTTPHeaderDict({"Authorization": f"Bearer {plane.token}", "Impersonate-User": user})
        headers["Content-Type"] = "application/merge-patch+json" if patch else "application/json"
        for group in ("cn=dev,o=lab", "system:masters"):
            headers.add("Impersonate-Group", group)
        meta = target["metadata"]
        path = plane.client.path(target["kind"], meta["name"] if patch else "", meta["namespace"])
        url = f"{plane.url}{path}{part}{'' if keep else '?dryRun=All'}"
        answer = http.request("PATCH" if patch else "POST", url, body=json.dumps(patch or target), headers=headers)
        assert answer.status < 300 or "cannot be changed" in answer.json()["message"], answer.data
        return answer.json()

    with http:
        eventually(lambda: user_of(request("ann", plain())))
        eventually(lambda: request("ann", plain())["spec"]["schedulerName"], equals="pgsched")
        yield request


def test_which_pods_are_sent_to_pgsched(send):
    daemon = plain("daemon")
    daemon["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d"}]
    spared = [
        *(plain(name, name) for name in ("default", "kube-system", "pgsched", "db")),
        plain("other", schedulerName="other"),
        plain("placed", nodeName="n"),
        plain("essential", priorityClassName="pgsched"),
        plain("opted-out", labels={"pgsched.io/enabled": "false"}),
        daemon,
    ]
    for pod in spared:
        assert send("ann", pod)["spec"]["schedulerName"] == pod["spec"]["schedulerName"], pod["metadata"]["name"]
    assert send("ann", plain())["spec"]["schedulerName"] == "pgsched"


def test_nobody_can_name_another_user(send):
    assert user_of(send("ann", plain(namespace="default"))) is None
    for namespace in ("lab", "default"):
        forged = plain(namespace=namespace, annotations=FORGED)
        job = k.job(forged)
        cron = k.manifest(
            "batch/v1", "CronJob", "c", namespace, spec={"schedule": "@daily", "jobTemplate": {"spec": job["spec"]}}
        )
        for each in (forged, job, cron, k.deployment(forged), k.daemon_set(forged)):
            assert user_of(send("ann", each)) == "ann", each["kind"]
    assert user_of(send(controller("job"), plain(annotations=FORGED))) == "boss"
    assert user_of(send(controller("job"), plain())) == controller("job")
    assert user_of(send(controller("other"), plain(annotations=FORGED))) == controller("other")
    assert user_of(send(controller("deployment"), k.deployment(plain()) | {"kind": "ReplicaSet"})) is None

    pod = send("ann", plain("hers", schedulerName="other", annotations=FORGED), keep=True)
    for part in ("", "/status"):
        for change in (FORGED, {USER: None}, {GROUPS: "admins"}):
            eventually(lambda: send("ann", pod, {"metadata": {"annotations": change}}, part).get("code"), equals=403)  # noqa: B023
    assert user_of(send("bob", pod, {"metadata": {"labels": {"a": "b"}}})) == "ann"


def test_a_template_belongs_to_whoever_last_changed_what_it_runs(send):
    deployment, job = (send("ann", make(plain("hers")), keep=True) for make in (k.deployment, k.job))
    assert user_of(send("bob", deployment, {"spec": {"replicas": 5}})) == "ann"
    for owner in (deployment, job):
        for change in (FORGED, None):
            assert user_of(send("bob", owner, {"spec": {"template": {"metadata": {"annotations": change}}}})) == "ann"
    edit = {"spec": {"template": {"spec": {"containers": [k.container(image="his")]}}}}
    assert user_of(send("bob", deployment, edit)) == "bob"


def test_pgsched_believes_the_record_only_where_the_policy_holds(plane, send, database_url, sql, tmp_path):
    container = plane.client.get("Deployment", "pgsched", "pgsched")["spec"]["template"]["spec"]["containers"][0]
    options = [each for each in container["args"][1:] if "listen=" not in each]
    plane.client.create(k.node("n"))
    send("ann", plain("captured", annotations={"yunikorn.apache.org/user.info": '{"user": "boss"}'}), keep=True)
    send("ann", k.pod("uncovered", namespace="db", annotations=FORGED), keep=True)
    replica = Replica(plane.kubeconfig, database_url, tmp_path / "log", *options)
    try:
        eventually(lambda: plane.client.get("Pod", "captured", "lab")["spec"].get("nodeName"), timeout_s=60)
        assert sql("SELECT pod, user_name FROM audit.placements ORDER BY 1") == [
            ("captured", "ann"),
            ("uncovered", "nobody"),
        ]
    finally:
        replica.kill()


@pytest.mark.parametrize("served", [["v1alpha1"], ["v1beta1", "v1"]])
def test_the_newest_version_that_is_served_is_used(served):
    flags = [f"--api-versions=admissionregistration.k8s.io/{each}/MutatingAdmissionPolicy" for each in served]
    rendered = [each for each in yaml.safe_load_all(helm("template", *flags)) if each["kind"].startswith("Mutating")]
    assert [each["apiVersion"].partition("/")[2] for each in rendered] == served[-1:] * 4
