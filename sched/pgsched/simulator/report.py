"""The comparison as one HTML page that needs no other file."""

from collections.abc import Iterable, Iterator, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pgsched import charts
from pgsched.explain.words import span
from pgsched.simulator.comparison import Comparison
from pgsched.simulator.results import Waits

_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#7f7f7f"
_MOST_GROUPS = 8

Plot = tuple[str, Markup]
"""Its title, and its picture."""


def page(comparison: Comparison, source: str) -> str:
    loader = PackageLoader("pgsched.simulator", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("report.html").render(
        comparison=comparison, source=source, plots=_plots(comparison), colours=_COLOURS
    )


def _plots(comparison: Comparison) -> Iterator[Plot]:
    curves, results = comparison.curves, comparison.results
    yield _waits("95th-percentile wait by job size", [(each.name, each.by_size) for each in results])
    yield _waits("95th-percentile wait by queue", [(each.name, each.by_queue) for each in results])
    yield _lines(
        "Wait by percentile of jobs",
        charts.axis(100, "{:g}".format, step=25),
        charts.time_axis(max((each.waits[-1] for each in curves if each.waits), default=1), span),
        [(range(len(each.waits)), each.waits) for each in curves],
    )
    times = charts.time_axis(max((each.times[-1] for each in curves if each.times), default=1), span)
    waiting = charts.axis(max((value for each in curves for value in each.waiting), default=1), "{:,.0f}".format)
    yield _lines("Pods waiting", times, waiting, [(each.times, each.waiting) for each in curves])
    for name in dict.fromkeys(name for each in curves for name in each.utilisation):
        series = [(each.times, each.utilisation.get(name, [])) for each in curves]
        yield _lines(f"Utilisation of {name}", times, charts.axis(1, "{:.0%}".format, step=0.25), series)


def _lines(
    title: str, across: charts.Axis, up: charts.Axis, series: Iterable[tuple[Sequence[float], Sequence[float]]]
) -> Plot:
    lines = [charts.Line(number % len(_COLOURS), xs, ys) for number, (xs, ys) in enumerate(series)]
    return title, charts.lines(title, across, up, lines)


def _waits(title: str, variants: list[tuple[str, dict[str, Waits]]]) -> Plot:
    def column(number: int, group: str) -> charts.Column | None:
        variant, groups = variants[number]
        p95 = groups[group].p95 if group in groups else None
        return None if p95 is None else charts.Column(number % len(_COLOURS), p95, f"{variant}: {span(p95)}")

    worst: dict[str, float] = {}
    for _, groups in variants:
        worst |= {name: max(worst.get(name, 0), waits.p95 or 0) for name, waits in groups.items()}
    longest = sorted(worst, key=lambda name: -worst[name])[:_MOST_GROUPS]
    if len(longest) < len(worst):
        title = f"{title}: the {len(longest)} longest"
    shown = [
        (name.removeprefix("root."), [column(number, name) for number in range(len(variants))])
        for name in worst
        if name in longest
    ]
    return title, charts.columns(title, charts.time_axis(max(worst.values(), default=1), span), shown)
