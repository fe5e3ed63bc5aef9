"""Measurements in the simulator. They need no server, and all but time and memory are the same anywhere."""

import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from math import isnan
from pathlib import Path

import numpy as np

from benchmarks.workloads import NODE, jobs_csv, philly_csv
from pgsched.model.estimates import Estimate, Outlook
from pgsched.simulator import scenarios
from pgsched.simulator.cluster import Cluster
from pgsched.simulator.comparison import compare
from pgsched.simulator.results import Jobs
from pgsched.simulator.table import GPU, read_table
from pgsched.simulator.workload import Workload

_STEP_S = 60
_LARGE = "over 32 GPUs"


def _workload(seed: int, nodes: int, **options) -> Workload:
    workload = read_table(io.StringIO("".join(jobs_csv(seed, nodes, **options))))
    workload.nodes = scenarios.nodes_of(f"count={nodes},{NODE}", 0)
    return workload


def reservations(**options) -> Iterator[dict]:
    """The waits of the largest gangs, and what it costs the others, with reservations and without."""
    workload = _workload(**options)
    variants = {"with": workload, "without": scenarios.without(workload, "reserve")}
    for name, variant in variants.items():
        [result] = compare(workload, {name: variant}, _STEP_S, lambda *_: None).results
        yield {
            "case": name,
            "large_gangs": result.by_size[_LARGE].jobs,
            "gpu_utilisation_percent": 100 * result.utilisation[GPU],
            **{f"p95_wait_min, {size}": waits.p95 / 60 for size, waits in result.by_size.items()},
        }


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
    waits = jobs.waits(cluster.run(note).starts)
    starts = {workload.submissions[job.members[0]].pod.app: job.at + s for job, s in zip(jobs.all, waits, strict=True)}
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
    yield {"pods": sum(int(row.split(",")[5]) for row in rows[1:]), **_simulate(rows, nodes)}


def philly(days: int, nodes: int) -> Iterator[dict]:
    """The time that `pgsched simulate` takes on Microsoft's Philly trace, with declared run times and without."""
    for case, declared in {"declared": True, "undeclared": False}.items():
        rows = list(philly_csv(days, declared))
        yield {"case": case, "jobs": len(rows) - 1, "target_s": 30, **_simulate(rows, nodes)}


def _simulate(rows: list[str], nodes: int) -> dict:
    """`peak_mib` is that of the largest run so far."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "jobs.csv"
        file.write_text("".join(rows))
        command = [sys.executable, "-m", "pgsched", "simulate", file, f"--node=count={nodes},{NODE}", "-o", "json"]
        started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    used, [result] = resource.getrusage(resource.RUSAGE_CHILDREN), printed["results"]
    return {
        "wall_s": time.monotonic() - started,
        "cpu_s": used.ru_utime + used.ru_stime - before.ru_utime - before.ru_stime,
        "peak_mib": used.ru_maxrss / 1024,
        "step_s": printed["step_s"],
        "gpu_utilisation_percent": 100 * result["utilisation"][GPU],
        "mean_wait_s": result["waits"]["mean"],
        "unstarted": result["waits"]["unstarted"],
    }
