"""kube-controller-manager and kube-scheduler on simulated nodes."""

from pgsched.sandbox import objects as k
from support import eventually


def test_jobs_deployments_and_daemon_sets_work(cluster, controllers, default_scheduler):
    def pod(name, **options):
        return k.pod(name, "100m", schedulerName="default-scheduler", **options)

    def running(prefix):
        pods = cluster.list("Pod", fields="status.phase=Running")
        return sorted(name for each in pods if (name := each["metadata"]["name"]).startswith(prefix))

    ignore_sigterm = {"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}}]}
    cluster.create(
        k.node("a"),
        k.node("b"),
        k.job(pod("short", run_s=0), 3),
        k.job(pod("long"), podFailurePolicy=ignore_sigterm, backoffLimit=0),
        k.deployment(pod("web"), 2),
        k.daemon_set(pod("agent")),
    )
    eventually(lambda: cluster.get("Job", "short")["status"].get("succeeded"), equals=3)
    eventually(lambda: cluster.get("Deployment", "web")["status"].get("availableReplicas"), equals=2)
    eventually(lambda: sorted(cluster.placements("agent").values()), equals=["a", "b"])

    # Under a podFailurePolicy, the Job lets go of a deleted pod only once that has failed.
    (first,) = eventually(lambda: running("long"))
    cluster.delete("Pod", first, grace_s=None)
    eventually(lambda: cluster.phase(first), equals=None)
    assert not cluster.get("Job", "long")["status"].get("failed")

    cluster.delete("Deployment", "web")
    eventually(lambda: cluster.placements("web"), equals={})
