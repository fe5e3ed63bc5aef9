"""How well the simulator repeats a real run."""

import json
import random
import subprocess
import time
from collections.abc import Iterator

from benchmarks.harness import Bench
from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.kubelet import Kubelet
from pgsched.sandbox.replica import PGSCHED, environment

_NODES, _GPUS = 4, 8
# Pods, GPUs for each, and how common such a job is.
_SORTS = [(1, 1, 10), (1, 2, 5), (4, 1, 3), (1, 8, 1), (2, 8, 1)]
_TEAMS = ("red", "blue")


def _jobs(seed: int, seconds: float, load: float) -> list[tuple[float, list[k.Json]]]:
    draw, jobs = random.Random(seed), []
    unasked = load * _NODES * _GPUS * seconds
    while unasked > 0:
        pods, gpus, _ = draw.choices(_SORTS, [sort[2] for sort in _SORTS])[0]
        name, team, run_s = f"job-{len(jobs)}", draw.choice(_TEAMS), draw.randint(10, 60)
        members = k.pods(name, pods, gpus=gpus, group=name, run_s=run_s)
        jobs.append((draw.uniform(0, seconds), [k.pod_group(name, pods, team), *members]))
        unasked -= pods * gpus * run_s
    return sorted(jobs, key=lambda job: job[0])


def replay(bench: Bench, seed: int, seconds: float, load: float) -> Iterator[k.Json]:
    """Record a run of GPU jobs, replay it with `pgsched simulate`, and compare each job's wait."""
    jobs = _jobs(seed, seconds, load)
    with Kubelet(bench.client):
        volcano.install_crds(bench.client)
        bench.client.create(*(k.node(f"node-{i}", 64, gpus=_GPUS) for i in range(_NODES)), *map(k.queue, _TEAMS))
        scheduler = bench.start_scheduler()
        bench.time_one_pod("first", scheduler)
        started = time.monotonic()
        for at, objects in jobs:
            time.sleep(max(0, started + at - time.monotonic()))
            for each in objects:
                bench.client.create(each)
        pods = 1 + sum(len(objects) - 1 for _, objects in jobs)
        scheduler.wait_until(lambda: len(bench.bound_at) == pods, "all pods are bound", 300 + 3 * seconds)
        time.sleep(2)
        command = [*PGSCHED, "simulate", "--since=1d", "-o", "json"]
        printed = subprocess.check_output(command, env=environment(bench.sandbox.postgres.url()))
    recorded, replayed = json.loads(printed)["results"]
    parts = {"recorded": recorded["waits"], "replayed": replayed["waits"], "error": replayed["error"]}
    yield {f"{part}_{name}": figure for part, figures in parts.items() for name, figure in figures.items()}
