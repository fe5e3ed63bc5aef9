"""GPU jobs of mixed sizes, seeded or from a trace, as the CSV that `pgsched simulate` reads."""

import csv
import gzip
import math
import random
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

NODE = "cpu=64,memory=512Gi,gpu=8"
GPUS_PER_NODE = 8
# Each sort of job: its name, its part of all jobs, pods, GPUs for each, and its median run time relative to the others.
SORTS = [
    ("notebook", 0.4, 1, 1, 0.8),
    ("finetune", 0.3, 1, 2, 1.0),
    ("sweep", 0.25, 2, 2, 1.0),
    ("train", 0.04, 1, 8, 1.0),
    ("pair", 0.01, 2, 8, 1.0),
    ("large", 0.001, None, 8, 1.0),
]
SPREAD = 0.8
"""The sigma of the run times, which are log-normal."""
_LONGEST = 8
"""Times the median."""
_DAY_S = 86400
_PHILLY = Path(__file__).parent / "philly-2017" / "philly.csv.gz"
PHILLY_START, _PHILLY_LONGEST_S = "2017-11-20", 3 * _DAY_S


class TraceJob(NamedTuple):
    at: float
    run_s: float
    pods: int
    gpus: int
    """For each pod."""


def jobs_csv(
    seed: int, nodes: int, hours: float, load: float, median_s: float, declaring: float, queues: int, gang_pods: int
) -> Iterator[str]:
    """Poisson arrivals that ask for `load` of the GPUs. A declared run time is one to two times the true one."""
    draw = random.Random(seed)
    weights, jobs = [sort[1] for sort in SORTS], []
    unasked_gpu_s = load * nodes * GPUS_PER_NODE * hours * 3600
    while unasked_gpu_s > 0:
        name, _, pods, gpus, scale = draw.choices(SORTS, weights)[0]
        pods = pods or gang_pods
        seconds = math.ceil(median_s * scale * min(draw.lognormvariate(0, SPREAD), _LONGEST))
        declared, queue = math.ceil(seconds * draw.uniform(1, 2)), f"team-{draw.randrange(queues)}"
        shown = declared if draw.random() < declaring else ""
        rest = f"{name},{queue},{seconds},{shown},{pods},{gpus},{6 * gpus},{48 * gpus}Gi"
        jobs.append((round(draw.uniform(0, hours * 3600)), rest))
        unasked_gpu_s -= seconds * pods * gpus
    yield "submit,name,queue,duration,declared,pods,gpu,cpu,memory\n"
    yield from (f"{at},{rest}\n" for at, rest in sorted(jobs))


def philly_jobs(start: str, days: int) -> list[TraceJob]:
    """In order of submission. A job of more than a node's GPUs is a gang of whole nodes."""
    first, jobs = datetime.fromisoformat(start), []
    with gzip.open(_PHILLY, "rt") as file:
        for row in csv.DictReader(file):
            at, gpus = (datetime.fromisoformat(row["timestamp"]) - first).total_seconds(), int(row["num_gpus"])
            if 0 <= at < days * _DAY_S:
                run_s = min(float(row["duration"]), _PHILLY_LONGEST_S)
                jobs.append(TraceJob(at, run_s, math.ceil(gpus / GPUS_PER_NODE), min(gpus, GPUS_PER_NODE)))
    return sorted(jobs)


def nodes_for(jobs: list[TraceJob], days: int, load: float) -> int:
    """The fewest of whose GPU time the jobs ask for at most `load`, and which can hold each job."""
    gpus = sum(job.run_s * job.pods * job.gpus for job in jobs) / (days * _DAY_S)
    return max(math.ceil(gpus / load / GPUS_PER_NODE), *(job.pods for job in jobs))


def trace_csv(jobs: list[TraceJob], declared: bool) -> Iterator[str]:
    """A declared run time is the true one."""
    yield "submit,name,duration,declared,pods,gpu,cpu,memory\n"
    for number, (at, run_s, pods, gpus) in enumerate(jobs):
        yield f"{at},j{number},{run_s},{run_s if declared else ''},{pods},{gpus},{gpus},1Gi\n"
