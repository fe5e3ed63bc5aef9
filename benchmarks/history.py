"""How fast `why` and the pages answer with a long history behind them, and what that history weighs."""

import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

from benchmarks import history_rows
from benchmarks.harness import NODE_CPUS, Bench, fleet
from pgsched.sandbox import objects as k
from pgsched.sandbox.replica import PGSCHED, Replica, environment
from pgsched.store.connection import connect, one

_WAITING = 500
_PAUSE_S = 0.3


def history(bench: Bench, nodes: int, pods: int, rows: int, days: int, samples: int) -> Iterator[k.Json]:
    """Time `pgsched why`, start-up included, and each page of the dashboard, on made-up history and a live cluster."""
    yield prepare(bench, nodes, pods, rows, days)
    scheduler = bench.sandbox.start_scheduler().wait_ready()
    bench.time_one_pod("warm-up", scheduler)
    yield from measure(bench, scheduler, samples)


def prepare(bench: Bench, nodes: int, pods: int, rows: int, days: int) -> k.Json:
    url = bench.sandbox.postgres.url()
    with connect(url) as connection:
        past_pods = history_rows.fill(connection, rows, days, nodes)
        stored_rows, stored_bytes = history_rows.extent(connection)
    spaces = [f"team-{number}" for number in range(history_rows.NAMESPACES)]

    def member(name: str, index: int, **spec: object) -> k.Json:
        app = index // history_rows.PODS_PER_APP
        labels = {"applicationId": f"{name}-{app}"}
        return k.pod(f"{name}-{index}", namespace=spaces[app % len(spaces)], labels=labels, **spec)

    bench.client.create(*map(k.namespace, spaces), *fleet(nodes))
    bench.client.create(
        *(member("live", index, nodeName=f"node-{index % nodes}") for index in range(pods)),
        *(member("waits", index, cpu=NODE_CPUS) for index in range(_WAITING)),
    )
    return {"history_rows": stored_rows, "past_pods": past_pods, "bytes_per_pod": stored_bytes // past_pods}


def measure(bench: Bench, scheduler: Replica, samples: int) -> Iterator[k.Json]:
    """Beside each time by the clock is the processor time, which other work on the machine disturbs less."""
    url = bench.sandbox.postgres.url()
    with connect(url) as connection:
        connection.execute("ANALYZE sched.pods, sched.tasks, sched.apps, sched.allocations, sched.nodes")
        oldest = "SELECT victim_namespace || '/' || victim_{} FROM audit.preemptions ORDER BY at LIMIT 1 OFFSET 50"
        evicted_pod, ended_app = (one(connection, oldest.format(column)) for column in ("pod", "app"))
    names = {
        "waiting pod": f"team-19/waits-{_WAITING - 1}",
        "running pod": "team-0/live-0",
        "evicted pod": evicted_pod,
        "ended app": ended_app,
        "unknown name": "team-3/trian-1003",
    }

    def ask(name: str) -> None:
        done = subprocess.run([*PGSCHED, "why", name], env=environment(url), capture_output=True, text=True)
        assert done.returncode == 0 or "Did you mean" in done.stderr, done.stderr

    def visit(path: str) -> None:
        assert (status := scheduler.http_get(path).status) == 200, f"{path}: {status}"

    def cpu_s() -> float:
        return sum(bench.cpu_s(scheduler).values()) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def timed(act: Callable[[str], None], target: str) -> k.Json:
        act(target)
        times_ms, cpu_before = [], cpu_s()
        for _ in range(samples):
            time.sleep(_PAUSE_S)
            began = time.monotonic()
            act(target)
            times_ms.append(1000 * (time.monotonic() - began))
        cpu_ms = 1000 * (cpu_s() - cpu_before) / samples
        return {"median_ms": statistics.median(times_ms), "worst_ms": max(times_ms), "mean_cpu_ms": cpu_ms}

    paths = (
        *("/?range=24h", "/?range=7d", "/queues", "/nodes", "/nodes/node-7", "/apps", "/apps?view=ended"),
        *("/apps?view=ended&q=no-such-app", f"/apps/{ended_app}", "/apps/team-19/waits-99", f"/pods/{evicted_pod}"),
        *("/preemptions", "/leaders"),
    )
    slowest = {}
    for kind, act, targets in ("why", ask, names), ("page", visit, {path: path for path in paths}):
        results = [{"case": f"{kind}: {case}"} | timed(act, target) for case, target in targets.items()]
        slowest[f"slowest_{kind}_ms"] = max(each["median_ms"] for each in results)
        yield from results
    yield slowest
