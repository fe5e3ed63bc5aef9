"""What the dashboard's charts show: which queues, over which time, in which colours."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from pgsched import charts
from pgsched.explain.words import moment, rough, span
from pgsched.model.resources import CPU, is_bytes
from pgsched.store.reads.peaks import Peaks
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
_EPOCH = datetime.fromtimestamp(0, UTC)


class Window(NamedTuple):
    """Its last step is still under way."""

    since: datetime
    step: timedelta
    steps: int
    now: datetime

    @classmethod
    def ending(cls, now: datetime, name: str) -> "Window":
        """Its steps keep their places from one refresh to the next."""
        step, steps = RANGES[name]
        until = now + (_EPOCH - now) % step
        return cls(until - step * steps, step, steps, now)

    def at(self, steps: float) -> datetime:
        return min(self.since + self.step * steps, self.now)

    def means(self, read: Callable[[datetime, datetime, int], Series]) -> Series:
        """The last is over the time that has passed."""
        whole = self.steps - 1
        past, present = read(self.since, self.at(whole), whole), read(self.at(whole), self.now, 1)
        return {queue: past.get(queue, [0.0] * whole) + present.get(queue, [0.0]) for queue in past | present}

    def peaks(self, read: Callable[[datetime, datetime, int], Peaks]) -> Peaks:
        return read(self.since, self.since + self.step * self.steps, self.steps)


class Trend(NamedTuple):
    bands: list[charts.Band]
    peaks: list[float]
    up: charts.Axis
    times: list[str]
    tips: list[str]
    """One for each step."""
    limit: int | None
    mean_label: str
    peak_label: str
    """Empty if no peak is known."""

    def svg(self, title: str) -> Markup:
        return charts.stacked(title, self.up, self.bands, self.tips, self.limit, self.peaks)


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


def trend(
    series: Series, peaks: Peaks, colours: dict[str, int], window: Window, resource: str, limit: int = 0
) -> Trend | None:
    """None if there is nothing to draw. Queues without a colour are drawn as one."""
    bands = [
        charts.Band(_short(name), colour, series[name]) for name, colour in colours.items() if any(series.get(name, ()))
    ]
    if rest := [values for name, values in series.items() if name not in colours and any(values)]:
        bands.append(charts.Band("others", COLOURS, [sum(column) for column in zip(*rest, strict=True)]))
    if not bands:
        return None
    means = [sum(column) for column in zip(*(band.values for band in bands), strict=True)]
    # The hourly totals behind a mean outlive the placements that its peak needs.
    known = {step: peak for step, peak in enumerate(peaks) if peak is not None and peak >= means[step] * 0.999}
    highest = max((*means, *known.values()))
    # A limit far above the data would flatten it.
    shown_limit = limit if 0 < limit <= 4 * highest else None
    least_step, worded = 250 if resource == CPU else 1, partial(rough, resource)
    up = charts.grid_axis(max(highest, shown_limit or 0), worded, least_step, is_bytes(resource))

    def tip(step: int) -> str:
        start, peak = window.at(step), f", peak {worded(known[step])}" if step in known else ""
        length = span((window.at(step + 1) - start).total_seconds()) + " so far" * (step == window.steps - 1)
        queues = (f"{name}: {worded(values[step])}" for name, _, values in bands[::-1] if values[step] >= 0.005)
        return "\n".join([f"{moment(start)}, for {length}", f"Mean {worded(means[step])}{peak}", *queues])

    clock = "%a %H:%M" if window.step * window.steps >= timedelta(1) else "%H:%M"

    def time(steps: float) -> str:
        return window.at(steps).astimezone().strftime(clock)

    unknown = set(range(window.steps)) - known.keys()
    reach = f" (incomplete before {time(max(unknown) + 1)})" if unknown else ""
    return Trend(
        bands,
        [known.get(step, 0) for step in range(window.steps)],
        up,
        [*(time(window.steps * part / 4) for part in range(4)), "now"],
        [tip(step) for step in range(window.steps)],
        shown_limit,
        f"mean of each {span(window.step.total_seconds())}",
        f"peak {worded(max(known.values()))}{reach}" if known else "",
    )


def _short(queue: str) -> str:
    return queue.removeprefix("root.") or "no queue"
