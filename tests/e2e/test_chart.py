"""The Helm chart, installed on the real API server. The scheduler runs with its arguments and its account's token."""

import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import urllib3
import yaml

from devices import api_objects as d
from pgsched.sandbox import objects as k
from pgsched.sandbox import programs, volcano
from pgsched.sandbox.client import ApiError, Client
from support import eventually
from volumes import manifests as v

CHART = Path(__file__).parents[2] / "deploy/helm/pgsched"
YUNIKORN = "yunikorn.apache.org/"


@pytest.fixture
def install(cluster, tmp_path):
    helm = programs.fetch("kubernetes-helm") / "helm"
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "HELM_CACHE_HOME": str(tmp_path)}

    def run(**values):
        (tmp_path / "values.json").write_text(json.dumps({"image": "pgsched:test"} | values))
        command = [helm, "install", "pgsched", CHART, "--namespace=pgsched", "--values", tmp_path / "values.json"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def deploy(install, cluster, control_plane, scheduler, tmp_path):
    """Installs the chart, and starts what its Deployment would, but on loopback. Returns the replica and its token."""

    def run(**values):
        done = install(**values)
        assert done.returncode == 0, done.stderr
        template = cluster.get("Deployment", "pgsched", "pgsched")["spec"]["template"]
        account = cluster.path("ServiceAccount", template["spec"]["serviceAccountName"], "pgsched")
        token = cluster.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
        options = [each for each in template["spec"]["containers"][0]["args"][1:] if "listen=" not in each]
        return scheduler(*options, kubeconfig=control_plane.write_kubeconfig(tmp_path / "config", token)), token

    return run


def test_the_chart_grants_what_every_kind_of_effect_needs(deploy, cluster, control_plane):
    volcano.remove_crds(cluster)
    cluster.create(v.volume("static"))
    cluster.patch("PersistentVolume", "static", {"status": {"phase": "Available"}}, status=True)
    replica, token = deploy(dashboard={"expose": True}, volcanoCrds=True, userIdentityPolicy=True, placeholders=True)
    eventually(lambda: {"PodGroup", "Queue", "Numatopology"} <= cluster.discover().keys())
    assert cluster.get("ValidatingAdmissionPolicy", "pgsched-user-identity")

    groups = [{"name": "g", "minMember": 2, "minResource": {"cpu": "1m", "memory": "64Mi"}}]
    gang = {f"{YUNIKORN}task-groups": json.dumps(groups), f"{YUNIKORN}task-group-name": "g"}
    cluster.create(
        k.node("n", 4),
        k.node("leaving", unschedulable=True),
        v.numatopology("leaving"),
        k.priority_class("high", 100),
        k.pod_group("group", 1),
        v.storage_class(),
        v.claim("small"),
        v.claim("large", 100),
        k.pod("member", "1m", group="group"),
        k.pod("driver", "1m", labels={"applicationId": "app"}, annotations=gang),
        k.pod("low", 3),
        k.pod("too-big", 64),
        v.mounting("mounts", "small", "large"),
        d.device_class(config=[d.opaque({})]),
        d.resource_slice("n", d.device("gpu-0")),
        d.claim("device", config=[d.opaque({"not": 1, "in order": 2})]),
        d.using("device"),
    )
    eventually(lambda: {"member", "driver", "low", "device"} <= cluster.placements().keys(), timeout_s=60)
    eventually(lambda: len(cluster.placements("tg-")), "a placeholder is made, and one gives way", equals=1)
    eventually(lambda: cluster.condition("too-big").get("reason"), equals="Unschedulable")
    eventually(lambda: cluster.get("PodGroup", "group").get("status", {}).get("phase"), equals="Running")
    eventually(lambda: cluster.get("Queue", "default"), "the default queue is created")
    eventually(lambda: cluster.get("Queue", "default").get("status", {}).get("running"), equals=1)
    eventually(lambda: cluster.get("PersistentVolume", "static")["spec"].get("claimRef"))
    eventually(lambda: "n" in cluster.get("PersistentVolumeClaim", "large")["metadata"].get("annotations", {}).values())
    cluster.delete("Node", "leaving")
    cluster.create(k.pod("urgent", 3, priorityClassName="high"))
    eventually(lambda: cluster.placements("urgent") and not cluster.get("Numatopology", "leaving"))
    eventually(lambda: "Preempted" in {event["reason"] for event in cluster.list("Event", "default")})
    assert "forbidden" not in replica.log

    def page(**headers):
        return urllib3.request("GET", f"{replica.url}/ws/v1/partitions", headers=headers, redirect=False).status

    assert (page(), page(Authorization=f"Bearer {control_plane.token}")) == (401, 200)

    account = Client(control_plane.url, token, control_plane.certificate)
    for path in (
        "/api/v1/secrets",
        "/api/v1/namespaces/pgsched/configmaps",
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler",
    ):
        with pytest.raises(ApiError, match="403"):
            account.request("GET", path)


@pytest.mark.parametrize(
    ("values", "granted"),
    [
        ([], set()),
        (["schedulerNames={pgsched,yunikorn}"], {"create"}),
        (["schedulerNames={volcano}"], {"patch"}),
        (["placeholders=true"], {"create"}),
        (["schedulingGates=true"], {"patch"}),
        (["schedulerNames={volcano,yunikorn}", "placeholders=false", "schedulingGates=false"], set()),
        (["schedulerNames={volcano,yunikorn}", "placeholders=true", "shadow=true"], set()),
    ],
)
def test_rights_that_can_run_code_are_granted_only_where_needed(values, granted):
    command = [programs.fetch("kubernetes-helm") / "helm", "template", CHART, "--show-only=templates/rbac.yaml"]
    rendered = subprocess.check_output([*command, *(f"--set={value}" for value in ["image=pgsched:test", *values])])
    rules = [rule for each in yaml.safe_load_all(rendered) for rule in each.get("rules", [])]
    verbs = {verb for rule in rules if "pods" in rule["resources"] for verb in rule["verbs"]}
    assert verbs - {"get", "list", "watch", "delete"} == granted


def test_its_pods_are_restricted_and_never_wait_for_pgsched(install, cluster):
    assert "set `image`" in install(image="").stderr
    assert "must not include default-scheduler" in install(schedulerNames=["default-scheduler"]).stderr
    assert "schedulerName" in install(schedulerName="misspelt").stderr
    assert "set admissionPolicy.databaseNamespace" in install(admissionPolicy={"enabled": True}).stderr
    assert "does not serve" in install(admissionPolicy={"enabled": True, "databaseNamespace": "db"}).stderr
    done = install(schedulerNames=["volcano"], database={"tlsSecret": "a"}, dashboard={"tlsSecret": "b"})
    assert done.returncode == 0, done.stderr

    template = cluster.get("Deployment", "pgsched", "pgsched")["spec"]["template"]
    cluster.create(k.namespace("strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    (pod,) = cluster.create(k.manifest("v1", "Pod", "replica", "strict", spec=template["spec"]))
    assert (pod["spec"]["schedulerName"], pod["spec"]["priority"]) == ("default-scheduler", 10**9)
    arguments = pod["spec"]["containers"][0]["args"]
    assert not any(each.startswith("--namespace") for each in arguments), "Volcano's pods must wait for its quotas"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("pgsched")


def test_a_shadow_needs_only_to_read(deploy, cluster, sql):
    cluster.create(k.node("n"), k.pod("theirs", schedulerName="default-scheduler", nodeName="n"))
    replica, _ = deploy(shadow=True)
    assert {verb for rule in cluster.get("ClusterRole", "pgsched")["rules"] for verb in rule["verbs"]} == {
        "list",
        "watch",
    }
    replica.wait_ready()
    eventually(lambda: sql("SELECT pod, node FROM audit.placements"), equals=[("theirs", "n")])
    eventually(lambda: b"Only watching" in replica.http_get("/").data)
    assert "forbidden" not in replica.log


def test_the_values_set_pgsched_yaml(deploy, cluster, pgsched, sql):
    cluster.create(k.node("n", 8))
    queues = {"team": {"namespaces": ["def*"], "max": {"cpu": 1}, "queues": {"speech": {}, "vision": None}}}
    replica, _ = deploy(config={"queues": queues})
    replica.wait_ready()
    job = k.job(k.pod("job"))
    job["metadata"]["labels"] = {"pgsched.io/queue": "vision"}
    [job] = cluster.create(job)
    first = k.pod("first")
    owner = {key: job["metadata"][key] for key in ("name", "uid")}
    first["metadata"]["ownerReferences"] = [owner | {"apiVersion": "batch/v1", "kind": "Job", "controller": True}]
    cluster.create(first)
    eventually(lambda: sql("SELECT queue FROM audit.pods WHERE node = 'n'"), equals=[("root.team.vision",)])

    cluster.patch("ConfigMap", "pgsched-config", {"data": {"pgsched.yaml": "queus: {}"}}, "pgsched")
    errors = "SELECT count(*) FROM audit.configurations WHERE sources #>> '{pgsched.yaml,error}' LIKE '%line 1%'"
    eventually(lambda: sql(errors), equals=[(1,)])
    cluster.create(
        k.pod("second", labels={"pgsched.io/queue": "speech"}), k.pod("lost", labels={"pgsched.io/queue": "speach"})
    )
    eventually(lambda: sql("SELECT count(wait) FROM audit.pods"), equals=[(2,)])
    assert "Did you mean root.team.speech?" in pgsched("why", "default/lost").stdout
    told = pgsched("why", "default/second").stdout
    assert "is set by the max of root.team in pgsched.yaml" in told
    assert "raise the max of root.team in pgsched.yaml to 2 cpu" in told.lower()
    assert "pgsched.yaml from pgsched/pgsched-config" in pgsched("status").stdout
