"""Gangs start whole, and not before. Each wants three of the four GPUs, of which another pod at first has two."""

import json

import pytest

from cluster import images, workloads
from pgsched.sandbox import objects as k
from support import consistently, eventually

YUNIKORN = "yunikorn.apache.org/"
# As in distributed training, nobody can finish unless all three run at once.
ALL_REDUCE = """
if [ $JOB_COMPLETION_INDEX = 0 ]; then
  nc -l -p 7001 & nc -l -p 7002 & wait
else
  until echo rank $JOB_COMPLETION_INDEX | nc train-0.train 700$JOB_COMPLETION_INDEX; do sleep 1; done
fi
"""


@pytest.fixture
def blocker(cluster):
    cluster.create(workloads.pod("blocker", gpus=2))
    eventually(lambda: cluster.phases("blocker"), timeout_s=60, equals=["Running"])


@pytest.fixture
def peers(cluster):
    spec = {"clusterIP": "None", "selector": {"job-name": "train"}}
    cluster.create(k.manifest("v1", "Service", "train", "default", spec=spec))
    yield
    cluster.delete("Service", "train", "default")


def all_three_run_once_there_is_room(cluster):
    consistently(lambda: not cluster.placements("train"))
    cluster.delete("Pod", "blocker", grace_s=None)
    eventually(lambda: cluster.job_succeeded("train"), timeout_s=90)
    first = min(cluster.placements("train"))
    assert sorted(cluster.logs(first).splitlines()) == ["rank 1", "rank 2"]


def test_indexed_job_is_a_gang_by_its_annotation_alone(cluster, blocker, peers):
    job = workloads.job("train", ALL_REDUCE, gpus=1, parallelism=3, subdomain="train")
    job["metadata"]["annotations"] = {"pgsched.io/gang": "true"}
    cluster.create(job)
    eventually(
        lambda: str(cluster.list("Pod", "default")).count("Unschedulable"), "all three are turned down", equals=3
    )
    all_three_run_once_there_is_room(cluster)


@pytest.mark.values(volcanoCrds=True)
def test_a_job_with_a_pod_group(cluster, blocker, peers):
    eventually(lambda: "PodGroup" in cluster.discover())
    cluster.create(
        k.pod_group("train", 3),
        workloads.job("train", ALL_REDUCE, gpus=1, parallelism=3, group="train", subdomain="train"),
    )
    # A running pgsched looks for new CRDs only now and then.
    eventually(lambda: "Unschedulable" in str(cluster.get("PodGroup", "train").get("status")), timeout_s=90)
    all_three_run_once_there_is_room(cluster)


@pytest.mark.values(schedulerNames=["pgsched", "yunikorn"])
def test_a_yunikorn_gang_takes_the_room_of_its_placeholders(cluster, blocker):
    def member(name):
        group = {"name": "workers", "minMember": 3, "minResource": {"cpu": "10m", "memory": "16Mi", k.GPU: "1"}}
        gang = {f"{YUNIKORN}task-groups": json.dumps([group]), f"{YUNIKORN}task-group-name": "workers"}
        return workloads.pod(name, gpus=1, labels={"applicationId": "gang"}, annotations=gang, schedulerName="yunikorn")

    cluster.create(k.config_map("yunikorn-configs", {"service.placeholderImage": images.BUSYBOX}), member("member-0"))
    eventually(lambda: cluster.phases("tg-"), "the placeholders are made", equals=["Pending"] * 3)
    consistently(lambda: cluster.placements(namespace="default").keys() == {"blocker"})

    cluster.delete("Pod", "blocker", grace_s=None)
    eventually(lambda: cluster.phases("member"), timeout_s=60, equals=["Running"])
    eventually(lambda: cluster.phases("tg-"), "two placeholders keep room for the others", equals=["Running"] * 2)
    cluster.create(member("member-1"), member("member-2"))
    eventually(cluster.phases, "the kubelet admits each member in a placeholder's stead", 60, equals=["Running"] * 3)
    cluster.delete("ConfigMap", "yunikorn-configs", "pgsched")
