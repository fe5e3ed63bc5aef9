"""Every fault in turn, each while pods are being bound. `make recovery-test` runs this on docker-compose.yml."""

import contextlib
import os

import psycopg
import pytest
import urllib3

from pgsched.sandbox import objects as k
from recovery.stacks import DATABASE, REPLICAS, ComposeStack, SandboxStack
from support import eventually
from support.workload import Workload

LEADING, STANDING_BY = "ok: leading", "ok: standing by"


@pytest.fixture
def stack(request, tmp_path):
    if os.environ.get("RECOVERY_STACK") == "compose":
        made = ComposeStack(tmp_path)
    else:
        request.getfixturevalue("controllers")
        names = ("cluster", "control_plane", "postgres", "database_url", "scheduler")
        made = SandboxStack(*map(request.getfixturevalue, names))
    with made:
        yield made


def role(stack, replica):
    with contextlib.suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"{stack.url(replica)}/readyz", retries=False, timeout=3).data.decode().strip()
    return "silent"


@pytest.mark.unmigrated
@pytest.mark.timeout(900)
def test_no_pod_is_lost_or_placed_twice_through_any_fault(stack):
    def sql(statement):
        with psycopg.connect(stack.database_url, connect_timeout=10) as connection:
            return connection.execute(statement).fetchall()

    def leader_of_a_whole_pair():
        def leader():
            roles = {role(stack, replica): replica for replica in REPLICAS}
            assert roles.keys() == {LEADING, STANDING_BY}, roles
            return roles[LEADING]

        return eventually(leader, timeout_s=90)

    workload = Workload(stack.cluster, sql)
    for fault in (stack.killed, stack.paused, stack.cut_off):
        print(f"The leader is {fault.__name__}")
        leader = leader_of_a_whole_pair()
        workload.add(nodes=10)
        with fault(leader):
            workload.add()
            workload.settles()
        assert leader_of_a_whole_pair() != leader

    for fault in (stack.killed, stack.cut_off):
        print(f"The database is {fault.__name__}")
        workload.add(nodes=10)
        with fault(DATABASE):
            workload.add()
            eventually(lambda: all("not ready" in role(stack, replica) for replica in REPLICAS), timeout_s=90)
        leader_of_a_whole_pair()
        workload.settles()
    assert not any("Traceback" in stack.log(replica) for replica in REPLICAS)

    print("Everything goes down and up")
    decisions = "SELECT pod, node, decided_at, epoch FROM audit.placements"
    before = sql(decisions)
    workload.add(nodes=10)
    stack.take_down_and_up()
    leader_of_a_whole_pair()
    workload.add()
    workload.settles()
    assert set(before) < set(sql(decisions)), "the history is whole"
    assert sql("SELECT pod FROM audit.placements WHERE released_at IS NOT NULL") == [], "nothing was decided twice"

    print("The controllers still work")
    stack.cluster.create(k.node("spare"), k.job(k.pod("last", run_s=0), 2))
    eventually(lambda: stack.cluster.get("Job", "last")["status"].get("succeeded"), equals=2, timeout_s=90)
