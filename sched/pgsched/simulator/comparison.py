"""Runs each variant of a workload, and lays the results side by side."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from pgsched.explain.words import count, span
from pgsched.integrations.wording import sentence
from pgsched.model.config import Config, PluginConfig
from pgsched.model.waits import Wait
from pgsched.simulator.cluster import Cluster
from pgsched.simulator.log import Log
from pgsched.simulator.results import Curves, Jobs, Result, Waits, busy_until, measure, replay_error
from pgsched.simulator.workload import Workload

_STEPS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)
_FEWEST_STEPS = 30_000

Progress = Callable[[str, float], None]
"""Given a variant's name, and the part of it that is done."""


@dataclass
class Comparison:
    step_s: float
    notes: list[str]
    results: list[Result] = field(default_factory=list)
    curves: list[Curves] = field(default_factory=list)

    def sections(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Each has a title, and rows of a label and one cell for each result."""

        def row(label: str, cell: Callable[[Result], str | None]) -> list[str]:
            return [label, *(cell(result) or "-" for result in self.results)]

        def waits(groups: Callable[[Result], dict[str, Waits]]) -> list[list[str]]:
            names = dict.fromkeys(name for result in self.results for name in groups(result))
            return [[name, *(_waits(groups(result).get(name)) for result in self.results)] for name in names]

        resources = dict.fromkeys(name for result in self.results for name in result.utilisation)
        yield "Cluster", [
            row("Nodes", lambda result: _shown(result.nodes, "{:,}".format)),
            *(
                [f"Utilisation of {name}", *(_shown(r.utilisation.get(name), "{:.1%}".format) for r in self.results)]
                for name in resources
            ),
            row("Evictions", lambda result: _shown(result.evictions, "{:,}".format)),
            row("Run time lost to them", lambda result: _shown(result.lost_s, span)),
            row("Time simulated", lambda result: _shown(result.length_s, span)),
        ]  # fmt: skip
        yield "Jobs", [
            row("Submitted", lambda result: f"{result.waits.jobs:,}"),
            row("Not started", lambda result: f"{result.waits.unstarted:,}"),
            row("Mean wait", lambda result: _shown(result.waits.mean, span)),
            row("Median wait", lambda result: _shown(result.waits.p50, span)),
            row("95th percentile", lambda result: _shown(result.waits.p95, span)),
            row("Longest wait", lambda result: _shown(result.waits.longest, span)),
        ]  # fmt: skip
        yield "Waits by queue: median / 95th percentile (jobs)", waits(lambda result: result.by_queue)
        yield "Waits by job size: median / 95th percentile (jobs)", waits(lambda result: result.by_size)


def usual_step_s(workload: Workload) -> float:
    """A cycle for every event of a long workload would cost far more than it adds."""
    ends = (each.at + each.run_s for each in workload.submissions if each.run_s < inf)
    length_s = (busy_until(workload) or max(ends, default=0)) - workload.start
    return max((step for step in _STEPS_S if step * _FEWEST_STEPS <= length_s), default=_STEPS_S[0])


def compare(base: Workload, variants: dict[str, Workload], step_s: float | None, progress: Progress) -> Comparison:
    step_s = usual_step_s(base) if step_s is None else step_s
    comparison, jobs = Comparison(step_s, list(base.notes)), Jobs(base)
    for name, workload in variants.items():
        log = _run(name, workload, step_s, progress)
        result, curves = measure(name, jobs, workload, log)
        if workload is base and base.recorded:
            recorded, its_curves = jobs.summary("recorded", jobs.waits(jobs.recorded_starts()), log.queues)
            comparison.results.append(recorded)
            comparison.curves.append(its_curves)
            if error := replay_error(jobs, log):
                result.error = error
                comparison.notes.append(
                    f"Replayed waits differ from recorded ones by {span(error.mean)} on average and by at most "
                    f"{span(error.p95)} for 95% of the {count(error.jobs, 'job')} that started in both."
                )
        comparison.results.append(result)
        comparison.curves.append(curves)
        if log.obstacles:
            comparison.notes.append(f"{name}: {_obstacle(log)}")
    if jobs.uncounted_pods:
        pods = count(jobs.uncounted_pods, "pod")
        comparison.notes.append(f"Jobs that had already started count in no wait, though {pods} of theirs had not.")
    if base.until is None and (last := busy_until(base)):
        comparison.notes.append(f"Utilisation is taken up to the last submission, {span(last - base.start)} in.")
    if step_s >= 1:
        comparison.notes.append(f"The clock moved in steps of {span(step_s)}, which can add that much to a wait.")
    return comparison


def _run(name: str, workload: Workload, step_s: float, progress: Progress) -> Log:
    cluster = Cluster(workload.reconfigured(_without_estimates), step_s)
    # The collector would otherwise walk the whole workload again and again.
    gc.freeze()
    try:
        return cluster.run(lambda: progress(name, cluster.done))
    finally:
        gc.unfreeze()


def _obstacle(log: Log) -> str:
    """The commonest reason for which pods never started."""
    alike = defaultdict(list)
    for each in log.obstacles.values():
        alike[each if isinstance(each, str) else _kind(each)].append(each)
    commonest = max(alike.values(), key=len)
    why = commonest[0] if isinstance(commonest[0], str) else sentence(commonest[0])
    share = "" if len(alike) == 1 else f", {len(commonest):,} of them for this reason"
    return f"{count(len(log.obstacles), 'pod')} never started{share}: {why}"


def _kind(wait: Wait) -> object:
    """Pods and gangs that the nodes turn away for the same causes are alike, whatever their names."""
    return tuple((cause.code, cause.subject) for cause in wait.causes) or wait.gist


def _without_estimates(config: Config) -> Config:
    """Nobody is there to read them, and they decide nothing."""
    tiers = [tuple(each for each in tier if each.name != "estimates") for tier in config.tiers]
    return replace(config, tiers=(*tiers, (PluginConfig("estimates", {"enable": False}),)))


def _shown(figure: float | None, written: Callable[[float], str]) -> str:
    return "-" if figure is None else written(figure)


def _waits(waits: Waits | None) -> str:
    if waits is None:
        return "-"
    jobs = f"{waits.jobs:,}, {waits.unstarted:,} not started" if waits.unstarted else f"{waits.jobs:,}"
    return f"{_shown(waits.p50, span)} / {_shown(waits.p95, span)} ({jobs})"
