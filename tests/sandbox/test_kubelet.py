"""The stand-in for the kubelet."""

import time
from datetime import datetime

import pytest

from pgsched.sandbox import objects as k
from support import consistently, eventually


def kept(pod):
    """A finalizer keeps the pod's last status there to be read."""
    pod["metadata"]["finalizers"] = ["example.com/keep"]
    return pod


def state(cluster, pod, field="containerStatuses", index=0):
    return cluster.get("Pod", pod)["status"][field][index]["state"]


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def test_bound_pods_start_and_end_as_their_annotations_say(cluster):
    helpers = [k.container("setup"), k.container("sidecar", restartPolicy="Always")]
    cluster.create(
        k.pod("waiting"),
        k.pod("service", nodeName="n", annotations={k.RUN_SECONDS: "for ever"}, initContainers=helpers),
        k.pod("job", nodeName="n", run_s=1, restartPolicy="Never", initContainers=helpers),
        k.pod("broken", nodeName="n", run_s=0, annotations={k.EXIT_CODE: "3"}),
    )
    expected = {"waiting": "Pending", "service": "Running", "job": "Succeeded", "broken": "Failed"}
    eventually(lambda: {name: cluster.phase(name) for name in expected}, equals=expected)

    assert cluster.condition("service", "Ready")["status"] == "True"
    assert state(cluster, "service") == {"running": {"startedAt": cluster.get("Pod", "service")["status"]["startTime"]}}
    assert [[*state(cluster, "service", "initContainerStatuses", i)] for i in (0, 1)] == [["terminated"], ["running"]]
    job, broken = state(cluster, "job")["terminated"], state(cluster, "broken")["terminated"]
    assert (job["exitCode"], job["reason"], broken["exitCode"], broken["reason"]) == (0, "Completed", 3, "Error")
    assert seconds(job["finishedAt"]) - seconds(job["startedAt"]) in (1, 2)
    assert "terminated" in state(cluster, "job", "initContainerStatuses", 1)
    assert cluster.condition("job", "Ready")["status"] == "False"


@pytest.mark.parametrize(
    ("stop_s", "grace_s", "takes_s", "exit_code"),
    [(None, 600, 0, 143), (1, 600, 1, 143), (600, 1, 1, 137)],
    ids=["stops at once", "stops in time", "is killed"],
)
def test_a_deleted_pod_fails_when_it_has_stopped_or_its_grace_period_is_over(
    cluster, stop_s, grace_s, takes_s, exit_code
):
    cluster.create(kept(k.pod("p", nodeName="n", stop_s=stop_s, terminationGracePeriodSeconds=grace_s)))
    eventually(lambda: cluster.phase("p"), equals="Running")
    deleted_at = time.time()
    with cluster.kubelet.paused():
        cluster.delete("Pod", "p", grace_s=None)
        gone_by = seconds(cluster.get("Pod", "p")["metadata"]["deletionTimestamp"])
    eventually(lambda: cluster.phase("p"), equals="Failed")
    assert time.time() - deleted_at >= takes_s
    ended = state(cluster, "p")["terminated"]
    assert ended["exitCode"] == exit_code
    assert seconds(ended["finishedAt"]) <= gone_by + 1  # both are cut to whole seconds


def test_a_shorter_grace_period_overrides_the_first_and_the_pod_then_goes(cluster):
    cluster.create(k.pod("p", nodeName="n", stop_s=600))
    eventually(lambda: cluster.phase("p"), equals="Running")
    cluster.delete("Pod", "p", grace_s=600)
    consistently(lambda: cluster.phase("p") == "Running", for_s=0.3)
    cluster.delete("Pod", "p", grace_s=1)
    eventually(lambda: cluster.phase("p"), equals=None)


def test_a_pod_that_finishes_within_its_grace_period_succeeds(cluster):
    cluster.create(kept(k.pod("p", nodeName="n", stop_s=600)))
    eventually(lambda: cluster.phase("p"), equals="Running")
    cluster.delete("Pod", "p", grace_s=600)
    cluster.patch("Pod", "p", {"metadata": {"annotations": {k.RUN_SECONDS: "0"}}})
    eventually(lambda: cluster.phase("p"), equals="Succeeded")


def test_a_pod_that_is_deleted_before_it_starts_fails_at_once(cluster):
    with cluster.kubelet.paused():
        cluster.create(kept(k.pod("p", nodeName="n", stop_s=600)))
        cluster.delete("Pod", "p", grace_s=600)
        consistently(lambda: cluster.phase("p") == "Pending", for_s=0.3)
    eventually(lambda: cluster.phase("p"), equals="Failed")
    assert not state(cluster, "p")["terminated"]["startedAt"]
