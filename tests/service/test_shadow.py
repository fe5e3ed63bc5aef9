import json

import pytest

from chaos import devices
from pgsched.sandbox import objects as k
from support import eventually

RBAC = "rbac.authorization.k8s.io"
TASK_GROUPS = [{"name": "workers", "minMember": 2, "minResource": {"cpu": "1"}}]


def reader_kubeconfig(cluster, control_plane, path):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "reader"}
    cluster.create(k.manifest(f"{RBAC}/v1", "ClusterRole", "reader", rules=rules))
    cluster.create(
        k.manifest("v1", "ServiceAccount", "reader", "default"),
        k.manifest(f"{RBAC}/v1", "ClusterRoleBinding", "reader", subjects=subjects, roleRef=role),
    )
    granted = cluster.request("POST", cluster.path("ServiceAccount", "reader") + "/token", {"spec": {}})
    return control_plane.write_kubeconfig(path, granted["status"]["token"])


@pytest.mark.unmigrated
def test_a_shadow_records_another_scheduler_and_can_be_succeeded(
    scheduler, cluster, control_plane, pgsched, sql, tmp_path
):
    gang = {
        "yunikorn.apache.org/task-groups": json.dumps(TASK_GROUPS),
        "yunikorn.apache.org/task-group-name": "workers",
    }
    cluster.create(k.node("n", cpu=8), k.pod("ours"), k.pod("theirs", schedulerName="default-scheduler"))
    cluster.create(k.pod("driver", schedulerName="yunikorn", labels={"applicationId": "spark"}, annotations=gang))
    cluster.create(k.queue("default"), k.pod_group("job", 1), k.pod("member", group="job", schedulerName="volcano"))
    shadow = scheduler("--shadow", kubeconfig=reader_kubeconfig(cluster, control_plane, tmp_path / "reader"))
    shadow.wait_ready()
    waiting = "SELECT pod, subject FROM audit.waits WHERE reason = 'other_scheduler' AND ended_at IS NULL"
    schedulers = {"ours": "pgsched", "theirs": "default-scheduler", "driver": "yunikorn", "member": "volcano"}
    eventually(lambda: dict(sql(waiting)), equals=schedulers)

    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "the moon is full"}
    cluster.patch("Pod", "theirs", {"status": {"conditions": [refusal]}}, status=True)
    eventually(
        lambda: "default-scheduler has not placed it: the moon is full" in pgsched("why", "default/theirs").stdout
    )
    for name in ("theirs", "member"):
        binding = {"metadata": {"name": name}, "target": {"name": "n"}}
        cluster.request("POST", cluster.path("Pod", name) + "/binding", binding)
    eventually(lambda: len(sql("SELECT pod FROM audit.cluster_at(now())")), equals=2)
    eventually(lambda: cluster.phase("theirs"), equals="Running")
    cluster.finish("theirs")
    history = "SELECT pod, queue, node, release_reason FROM audit.placements ORDER BY 1"
    recorded = [("member", "root.default", "n", None), ("theirs", "root.default", "n", "succeeded")]
    eventually(lambda: sql(history), equals=recorded)
    assert sql("SELECT sum(resource_seconds) > 0 FROM audit.usage") == [(True,)]
    assert sql("SELECT 1 FROM audit.configurations WHERE record -> 'actions' = '[]'") == []
    assert "kills nothing" in pgsched("kill", "default/spark", check=False).stderr
    assert sql("SELECT sum(effects + placed) FROM audit.cycles") == [(0,)]
    assert {json.loads(line)["level"] for line in shadow.log.splitlines()} == {"info"}, "it was denied nothing"

    scheduler("--scheduler-name=pgsched,yunikorn", "--namespace=pgsched").wait_ready()
    shadow.stop()
    eventually(lambda: cluster.placements("ours") and cluster.placements("driver"))
    assert sql("SELECT 1 FROM audit.app_transitions WHERE app = 'spark' AND to_state = 'Reserving'")
    latecomer = scheduler("--shadow")
    assert latecomer.wait() == 1
    assert "would take its place" in latecomer.log


def test_a_shadow_records_the_devices_that_kube_scheduler_allocates(
    scheduler, cluster, control_plane, default_scheduler, pgsched, sql, tmp_path
):
    def user(name):
        return k.pod(
            name, schedulerName="default-scheduler", resourceClaims=[{"name": "gpu", "resourceClaimName": name}]
        )

    shadow = scheduler("--shadow", kubeconfig=reader_kubeconfig(cluster, control_plane, tmp_path / "reader"))
    cluster.create(k.node("n"), *devices.offers(["n"]), user("first"))
    eventually(lambda: sql("SELECT DISTINCT pod FROM audit.waits"), equals=[("first",)])
    cluster.create(devices.claim("first", 2))
    held = "SELECT pod, device FROM audit.devices ORDER BY 1, 2"
    eventually(lambda: sql(held), equals=[("first", "gpu-0"), ("first", "gpu-1")])
    assert sql("SELECT requests -> 'deviceclass/gpu' FROM audit.placements") == [(2,)]
    cluster.create(devices.claim("second"), user("second"))
    eventually(lambda: sql("SELECT 1 FROM audit.waits WHERE pod = 'second'"))
    (dump := tmp_path / "dump.json").write_text(pgsched("dump").stdout)
    assert sql("SELECT sum(effects + placed) FROM audit.cycles") == [(0,)]
    assert {json.loads(line)["level"] for line in shadow.log.splitlines()} == {"info"}, "it was denied nothing"

    def results(*options):
        return json.loads(pgsched("simulate", *options, "-o", "json").stdout)["results"]

    _, replayed, doubled = results("--since=1h", "--nodes=2")
    assert (replayed["waits"]["jobs"], replayed["waits"]["unstarted"], doubled["waits"]["unstarted"]) == (2, 1, 0)
    assert replayed["utilisation"]["deviceclass/gpu"] > 0
    assert results(str(dump), "--run-time=10m")[0]["waits"]["longest"] >= 600
