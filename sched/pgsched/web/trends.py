"""What the dashboard's charts show: which queues, over which time, in which colours."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from pgsched import charts
from pgsched.explain.words import is_bytes, moment, rough
from pgsched.model.resources import CPU
from pgsched.store.reads.usage import Series

RANGES = {
    "15m": (timedelta(seconds=10), 90),
    "1h": (timedelta(seconds=40), 90),
    "6h": (timedelta(minutes=4), 90),
    "24h": (timedelta(minutes=15), 96),
    "7d": (timedelta(hours=2), 84),
}
"""The length of a step, and how many there are."""
COLOURS = 6


class Window(NamedTuple):
    since: datetime
    until: datetime
    steps: int

    @classmethod
    def ending(cls, now: datetime, name: str) -> "Window":
        """Its steps keep their places from one refresh to the next."""
        step, steps = RANGES[name]
        until = datetime.fromtimestamp((now.timestamp() // step.total_seconds() + 1) * step.total_seconds(), UTC)
        return cls(until - step * steps, until, steps)

    def at(self, part: float) -> datetime:
        return self.since + (self.until - self.since) * part


class Trend(NamedTuple):
    bands: list[charts.Band]
    up: charts.Axis
    times: list[str]
    tips: list[str]
    """One for each step."""
    limit: int | None

    def svg(self, title: str) -> Markup:
        return charts.stacked(title, self.up, self.bands, self.tips, self.limit)


def range_for(age: timedelta) -> str:
    """The shortest that covers a database of this age, up to a day."""
    return next((name for name, (step, steps) in RANGES.items() if step * steps >= min(age, timedelta(1))), "24h")


def palette(*shown: Series) -> dict[str, int]:
    """A colour for each of the queues that weigh most in any chart, the same in all of them."""
    weights: dict[str, float] = {}
    for series in shown:
        whole = sum(map(sum, series.values()))
        for name, values in series.items():
            if any(values):
                weights[name] = weights.get(name, 0) + sum(values) / whole
    heaviest = sorted(weights, key=lambda name: -weights[name])[:COLOURS]
    return {name: colour for colour, name in enumerate(sorted(heaviest))}


def trend(series: Series, colours: dict[str, int], window: Window, resource: str, limit: int = 0) -> Trend | None:
    """None if there is nothing to draw. Queues without a colour are drawn as one."""
    bands = [
        charts.Band(_short(name), colour, series[name]) for name, colour in colours.items() if any(series.get(name, ()))
    ]
    if rest := [values for name, values in series.items() if name not in colours and any(values)]:
        bands.append(charts.Band("others", COLOURS, [sum(column) for column in zip(*rest, strict=True)]))
    if not bands:
        return None
    peak = max(map(sum, zip(*(band.values for band in bands), strict=True)))
    # A limit far above the data would flatten it.
    shown_limit = limit if 0 < limit <= 4 * peak else None
    least_step = 250 if resource == CPU else 1
    up = charts.grid_axis(max(peak, shown_limit or 0), partial(rough, resource), least_step, is_bytes(resource))
    tips = [
        "\n".join(
            [moment(window.at(step / window.steps))]
            + [f"{name}: {rough(resource, values[step])}" for name, _, values in bands[::-1] if values[step] >= 0.005]
        )
        for step in range(window.steps)
    ]
    clock = "%a %H:%M" if window.until - window.since >= timedelta(1) else "%H:%M"
    times = [*(window.at(part / 4).astimezone().strftime(clock) for part in range(4)), "now"]
    return Trend(bands, up, times, tips, shown_limit)


def _short(queue: str) -> str:
    return queue.removeprefix("root.") or "no queue"
