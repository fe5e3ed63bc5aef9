"""Lays out the report's plots. The template draws them."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from pgsched.explain.words import span
from pgsched.simulator.comparison import Comparison
from pgsched.simulator.results import Waits

WIDTH, HEIGHT = 440, 200
_TIME_TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800)
_MOST_TICKS = 6
_MOST_GROUPS = 8


class Axis(NamedTuple):
    top: float
    ticks: list[tuple[float, str]]
    """Each one's part of the axis, and its label."""


class Line(NamedTuple):
    series: int
    points: str


class Bar(NamedTuple):
    series: int
    x: float
    width: float
    height: float
    label: str


class Plot(NamedTuple):
    title: str
    across: Axis
    up: Axis
    lines: list[Line] = []
    bars: list[Bar] = []


def plots(comparison: Comparison) -> list[Plot]:
    curves, results = comparison.curves, comparison.results
    times = _time_axis(max((each.times[-1] for each in curves if each.times), default=1))
    found = [
        _bars("95th-percentile wait by job size", [each.by_size for each in results]),
        _bars("95th-percentile wait by queue", [each.by_queue for each in results]),
        _lines(
            "Wait by percentile of jobs",
            _axis(100, 25, "{:g}".format),
            _time_axis(max((each.waits[-1] for each in curves if each.waits), default=1)),
            [(range(len(each.waits)), each.waits) for each in curves],
        ),
    ]
    most = max((value for each in curves for value in each.waiting), default=1)
    waiting = _axis(most, _round_step(most), "{:,.0f}".format)
    found.append(_lines("Pods waiting", times, waiting, [(each.times, each.waiting) for each in curves]))
    for name in dict.fromkeys(name for each in curves for name in each.utilisation):
        series = [(each.times, each.utilisation.get(name, [])) for each in curves]
        found.append(_lines(f"Utilisation of {name}", times, _axis(1, 0.25, "{:.0%}".format), series))
    return found


def _axis(most: float, step: float, label: Callable[[float], str]) -> Axis:
    steps = max(ceil(most / step), 1)
    return Axis(steps * step, [(number / steps, label(number * step)) for number in range(steps + 1)])


def _round_step(most: float) -> float:
    unit: float = 10 ** max(floor(log10(max(most, 1) / _MOST_TICKS)), 0)
    return next(unit * times for times in (1, 2, 5, 10) if most <= unit * times * _MOST_TICKS)


def _time_axis(most_s: float) -> Axis:
    step = next((step for step in _TIME_TICKS_S if most_s <= step * _MOST_TICKS), 0)
    return _axis(most_s, step or _round_step(most_s / 86400) * 86400, span)


def _lines(title: str, across: Axis, up: Axis, series: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Plot:
    def points(xs: Sequence[float], ys: Sequence[float]) -> str:
        pairs = zip(xs, ys, strict=True)
        return " ".join(f"{x / across.top * WIDTH:.1f},{(1 - min(y / up.top, 1)) * HEIGHT:.1f}" for x, y in pairs)

    return Plot(title, across, up, [Line(number, points(*each)) for number, each in enumerate(series) if each[1]])


def _bars(title: str, series: list[dict[str, Waits]]) -> Plot:
    worst: dict[str, float] = {}
    for groups in series:
        worst |= {name: max(worst.get(name, 0), waits.p95 or 0) for name, waits in groups.items()}
    longest = sorted(worst, key=lambda name: -worst[name])[:_MOST_GROUPS]
    names, up = [name for name in worst if name in longest], _time_axis(max(worst.values(), default=1))
    slot = WIDTH / max(len(names), 1)
    width = min(0.8 * slot / len(series), 40)
    bars = [
        Bar(number, (at + 0.5) * slot + (number - len(series) / 2) * width, width, p95 / up.top * HEIGHT, span(p95))
        for at, name in enumerate(names)
        for number, groups in enumerate(series)
        if name in groups and (p95 := groups[name].p95) is not None
    ]
    letters = int(slot // 5.5)
    labels = [((at + 0.5) / len(names), name.removeprefix("root.")[-letters:]) for at, name in enumerate(names)]
    return Plot(
        title if len(names) == len(worst) else f"{title}: the {len(names)} longest", Axis(1, labels), up, [], bars
    )
