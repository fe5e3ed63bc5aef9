"""A pod's bill ends when the kubelet says that its containers did."""

import time
from datetime import datetime

import psycopg

from cluster import workloads
from support import eventually

ENDS = "SELECT released_at, release_reason, estimated FROM audit.placements WHERE pod = 'brief'"


def test_an_end_that_is_recorded_late_has_the_kubelets_time(cluster, database_url, sql):
    cluster.create(workloads.pod("brief", "sleep 5"))
    eventually(lambda: sql("SELECT 1 FROM audit.placements WHERE pod = 'brief' AND bound_at IS NOT NULL"))
    with psycopg.connect(database_url) as connection:
        connection.execute("SELECT FROM sched.leader FOR UPDATE")  # No cycle can begin.
        eventually(lambda: cluster.phases("brief"), timeout_s=60, equals=["Succeeded"])
        finished_at = datetime.fromisoformat(cluster.container("brief")["state"]["terminated"]["finishedAt"])
        cluster.delete("Pod", "brief")
        eventually(lambda: time.time() > finished_at.timestamp() + 4, "the news is late")
    eventually(lambda: sql(ENDS), timeout_s=60, equals=[(finished_at, "succeeded", False)])
