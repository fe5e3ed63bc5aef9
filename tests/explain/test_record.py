"""History against a record that pgsched has no part in."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks import history_rows
from pgsched.model.viewers import SEES_ALL, Viewer
from pgsched.sandbox import objects as k
from pgsched.store import partitions, schema
from pgsched.store.connection import connect
from pgsched.store.reads import reading, usage
from support import eventually


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def test_cluster_at_and_usage_match_the_api_server_across_a_failover(cluster, scheduler, sql, pgsched):
    """The test brackets each start and end between two readings of its own clock, and notes the cluster in between."""
    cluster.create(k.namespace("other"), *(k.node(f"n{index}", 8) for index in range(3)))
    leader = scheduler().wait_ready()
    scheduler().wait_ready()
    spans, moments = {}, {}

    def on_nodes():
        pods = cluster.list("Pod", None)
        live = (pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed"))
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in live}

    def step(start=(), finish=(), delete=(), meanwhile=lambda: None):
        before = time.time()
        meanwhile()
        cluster.create(*(k.pod(name, cpu, namespace=namespace) for name, cpu, namespace in start))
        for name in finish:
            cluster.finish(name, namespace=spans[name]["namespace"])
        for name in delete:
            cluster.delete("Pod", name, spans[name]["namespace"])
        eventually(lambda: all(on_nodes().values()), "every pod is bound")
        eventually(lambda: {pod for (pod,) in sql("SELECT pod FROM audit.cluster_at(now())")}, equals=set(on_nodes()))
        after = time.time()
        spans.update({name: {"cpu": cpu, "namespace": space, "start": (before, after)} for name, cpu, space in start})
        for name in (*finish, *delete):
            spans[name]["end"] = before, after
        moments[after] = on_nodes()
        time.sleep(0.5)  # Time in which nothing changes is what makes the brackets tight.

    step(start=[("a", 1, "default"), ("b", 2, "other"), ("c", 3, "default")])
    step(start=[("d", 4, "other")], finish=["a"])
    step(start=[("e", 2, "default")], delete=["b"], meanwhile=leader.kill)
    step(start=[("f", 1, "other")], finish=["c"])
    step(finish=["d", "e"], delete=["f"])

    assert sql("SELECT pod, epoch FROM audit.placements ORDER BY 1") == [
        *zip("abcdef", [1, 1, 1, 1, 2, 2], strict=True)
    ]
    for moment, placed in moments.items():
        assert dict(sql("SELECT pod, node FROM audit.cluster_at(%s)", [at(moment)])) == placed
    in_sql = dict(
        sql("SELECT namespace, sum(resource_seconds)::float8 FROM audit.usage WHERE resource = 'cpu' GROUP BY 1")
    )
    printed = json.loads(pgsched("usage", "--by", "namespace", "-o", "json").stdout)
    assert {row["namespace"]: row["resource_seconds"]["cpu"] for row in printed} == pytest.approx(in_sql)
    for namespace in ("default", "other"):
        own = [span for span in spans.values() if span["namespace"] == namespace]
        least = sum(span["cpu"] * (span["end"][0] - span["start"][1]) for span in own)
        most = sum(span["cpu"] * (span["end"][1] - span["start"][0]) for span in own)
        assert 0 < least <= in_sql[namespace] <= most


def test_totals_and_series_are_exact_for_any_period_and_outlive_the_detail(database_url):
    schema.migrate(database_url)
    with connect(database_url) as connection:
        history_rows.fill(connection, rows=20_000, days=20, nodes=3)
        held = connection.execute(
            "SELECT bound_at, released_at, (requests -> 'cpu')::int FROM audit.placements"
        ).fetchall()

        def expected(since, until):
            return sum(
                cpu / 1000 * max(0, (min(end, until) - max(start, since)).total_seconds()) for start, end, cpu in held
            )

        def total(since, until):
            with reading(connection, 30, SEES_ALL):
                return sum(float(each["cpu"]) for each in usage.totals(connection, since, until, ["queue"]).values())

        now = datetime.now(UTC)
        hour = now.replace(minute=0, second=0, microsecond=0) - timedelta(19)
        old = hour + timedelta(minutes=7), hour + timedelta(hours=5, minutes=31)
        within_an_hour = old[0], old[0] + timedelta(minutes=40)
        for period in (old, within_an_hour, (hour, now), (now - timedelta(hours=3.3), now), (now - timedelta(99), now)):
            assert total(*period) == pytest.approx(expected(*period))
        recent = now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=15)
        for since, step in ((old[0], timedelta(minutes=36)), (recent, timedelta(hours=2))):
            series = usage.held(connection, "cpu", since, since + 9 * step, steps=9)
            means = [expected(since + n * step, since + (n + 1) * step) / step.total_seconds() for n in range(9)]
            assert [sum(levels) / 1000 for levels in zip(*series.values(), strict=True)] == pytest.approx(
                means, abs=1e-4
            )

        for partition in partitions.existing(connection):
            if partition.end < now - timedelta(10):
                connection.execute(f"DROP TABLE sched.{partition.name}")
        assert total(*old) == pytest.approx(expected(hour, hour + timedelta(hours=6)))


def test_a_tenant_is_billed_from_the_creation_of_its_namespace(database_url):
    schema.migrate(database_url)
    with connect(database_url) as connection:
        history_rows.fill(connection, rows=10_000, days=2, nodes=3)
        held = connection.execute(
            "SELECT bound_at, released_at, (requests -> 'cpu')::int FROM audit.placements WHERE namespace = 'team-1'"
            "ORDER BY 1"
        ).fetchall()
        now = datetime.now(UTC)
        # The one before it, which had this name, ran in the same hour.
        last_end = held[len(held) // 2][1]
        created = last_end + timedelta(seconds=1)
        tenant = Viewer("ann", frozenset({"team-1"}), {"team-1": created})
        for since in (now - timedelta(9), last_end - timedelta(minutes=1)):
            with reading(connection, 30, tenant):
                totals = usage.totals(connection, since, now, ["namespace"])
            its_own = sum(cpu / 1000 * (end - start).total_seconds() for start, end, cpu in held if start >= created)
            assert its_own and {group: float(each["cpu"]) for group, each in totals.items()} == {
                ("team-1",): pytest.approx(its_own)
            }
