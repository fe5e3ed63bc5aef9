"""Sums up a run: waits by queue and by size of job, utilisation and evictions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import isnan, nan
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pgsched.model.devices import CLASS_PREFIX
from pgsched.model.resources import CPU, is_extended
from pgsched.simulator.log import Log
from pgsched.simulator.workload import Workload

_POINTS = 240
_DEVICE_CLASSES = (0, 1, 4, 8, 32)
_CORE_CLASSES = (1, 4, 16, 64, 256)


class Job(NamedTuple):
    """A gang, which starts when enough of its members have, or any other pod."""

    members: list[int]
    minimum: int
    at: float
    size: int
    """Its class, from the smallest."""


class Waits(msgspec.Struct):
    """In seconds. The figures are None if no job has a wait."""

    jobs: int
    unstarted: int
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    longest: float | None = None


class ReplayError(msgspec.Struct):
    """How far simulated waits are from recorded ones, in seconds, for the jobs that started in both."""

    jobs: int
    mean: float
    p50: float
    p95: float


class Result(msgspec.Struct, omit_defaults=True):
    name: str
    waits: Waits
    by_queue: dict[str, Waits]
    by_size: dict[str, Waits]
    nodes: int | None = None
    """This and what follows are left out for what was recorded rather than simulated."""
    utilisation: dict[str, float] = {}
    evictions: int | None = None
    lost_s: float | None = None
    length_s: float | None = None
    error: ReplayError | None = None


class Curves(NamedTuple):
    """For the plots."""

    waits: list[float]
    """At each percentile from 0 to 100."""
    times: list[float] = []
    """From the start."""
    waiting: list[float] = []
    utilisation: dict[str, list[float]] = {}


class Jobs:
    """The jobs of a workload that had not started before it."""

    def __init__(self, workload: Workload) -> None:
        self.workload, submissions = workload, workload.submissions
        gpus = set(filter(_counts_gpus, {name for each in submissions for name in workload.requests(each.pod)}))
        self._measure, self._unit = (gpus, 1) if gpus else ({CPU}, 1000)
        self._bounds = _DEVICE_CLASSES if gpus else _CORE_CLASSES
        self.labels = _labels(self._bounds, "GPU" if gpus else "core")
        groups = {group.key: group for group in workload.groups}
        gangs: defaultdict[str, list[int]] = defaultdict(list)
        self.all: list[Job] = []
        for index, (at, pod, *_) in enumerate(submissions):
            if pod.app in groups and groups[pod.app].min_member > 1:
                gangs[pod.app].append(index)
            elif not pod.node:
                self.all.append(self._job([index], 1, at))
        for key, members in gangs.items():
            if not any(submissions[index].pod.node for index in members):
                first = min(submissions[index].at for index in members)
                # A group's own time is in whole seconds.
                at = groups[key].created_at if groups[key].created_at < first - 2 else first
                self.all.append(self._job(members, groups[key].min_member, at))

    def _job(self, members: list[int], minimum: int, at: float) -> Job:
        asked = (self.workload.requests(self.workload.submissions[index].pod) for index in members[:minimum])
        size = sum(requests.get(name, 0) for requests in asked for name in self._measure) / self._unit
        return Job(members, minimum, at, bisect_left(self._bounds, size))

    def waits(self, starts: Sequence[float]) -> list[float]:
        """NaN for a job that did not start."""
        found = []
        for job in self.all:
            begun = sorted(start for index in job.members if not isnan(start := starts[index]))
            found.append(max(begun[job.minimum - 1] - job.at, 0) if len(begun) >= job.minimum else nan)
        return found

    def recorded_starts(self) -> list[float]:
        until, submissions = self.workload.until or 0, self.workload.submissions
        return [
            each.recorded_start if each.recorded_start and each.recorded_start < until else nan for each in submissions
        ]

    def summary(self, name: str, waits: list[float], queues: Sequence[str]) -> tuple[Result, Curves]:
        """Where time ran out on a job, its wait so far counts, or starving it would look like an improvement."""
        until, submissions = self.workload.until, self.workload.submissions
        unstarted = np.isnan(seconds := np.array(waits, np.float64))
        by_queue, by_size = defaultdict(list), defaultdict(list)
        for number, job in enumerate(self.all):
            first = job.members[0]
            by_queue[queues[first] or "(no queue)"].append(number)
            by_size[job.size].append(number)
            if until is not None and unstarted[number]:
                seconds[number] = min(until, submissions[first].gives_up_at) - job.at

        def of(numbers: list[int] | slice) -> Waits:
            some, missed = seconds[numbers], int(unstarted[numbers].sum())
            known = some[~np.isnan(some)]
            figures = (known.mean(), *np.percentile(known, (50, 95, 100))) if len(known) else ()
            return Waits(len(some), missed, *(round(float(figure), 3) for figure in figures))

        result = Result(
            name,
            of(slice(None)),
            {queue: of(numbers) for queue, numbers in sorted(by_queue.items())},
            {self.labels[size]: of(numbers) for size, numbers in sorted(by_size.items())},
        )
        known = seconds[~np.isnan(seconds)]
        return result, Curves(np.percentile(known, range(101)).tolist() if len(known) else [])


def _counts_gpus(resource: str) -> bool:
    is_capacity = resource.endswith(("memory", "cores")) or f".{CLASS_PREFIX}" in resource
    return is_extended(resource) and "gpu" in resource.lower() and not is_capacity


def measure(name: str, jobs: Jobs, workload: Workload, log: Log) -> tuple[Result, Curves]:
    result, curves = jobs.summary(name, jobs.waits(log.starts), log.queues)
    start, end = workload.start, max(log.end, workload.start + 1)
    times = np.append(np.minimum(log.times, end), end)

    def integrals(values: Sequence[float], edges: Sequence[float]) -> Any:
        """Between each edge and the next."""
        return np.diff(np.interp(edges, times, np.append(0, np.cumsum(np.diff(times) * np.array(values)))))

    def utilisation(edges: Sequence[float]) -> dict[str, list[float]]:
        return {
            name: (integrals(log.used[name], edges) / integrals(log.offered[name], edges).clip(1e-9)).round(4).tolist()
            for name in log.resources
        }

    edges = np.linspace(start, end, _POINTS + 1).tolist()
    result.nodes, result.evictions, result.lost_s = len(workload.nodes), log.evictions, round(log.lost_s, 3)
    result.utilisation = {name: part for name, (part,) in utilisation([start, busy_until(workload) or end]).items()}
    result.length_s = round(log.end - start, 3)
    waiting = integrals(log.waiting, edges) * _POINTS / (end - start)
    middles = (np.array(edges[1:]) + edges[:-1]) / 2 - start
    return result, Curves(curves.waits, middles.tolist(), waiting.tolist(), utilisation(edges))


def busy_until(workload: Workload) -> float | None:
    """The end of the time over which utilisation is taken. After the last submission, any cluster only empties."""
    last = workload.until or max((each.at for each in workload.submissions), default=0)
    return last if last > workload.start else None


def replay_error(jobs: Jobs, log: Log) -> ReplayError | None:
    errors = np.abs(np.array(jobs.waits(log.starts)) - jobs.waits(jobs.recorded_starts()))
    errors = errors[~np.isnan(errors)]
    figures = (errors.mean(), *np.percentile(errors, (50, 95))) if len(errors) else ()
    return ReplayError(len(errors), *(round(float(figure), 3) for figure in figures)) if figures else None


def _labels(bounds: Sequence[int], noun: str) -> list[str]:
    labels = [f"up to {bounds[0]} {noun}" if bounds[0] else f"no {noun}"]
    for low, high in pairwise(bounds):
        labels.append(f"1 {noun}" if high == 1 else f"{low + 1}-{high} {noun}s")
    return [*labels, f"over {bounds[-1]} {noun}s"]
