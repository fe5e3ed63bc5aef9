"""PostgreSQL really refuses what one object leads to, or the engine raises on it, and only that object waits."""

import time

import pytest
from msgspec.structs import replace

from benchmarks.offline import OfflineLeader
from pgsched.engine.lifecycle import reconcile
from pgsched.model.effects import Bind, ReportWait
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from pgsched.service.cycle import RETRY_S
from pgsched.store import invariants, schema
from support import eventually

REFUSING = {
    "its pod's row": ("pods", "body -> 'labels' ->> 'odd' IS NULL"),
    "any row of its pod": ("pods", "body ->> 'name' <> 'odd'"),
    "its task": ("tasks", "name <> 'odd'"),
    "its app": ("apps", "id <> 'pod:odd'"),
    "its queue": ("queues", "key <> 'root.tenant'"),
    "its allocation": ("allocations", "pod <> 'odd'"),
    "any of its effects": ("outbox", "body -> 'target' ->> 'name' <> 'odd'"),
    "its task's history": ("task_history", "pod <> 'odd'"),
    "its app's history": ("app_step_history", "namespace <> 'tenant'"),
}


def pod(name, cpu=1, **options):
    manifest = k.pod(name, cpu, **options)
    manifest["metadata"]["uid"] = name
    return manifest


def odd(cpu=1, **options):
    return pod("odd", cpu, namespace="tenant", labels={"odd": "yes"}, **options)


def refuse(sql, table, check):
    sql(f"ALTER TABLE sched.{table} ADD CONSTRAINT picky CHECK ({check}) NOT VALID")


def bound(plan):
    return sorted(effect.target.name for effect in plan.effects if isinstance(effect, Bind))


def told(plan):
    return {effect.target.name: effect.wait for effect in plan.effects if isinstance(effect, ReportWait)}


@pytest.fixture
def leader(database_url):
    schema.migrate(database_url)
    with OfflineLeader(database_url) as leader:
        leader.see("nodes", [k.node("n", cpu=4)])
        leader.cycle()
        yield leader


@pytest.mark.parametrize("what", REFUSING)
def test_a_waiting_pod_is_set_aside_until_its_rows_are_taken(what, leader, sql, monkeypatch):
    refuse(sql, *REFUSING[what])
    leader.see("pods", [pod("a"), odd(), pod("z")])
    plan = leader.cycle()
    assert bound(plan) == ["a", "z"]
    assert sql("SELECT pod FROM audit.placements ORDER BY 1") == [("a",), ("z",)]
    wait = told(plan)["odd"]
    assert wait.code is Code.SET_ASIDE and '"picky"' in wait.detail
    assert sql("SELECT count(*) > 0 FROM audit.repairs WHERE difference ~ 'refused.*picky'") == [(True,)]
    assert sql("TABLE sched.checkpoints") == [], "a successor must list the cluster"

    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start + RETRY_S + 1)
    leader.see("pods", [pod("b")])
    assert bound(leader.cycle()) == ["b"], "the next try fares no better"

    sql(f"ALTER TABLE sched.{REFUSING[what][0]} DROP CONSTRAINT picky")
    monkeypatch.setattr(time, "time", lambda: start + 2 * RETRY_S + 2)
    assert bound(leader.cycle()) == ["odd"]
    assert invariants.violations(leader.connection) == []


def test_no_part_of_a_gang_starts_without_a_member_that_was_refused(leader, sql):
    refuse(sql, "allocations", "pod <> 'odd'")
    leader.see("podgroups", [k.pod_group("g", 2, namespace="tenant")])
    leader.see("queues", [k.queue("default")])
    leader.see("pods", [odd(group="g"), pod("mate", namespace="tenant", group="g"), pod("a")])
    plan = leader.cycle()
    assert bound(plan) == ["a"]
    assert {name: wait.code for name, wait in told(plan).items()} == {
        "odd": Code.SET_ASIDE,
        "mate": Code.GANG_INCOMPLETE,
    }


@pytest.mark.parametrize("scheduler_name", ["pgsched", "default-scheduler"])
def test_a_running_pod_whose_row_is_refused_keeps_its_room(scheduler_name, leader, sql):
    refuse(sql, "pods", "body -> 'labels' ->> 'odd' IS NULL")
    refuse(sql, "allocations", "pod <> 'unlucky'")
    leader.see("pods", [odd(3, nodeName="n", schedulerName=scheduler_name)])
    leader.cycle()
    leader.see("pods", [pod("unlucky"), pod("large", 2)])
    assert told(leader.cycle())["large"].code is Code.NO_NODE, "also in the model that is read after a rollback"
    leader.hear("pods", Changes(drops=[(Pod, "odd")]))
    assert bound(leader.cycle()) == ["large"]


def test_history_that_a_trigger_refuses_costs_no_other_entry(leader, sql):
    sql("CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not that one'; END $$")
    sql("""CREATE TRIGGER object BEFORE INSERT ON sched.placement_history
           FOR EACH ROW WHEN (NEW.pod = 'odd') EXECUTE FUNCTION object()""")
    leader.see("pods", [odd(2, nodeName="n"), pod("a", 2, nodeName="n"), pod("next", 4)])
    leader.cycle()
    pods = leader.model.all(Pod)
    leader.hear("pods", Changes([replace(pods[name], phase="Succeeded") for name in ("odd", "a")]))
    assert bound(leader.cycle()) == ["next"]
    assert sql("SELECT pod FROM audit.placements WHERE released_at IS NOT NULL") == [("a",)]
    assert sql("SELECT kind, name, difference FROM audit.repairs") == [
        ("Release", "tenant/odd", "PostgreSQL refused it (not that one)")
    ]


def test_a_pod_on_which_the_engine_raises_is_set_aside(leader, monkeypatch):
    touch = reconcile._touch

    def faulty(session, task):
        if task.pod.labels.get("odd"):
            raise OverflowError("too odd")
        touch(session, task)

    monkeypatch.setattr(reconcile, "_touch", faulty)
    leader.see("pods", [pod("a"), odd(), pod("z")])
    plan = leader.cycle()
    assert bound(plan) == ["a", "z"]
    assert told(plan)["odd"].detail == "scheduling it failed (OverflowError('too odd'))"


def test_the_leader_stays_and_the_pod_and_why_give_the_reason(cluster, scheduler, sql, pgsched):
    cluster.create(k.node("n"), k.namespace("tenant"))
    scheduler().wait_ready()
    refuse(sql, "allocations", "namespace <> 'tenant'")
    cluster.create(k.pod("odd", namespace="tenant"), k.pod("a"))
    eventually(lambda: cluster.condition("odd", namespace="tenant").get("reason"), equals="SetAside")
    assert 'constraint "picky"' in cluster.condition("odd", namespace="tenant")["message"]
    assert 'constraint "picky"' in " ".join(pgsched("why", "tenant/odd").stdout.split())

    cluster.delete("Pod", "odd", "tenant")
    cluster.create(k.pod("b"))
    eventually(lambda: sql("SELECT name FROM sched.tasks ORDER BY 1"), equals=[("a",), ("b",)])
    eventually(lambda: sorted(cluster.placements()), equals=["a", "b"])
    assert sql("SELECT count(*) FROM audit.leaders") == [(1,)]
