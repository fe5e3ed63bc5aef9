"""A gang's lost member, made again by Kubernetes' own Job controller."""

from pgsched.sandbox import objects as k
from support import eventually


def test_a_jobs_deleted_pod_has_its_room_after_the_backoff_and_a_deleted_job_has_none(
    cluster, controllers, scheduler, pgsched
):
    cluster.create(k.node("a", 1), k.node("b", 1), k.queue("default"), k.pod_group("train", 2))
    cluster.create(k.job(k.pod("train", group="train"), 2, podReplacementPolicy="Failed"))
    first = scheduler()
    eventually(lambda: len(cluster.placements()), equals=2)
    lost, survivor = cluster.placements()
    cluster.create(k.pod("filler"))

    cluster.delete("Pod", lost, "default")
    eventually(lambda: "kept for a gang's replacement pod" in str(cluster.get("Pod", "filler", "default")))
    assert "is kept for replacements until" in pgsched("why", "default/train").stdout
    first.kill()
    scheduler()
    eventually(lambda: len(cluster.placements().keys() - {lost}), equals=2)
    assert survivor in cluster.placements() and "filler" not in cluster.placements()

    cluster.request("DELETE", cluster.path("Job", "train", "default"), {"propagationPolicy": "Background"})
    eventually(lambda: list(cluster.placements()), timeout_s=20, equals=["filler"])
