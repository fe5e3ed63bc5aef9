"""Whether memory, cycle time and tables stay level while pods come and go."""

import time
from collections.abc import Iterator

import psycopg
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import PGSCHED, Bench, fleet, paced
from pgsched.sandbox import objects as k
from pgsched.sandbox.kubelet import Kubelet
from pgsched.sandbox.replica import Replica

_RUN_S = 5
_DELETE_AFTER_S = 10
_CYCLE_HISTOGRAM = "pgsched_cycle_seconds"
_TABLE_SIZES = """
    SELECT relname, n_live_tup, pg_total_relation_size(relid) / 1024 FROM pg_stat_user_tables
    WHERE schemaname = 'sched' AND n_tup_ins > 0 ORDER BY relname
"""


def churn(bench: Bench, nodes: int, minutes: float, rate: int, reports: int) -> Iterator[k.Json]:
    """Submit pods at a steady rate. Each runs for 5 s, and is deleted 10 s after it was created."""
    bench.client.create(*fleet(nodes))
    scheduler = bench.start_scheduler()
    bench.time_one_pod("warm-up", scheduler)
    per_report = max(1, round(minutes * 60 * rate / reports))
    cycles_before = (0.0, 0.0)
    started = time.monotonic()
    with Kubelet(bench.client):
        for index in paced(per_report * reports, rate):
            bench.submit(k.pod(f"pod-{index}", "100m", run_s=_RUN_S))
            if (expired := index - _DELETE_AFTER_S * rate) >= 0:
                bench.client.delete("Pod", f"pod-{expired}")
            if (index + 1) % per_report:
                continue
            figures = {"at_s": time.monotonic() - started, "submitted": index + 1, "bound": len(bench.bound_at) - 1}
            figures |= bench.cpu_s(scheduler) | bench.memory_mib(scheduler)
            if bench.contender == PGSCHED:
                cycles = _cycle_totals(scheduler)
                seconds, count = (now - before for now, before in zip(cycles, cycles_before, strict=True))
                cycles_before = cycles
                figures |= {"mean_cycle_ms": 1000 * seconds / count if count else None, "tables": _table_sizes(bench)}
            yield figures


def _cycle_totals(scheduler: Replica) -> tuple[float, float]:
    families = text_string_to_metric_families(scheduler.http_get("/metrics").data.decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return values[f"{_CYCLE_HISTOGRAM}_sum"], values[f"{_CYCLE_HISTOGRAM}_count"]


def _table_sizes(bench: Bench) -> k.Json:
    """Row counts are PostgreSQL's running estimates: counting would disturb the run."""
    with psycopg.connect(bench.sandbox.postgres.url()) as connection:
        return {name: {"rows": rows, "kib": kib} for name, rows, kib in connection.execute(_TABLE_SIZES)}
