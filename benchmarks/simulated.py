"""Measurements in the simulator. They need no server, and all but time and memory are the same anywhere."""

import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from math import isnan, nan
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks import textbook
from benchmarks.workloads import NODE, PHILLY_START, jobs_csv, nodes_for, philly_jobs, trace_csv
from pgsched.model.estimates import Estimate, Outlook
from pgsched.simulator import scenarios
from pgsched.simulator.cluster import Cluster
from pgsched.simulator.results import Jobs
from pgsched.simulator.table import GPU, read_table
from pgsched.simulator.workload import Workload

_STEP_S = 60
_GANGS, _GANG_GPUS = "9-32 GPUs", range(9, 33)


def _workload(seed: int, nodes: int, **options) -> Workload:
    workload = read_table(io.StringIO("".join(jobs_csv(seed, nodes, **options))))
    workload.nodes = scenarios.nodes_of(f"count={nodes},{NODE}", 0)
    return workload


def waits(start: str, days: int, load: float) -> Iterator[dict]:
    """Waits on Microsoft's Philly trace, beside those under a greedy scheduler and under EASY backfill."""
    if not (jobs := philly_jobs(start, days)):
        raise SystemExit("error: the trace has no jobs then. It runs from September to December 2017")
    nodes, minutes = nodes_for(jobs, days, load), {}
    for case, reserves in {"greedy": False, "easy": True}.items():
        waited = textbook.waits(jobs, nodes, reserves)
        everyone = [seconds for _, seconds in waited]
        gangs = [seconds for job, seconds in waited if job.pods * job.gpus in _GANG_GPUS]
        minutes[case] = _minutes(fmean(everyone), fmean(gangs or [nan]), max(everyone))
    for case, declared in {"declared": True, "undeclared": False}.items():
        result = _simulate(list(trace_csv(jobs, declared)), nodes)[1]
        if result["waits"]["unstarted"]:
            raise SystemExit(f"error: some {case} jobs never started")
        gangs_s = result["by_size"].get(_GANGS, {}).get("mean", nan)
        minutes[case] = _minutes(result["waits"]["mean"], gangs_s, result["waits"]["longest"])
    for case, figures in minutes.items():
        yield {"case": case, "jobs": len(jobs), "nodes": nodes, **figures}


def _minutes(mean_s: float, gangs_mean_s: float, longest_s: float) -> dict[str, float]:
    return {"mean_min": mean_s / 60, "gangs_mean_min": gangs_mean_s / 60, "longest_min": longest_s / 60}


def estimates(**options) -> Iterator[dict]:
    """How often a job starts within the first range that it was given."""
    workload = _workload(**options)
    cluster, first = Cluster(workload, _STEP_S), dict[str, tuple[float, Estimate]]()
    seen: dict[str, Outlook] = {}

    def note() -> None:
        for path, outlook in cluster.model.all(Outlook).items():
            if seen.get(path) is not outlook:
                seen[path] = outlook
                for app, estimate in outlook.estimates.items():
                    if app not in first or first[app][1].latest is None:
                        first[app] = outlook.made_at, estimate

    jobs = Jobs(workload)
    waited = jobs.waits(cluster.run(note).starts)
    starts = {workload.submissions[job.members[0]].pod.app: job.at + s for job, s in zip(jobs.all, waited, strict=True)}
    rows = [
        (each.earliest - at, starts[app] - at, each.latest - at) for app, (at, each) in first.items() if each.latest
    ]
    earliest, real, latest = np.array([row for row in rows if not isnan(row[1])]).T
    # The clock moves in steps, so a start is only known to within one.
    early, late = real < earliest, real > latest + _STEP_S
    yield {
        "waited": len(first),
        "given_a_range": len(rows),
        "held_percent": 100 * float(np.mean(~early & ~late)),
        "early_percent": 100 * float(early.mean()),
        "late_percent": 100 * float(late.mean()),
        "median_earliest_s": float(np.median(earliest)),
        "median_real_s": float(np.median(real)),
        "median_latest_s": float(np.median(latest)),
    }


def week(nodes: int, **options) -> Iterator[dict]:
    """The time and memory that `pgsched simulate` takes, start-up included."""
    rows = list(jobs_csv(nodes=nodes, **options))
    yield {"pods": sum(int(row.split(",")[5]) for row in rows[1:]), **_simulate(rows, nodes)[0]}


def philly(days: int, nodes: int) -> Iterator[dict]:
    """The time that `pgsched simulate` takes on Microsoft's Philly trace, with declared run times and without."""
    for case, declared in {"declared": True, "undeclared": False}.items():
        rows = list(trace_csv(philly_jobs(PHILLY_START, days), declared))
        yield {"case": case, "jobs": len(rows) - 1, "target_s": 30, **_simulate(rows, nodes)[0]}


def _simulate(rows: list[str], nodes: int) -> tuple[dict, dict]:
    """Its main figures, and its whole result. `peak_mib` is that of the largest run so far."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "jobs.csv"
        file.write_text("".join(rows))
        command = [sys.executable, "-m", "pgsched", "simulate", file, f"--node=count={nodes},{NODE}", "-o", "json"]
        started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    used, [result] = resource.getrusage(resource.RUSAGE_CHILDREN), printed["results"]
    figures = {
        "wall_s": time.monotonic() - started,
        "cpu_s": used.ru_utime + used.ru_stime - before.ru_utime - before.ru_stime,
        "peak_mib": used.ru_maxrss / 1024,
        "step_s": printed["step_s"],
        "gpu_utilisation_percent": 100 * result["utilisation"][GPU],
        "mean_wait_s": result["waits"]["mean"],
        "unstarted": result["waits"]["unstarted"],
    }
    return figures, result
