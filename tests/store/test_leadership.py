import time

import psycopg
import pytest
from structlog.testing import capture_logs

from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.store import Deposed, leadership, schema, writer
from store.rows import node
from support import eventually


def elected(replica):
    eventually(replica.candidate.try_lock, "the lock is won")
    return replica.lead()


def test_the_lock_passes_as_soon_as_its_connection_drops(replica, sql):
    first, second, third = elected(replica()), replica(), replica()
    assert first.candidate.leads()
    assert not second.candidate.try_lock()
    sql("SELECT pg_terminate_backend(%s)", [first.lock.info.backend_pid])
    eventually(lambda: not first.candidate.leads(), "it notices without a heartbeat", 2)
    elected(second).candidate.release()
    assert not second.candidate.leads()
    second.close()
    elected(third)
    assert sql("SELECT epoch, cause, ended_at IS NULL FROM audit.leaders ORDER BY epoch") == [
        (1, "first", False),
        (2, "disconnected", False),
        (3, "released", True),
    ]


def test_a_leader_frozen_inside_a_transaction_is_ended_and_commits_nothing(replica, sql, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_S", 0.3)
    frozen, standby = elected(replica()), replica()
    with pytest.raises(psycopg.OperationalError), frozen.writer.transaction() as transaction:
        transaction.store(Changes([node("never")]))
        elected(standby).store(Changes([node("new")]))
    assert standby.won.cause == "expired"
    assert not frozen.candidate.leads()
    assert sql("SELECT key FROM sched.nodes") == [("new",)]


def test_a_standby_says_when_it_may_not_end_a_silent_leader(replica, sql, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_S", 0)
    elected(replica())
    standby = replica()
    role = f"standby_{standby.holder}"
    sql(f"CREATE ROLE {role} IN ROLE pg_read_all_data, pg_write_all_data")
    standby.lock.execute(f"SET ROLE {role}")
    with capture_logs() as logs:
        assert not standby.candidate.try_lock() and not standby.candidate.try_lock()
    assert ["one database role" in each["event"] for each in logs] == [True]


def test_a_leader_that_beats_is_not_deposed_however_long_its_cycle(replica, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_S", 0)
    busy, standby = elected(replica()), replica()
    with busy.writer.transaction():
        for _ in range(5):
            busy.candidate.renew([], "", 0)
            assert not standby.candidate.try_lock()
    assert busy.candidate.leads()


def test_trust_runs_out_without_a_heartbeat(replica, monkeypatch):
    leader = elected(replica())
    monkeypatch.setattr(leadership, "TRUSTED_S", 0)
    leader.candidate.renew([], "", 0)
    assert not leader.candidate.leads()


def test_the_fence_holds_even_if_the_old_backends_survive(replica, sql):
    old = replica().lead()
    for connection in (old.lock, old.connection):
        connection.execute("SET application_name = 'out of reach'")
    replica().lead()
    with pytest.raises(Deposed):
        old.store(Changes([node("n")]))
    with pytest.raises(Deposed):
        old.candidate.renew([], "", 0)
    assert sql("SELECT 1 FROM sched.nodes") == []


def test_a_leader_notices_that_its_own_commits_are_lost(replica, sql):
    leader = replica().lead()
    leader.store(Changes([node("n")]))
    sql("UPDATE sched.leader SET revision = 0")
    with pytest.raises(Deposed):
        leader.candidate.renew([], "", 1)
    with pytest.raises(Deposed):
        leader.store(Changes([node("m")]))


def test_a_failed_transaction_voids_the_model(replica):
    leader = replica().lead()
    with pytest.raises(ZeroDivisionError), leader.writer.transaction() as transaction:
        transaction.store(Changes([node("n")]))
        raise ZeroDivisionError
    with pytest.raises(Deposed):
        leader.store(Changes())
    assert not leader.follow().nodes.row_of


def test_a_failed_transaction_that_began_a_new_week_commits_nothing(replica, sql):
    leader = replica().lead()
    with pytest.raises(KeyError), leader.writer.transaction() as transaction:
        transaction.store(Changes([node("n")]))
        transaction.save(Plan(time.time() + 10**7))
        raise KeyError
    assert sql("SELECT 1 FROM sched.nodes") == []


def test_only_checkpoints_that_a_recent_heartbeat_vouched_for_are_resumed(replica, sql):
    first = replica().lead()
    with first.writer.transaction() as transaction:
        transaction.checkpoint({"pods": "7", "nodes": "8", "relisting": ""}, "scope")
    first.candidate.renew(["pods", "relisting"], "", 0)
    second = replica().lead()
    assert writer.checkpoints(second.connection, second.won.vouched, "scope") == {"pods": "7"}
    assert writer.checkpoints(second.connection, second.won.vouched, "other options") == {}
    second.candidate.renew(["pods"], "", 0)
    sql("UPDATE sched.lease SET renewed_at = now() - interval '31 s'")
    assert replica().lead().won.vouched == []


def test_a_newer_schema_stops_leader_and_standby(replica, sql):
    leader, standby = elected(replica()), replica()
    sql("UPDATE sched.alembic_version SET version_num = '9999'")
    for act in (standby.candidate.try_lock, lambda: leader.candidate.renew([], "", 0), lambda: leader.store(Changes())):
        with pytest.raises(schema.SchemaTooNew):
            act()


def test_a_row_that_divides_by_zero_is_refused_and_deposes_nobody(replica, sql):
    leader = replica().lead()
    sql("ALTER TABLE sched.nodes ADD CHECK (1 / (length(key) - 1) > 0)")
    with pytest.raises(psycopg.errors.DivisionByZero):
        leader.store(Changes([node("n")]))
    leader.writer.reload()
    sql("UPDATE sched.leader SET epoch = epoch + 1")
    with pytest.raises(Deposed), leader.writer.transaction(skip_refused=True):
        pass


def test_lost_commits_are_noticed_though_another_error_hides_the_fences(replica, sql):
    leader = replica().lead()
    leader.store(Changes([node("n")]))
    sql("UPDATE sched.leader SET revision = 0; DELETE FROM sched.changes; DELETE FROM sched.nodes")
    with pytest.raises(KeyError), leader.writer.transaction():
        raise KeyError
    with pytest.raises(Deposed):
        leader.writer.reload()
        leader.store(Changes([node("m")]))
    assert sql("SELECT 1 FROM sched.nodes") == []
