"""Whether memory, cycle time and the live tables stay level while work comes and goes."""

import statistics
import time
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import meter, turnover
from benchmarks.harness import PGSCHED, Bench, paced
from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.client import concurrently
from pgsched.sandbox.kubelet import Kubelet
from pgsched.sandbox.process import Child
from pgsched.sandbox.replica import Replica
from pgsched.store.connection import connect

_SAMPLE_EVERY_S = 5
_LIVE_TABLES = """
    SELECT sum(n_live_tup)::float8, sum(pg_total_relation_size(relid))::float8 / 2 ^ 20 FROM pg_stat_user_tables
    WHERE schemaname = 'sched' AND relname !~ '_history|^usage'"""


def churn(bench: Bench, nodes: int, minutes: float, rate: int, reports: int) -> Iterator[k.Json]:
    """Keep replacing pods, gangs, namespaces, queues and nodes with others, under a leader and a standby.

    It reports each period, and then compares the last third of them with the middle third. The first is for caches
    to fill. Sizes are means of a sample every 5 s.
    """
    volcano.install_crds(bench.client)
    bench.client.create(*map(turnover.node, range(nodes)))
    leader = bench.start_scheduler(elect=True)
    bench.time_one_pod("warm-up", leader)
    standby, work, periods = bench.start_scheduler(elect=True), turnover.seconds(nodes, rate), []
    with Kubelet(bench.client):
        for period in range(1, reports + 1):
            periods.append(_period(bench, leader, standby, work, max(1, round(minutes * 60 / reports))))
            yield {"case": f"period {period}", **periods[-1]}
    if third := reports // 3:
        early, late = _means(periods[-2 * third : -third]), _means(periods[-third:])
        yield {"case": "early", **early}
        yield {"case": "late", **late}
        yield {"case": "ratio", **{name: late[name] / figure for name, figure in early.items() if figure}}


def _period(bench: Bench, leader: Child, standby: Child, work: Iterator, seconds: int) -> k.Json:
    before, sizes = _totals(bench, leader), []
    for second in paced(seconds, 1):
        new, old = next(work)
        bench.client.create(*new)
        concurrently(lambda each: _delete(bench, each), old)
        if second % _SAMPLE_EVERY_S == 0:
            sizes.append(_sizes(bench, leader, standby))
    spent = {name: total - before[name] for name, total in _totals(bench, leader).items()}
    assert spent["bound"], "no pod was bound"
    figures = {"bound_per_s": spent["bound"] / spent["seconds"], **_means(sizes)}
    figures["cpu_ms_per_pod"] = 1000 * spent["cpu_s"] / spent["bound"]
    if bench.contender == PGSCHED:
        figures["postgres_cpu_ms_per_pod"] = 1000 * spent["postgres_cpu_s"] / spent["bound"]
        figures["cycle_ms"] = 1000 * spent["cycle_s"] / spent["cycles"]
    return figures


def _delete(bench: Bench, obj: k.Json) -> None:
    name = obj["metadata"]["name"]
    bench.client.delete(obj["kind"], name, obj["metadata"].get("namespace"))
    if obj["kind"] == "Namespace":  # No controller is there to let it go.
        bench.client.request("PUT", f"{bench.client.path('Namespace', name)}/finalize", obj)


def _totals(bench: Bench, leader: Child) -> k.Json:
    totals = {"seconds": time.monotonic(), "bound": len(bench.bound_at), **bench.cpu_s(leader)}
    if isinstance(leader, Replica):
        families = text_string_to_metric_families(leader.http_get("/metrics").data.decode())
        values = {sample.name: sample.value for family in families for sample in family.samples}
        assert values["pgsched_leader_epoch"] == 1, "the leader has changed"
        totals |= {"cycle_s": values["pgsched_cycle_seconds_sum"], "cycles": values["pgsched_cycle_seconds_count"]}
    return totals


def _sizes(bench: Bench, leader: Child, standby: Child) -> k.Json:
    """Rows are PostgreSQL's running estimates: counting would disturb the run."""
    sizes = {"rss_mib": meter.memory_mib(leader.pid)["rss_mib"]}
    sizes["standby_rss_mib"] = meter.memory_mib(standby.pid)["rss_mib"]
    if bench.contender == PGSCHED:
        with connect(bench.sandbox.postgres.url()) as connection:
            [(sizes["live_rows"], sizes["live_tables_mib"])] = connection.execute(_LIVE_TABLES)
    return sizes


def _means(samples: list[k.Json]) -> k.Json:
    return {name: statistics.fmean(each[name] for each in samples) for name in samples[0]}
