"""The database misbehaves, and one replica carries on with no operator."""

import contextlib
import shutil
import subprocess

import psycopg

from pgsched.sandbox import objects as k
from support import consistently, eventually

RELEASED = "SELECT pod, release_reason FROM audit.placements WHERE released_at IS NOT NULL"


def test_a_crash_a_full_disk_and_an_emptied_database(scheduler, workload, postgres, cluster, sql):
    replica = scheduler().wait_ready()
    workload.add(nodes=10)
    postgres.crash()
    workload.add()
    eventually(lambda: b"cannot use the database" in replica.http_get("/readyz").data)
    assert replica.http_get("/healthz").status == 200
    postgres.start()
    workload.settles()

    sql("""CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$""")
    sql("CREATE TRIGGER no_space AFTER INSERT ON sched.outbox EXECUTE FUNCTION no_space()")
    before = cluster.placements()
    workload.add()
    eventually(lambda: "give it more disk" in replica.log)
    assert cluster.placements() == before, "nothing is sent that was not committed"
    sql("DROP FUNCTION no_space CASCADE")
    workload.settles()
    assert sql(RELEASED) == []

    eventually(lambda: sql("SELECT 1 FROM sched.outbox"), equals=[])
    before = cluster.placements()

    def empty():
        with contextlib.suppress(psycopg.errors.DeadlockDetected):  # with a heartbeat
            return sql("DROP SCHEMA sched, audit CASCADE") == []

    eventually(empty)
    eventually(lambda: sql("SELECT 1 FROM pg_views WHERE schemaname = 'audit'"), "the schema is made again")
    workload.add()
    workload.settles()
    assert dict(sql("SELECT pod, node FROM audit.placements WHERE chosen_by = 'adopted'")) == before
    assert "Traceback" not in replica.log


def test_a_failover_to_a_copy_that_lacks_the_last_commits(scheduler, workload, postgres, cluster, sql):
    replicas = [scheduler(), scheduler()]
    data, lagging = postgres.folder / "data", postgres.folder / "lagging"
    for replica in replicas:
        replica.wait_ready()
    workload.add()
    workload.settles()
    postgres.stop()
    subprocess.run(["cp", "-a", data, lagging], check=True)
    postgres.start()
    workload.add()
    workload.settles()
    lost = cluster.placements("w2-")

    postgres.stop()
    shutil.rmtree(data)
    lagging.rename(data)
    workload.add()
    postgres.start()
    workload.settles()
    assert dict(sql("SELECT pod, node FROM audit.placements WHERE chosen_by = 'adopted'")) == lost
    assert sql(RELEASED) == []


def test_a_commit_of_unknown_fate_and_a_connection_that_goes_silent(scheduler, workload, proxy, cluster, sql):
    scheduler(database_url=proxy.url).wait_ready()
    for lands in (True, False):
        before = cluster.placements()
        proxy.cut_at_commit(b'"Bind"', lands=lands)
        workload.add()
        assert proxy.has_cut.wait(30)
        assert bool(sql("SELECT 1 FROM sched.outbox WHERE kind = 'Bind'")) == lands
        consistently(lambda before=before: cluster.placements() == before, for_s=0.5)
        proxy.refusing = False
        workload.settles()
    proxy.silence()
    workload.add()
    workload.settles()
    assert sql(RELEASED) == [], "committed bindings were finished, not decided again"


def test_a_restored_dump_sends_no_stale_eviction_or_binding(scheduler, cluster, proxy, postgres, database_url, sql):
    only_on = {name: {"nodeSelector": {k.HOST: name}} for name in "ab"}
    cluster.create(k.priority_class("high", 100), k.node("a", cpu=4), k.node("b", cpu=4))
    cluster.create(k.pod("victim", 4, **only_on["a"]))
    first = scheduler()
    eventually(lambda: sql("SELECT state FROM audit.pods") if first.is_ready() else [], equals=[("Bound",)])
    first.stop()

    cluster.create(k.pod("urgent", 4, priorityClassName="high", **only_on["a"]), k.pod("late", 4, **only_on["b"]))
    proxy.cut_at_commit(b'"Evict"', lands=True)
    second = scheduler(database_url=proxy.url)
    assert proxy.has_cut.wait(30)
    second.kill()
    assert {"Bind", "Evict"} <= {row.kind for row in sql("SELECT kind FROM sched.outbox")}
    dump = subprocess.run([postgres.bin / "pg_dump", database_url], capture_output=True, check=True).stdout
    sql("DROP SCHEMA sched, audit CASCADE")

    cluster.delete("Pod", "urgent")
    cluster.create(k.pod("squatter", 4, nodeName="b", schedulerName="other"))
    restore = [postgres.bin / "psql", "-v", "ON_ERROR_STOP=1", database_url]
    subprocess.run(restore, input=dump, capture_output=True, check=True)
    scheduler().wait_ready()
    eventually(lambda: cluster.condition("late").get("reason"), equals="Unschedulable")
    eventually(lambda: sql("SELECT 1 FROM sched.outbox"), equals=[])
    assert cluster.placements() == {"victim": "a", "squatter": "b"}
    assert "deletionTimestamp" not in cluster.get("Pod", "victim")["metadata"]
    assert sql("SELECT victim_pod, reprieved_at > at FROM audit.preemptions") == [("victim", True)]
