"""Pods created on a real API server are placed where they fit, and the others say why they wait."""

import subprocess
from collections import Counter

from pgsched.model.resources import INT64_MAX
from pgsched.sandbox import objects as k
from support import consistently, eventually

SECRET = "hunter2-s3cret"


def waits(cluster, pod, reason="Unschedulable"):
    eventually(lambda: cluster.condition(pod).get("reason"), f"{pod} waits", equals=reason)
    return cluster.condition(pod)["message"]


def test_pods_go_where_they_fit(cluster, scheduler, sql):
    def node(name, pool, *args, zone="z0", **options):
        return k.node(name, *args, labels={"pool": pool, k.ZONE: zone, "managed": "yes"}, **options)

    def in_pool(pool, prefix, count, *args, **options):
        return k.pods(prefix, count, *args, nodeSelector={"pool": pool}, **options)

    taint = {"key": "gpu", "effect": "NoSchedule"}
    sidecar = k.container("sidecar", 1, restartPolicy="Always")
    listening = [k.container(cpu=0, ports=[{"containerPort": 80, "hostPort": 80}])]
    apart, even = {"job": "apart"}, {"job": "even"}
    cluster.create(
        node("shared", "shared", 4),
        node("slots", "slots", pods=2),
        node("gpu", "gpu", gpus=2, taints=[taint]),
        node("cordoned", "cordoned", unschedulable=True),
        k.node("unmanaged", labels={"pool": "unmanaged"}),
        *(node(f"wide-{i}", "wide", 64, zone=f"z{min(i, 1)}") for i in range(3)),
        k.pod("theirs", 2, schedulerName="other", nodeName="shared"),
        k.pod("not-ours", schedulerName="other"),
        *in_pool("shared", "sidecar", 2, 1, initContainers=[sidecar]),
        *in_pool("slots", "slot", 3, 0),
        *in_pool("gpu", "tolerant", 3, 0, gpus=1, tolerations=[taint]),
        *in_pool("gpu", "intolerant", 1, 0),
        *in_pool("cordoned", "cordoned", 1),
        *in_pool("unmanaged", "unmanaged", 1),
        *in_pool("wide", "port", 4, containers=listening),
        *in_pool("wide", "apart", 4, labels=apart, affinity=k.anti_affinity(apart)),
        *in_pool("wide", "even", 8, labels=even, topologySpreadConstraints=k.even_spread(even)),
    )
    scheduler("--node-selector", "managed=yes")

    def counts():
        return Counter(name.rpartition("-")[0] or name for name in cluster.placements())

    expected = {"theirs": 1, "sidecar": 1, "slot": 2, "tolerant": 2, "port": 3, "apart": 3, "even": 8}
    eventually(counts, equals=expected)
    unbound = [pod["metadata"]["name"] for pod in cluster.list("Pod", fields="spec.nodeName=")]
    why = {name.rpartition("-")[0]: waits(cluster, name) for name in unbound if name != "not-ours"}
    for prefix, phrase in {
        "sidecar": "1 Insufficient cpu",
        "slot": "1 Too many pods",
        "tolerant": f"Insufficient {k.GPU}",
        "intolerant": "1 node(s) had untolerated taint {gpu: }",
        "cordoned": "1 node(s) were unschedulable",
        "unmanaged": "1 node(s) didn't match the scheduler's node selector",
        "port": "3 node(s) didn't have free ports",
        "apart": "3 node(s) didn't match pod anti-affinity rules",
    }.items():
        assert why[prefix].startswith("0/8 nodes are available: ") and phrase in why[prefix]
    assert counts() == expected and cluster.condition("not-ours") == {}
    assert len(set(cluster.placements("port").values())) == len(set(cluster.placements("apart").values())) == 3
    assert list(cluster.placements("even").values()).count("wide-0") == 4
    ours = sorted((pod, node) for pod, node in cluster.placements().items() if pod != "theirs")
    recorded = "SELECT pod, node FROM audit.placements WHERE bound_at IS NOT NULL AND released_at IS NULL"
    eventually(lambda: sorted(sql(recorded)), equals=ours)


def test_a_waiting_pod_says_why_and_goes_on_when_something_helps(cluster, scheduler):
    cluster.create(
        k.priority_class("patient", 10, preemptionPolicy="Never"),
        k.pod("early", 3, schedulerName="other", nodeName="n"),
        k.pod("low", 2),
        k.pod("high", 3, priorityClassName="patient"),
        k.pod("gated", 0, schedulingGates=[{"name": "gate"}]),
        k.pod("devices", 0, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
    )
    scheduler()
    assert waits(cluster, "low") == "no nodes available to schedule pods."
    assert 'could not find resourceclaim "gpu"' in waits(cluster, "devices")

    cluster.create(k.node("n", 4))
    full = "0/1 nodes are available: 1 Insufficient cpu."
    eventually(lambda: [waits(cluster, name) for name in ("low", "high")], equals=[full, full])
    cluster.delete("Node", "n")
    cluster.create(k.node("n", 4))
    cluster.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    eventually(lambda: set(cluster.placements()), equals={"early", "gated"})

    cluster.finish("early")
    eventually(lambda: set(cluster.placements()), equals={"early", "gated", "high"})
    assert cluster.condition("high")["status"] == "True"

    def events():
        return {(event["involvedObject"]["name"], event["reason"]) for event in cluster.list("Event", "default")}

    eventually(lambda: events() >= {("low", "FailedScheduling"), ("high", "Scheduled")})
    eventually(lambda: waits(cluster, "low"), equals=full)
    settled = cluster.get("Pod", "low")
    consistently(lambda: cluster.get("Pod", "low") == settled, "a wait is reported once")


def test_odd_objects_stop_no_other_and_secrets_are_not_kept(cluster, scheduler, postgres, database_url):
    secretive = k.container(env=[{"name": "KEY", "value": SECRET}], command=["run", SECRET], args=[SECRET])
    applied = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "note": SECRET}
    bad_term = {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["many"]}]}
    bad = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [bad_term]}}}
    cluster.create(
        k.namespace("tenant", annotations=applied),
        k.node("n", 16),
        k.node("vast", 16, INT64_MAX),
        *k.pods("theirs", 2, 0, INT64_MAX, schedulerName="other", nodeName="vast"),
        k.pod("nul", annotations={"yunikorn.apache.org/app-id": "a\0'; --", "pgsched.io/run-time": "\0"}),
        k.pod("secretive", containers=[secretive], annotations=applied, namespace="tenant"),
        k.pod("huge", containers=[k.container(name, "9e18", INT64_MAX) for name in "ab"]),
        k.pod("malformed", affinity=bad),
        k.pod("plain"),
    )
    replica = scheduler("--log-level", "debug")
    placed = {"theirs-0": "vast", "theirs-1": "vast", "nul": "n", "secretive": "n", "plain": "n"}
    eventually(cluster.placements, equals=placed)
    assert "2 Insufficient memory" in waits(cluster, "huge")
    assert "2 node(s) didn't match Pod's node affinity/selector" in waits(cluster, "malformed")
    assert replica.stop() == 0

    dump = subprocess.run([postgres.bin / "pg_dump", database_url], capture_output=True, text=True, check=True).stdout
    assert "secretive" in dump and SECRET not in dump
    password = database_url.partition("@")[0].rpartition(":")[2]
    assert SECRET not in replica.log and password not in replica.log and "Traceback" not in replica.log
