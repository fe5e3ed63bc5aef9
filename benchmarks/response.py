"""How long a new pod waits on a busy cluster, in calm and after the leader's death."""

import contextlib
import os
import signal
import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import NODE_CPUS, Bench, occupy, paced
from pgsched.sandbox import objects as k
from pgsched.sandbox.process import Child

_PODS_PER_S = 20
_SETTLE_S = 5
_STANDBY_WARM_UP_S = 10


def latency(bench: Bench, nodes: int, pods: int, waiting: int, samples: int, idle_s: int) -> Iterator[k.Json]:
    """Time new pods, 20 a second, from creation to binding.

    Before that, measure the processor's use twice: from when every waiting pod has its reason until no event has come
    for 5 s, and then while nothing happens.
    """
    occupy(bench, nodes, pods)
    bench.client.create(*k.pods("too-big", waiting, NODE_CPUS + 1))
    scheduler = bench.start_scheduler()
    bench.time_one_pod("warm-up", scheduler)

    def all_explained() -> bool:
        time.sleep(1)  # listing them is costly
        return all(pod["status"].get("conditions") for pod in bench.client.list("Pod", fields="spec.nodeName="))

    def events_have_stopped() -> bool:
        before = bench.count_events()
        time.sleep(_SETTLE_S)
        return bench.count_events() == before

    scheduler.wait_until(all_explained, "every waiting pod has its reason", 900)
    with _cpu_percent(bench, scheduler, "draining") as draining:
        scheduler.wait_until(events_have_stopped, "no more events come", 3600)
    with _cpu_percent(bench, scheduler, "idle") as idle:
        time.sleep(idle_s)

    submitted = {f"new-{index}": bench.submit(k.pod(f"new-{index}", "10m")) for index in paced(samples, _PODS_PER_S)}
    waits_ms = [1000 * wait_s for wait_s in waits_s(bench, scheduler, submitted)]
    percentiles = statistics.quantiles(waits_ms, n=100, method="inclusive")
    yield {"p50_ms": percentiles[49], "p99_ms": percentiles[98], **draining, **idle, **bench.memory_mib(scheduler)}


@contextlib.contextmanager
def _cpu_percent(bench: Bench, scheduler: Child, name: str) -> Iterator[k.Json]:
    """Figures that are filled in when the block ends: how long it took, and how much of a core was used."""
    figures, began, before = {}, time.monotonic(), bench.cpu_s(scheduler)
    yield figures
    figures[f"{name}_s"] = seconds = time.monotonic() - began
    for whose, used_s in bench.cpu_s(scheduler).items():
        figures[f"{name}_{whose.removesuffix('_s')}_percent"] = 100 * (used_s - before[whose]) / seconds


def failover(bench: Bench, nodes: int, pods: int) -> Iterator[k.Json]:
    """The longest that a new pod waits when the leader gets SIGKILL, SIGTERM or SIGSTOP, with default elections."""
    occupy(bench, nodes, pods)
    leader, figures = bench.start_scheduler(elect=True), {}
    bench.time_one_pod("warm-up", leader)
    for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP):
        standby = bench.start_scheduler(elect=True)
        time.sleep(_STANDBY_WARM_UP_S)
        figures[f"{ending.name.lower()}_s"] = _outage_s(bench, leader, standby, ending)
        leader.kill()
        leader = standby
    yield figures


def _outage_s(bench: Bench, leader: Child, standby: Child, ending: signal.Signals) -> float:
    """A leader that is told to stop may still bind a few, so pods keep coming until it has gone."""
    submitted = {}
    os.kill(leader.pid, ending)
    for index in paced(60 * _PODS_PER_S, _PODS_PER_S):
        has_gone = ending is signal.SIGSTOP or not leader.running
        name = f"{ending.name.lower()}-{index}"
        submitted[name] = bench.submit(k.pod(name, "10m"))
        if has_gone:
            break
    return max(waits_s(bench, standby, submitted))


def waits_s(bench: Bench, scheduler: Child, submitted: dict[str, float]) -> list[float]:
    scheduler.wait_until(lambda: all(name in bench.bound_at for name in submitted), "the new pods are bound", 300)
    return [bench.bound_at[name] - at for name, at in submitted.items()]
