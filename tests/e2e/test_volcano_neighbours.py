"""Beside the controllers that share Volcano's objects, whose requests are made here as they make them."""

import pytest

from pgsched.integrations.volcano.gate import QUEUE_GATE
from pgsched.model.api import APPLY_PATCH, MERGE_PATCH
from pgsched.sandbox import objects as k
from pgsched.sandbox.client import ApiError, ignoring
from support import consistently, eventually


def state(cluster, queue):
    return (cluster.get("Queue", queue) or {}).get("status", {}).get("state")


def controller_sets(cluster, queue, new_state):
    applied = k.manifest("scheduling.volcano.sh/v1beta1", "Queue", queue, status={"state": new_state})
    path = f"{cluster.path('Queue', queue)}/status?fieldManager=queue-controller"
    return cluster.request("PATCH", path, applied, content_type=APPLY_PATCH)


def gated(name, cpu, *other_gates, opted_in=True, **options):
    gates = [{"name": gate} for gate in (QUEUE_GATE, *other_gates)]
    annotations = {"scheduling.volcano.sh/queue-name": "team", QUEUE_GATE: str(opted_in).lower()}
    return k.pod(name, cpu, annotations=annotations, schedulingGates=gates, **options)


def test_volcanos_controller_closes_and_opens_queues(cluster, scheduler):
    cluster.create(k.queue("new"), k.queue("old"))
    as_released = f"{cluster.path('Queue', 'old')}/status?fieldManager=pgsched"
    cluster.request("PATCH", as_released, {"status": {"state": "Closed", "running": 1}}, content_type=MERGE_PATCH)
    with pytest.raises(ApiError, match="conflict"):
        controller_sets(cluster, "old", "Open")
    scheduler()

    def reopened():
        with ignoring(409):
            return controller_sets(cluster, "old", "Open")

    eventually(reopened)
    for queue in ("new", "old", "default", "root"):
        eventually(lambda queue=queue: state(cluster, queue), equals="Open")
    assert [cluster.get("Queue", name)["spec"]["reclaimable"] for name in ("root", "default")] == [False, True]
    controller_sets(cluster, "new", "Closing")
    cluster.patch("Queue", "old", {"status": {"state": "Closing"}}, status=True)
    for queue in ("new", "old"):
        eventually(lambda queue=queue: state(cluster, queue), equals="Closed")
        controller_sets(cluster, queue, "Open")


def test_others_conditions_stay_on_a_group(cluster, scheduler):
    def conditions():
        return [each["type"] for each in cluster.get("PodGroup", "g")["status"]["conditions"]]

    theirs = {"status": {"conditions": [{"type": "Dispatched", "status": "True"}]}}
    cluster.create(k.pod_group("g", 1) | theirs, k.pod("p", group="g"))
    scheduler()
    eventually(conditions, equals=["Dispatched", "Unschedulable"])
    cluster.create(k.node("n"))
    eventually(conditions, equals=["Dispatched", "Scheduled"])


def test_the_queue_gate_is_lifted_within_the_queues_capability(cluster, scheduler):
    def still_gated():
        return {each["metadata"]["name"] for each in cluster.list("Pod") if each["spec"].get("schedulingGates")}

    cluster.create(k.node("n0", 2), k.queue("team", capability={"cpu": "4"}), k.pod_group("g", 2, "team"))
    cluster.create(*(gated(f"g-{i}", 1, group="g") for i in range(2)))
    cluster.create(gated("two-gates", 0, "theirs"), gated("not-opted-in", 0, opted_in=False))
    untouched = {"two-gates", "not-opted-in"}
    scheduler()
    eventually(lambda: set(cluster.placements()), equals={"g-0", "g-1"})

    cluster.create(gated("needs-a-node", 2))
    eventually(lambda: cluster.condition("needs-a-node")["reason"], equals="Unschedulable")
    cluster.create(gated("over", 2))
    eventually(lambda: "team" in cluster.condition("over")["message"])
    assert cluster.condition("over")["reason"] == "SchedulingGated"
    assert still_gated() == {"over", *untouched}

    cluster.create(k.node("n1", 8))
    eventually(lambda: cluster.placements("needs"))
    assert still_gated() == {"over", *untouched}
    cluster.finish("needs-a-node")
    cluster.patch("Pod", "two-gates", {"spec": {"schedulingGates": [{"name": QUEUE_GATE}]}})
    eventually(lambda: cluster.placements().keys() >= {"over", "two-gates"})
    assert still_gated() == {"not-opted-in"}


def test_a_second_job_in_the_same_group_starts_whole(cluster, controllers, scheduler):
    cluster.create(k.node("n"), k.pod_group("nightly", 4), k.job(k.pod("first", group="nightly", run_s=0), 4))
    scheduler()
    eventually(lambda: cluster.get("Job", "first")["status"].get("succeeded"), equals=4)
    cluster.create(k.pod("hog", 2))
    eventually(lambda: cluster.placements("hog"))
    # Its last two pods start on the strength of its first four.
    cluster.create(k.job(k.pod("second", group="nightly", run_s=0), 4, completions=6))
    eventually(lambda: len(cluster.list("Pod", fields="status.phase=Pending")), equals=4)
    consistently(lambda: not cluster.placements("second"))
    cluster.delete("Pod", "hog")
    eventually(lambda: cluster.get("Job", "second")["status"].get("succeeded"), equals=6)
