"""A database that an earlier release wrote opens whole, and scheduling carries on from it.

released_0002.sql.gz is a pg_dump after a run of commit 88b63af, and is never made again. It has apps of each dialect,
placeholders, volumes, waits, ended pods and a preemption. Its last leader died before it could send the binding of
`unsent` and the eviction of `victim`, for which `held` waits.

released_0003.sql.gz is the same for 0.2.0 (commit 90883c1), which was stuck: PostgreSQL refused every plan, so
`bystander` was never bound. `long-user` (a user of 3,000 letters) has been deleted, `wide` (sixty long resource names)
has succeeded, and `huge-gang` declares 10,000 placeholders with 15 KB of annotations. `still-running` has a long user.
"""

import gzip
import json
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from benchmarks.offline import OfflineLeader
from pgsched.explain import lookup
from pgsched.integrations.yunikorn.records import Overrun
from pgsched.model.effects import Bind, Destructive, Evict
from pgsched.model.estimates import OverrunPenalty
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.model.waits import Code
from pgsched.sandbox import objects as k
from pgsched.store import Unusable, feed, invariants, outbox, schema
from pgsched.store.connection import connect
from pgsched.store.reads import dump
from pgsched.store.records import to_json
from support import eventually
from yunikorn.builders import manifest, task_group

WRITTEN_AT = 1_798_617_705.0
HISTORY = "placements preemptions waits task_transitions app_transitions apps pods arrivals node_changes cycles leaders"
COLUMNS = """SELECT table_name, string_agg(column_name, ', ') FROM information_schema.columns
             WHERE table_schema = 'audit' AND table_name = ANY (%s) GROUP BY 1"""


@pytest.fixture
def released(version, postgres, database_url):
    script = gzip.decompress(Path(__file__).with_name(f"released_{version}.sql.gz").read_bytes())
    # PostgreSQL has this setting only from version 17.
    script = script.replace(b"SET transaction_timeout = 0;", b"")
    psql = [postgres.bin / "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", database_url]
    subprocess.run(psql, input=script, stdout=subprocess.DEVNULL, check=True)
    with connect(database_url) as connection:
        yield connection


@pytest.mark.parametrize("version", ["0002", "0003"])
def test_it_opens_whole(version, released, database_url, sql):
    def audit():
        return {view: sorted(map(str, sql(f"SELECT {columns} FROM audit.{view}"))) for view, columns in views}

    views = sql(COLUMNS, [HISTORY.split()])

    with pytest.raises(Unusable, match=r"older .* upgrade the scheduler"):
        schema.require_current(released)
    before = {
        view: sorted(row.replace("user_name=''", "user_name='nobody'") for row in rows)
        for view, rows in audit().items()
    }
    assert sql("TABLE sched.checkpoints")
    assert schema.migrate(database_url) == version
    assert not sql("TABLE sched.checkpoints"), "the next leader lists the cluster"
    assert audit() == before and all(before.values())

    with feed.snapshot(released):
        stored = {(kind, (row := json.loads(body))["key"]): row for kind, body in dump.records(released)}
    loaded = {(type(row).__name__, row.key): json.loads(to_json(row)) for row in feed.load(released).records()}
    assert loaded == stored, "no row or field is lost"
    unsent = sql("SELECT body FROM sched.outbox ORDER BY revision, place")
    assert [(json.loads(to_json(effect)),) for effect in outbox.read(released)] == unsent


@pytest.mark.parametrize("version", ["0002"])
def test_ended_apps_get_the_outcome_that_their_placements_tell(released, database_url, sql):
    done = "FROM sched.app_history WHERE app = 'pod:done'"
    apps = {"job:a": "failed failed", "job:b": "failed succeeded", "job:c": "deleted", "d": ""}
    apps |= {"replicaset:my-web-5d78c9869d": "succeeded deleted", "replicaset:by-hand": "failed"}
    for app, reasons in apps.items():
        sql(f"CREATE TABLE copy AS SELECT * {done}")
        sql(f"UPDATE copy SET app = '{app}', at = at + '30 s', started_at = {'started_at' if reasons else 'NULL'}")
        sql("INSERT INTO sched.app_history TABLE copy; DROP TABLE copy")
        for reason in reasons.split():
            sql("CREATE TABLE copy AS SELECT * FROM sched.placement_history WHERE pod = 'done'")
            sql(f"UPDATE copy SET app = '{app}', reason = '{reason}'")
            sql("INSERT INTO sched.placement_history TABLE copy; DROP TABLE copy")
    schema.migrate(database_url)
    assert sql(
        """SELECT app, outcome, extract(epoch FROM ended_at - finished_at)::int, owners -> -1 ->> 'name' FROM audit.apps
           WHERE app ~ '^(job:.|d|pod:done|replicaset:(my|by)-.*)$' ORDER BY app"""
    ) == [
        ("d", "cancelled", None, None),
        ("job:a", "unknown", 30, "a"),
        ("job:b", "unknown", 30, "b"),
        ("job:c", "cancelled", 30, "c"),
        ("pod:done", "succeeded", 0, None),
        ("replicaset:by-hand", "unknown", 30, "by-hand"),
        ("replicaset:my-web-5d78c9869d", "cancelled", 30, "my-web"),
    ]
    namespace = sql(f"SELECT namespace {done}")[0][0]
    assert lookup.find(released, namespace, "my-web").run.app == "replicaset:my-web-5d78c9869d"


@pytest.mark.parametrize("version", ["0002"])
def test_scheduling_carries_on(released, database_url, sql, monkeypatch):
    schema.migrate(database_url)
    monkeypatch.setattr(time, "time", lambda: WRITTEN_AT)
    with OfflineLeader(database_url) as leader:
        leader.cycle()
        pods = {pod.name: pod for pod in leader.model.all(Pod).values()}
        assert actions(released) == {(Bind, "unsent"), (Evict, "victim")}

        leader.settle(leader.inherited)
        leader.hear("pods", Changes([replace(pods["unsent"], node="big")], [(Pod, pods["victim"].key)]))
        leader.see("nodes", [k.node("new", 64, labels={k.ZONE: "a"})])
        leader.cycle()
    assert actions(released) == {(Bind, "held"), (Bind, "too-big")}
    assert invariants.violations(released) == []
    ended = sql("SELECT pod, release_reason FROM audit.placements WHERE released_at IS NOT NULL AND pod !~ '^tg-'")
    assert sorted(ended) == [("done", "succeeded"), ("low-1", "evicted"), ("victim", "evicted")]


@pytest.mark.parametrize("version", ["0003"])
def test_old_usage_has_one_name_for_the_anonymous_user(released, database_url, sql):
    sql("""INSERT INTO sched.usage SELECT '2020-01-01Z', 'root.q', 'old', name, 'cpu', 5
           FROM unnest(ARRAY['', 'nobody', 'ann']) AS name""")
    schema.migrate(database_url)
    found = sql("SELECT user_name, resource_seconds FROM audit.usage WHERE namespace = 'old' ORDER BY 1")
    assert found == [("ann", 5), ("nobody", 10)]


def huge_gang():
    group = task_group("w", 10_000, "1m", annotations={"note": "x" * 15_000})
    return manifest("huge-gang", namespace="tenant", gang=[group])


@pytest.mark.parametrize("version", ["0003"])
@pytest.mark.unmigrated
def test_a_database_that_was_stuck_recovers(released, cluster, scheduler, sql):
    ((leaders,),) = sql("SELECT count(*) FROM audit.leaders")
    cluster.create(k.node("big"), k.namespace("tenant"), huge_gang(), k.pod("bystander"))
    scheduler()
    eventually(cluster.placements, equals={"bystander": "big"})
    eventually(lambda: cluster.condition("huge-gang", namespace="tenant").get("reason"), equals="SetAside")
    ended = sql("SELECT pod, release_reason FROM audit.placements WHERE pod IN ('long-user', 'wide') ORDER BY 1")
    assert ended == [("long-user", "deleted"), ("wide", "succeeded")]
    assert sql("SELECT count(*) FROM audit.leaders") == [(leaders + 1,)]
    assert sql("TABLE audit.repairs") == []


@pytest.mark.parametrize("version", ["0003"])
def test_a_gang_that_had_begun_and_is_now_too_large_makes_no_more_placeholders(released, database_url, sql):
    ((uid,),) = sql("SELECT key FROM sched.pods WHERE body ->> 'name' = 'huge-gang'")
    sql("""INSERT INTO sched.apps (key, body)
           SELECT 'tenant/huge-gang', a.body || jsonb_build_object(
               'key', 'tenant/huge-gang', 'id', 'huge-gang', 'uid', p.key, 'state', 'Reserving', 'deadline', 9e9,
               'gang', p.body #> '{member,gang}')
           FROM sched.apps a, sched.pods p WHERE a.id = 'still-running' AND p.body ->> 'name' = 'huge-gang'""")
    sql("""INSERT INTO sched.outbox VALUES (1, 1, 'unsent', 'CreatePlaceholder', '{"app": "tenant/huge-gang"}')""")
    schema.migrate(database_url)
    relisted = huge_gang()
    relisted["metadata"]["uid"] = uid
    with OfflineLeader(database_url) as leader:
        leader.see("pods", [relisted])
        leader.cycle()
        assert leader.model.tasks[uid].row.wait.code is Code.SET_ASIDE
    assert sql("SELECT key FROM sched.outbox WHERE kind = 'CreatePlaceholder'") == []
    assert invariants.violations(released) == []


def test_a_list_rewrites_rows_whose_objects_have_not_changed(cluster, scheduler, sql):
    def rows():
        return sql("TABLE sched.pods"), sql("TABLE sched.nodes")

    foreign = k.pod("p", schedulerName="default-scheduler", labels={"a": "b"}, nodeSelector={k.HOST: "n"})
    cluster.create(k.node("n"), foreign)
    assert scheduler().wait_ready().stop() == 0
    whole = rows()
    sql("UPDATE sched.pods SET body = body - 'labels'; UPDATE sched.nodes SET body = body - 'labels'")
    sql("DELETE FROM sched.checkpoints")
    assert all(now != before for now, before in zip(rows(), whole, strict=True))
    scheduler()
    eventually(rows, equals=whole)


def actions(connection):
    return {(type(each), each.target.name) for each in outbox.read(connection) if isinstance(each, Bind | Destructive)}


@pytest.mark.parametrize("version", ["0003"])
def test_kills_that_were_waiting_become_requests(released, database_url, sql):
    for table, app in (("requests", "a/b"), ("objects", "job:c")):
        body = json.dumps({"key": f"team/{app}", "app_uid": table, "by": "ann"})
        sql(f"INSERT INTO sched.{table} (kind, key, body) VALUES ('Kill', %s, %s)", [f"team/{app}", body])
    schema.migrate(database_url)
    assert set(sql("SELECT command, namespace, target, target_uid, requested_by, outcome FROM audit.commands")) == {
        ("kill", "team", "a/b", "requests", "ann", "pending"),
        ("kill", "team", "job:c", "objects", "ann", "pending"),
    }


@pytest.mark.parametrize("version", ["0003"])
def test_penalties_are_parted_from_queues_over_their_maximum(released, database_url, sql):
    sql("""INSERT INTO sched.objects (kind, key, body) VALUES
           ('Overrun', 'user', '{"key": "user", "penalty_s": 60, "at": 1}'),
           ('Overrun', 'root.a', '{"key": "root.a", "since": 1}')""")
    schema.migrate(database_url)
    model = feed.load(released)
    assert list(model.all(OverrunPenalty)) == ["user"]
    assert list(model.all(Overrun)) == ["root.a"]
