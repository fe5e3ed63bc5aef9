"""Scheduling goes on while replicas come and go, and running pods notice nothing."""

import pytest

from cluster import images, workloads
from cluster.node import GPUS
from cluster.shell import run
from support import eventually


@pytest.fixture
def busy(cluster, release):
    """A pod that stays, and a Job that always has a pod waiting for the GPU that is left.

    Had a GPU been given twice, the kubelet would fail a pod, and with it the Job.
    """
    cluster.create(workloads.pod("resident", gpus=GPUS - 1))
    eventually(lambda: cluster.phases("resident"), timeout_s=60, equals=["Running"])
    resident = cluster.container("resident")
    cluster.create(workloads.job("stream", "sleep 1", gpus=1, parallelism=2, completions=10_000))

    def finished():
        return cluster.get("Job", "stream")["status"].get("succeeded", 0)

    def goes_on():
        before = finished()
        eventually(lambda: finished() >= before + 3, "pods that were made since have run", 90)
        assert "Failed" not in cluster.phases()
        assert cluster.container("resident") == resident

    eventually(finished, timeout_s=60)
    return goes_on


def leader(sql):
    return sql("SELECT * FROM audit.leaders ORDER BY epoch DESC LIMIT 1")[0]


def test_a_rolling_upgrade(release, sql, busy):
    old_replicas, old_leader = release.replicas(), leader(sql)
    images.tag(images.PGSCHED, "localhost/pgsched:next")
    release.upgrade(image="localhost/pgsched:next")
    assert old_replicas.keys().isdisjoint(release.replicas())
    busy()
    assert leader(sql).instance.rpartition("-")[0] in release.replicas()
    causes = sql("SELECT DISTINCT cause FROM audit.leaders WHERE epoch > %s", [old_leader.epoch])
    assert causes == [("released",)], "each leader hands over, and nobody waits for a lease to expire"


def test_a_killed_leader(cluster, release, sql, busy):
    killed = leader(sql)
    pod = killed.instance.rpartition("-")[0]
    container_id = cluster.container(pod, "pgsched")["containerID"].removeprefix("containerd://")
    run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container_id)
    busy()
    assert (leader(sql).epoch, leader(sql).cause) == (killed.epoch + 1, "disconnected")
    eventually(lambda: cluster.container(pod, "pgsched")["restartCount"], equals=1)
    eventually(release.is_settled, "it comes back, to stand by", 60)
