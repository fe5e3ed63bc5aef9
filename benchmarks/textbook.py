"""Two textbook schedulers to compare waits with. Both go oldest first, and put each pod on the tightest node."""

import heapq
from collections import deque
from math import inf
from typing import NamedTuple

from benchmarks.workloads import GPUS_PER_NODE, TraceJob


class _Run(NamedTuple):
    end: float
    gpus: int
    nodes: list[int]


class _Cluster:
    def __init__(self, nodes: int) -> None:
        self.free = [GPUS_PER_NODE] * nodes
        self.runs: list[_Run] = []
        self.waits: list[tuple[TraceJob, float]] = []

    def end_runs(self, now: float) -> None:
        while self.runs and self.runs[0].end <= now:
            run = heapq.heappop(self.runs)
            _add(self.free, run.nodes, run.gpus)

    def start_some(self, waiting: list[TraceJob], now: float, reserves: bool) -> list[TraceJob]:
        """Returns the jobs that still wait."""
        shadow_time, extra = inf, [GPUS_PER_NODE] * len(self.free)
        left, too_large = [], set()
        for job in waiting:
            outlasts = now + job.run_s > shadow_time
            if (kind := (job.pods, job.gpus, outlasts)) in too_large:
                left.append(job)
            elif nodes := _tightest(job, list(map(min, self.free, extra)) if outlasts else self.free):
                _add(self.free, nodes, -job.gpus)
                _add(extra, nodes, -job.gpus if outlasts else 0)
                heapq.heappush(self.runs, _Run(now + job.run_s, job.gpus, nodes))
                self.waits.append((job, now - job.at))
            else:
                if reserves and not left:
                    shadow_time, extra = self._reserve(job)
                too_large.add(kind)
                left.append(job)
        return left

    def _reserve(self, job: TraceJob) -> tuple[float, list[int]]:
        """When the job will fit, and the GPUs of each node that are free now and that it will then leave over."""
        room, ending = self.free.copy(), deque(sorted(self.runs))
        while not (nodes := _tightest(job, room)):
            run = ending.popleft()
            _add(room, run.nodes, run.gpus)
        _add(room, nodes, -job.gpus)
        return run.end, list(map(min, room, self.free))


def waits(jobs: list[TraceJob], nodes: int, reserves: bool) -> list[tuple[TraceJob, float]]:
    """Greedy starts whatever fits. With `reserves` it is EASY backfill: nothing may delay the oldest job that waits."""
    cluster, coming, waiting = _Cluster(nodes), deque(jobs), []
    while coming or waiting:
        now = min(coming[0].at if coming else inf, cluster.runs[0].end if cluster.runs else inf)
        cluster.end_runs(now)
        while coming and coming[0].at <= now:
            waiting.append(coming.popleft())
        waiting = cluster.start_some(waiting, now, reserves)
    return cluster.waits


def _tightest(job: TraceJob, room: list[int]) -> list[int]:
    fitting = sorted((node for node, gpus in enumerate(room) if gpus >= job.gpus), key=room.__getitem__)
    return fitting[: job.pods] if len(fitting) >= job.pods else []


def _add(room: list[int], nodes: list[int], gpus: int) -> None:
    for node in nodes:
        room[node] += gpus
