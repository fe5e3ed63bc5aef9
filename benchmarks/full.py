"""A cluster whose GPUs are all taken, with a queue of gangs behind it."""

import random
import statistics
import time
from collections.abc import Iterator

from benchmarks import meter
from benchmarks.harness import KUBE_SCHEDULER, PGSCHED, Bench, fresh_bench, paced
from benchmarks.response import latency, waits_s
from pgsched.sandbox import objects as k
from pgsched.sandbox.process import Child
from pgsched.sandbox.volcano import install_crds

_NODE_GPUS = 8
_ENDS_PER_S, _SMALL_PODS_PER_END = 2, 2
_SHAPES = {(1, 1): 3, (1, 2): 3, (1, 4): 3, (1, 8): 3, (2, 4): 4, (2, 8): 4, (4, 4): 2, (4, 8): 2, (8, 4): 2, (8, 8): 2}
"""How common each is, by a gang's pods and each pod's GPUs."""
_PRIORITIES = {"normal": 100, "spare": 10}
_QUIET_S, _QUIET_USE, _LONGEST_SETTLING_S = 3, 0.1, 600


def full(nodes: int, shallow: int, deep: int, queues: int, ends: int, calm_nodes: int) -> Iterator[k.Json]:
    """What a job's end costs on a full cluster, and how long a small pod waits there, beside kube-scheduler.

    Each contender gets a fresh control plane for each depth of the queue. One more measures `latency`.
    """
    if not 0 < ends <= nodes:
        raise SystemExit("error: one job runs on each node, so --ends must be from 1 to --nodes")
    found = {}
    for depth, waiting in {"shallow": shallow, "deep": deep}.items():
        for contender in (PGSCHED, KUBE_SCHEDULER):
            with fresh_bench(contender) as bench:
                _fill(bench, nodes, waiting, queues)
                figures = found[contender, depth] = _measure(bench, ends)
            yield {"case": f"{contender} {depth}", "waiting": waiting, **figures}
    with fresh_bench(PGSCHED) as bench:
        [calm] = latency(bench, calm_nodes, 5 * calm_nodes, 0, ends * _SMALL_PODS_PER_END, idle_s=1)
    ours = found[PGSCHED, "deep"]
    yield {
        "case": "targets",
        "cpu_ms_per_end": ours["cpu_ms_per_end"],
        "target_by_kube_scheduler_ms": found[KUBE_SCHEDULER, "shallow"]["cpu_ms_per_end"] / 10,
        "target_by_shallow_ms": 1.5 * found[PGSCHED, "shallow"]["cpu_ms_per_end"],
        "p99_ms": ours["p99_ms"],
        "target_p99_ms": 5 * calm["p99_ms"],
    }


def _fill(bench: Bench, nodes: int, waiting: int, queues: int) -> None:
    draw, share = random.Random(101), {k.GPU: str(nodes * _NODE_GPUS // queues)}

    def gang(name: str, size: int, gpus: int, queue: int, priority: str, **spec: object) -> list[k.Json]:
        memory = f"{gpus * draw.choice((32, 48, 64))}Gi"
        pods = k.pods(name, size, 8 * gpus, memory, gpus, group=name, priorityClassName=priority, **spec)
        return [k.pod_group(name, size, f"team-{queue}", priorityClassName=priority), *pods]

    objects = [k.priority_class(name, value) for name, value in _PRIORITIES.items()]
    objects += [k.queue(f"team-{i}", deserved=share) for i in range(queues)]
    for i in range(nodes):
        objects.append(k.node(f"node-{i}", 96, "768Gi", _NODE_GPUS))
        objects += gang(f"running-{i}", 1, _NODE_GPUS, i % queues, "normal", nodeName=f"node-{i}")
    while waiting:
        [(size, gpus)] = draw.choices(list(_SHAPES), list(_SHAPES.values()))
        size = min(size, waiting)
        objects += gang(f"waiting-{waiting}", size, gpus, draw.randrange(queues), draw.choice(list(_PRIORITIES)))
        waiting -= size
    install_crds(bench.client)
    bench.client.create(*objects)


def _measure(bench: Bench, ends: int) -> k.Json:
    scheduler = bench.start_scheduler()
    bench.time_one_pod("warm-up", scheduler)
    settled = _settle(scheduler)
    before, submitted = bench.cpu_s(scheduler), {}
    for index in paced(ends * _SMALL_PODS_PER_END, _ENDS_PER_S * _SMALL_PODS_PER_END):
        submitted[f"small-{index}"] = bench.submit(k.pod(f"small-{index}", "10m"))
        if index % _SMALL_PODS_PER_END == 0:
            bench.client.delete("Pod", f"running-{index // _SMALL_PODS_PER_END}-0")
    waits_ms = [1000 * wait_s for wait_s in waits_s(bench, scheduler, submitted)]
    time.sleep(1 / _ENDS_PER_S)  # The last end gets as long as the others.
    used = {whose: used_s - before[whose] for whose, used_s in bench.cpu_s(scheduler).items()}
    percentiles = statistics.quantiles(waits_ms, n=100, method="inclusive")
    return {
        **{f"{whose.removesuffix('_s')}_ms_per_end": 1000 * used_s / ends for whose, used_s in used.items()},
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        "started": sum(name.startswith("waiting-") for name in list(bench.bound_at)),
        "settled": settled,
        "first_pass_cpu_s": before["cpu_s"],
        **bench.memory_mib(scheduler),
    }


def _settle(scheduler: Child) -> bool:
    """Wait for the end of its first pass over the queue, which is no part of what a job's end costs."""
    deadline = time.monotonic() + _LONGEST_SETTLING_S
    while time.monotonic() < deadline:
        before_s = meter.cpu_s(scheduler.pid)
        time.sleep(_QUIET_S)
        if meter.cpu_s(scheduler.pid) - before_s < _QUIET_S * _QUIET_USE:
            return True
    return False
