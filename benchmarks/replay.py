"""Records a run on a real control plane, replays it with `pgsched simulate`, and prints the error in the waits."""

import argparse
import json
import random
import subprocess
import sys
import time

from benchmarks.harness import PGSCHED, fresh_bench, report
from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.kubelet import Kubelet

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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--seconds", type=float, default=200, help="for how long jobs come")
    parser.add_argument("--load", type=float, default=1.0, help="the part of the GPUs that they ask for")
    options = parser.parse_args()
    jobs = _jobs(options.seed, options.seconds, options.load)
    with fresh_bench(PGSCHED) as bench, Kubelet(bench.client):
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
        scheduler.wait_until(lambda: len(bench.bound_at) == pods, "all pods are bound", 3 * options.seconds)
        time.sleep(2)
        command = [sys.executable, "-m", "pgsched", "simulate", "--since=1d", "-o", "json"]
        printed = subprocess.check_output([*command, "--database-url", bench.sandbox.postgres.url()])
    recorded, replayed = json.loads(printed)["results"]
    report(recorded_s=recorded["waits"], replayed_s=replayed["waits"], error_s=replayed["error"])


if __name__ == "__main__":
    main()
