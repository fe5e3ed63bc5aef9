"""What pods are billed for, through resizes and an outage."""

import contextlib
import time

import pytest

from pgsched.sandbox import objects as k
from pgsched.sandbox import pod_status
from pgsched.sandbox.client import STRATEGIC_MERGE
from support import eventually
from support.relay import Relay

SIZES = """SELECT (requests -> 'cpu')::int AS cpu, date_part('epoch', started_at) AS began,
               date_part('epoch', ended_at) AS ended, estimated
           FROM audit.sizes WHERE pod = %s ORDER BY started_at"""
REASON = "SELECT release_reason FROM audit.placements WHERE pod = %s"
SEEN_AT = "SELECT date_part('epoch', pods_seen_at) FROM sched.lease"


@pytest.mark.parametrize("resumes", [True, False], ids=["the watch resumes", "the cluster is listed"])
def test_sizes_and_ends_are_the_clusters_through_an_outage(cluster, scheduler, sql, pgsched, resumes):
    def resize(name, cpu):
        body = {"spec": {"containers": [k.container("main", cpu)]}}
        cluster.request("PATCH", f"{cluster.path('Pod', name, 'default')}/resize", body, content_type=STRATEGIC_MERGE)

    def finish(name, exit_code=0):
        pod, now = cluster.get("Pod", name), time.time()
        pod["status"] = pod_status.running(pod, now)
        cluster.patch("Pod", name, {"status": pod_status.ended(pod, now, exit_code)}, status=True)

    def stop(name):
        """As a kubelet does. Its final deletion overwrites the time of the first."""
        cluster.delete("Pod", name, grace_s=None)
        finish(name, pod_status.TERMINATED)
        cluster.delete("Pod", name, grace_s=0)

    cluster.kubelet.pause()  # It cannot resize a running pod.
    names = ["shrunk", "grown", "finished", "deleted", "cleaned-up", "stopped", "stopped-unseen", "failed"]
    cluster.create(k.node("n", 16), *(k.pod(name, 2) for name in names))
    leader = scheduler().wait_ready()
    eventually(lambda: sql("SELECT count(bound_at) FROM audit.placements"), equals=[(len(names),)])
    resize("shrunk", "10m")
    before, after = eventually(lambda: len(found := sql(SIZES, ["shrunk"])) == 2 and found)
    assert (before.cpu, after.cpu, before.ended) == (2000, 10, after.began)
    then = "SELECT requests -> 'cpu' FROM audit.cluster_at(to_timestamp(%s)) WHERE pod = 'shrunk'"
    assert [sql(then, [at]) for at in ((before.began + before.ended) / 2, time.time())] == [[(2000,)], [(10,)]]
    stop("stopped")
    eventually(lambda: sql(REASON, ["stopped"]), equals=[("deleted",)])
    eventually(lambda: (sql(SEEN_AT)[0][0] or 0) > after.began)

    leader.kill()
    began = time.time()
    resize("grown", 4)
    finish("finished")
    finish("cleaned-up")
    cluster.delete("Pod", "cleaned-up")
    cluster.delete("Pod", "deleted")
    stop("stopped-unseen")
    finish("failed", 1)
    cluster.delete("Pod", "failed", grace_s=None)
    done = time.time()
    if not resumes:
        sql("DELETE FROM sched.checkpoints")
    eventually(lambda: time.time() > done + 3, "the outage is longer than any error in the cluster's times")
    [(seen_at,)] = sql(SEEN_AT)
    scheduler()
    eventually(lambda: sql("SELECT count(released_at) FROM audit.placements"), equals=[(6,)])

    small, large = sql(SIZES, ["grown"])
    assert (small.cpu, large.cpu) == (2000, 4000) and began - 1 <= small.ended == large.began <= done
    for name in ("finished", "cleaned-up", "deleted"):
        [size] = sql(SIZES, [name])
        assert size.estimated == (name != "finished" and not resumes)
        assert size.ended == pytest.approx(seen_at, abs=0.001) if size.estimated else began - 1 <= size.ended <= done
    if resumes:
        for name, reason in {"cleaned-up": "succeeded", "stopped-unseen": "deleted", "failed": "failed"}.items():
            assert sql(REASON, [name]) == [(reason,)], name
    else:
        told = pgsched("why", "default/deleted").stdout
        assert "Its end is estimated" in told
        assert "4 pods is estimated" in pgsched("usage").stderr
        history = pgsched("history", "--kind=resized,released").stdout
        assert (history.count("(estimated"), history.count("Resized")) == (4, 2)
    assert sql("SELECT key FROM sched.objects WHERE kind = 'LateNews'") == []


def test_a_watch_on_a_silent_link_does_not_count_as_seeing_the_pods(cluster, control_plane, scheduler, sql, tmp_path):
    with contextlib.closing(Relay(control_plane.port)) as link:
        kubeconfig = tmp_path / "relayed"
        kubeconfig.write_text(cluster.kubeconfig.read_text().replace(f":{control_plane.port}", f":{link.port}"))
        scheduler(kubeconfig=kubeconfig).wait_ready()
        eventually(lambda: sql(SEEN_AT)[0][0])
        with link.stalled():
            stalled_at = time.time()
            eventually(lambda: sql("SELECT renewed_at > to_timestamp(%s) FROM sched.lease", [stalled_at + 3])[0][0])
            assert sql(SEEN_AT)[0][0] <= stalled_at


def test_a_leader_says_that_it_sees_the_pods_without_waiting_for_its_first_heartbeat(scheduler, sql, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from pgsched.store import leadership\nleadership.HEARTBEAT_S = 3600")
    scheduler(env={"PYTHONPATH": str(tmp_path)}).wait_ready()
    eventually(lambda: sql(SEEN_AT)[0][0])
