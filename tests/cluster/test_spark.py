"""Spark's own example, submitted in cluster mode. The driver makes its executors."""

import math
import re

import pytest

from cluster import control_plane, images, workloads
from support import eventually

SETTINGS = {
    "spark.kubernetes.scheduler.name": "pgsched",
    "spark.kubernetes.container.image": images.SPARK,
    "spark.kubernetes.authenticate.driver.serviceAccountName": "spark",
    "spark.kubernetes.driver.pod.name": "pi-driver",
    "spark.kubernetes.driver.request.cores": "100m",
    "spark.kubernetes.executor.request.cores": "100m",
    "spark.driver.memory": "512m",
    "spark.executor.memory": "512m",
    "spark.executor.instances": 2,
    # The driver starts no task until both executors have come.
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "1h",
}


@pytest.fixture
def spark(cluster):
    images.build_spark()
    images.load(images.SPARK)
    cluster.kubectl("create", "serviceaccount", "spark")
    cluster.kubectl("create", "rolebinding", "spark", "--clusterrole=edit", "--serviceaccount=default:spark")


@pytest.mark.timeout(420)
def test_spark_pi(cluster, sql, spark):
    submit = [
        f"spark-submit --master k8s://{control_plane.URL} --deploy-mode cluster --name pi",
        *(f"--conf {name}={value}" for name, value in SETTINGS.items()),
        "local:///opt/spark/examples/src/main/python/pi.py 10",
    ]
    cluster.create(workloads.job("submit", " ".join(submit), image=images.SPARK, serviceAccountName="spark"))
    eventually(lambda: cluster.job_succeeded("submit"), timeout_s=400)

    assert cluster.phases("pi-driver") == ["Succeeded"]
    answer = re.search(r"Pi is roughly (\S+)", cluster.logs("pi-driver"))
    assert float(answer[1]) == pytest.approx(math.pi, abs=0.02)
    apps = [app for (app,) in sql("SELECT app FROM audit.placements WHERE pod = 'pi-driver' OR pod LIKE '%-exec-_'")]
    assert len(apps) == 3 and len(set(apps)) == 1, "the driver and its executors are one app"
