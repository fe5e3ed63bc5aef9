import contextlib
import json

import pytest
import urllib3

from pgsched.sandbox import objects as k
from support import consistently, eventually


def role(replica):
    # A replica that thaws closes the connections that were idle while it was frozen.
    with contextlib.suppress(urllib3.exceptions.ProtocolError):
        return replica.http_get("/readyz").data.decode().strip()
    return ""


@pytest.mark.unmigrated
def test_standbys_take_over_from_a_killed_a_stopped_and_a_frozen_leader(scheduler, workload, sql, pgsched):
    def leader():
        return eventually(lambda: next((each for each in replicas if role(each) == "ok: leading"), None))

    replicas = [scheduler() for _ in range(4)]
    for replica in replicas:
        replica.wait_ready()
    status = json.loads(pgsched("status", "-o", "json").stdout)
    assert (status["leader"]["epoch"], status["leader"]["active"], status["standbys"]) == (1, True, 3)

    for end in ("kill", "stop", "freeze"):
        replicas.remove(doomed := leader())
        workload.add(nodes=10)
        assert getattr(doomed, end)() == {"kill": -9, "stop": 0, "freeze": None}[end]
        workload.add()
        workload.settles()
    doomed.thaw()
    eventually(lambda: role(doomed), "the frozen leader comes back as a standby", equals="ok: standing by")
    workload.add()
    workload.settles()

    causes = [row.cause for row in sql("SELECT cause FROM audit.leaders ORDER BY epoch")]
    assert causes == ["first", "disconnected", "released", "expired"]
    assert sql("SELECT pod FROM audit.placements WHERE released_at IS NOT NULL") == [], "nothing was decided twice"
    assert sql("SELECT count(*) = count(DISTINCT node) FROM audit.node_changes") == [(True,)]
    eventually(lambda: sql("SELECT key FROM sched.outbox"), equals=[])
    assert "Traceback" not in doomed.log + replicas[0].log


def test_a_second_database_waits_and_says_why(scheduler, workload, new_database, pgsched):
    scheduler().wait_ready()
    rival = scheduler(database_url=(rival_url := new_database()))
    eventually(lambda: "another database" in rival.log and "another database" in role(rival))
    eventually(lambda: "another database" in pgsched("status", "--database-url", rival_url).stdout)
    workload.add()
    workload.settles()
    consistently(lambda: not rival.is_ready(), for_s=0.5)
    assert json.loads(pgsched("status", "-o", "json", "--database-url", rival_url).stdout)["pods"] == {}


@pytest.mark.unmigrated
def test_an_older_replica_stands_down_when_the_schema_moves_past_it(scheduler, sql):
    replicas = [scheduler(), scheduler()]
    for replica in replicas:
        replica.wait_ready()
    sql("UPDATE sched.alembic_version SET version_num = '9999'")
    for replica in replicas:
        assert replica.wait() == 1
        assert replica.log.splitlines()[-1].endswith("upgrade pgsched")


def test_the_next_leader_sends_the_events_that_were_unsent(scheduler, cluster, webhook, sql):
    def events():
        found = ((each["involvedObject"]["name"], each["reason"]) for each in cluster.list("Event", "tenant"))
        return sorted(event for event in found if event[1] != "FailedScheduling")

    def unsent():
        rows = sql("SELECT body FROM sched.outbox WHERE kind = 'Notice'")
        return {(body["target"]["name"], body["reason"]) for (body,) in rows}

    expected = [("high", "Scheduled"), ("low", "Preempted"), ("low", "Scheduled")]
    webhook.intercept("tenant", "events")
    cluster.create(k.node("n", 1), k.priority_class("high", 9), k.pod("low", namespace="tenant"))
    leader = scheduler()
    eventually(lambda: cluster.phase("low", "tenant"), equals="Running")
    cluster.create(k.pod("high", namespace="tenant", priorityClassName="high"))
    eventually(lambda: unsent() >= set(expected))
    leader.kill()
    assert events() == []

    scheduler().wait_ready()
    webhook.release()
    eventually(unsent, equals=set())
    assert events() == expected
