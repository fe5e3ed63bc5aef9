"""Every benchmark, with its options."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import extremes, simulated
from benchmarks.churn import churn
from benchmarks.devices import devices
from benchmarks.engine import WORKLOADS
from benchmarks.full import full
from benchmarks.harness import CEILING, KUBE_SCHEDULER, PGSCHED
from benchmarks.history import history
from benchmarks.reload import reload
from benchmarks.replay import replay
from benchmarks.response import failover, latency
from benchmarks.scale import scale
from benchmarks.throughput import backlog, constrained
from benchmarks.workloads import PHILLY_START


class Benchmark(NamedTuple):
    run: Callable[..., Iterator[dict]]
    """Yields figures. Where it yields several sets, `case` tells them apart."""
    options: dict[str, tuple[object, str]]
    """Each one's default and meaning."""
    contenders: tuple[str, ...] = ()
    """Each in turn gets a `Bench`, which is passed first. Without any, it starts whatever servers it needs."""


def engine(workloads: list[str]) -> Iterator[dict]:
    """The engine alone, without a database or an API server. Times are processor seconds."""
    if unknown := set(workloads) - WORKLOADS.keys():
        raise SystemExit(f"error: there is no workload {min(unknown)}. There are: {', '.join(WORKLOADS)}")
    for name in workloads:
        yield {"case": name, **WORKLOADS[name]()}


_NODES = "nodes, of 32 CPUs each"
_BACKLOG = {"nodes": (2000, _NODES), "pods": (10_000, "pods to bind")}
_BUSY = {"nodes": (2000, _NODES), "pods": (10_000, "pods that are bound already")}
_ALONE, _BOTH = (PGSCHED,), (PGSCHED, KUBE_SCHEDULER)
_GPU_JOBS = {
    "seeds": ([101], "one run for each"),
    "nodes": (40, "nodes, of 8 GPUs each"),
    "hours": (168.0, "hours for which jobs come"),
    "load": (0.9, "the part of the GPUs that they ask for"),
    "median_s": (3600.0, "their median run time"),
    "declaring": (0.5, "the part of them that declare a run time"),
    "queues": (4, "queues"),
    "gang_pods": (16, "pods, of 8 GPUs each, in the largest gangs"),
}


def _gpu_jobs(**defaults: object) -> dict[str, tuple[object, str]]:
    return {name: (defaults.get(name, usual), meaning) for name, (usual, meaning) in _GPU_JOBS.items()}


BENCHMARKS = [
    Benchmark(
        backlog,
        {
            **_BACKLOG,
            "images": (0, "images in each node's status; a kubelet reports up to 50"),
            "claims": (False, "give each pod a bound claim on a zonal volume"),
        },
        (*_BOTH, CEILING),
    ),
    Benchmark(constrained, _BACKLOG, _BOTH),
    Benchmark(
        devices, {"nodes": (1000, "nodes, of 8 devices each"), "pods": (5000, "pods, of one device each")}, _BOTH
    ),
    Benchmark(
        latency,
        {
            **_BUSY,
            "waiting": (0, "waiting pods that fit no node"),
            "samples": (200, "new pods to time"),
            "idle_s": (10, "seconds over which to measure idle use"),
        },
        _BOTH,
    ),
    Benchmark(failover, _BUSY, _BOTH),
    Benchmark(
        reload,
        {
            **_BUSY,
            "queues": (1000, "leaf queues"),
            "apps": (10_000, "apps that the pods belong to"),
            "samples": (5, "reloads to time"),
        },
        _ALONE,
    ),
    Benchmark(
        history,
        {
            **_BUSY,
            "rows": (10_000_000, "rows of history"),
            "days": (90, "days that they cover"),
            "samples": (5, "times to ask each question"),
        },
        _ALONE,
    ),
    Benchmark(
        churn,
        {
            "nodes": (200, _NODES),
            "minutes": (30.0, "length of the run"),
            "rate": (30, "new pods a second"),
            "reports": (9, "periods to report on"),
        },
        _BOTH,
    ),
    Benchmark(
        full,
        {
            "nodes": (500, "nodes, of 8 GPUs each"),
            "shallow": (2000, "waiting pods in the shallow queue"),
            "deep": (20_000, "waiting pods in the deep queue"),
            "queues": (50, "queues"),
            "ends": (100, "jobs that end, two a second"),
            "calm_nodes": (2000, "nodes for `latency`, with five bound pods each"),
        },
    ),
    Benchmark(
        extremes.longest_cycle,
        {"members": (700, "pods in the gang, and nodes"), "patience_s": (120.0, "seconds to wait for the gang")},
    ),
    Benchmark(extremes.many_queues, {"queues": (10_000, "queues in the larger run"), "nodes": (500, _NODES)}),
    Benchmark(extremes.cordon, {"nodes": (500, "nodes, of 8 GPUs each"), "waiting": (2000, "waiting pods")}),
    Benchmark(simulated.philly, {"days": (21, "days for which jobs come"), "nodes": (41, "nodes, of 8 GPUs each")}),
    Benchmark(scale, {"nodes": (5000, _NODES), "pods": (150_000, "pods to bind")}),
    Benchmark(engine, {"workloads": (list(WORKLOADS), "which to run")}),
    Benchmark(
        simulated.waits,
        {
            "start": (PHILLY_START, "the first day"),
            "days": (21, "days for which jobs come"),
            "load": (0.85, "the part of the GPUs that they ask for"),
        },
    ),
    Benchmark(simulated.estimates, _gpu_jobs(seeds=[1], hours=16.0, load=1.0)),
    Benchmark(simulated.week, _gpu_jobs(nodes=1000, median_s=15_900.0)),
    Benchmark(
        replay,
        {
            "seed": (101, "of the jobs"),
            "seconds": (200.0, "for how long jobs come"),
            "load": (1.0, "the part of the GPUs that they ask for"),
        },
        _ALONE,
    ),
]
