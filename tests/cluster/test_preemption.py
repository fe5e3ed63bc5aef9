"""The kubelet fails a pod that is bound while its room is still taken."""

from datetime import datetime

from cluster import workloads
from cluster.node import GPUS
from pgsched.sandbox import objects as k
from support import eventually

GRACE_S = 10


def test_a_preemptor_waits_out_its_victims_grace_period(cluster, sql):
    stubborn = "trap 'echo saving a checkpoint' TERM; echo training; while true; do sleep 1 & wait || true; done"
    victim = workloads.pod("victim", stubborn, GPUS, terminationGracePeriodSeconds=GRACE_S)
    victim["metadata"]["finalizers"] = ["example.com/keep-the-status"]
    cluster.create(k.priority_class("urgent", 100), victim)
    eventually(lambda: cluster.phases() == ["Running"] and cluster.logs("victim"), timeout_s=60)

    cluster.create(workloads.pod("preemptor", gpus=GPUS, priorityClassName="urgent"))
    eventually(lambda: "saving a checkpoint" in cluster.logs("victim"), "the victim gets SIGTERM")
    eventually(cluster.phases, timeout_s=60, equals=["Running", "Failed"])

    [(evicted_at,)] = sql("SELECT at FROM audit.preemptions WHERE preemptor_pod = 'preemptor'")
    ending = cluster.container("victim")["state"]["terminated"]
    killed_at = datetime.fromisoformat(ending["finishedAt"])
    conditions = {each["type"]: each for each in cluster.get("Pod", "preemptor")["status"]["conditions"]}
    assert ending["exitCode"] == 137
    assert (killed_at - evicted_at.replace(microsecond=0)).total_seconds() >= GRACE_S
    assert datetime.fromisoformat(conditions["PodScheduled"]["lastTransitionTime"]) >= killed_at


def test_kube_scheduler_gets_the_room_that_it_preempts_for(cluster, sql):
    """Though a Deployment makes the victims again at once, and one gap opens well before the other."""
    quick = workloads.pod("batch-quick", gpus=GPUS // 2)
    slow = workloads.pod("batch-slow", "sleep infinity", GPUS // 2, terminationGracePeriodSeconds=5)
    cluster.create(workloads.deployment(quick), workloads.deployment(slow))
    eventually(cluster.phases, timeout_s=60, equals=["Running"] * 2)

    service = workloads.pod("service", gpus=GPUS, priorityClassName="serving", schedulerName="default-scheduler")
    cluster.create(k.priority_class("serving", 100), service)
    eventually(lambda: cluster.phases("service"), timeout_s=60, equals=["Running"])
    assert len(sql("SELECT pod FROM audit.placements WHERE pod LIKE 'batch-%'")) == 2, "no gap was filled again"
