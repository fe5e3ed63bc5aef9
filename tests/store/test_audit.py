"""The views, usage totals and retention, on history written as cycles write it."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import psycopg
import pytest

from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Allocation, Promise, TaskRow
from pgsched.model.device_claims import AllocatedDevice, ClaimPromise
from pgsched.model.history import (
    AppEnd,
    Arrival,
    NodeChange,
    Preemption,
    Release,
    Reprieve,
    Resize,
    Transitions,
    WaitEnd,
)
from pgsched.model.plan import Plan
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.model.states import AppState, TaskState
from pgsched.model.vgpu import CardShare
from pgsched.model.waits import Code, Wait
from pgsched.store import partitions
from pgsched.store.connection import connect
from pgsched.store.housekeeping import keep_house
from store.rows import DAY, HOUR, MONDAY, allocation, app, node, pod, task

LONG_AGO = MONDAY - 364 * DAY


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def ending(held, when):
    return Plan(when, Changes(drops=[(Allocation, held.key), (TaskRow, held.key)]), history=[Release(held, "deleted")])


def test_every_kind_of_entry_shows_in_its_view(replica, sql):
    leader, full = replica().lead(), Wait(Code.QUEUE_MAXIMUM, "root.ns")
    arrived = pod("p", labels={"a": "'\\"}, priority=5)
    waiting = task("w", TaskState.SCHEDULING, wait=Wait(Code.GATED), wait_since=MONDAY + 1)
    history = [
        Arrival(arrived),
        Transitions("task", "uid-p", "ns", "p", "a", ["New", "Pending", "Scheduling"], ["InitTask", "SubmitTask"]),
        Transitions("app", "uid-a", "ns", "a", "a", ["New", "Submitted"], ["SubmitApplication"]),
        WaitEnd("uid-w", "ns", "w", "a", "root.ns", full, MONDAY),
        Preemption("reclaim", "n", "uid-v", "ns", "v", "b", "root.b", 1, {"cpu": 1}, preemptor_pod="p"),
        AppEnd(app("b", AppState.FAILED, failure="Because: reasons")),
        NodeChange("n", node("n", cordoned=True)),
        NodeChange("m", None),
    ]
    live = [app(queue="root.ns"), waiting, task("p"), allocation("p", user="ann"), Config(ACTIVE, version="v1")]
    leader.save(Plan(MONDAY + 1.25, Changes(live), history=history))
    leader.save(Plan(MONDAY + 2, history=[Reprieve("uid-v", MONDAY + 1.25, "a budget forbids it")]))

    assert msgspec.convert(sql("SELECT record FROM audit.arrivals")[0].record, Pod) == arrived
    assert sql("SELECT step, from_state, event, to_state FROM audit.task_transitions WHERE pod = 'p' ORDER BY 1") == [
        (1, "New", "InitTask", "Pending"),
        (2, "Pending", "SubmitTask", "Scheduling"),
    ]
    assert sql("SELECT app, to_state FROM audit.app_transitions") == [("a", "Submitted")]
    assert sql("SELECT reason, subject, queue, started_at, ended_at FROM audit.waits ORDER BY started_at") == [
        ("queue_maximum", "root.ns", "root.ns", at(MONDAY), at(MONDAY + 1.25)),
        ("gated", None, "root.ns", at(MONDAY + 1), None),
    ]
    assert sql("SELECT victim_pod, preemptor_pod, rule, config_version, reprieve FROM audit.preemptions") == [
        ("v", "p", "reclaim", "v1", "a budget forbids it")
    ]
    assert sql("SELECT app, state, failure, ended_at FROM audit.apps ORDER BY 1") == [
        ("a", "Running", None, None),
        ("b", "Failed", "Because: reasons", at(MONDAY + 1.25)),
    ]
    assert sql("SELECT node, deleted, cordoned FROM audit.node_changes ORDER BY 1") == [
        ("m", True, None),
        ("n", False, True),
    ]
    assert sql("SELECT version, started_at FROM audit.configurations") == [("v1", at(MONDAY + 1.25))]
    assert sql("SELECT pod, state, node FROM audit.pods ORDER BY 1") == [("p", "Bound", "n"), ("w", "Scheduling", None)]

    [held] = sql("SELECT * FROM audit.placements")
    assert (held.chosen_by, held.score, held.feasible_nodes, held.user_name) == ("score", 7.5, 3, "ann")
    leader.save(ending(allocation("p", user="ann"), MONDAY + 3))
    assert sql("SELECT * FROM audit.placements") == [
        held._replace(released_at=at(MONDAY + 3), release_reason="deleted")
    ]
    for statement in ("DELETE FROM sched.placement_history", "UPDATE sched.wait_history SET pod = ''"):
        with pytest.raises(psycopg.Error, match="append-only"):
            sql(statement)


def test_cluster_at_and_usage_match_a_record_kept_apart_and_totals_outlive_the_detail(replica, sql, database_url):
    rng, leader, spans = random.Random(2), replica().lead(), {}
    sql("UPDATE sched.usage_mark SET summed_until = %s", [at(LONG_AGO)])
    for index in range(40):
        start, queue = LONG_AGO + rng.randrange(20 * DAY), rng.choice(["root.a", "root.b"])
        held = allocation(f"p{index}", start, queue=queue, cpu=rng.randrange(1, 9) * 250)
        spans[held.pod] = held, start + rng.choice([1, HOUR, rng.randrange(9 * DAY)])
        leader.save(ending(*spans[held.pod]))
    leader.save(ending(allocation("never-bound", LONG_AGO, bound_at=None), LONG_AGO + DAY))
    for moment in [LONG_AGO + day * DAY for day in range(0, 30, 3)] + [spans["p0"][0].bound_at, spans["p0"][1]]:
        running = {name for name, (held, end) in spans.items() if held.bound_at <= moment < end}
        assert {row.pod for row in sql("SELECT pod FROM audit.cluster_at(%s)", [at(moment)])} == running

    expected = {"root.a": 0, "root.b": 0}
    for held, end in spans.values():
        expected[held.queue] += held.requests["cpu"] / 1000 * (end - held.bound_at)
    totals = "SELECT queue, sum(resource_seconds)::float8 FROM audit.usage WHERE resource = 'cpu' GROUP BY 1"
    assert dict(sql(totals)) == expected
    with connect(database_url) as connection:
        for now in (LONG_AGO + 10.3 * DAY, LONG_AGO + 10.3 * DAY, LONG_AGO + 80 * DAY):
            assert keep_house(connection, now, timedelta(90)) == []
            assert dict(sql(totals)) == expected
        assert keep_house(connection, LONG_AGO + 130 * DAY, timedelta(90))
    assert sql("SELECT 1 FROM audit.placements") == []
    assert dict(sql(totals)) == expected


def test_retention_keeps_what_live_pods_need_and_holds_up_no_cycle(replica, sql, database_url):
    leader = replica().lead()
    old = [Arrival(pod("live")), Arrival(pod("gone")), NodeChange("n", node("n")), NodeChange("m", node("m"))]
    leader.save(Plan(LONG_AGO, Changes([task("live"), allocation("live", LONG_AGO)]), history=old))
    leader.save(Plan(LONG_AGO + 1, history=[NodeChange("m", None), Release(allocation("gone", LONG_AGO), "failed")]))
    now = LONG_AGO + 100 * DAY
    leader.save(Plan(now, history=[Arrival(pod("new"))]))

    with connect(database_url) as connection, connect(database_url) as reader:
        with reader.transaction():
            reader.execute("TABLE audit.placements")
            assert not any(name.startswith("placement") for name in keep_house(connection, now, timedelta(90)))
            leader.connection.execute("SET lock_timeout = '1ms'")
            leader.save(Plan(now + 30 * DAY, history=[Release(allocation("recent", now), "failed")]))
        assert keep_house(connection, now, timedelta(90)) == [f"placement_history_{at(LONG_AGO):%Y%m%d}"]
        assert sql("SELECT pod FROM audit.arrivals ORDER BY 1") == [("live",), ("new",)]
        assert sql("SELECT pod FROM audit.placements ORDER BY 1") == [("live",), ("recent",)]
        assert sql("SELECT node FROM audit.node_changes") == [("n",)]

        leader.save(ending(allocation("live", LONG_AGO), now))
        keep_house(connection, now, timedelta(90))
        left = [each.parent for each in partitions.existing(connection) if each.monday == at(LONG_AGO).date()]
        assert left == ["node_history"]


def test_devices_are_on_record_from_binding_to_release_and_expire(replica, sql, database_url):
    def holding(name, **fields):
        whole = AllocatedDevice("main/large", "gpu.example.com", "n", "gpu-0")
        part = AllocatedDevice("net", "nic.example.com", "rack", "nic-0", consumed=(("gbps", 2500), ("vfs", 1000)))
        claim = ClaimPromise("ns/both", "uid-both", (whole, part), uuids=("GPU-0", ""))
        promise = Promise(claims=(claim,), cards=(CardShare("GPU-1", 4096, 30),))
        return allocation(name, LONG_AGO, promise=promise, **fields)

    leader, bound, unbound = replica().lead(), holding("p"), holding("never", bound_at=None)
    leader.save(Plan(LONG_AGO, Changes([task("p"), task("never"), task("plain"), bound, unbound, allocation("plain")])))
    query = "SELECT * FROM audit.devices ORDER BY driver"
    live = sql(query)
    assert [row[7:14] for row in live] == [
        ("gpu.example.com", "n", "gpu-0", "GPU-0", "both", "main/large", None),
        ("nic.example.com", "rack", "nic-0", None, "both", "net", {"gbps": 2.5, "vfs": 1}),
        ("volcano.sh/vgpu", None, "GPU-1", "GPU-1", None, None, {"vgpu-memory": 4096, "vgpu-cores": 30}),
    ]
    assert {(row.pod, row.node, row.started_at, row.ended_at) for row in live} == {("p", "n", at(LONG_AGO), None)}

    for held in (bound, unbound, allocation("plain")):
        leader.save(ending(held, LONG_AGO + HOUR))
    assert sql(query) == [row._replace(ended_at=at(LONG_AGO + HOUR)) for row in live]
    with connect(database_url) as connection:
        keep_house(connection, LONG_AGO + 100 * DAY, timedelta(90))
    assert sql(query) == []


def test_a_clock_that_jumps_ahead_drops_nothing(replica, sql, database_url):
    [(now,)] = sql("SELECT extract(epoch FROM now())::float8")
    replica().lead().save(Plan(now, history=[Arrival(pod("p"))]))
    with connect(database_url) as connection:
        assert keep_house(connection, now + 3650 * DAY, timedelta(90)) == []


def test_sizes_are_summed_and_a_late_end_is_taken_out_of_the_totals(replica, sql, database_url):
    leader, large = replica().lead(), allocation("p", LONG_AGO, cpu=4000)
    small = msgspec.structs.replace(large, requests={"cpu": 1000}, resized_at=LONG_AGO + HOUR / 2)
    sql("UPDATE sched.usage_mark SET summed_until = %s", [at(LONG_AGO)])
    sql("UPDATE sched.lease SET pods_seen_at = %s", [at(LONG_AGO + 5.5 * HOUR)])
    leader.save(Plan(small.resized_at, Changes([app(), task("p"), small]), history=[Resize(large, small.resized_at)]))
    with connect(database_url) as connection:
        keep_house(connection, LONG_AGO + 8 * DAY, timedelta(90))
    assert sql("SELECT summed_until FROM sched.usage_mark") == [(at(LONG_AGO + 5 * HOUR),)], "the rest was not watched"

    late = ending(small, LONG_AGO + 30 * DAY)
    late.history = [Release(small, "succeeded", LONG_AGO + 2.25 * HOUR)]
    leader.save(late)
    hours = "SELECT resource_seconds / 3600 FROM {} WHERE resource = 'cpu' AND resource_seconds > 0 ORDER BY hour"
    for source in ("audit.usage", "audit.usage_between('2000-01-01', now())"):
        assert sql(hours.format(source)) == [(2.5,), (1,), (0.25,)]
