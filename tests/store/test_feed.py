"""Whoever reads the feed, whenever, ends up with the leader's model."""

import random

import psycopg
import pytest

from pgsched.model.config import ACTIVE, Config
from pgsched.model.device_claims import ReleaseClaim, ReserveClaim, claim_ref
from pgsched.model.effects import Bind, Evict, Notice, ReportWait
from pgsched.model.objects import ConfigMap, Namespace, PriorityClass
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.model.resources import INT64_MAX
from pgsched.model.taints import Taint
from pgsched.model.waits import Code, Shortage, Wait
from pgsched.store import feed, outbox, schema, writer
from store.rows import MONDAY, allocation, app, contents, node, pod, task

ODD = ["plain", "'; --", '"\\', "\0", "\\u0000", "\\\0\0", "%s $1", "é☃\U0001f600", "\n\t"]


def random_changes(rng, model):
    name, odd = f"x{rng.randrange(12)}", rng.choice(ODD)
    wait = Wait(Code.NO_NODE, detail=odd, shortages=(Shortage("cpu", INT64_MAX * 3, 0, 1),))
    together = rng.choice(
        [
            [pod(name, labels={odd: odd}, node=rng.choice(["", "x1"]), started_at=rng.random() * 2e9)],
            [node(name, rng.choice([1, INT64_MAX]), taints=(Taint("k", odd, "NoSchedule"),))],
            [allocation(name, rng.random() * 2e9, node="x1", user=odd), task(name, wait=wait)],
            [app(queue=rng.choice(["root.a", "root.b.c"]), user=odd)],
            [Namespace(name, tags={"t": odd}), PriorityClass(name, rng.randrange(9))],
            [ConfigMap(f"ns/{name}", "ns", name, data={"queues.yaml": odd}), Config(ACTIVE, version=name)],
        ]
    )
    return Changes(together) if rng.random() < 0.65 else Changes(drops=[(type(row), row.key) for row in together])


def test_a_model_fed_row_by_row_equals_one_loaded_afresh(replica):
    rng, leader, standby = random.Random(1), replica().lead(), replica()
    warm = standby.follow()
    for step in range(400):
        changes = random_changes(rng, leader.follower.model)
        if step % 2:
            leader.store(changes)
        else:
            leader.save(Plan(MONDAY, changes))
        if rng.random() < 0.2:
            assert contents(standby.follow()) == contents(leader.follower.model)
        if step == 200:
            leader = replica().lead()
    assert standby.follow() is warm, "it never had to reload"
    fresh = feed.load(standby.connection)
    assert contents(fresh) == contents(warm) == contents(leader.follower.model)
    assert fresh.nodes.total_used == warm.nodes.total_used != {}
    assert fresh.root.allocated == warm.root.allocated


def test_the_log_is_trimmed_and_a_reader_behind_it_reloads(replica, sql, monkeypatch):
    monkeypatch.setattr(writer, "_LOG_LIFE_S", 0)
    leader, standby = replica().lead(), replica()
    leader.store(Changes([node("gone"), node("kept")]))
    standby.follow()
    leader.store(Changes(drops=[(type(node("")), "gone")]))
    leader.store(Changes([node("new")]))
    assert sql("SELECT keys FROM sched.changes") == [({"Node": ["new"]},)]
    assert sorted(standby.follow().nodes.row_of) == ["kept", "new"]


def test_a_reader_forgets_commits_that_the_database_has_lost(replica, new_database):
    """The two databases stand for one, before and after a failover to a replica that lagged."""
    primary, standby = replica().lead(), replica()
    primary.store(Changes([node("lost")]))
    standby.follow()
    schema.migrate(replica_url := new_database())
    successor = replica(replica_url).lead()
    for name in "abc":
        successor.store(Changes([node(name)]))
    list(standby.follower.catch_up(successor.connection))
    assert sorted(standby.follower.model.nodes.row_of) == ["a", "b", "c"]


def test_an_unreadable_row_does_not_stop_the_others(replica, sql):
    leader = replica().lead()
    leader.store(Changes([node("bad"), node("good")]))
    sql("""UPDATE sched.nodes SET body = body || '{"ready": "perhaps"}' WHERE key = 'bad'""")
    assert list(feed.load(leader.connection).nodes.row_of) == ["good"]


def test_the_outbox_keeps_the_latest_effect_of_each_key_in_order(replica):
    leader, first, second = replica().lead(), pod("z").ref, pod("a").ref
    report = ReportWait(first, Wait(Code.GATED), "7", MONDAY)
    leader.save(Plan(MONDAY, effects=[Bind(first, "n1"), Bind(second, "n1"), report, Notice(first, "Hello", "")]))
    evict = Evict(second, MONDAY + 60, "why")
    leader.save(Plan(MONDAY, effects=[Bind(first, "n2"), evict], withdrawn=[Notice(first, "Hello", "").key]))
    assert outbox.read(leader.connection) == [Bind(second, "n1"), report, Bind(first, "n2"), evict]


def test_an_effect_may_be_replaced_by_one_of_another_class(replica):
    leader, claim = replica().lead(), claim_ref("default/gpu", "uid")
    leader.save(Plan(MONDAY, effects=[ReserveClaim(claim, pod("p").ref, ())]))
    leader.save(Plan(MONDAY, effects=[release := ReleaseClaim(claim, pod("p").ref)]))
    assert outbox.read(leader.connection) == [release]


def test_bad_states_cannot_be_stored(replica, sql):
    nameless = Bind(type(pod("p").ref)("Pod", "ns", "p"), "n")
    for plan, constraint in [
        (Plan(MONDAY, Changes([allocation("p")])), "allocation_has_a_task"),
        (Plan(MONDAY, Changes([task("p"), allocation("p", node="")])), "allocation_has_a_node"),
        (Plan(MONDAY, Changes([task("p"), allocation("p", held_until=1.0)])), "bound_is_not_held"),
        (Plan(MONDAY, Changes([task("p", state="Levitating")])), "task_state"),
        (Plan(MONDAY, Changes([node("n")]), [nameless]), "harm_names_a_uid"),
    ]:
        with pytest.raises(psycopg.IntegrityError, match=constraint):
            replica().lead().save(plan)
    assert sql("SELECT 1 FROM sched.tasks UNION ALL SELECT 1 FROM sched.nodes") == []
    replica().lead().store(Changes([task("p"), allocation("p")]))
    with pytest.raises(psycopg.errors.UniqueViolation):
        sql("INSERT INTO sched.allocations (key, body) SELECT key, body FROM sched.allocations")
