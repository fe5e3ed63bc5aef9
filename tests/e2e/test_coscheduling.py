"""scheduler-plugins' PodGroups, on their real CRD and with Kubernetes' own Job controller."""

from pathlib import Path

import pytest
import yaml

from pgsched.integrations.coscheduling.integration import LABEL
from pgsched.sandbox import objects as k
from pgsched.sandbox.client import ignoring
from support import consistently, eventually

CRD = yaml.safe_load(
    (Path(__file__).parents[1] / "data/scheduler-plugins/scheduling.x-k8s.io_podgroups.yaml").read_text()
)
API = "/apis/scheduling.x-k8s.io/v1alpha1"


@pytest.fixture
def create_group(cluster):
    def is_served():
        with ignoring(404):
            return cluster.request("GET", f"{API}/podgroups")

    def create(name, **spec):
        group = k.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, "default", spec=spec)
        cluster.request("POST", f"{API}/namespaces/default/podgroups", group)

    cluster.create(CRD)
    eventually(is_served)
    yield create
    cluster.delete("CustomResourceDefinition", CRD["metadata"]["name"])
    eventually(lambda: not is_served())


def test_a_job_waits_for_its_group_and_starts_whole(cluster, controllers, scheduler, create_group, pgsched):
    cluster.create(k.node("a", 4), k.job(k.pod("train", labels={LABEL: "team"}), 6))
    scheduler()
    eventually(lambda: str(cluster.list("Pod", "default")).count("PodGroup team does not exist"), equals=6)
    create_group("team", minMember=6)
    eventually(lambda: "4 of" in pgsched("why", "default/team").stdout)
    consistently(lambda: not cluster.placements())
    cluster.create(k.node("b", 4))
    eventually(lambda: len(cluster.placements()), equals=6)


def test_its_pods_priority_preempts_and_a_volcano_namesake_is_another_gang(cluster, scheduler, create_group, sql):
    cluster.create(k.node("a", 2), k.priority_class("high", 10), *k.pods("low", 2))
    create_group("g", minMember=2)
    cluster.create(k.pod_group("g", 5), k.pod("volcanos", group="g"))
    first = scheduler()
    eventually(lambda: sorted(cluster.placements()), equals=["low-0", "low-1"])
    first.kill()
    cluster.create(*k.pods("ours", 2, labels={LABEL: "g"}, priorityClassName="high"))
    scheduler()
    eventually(lambda: sql("SELECT DISTINCT preemptor_app FROM audit.preemptions"), equals=[("podgroup:g",)])
    assert sql("SELECT app FROM audit.apps WHERE app IN ('g', 'podgroup:g') ORDER BY 1") == [("g",), ("podgroup:g",)]
