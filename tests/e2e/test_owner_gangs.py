"""Gangs that a Job declares, with Kubernetes' own controllers."""

from datetime import UTC, datetime, timedelta
from functools import partial

from explain.commands import run_command
from pgsched.sandbox import objects as k
from pgsched.simulator.dumped import read_dump
from pgsched.simulator.recorded import read_history
from pgsched.store.connection import connect
from support import eventually

WAITS = "SELECT reason, count(*) FROM audit.waits WHERE app = 'job:train' AND ended_at IS NULL GROUP BY 1"
ENDED = "SELECT outcome, pod_group -> 'min_member' FROM audit.apps WHERE app = 'job:train' AND ended_at IS NOT NULL"


def test_a_job_starts_whole_and_why_tells_what_preemption_does_to_it(
    cluster, controllers, scheduler, sql, database_url
):
    why = partial(run_command, "why", "default/train", url=database_url)
    job = k.job(k.pod("train", 1), 3, backoffLimit=2)
    job["metadata"]["annotations"] = {"pgsched.io/gang": "true"}
    orphan = k.pod("orphan", 0)
    gone = {"apiVersion": "batch/v1", "kind": "Job", "name": "gone", "uid": "1", "controller": True}
    # The garbage collector leaves a pod alone while one of its owners is of an unknown kind.
    orphan["metadata"]["ownerReferences"] = [gone, {"apiVersion": "a.b/v1", "kind": "C", "name": "c", "uid": "2"}]
    cluster.create(k.node("a", 2), k.priority_class("urgent", 100), job, orphan)
    scheduler()
    eventually(lambda: sql(WAITS), equals=[("gang_no_room", 3)])
    eventually(lambda: list(cluster.placements()), equals=["orphan"])
    said = " ".join(why().split())
    assert "Job train makes it a gang, which now needs 3 pods at once" in said and "minimum to 2" in said
    now = datetime.now(UTC)
    with connect(database_url) as connection:
        replayed = read_history(connection, now - timedelta(hours=1), now, 60)
    for workload in (replayed, read_dump(run_command("dump", url=database_url), 60)):
        assert [(each.key, each.min_member) for each in workload.groups] == [("default/job:train", 3)]
        assert sum(each.pod.member.needs_group for each in workload.submissions) == 3

    cluster.create(k.node("b", 1))
    eventually(lambda: len(cluster.placements("train")), equals=3)
    eventually(lambda: "evicting its 3 pods would exceed its backoffLimit of 2" in " ".join(why().split()))
    cluster.create(k.pod("urgent", 2, priorityClassName="urgent"))
    eventually(lambda: sql(ENDED), equals=[("failed", 3)])
    said = " ".join(why().split())
    assert "pgsched evicted 3 pods of it, and a Job counts those as failures." in said and "DisruptionTarget" in said
