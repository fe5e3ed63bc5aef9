"""Sums up a run: waits by queue and by size of job, utilisation and evictions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import isnan, nan
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pgsched.model.devices import CLASS_PREFIX
from pgsched.model.groups import Group
from pgsched.model.pods import Pod
from pgsched.model.resources import CPU, is_extended
from pgsched.simulator.log import Log
from pgsched.simulator.workload import Workload

_POINTS = 240
_DEVICE_CLASSES = (0, 1, 4, 8, 32)
_CORE_CLASSES = (1, 4, 16, 64, 256)


class Job(NamedTuple):
    """Pods that were submitted as one. It starts when its minimum of them has."""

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
        ended = [each for each in workload.setting if isinstance(each, Pod) and each.member]
        pods = [*(each.pod for each in submissions), *ended]
        key_of, members = _job_keys(workload, pods), defaultdict[str, list[int]](list)
        begun = {key_of(pod) for pod in pods if pod.node and not _is_placeholder(pod)}
        for index, each in enumerate(submissions):
            if not (each.pod.node or _is_placeholder(each.pod)):
                members[each.job or key_of(each.pod)].append(index)
        groups = {group.key: group for group in workload.groups}
        self.all = [self._job(indexes, groups.get(key)) for key, indexes in members.items() if key not in begun]
        self.uncounted_pods = sum(len(indexes) for key, indexes in members.items() if key in begun)
        """Those that had yet to start, of the jobs that had."""

    def _job(self, members: list[int], group: Group | None) -> Job:
        submissions = self.workload.submissions
        members.sort(key=lambda index: submissions[index].at)
        at, minimum = submissions[members[0]].at, max(group.min_member, 1) if group else 1
        # A group's own time is in whole seconds.
        if group and minimum > 1 and group.created_at < at - 2:
            at = group.created_at
        # Where pods declare their gang, the first starts only when there is room for all.
        pods = [submissions[index].pod for index in members]
        needed = pods if not group and any(pod.member and pod.member.gang for pod in pods) else pods[:minimum]
        size = sum(self.workload.requests(pod).get(name, 0) for pod in needed for name in self._measure) / self._unit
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
            by_queue[queues[job.members[0]] or "(no queue)"].append(number)
            by_size[job.size].append(number)
            if until is not None and unstarted[number]:
                seconds[number] = min(until, max(submissions[index].gives_up_at for index in job.members)) - job.at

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


def _job_keys(workload: Workload, pods: list[Pod]) -> Callable[[Pod], str]:
    """An app will not do: YuniKorn's may hold a whole namespace, and a Job that is made again has its old name."""
    gangs = {group.key for group in workload.groups} | {pod.app for pod in pods if pod.member and pod.member.gang}
    by_uid = {pod.key: pod for pod in pods}

    def key(pod: Pod) -> str:
        pod = by_uid.get(pod.controller, pod)  # Spark's executors belong to their driver's job.
        return pod.app if pod.app in gangs else pod.controller or pod.key

    return key


def _is_placeholder(pod: Pod) -> bool:
    return bool(pod.member and pod.member.synthetic)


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
