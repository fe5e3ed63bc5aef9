"""The geometry of the dashboard's charts, in a box of 100 by 100, and the colours of its maps."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pgsched.explain.nodes import NodeUse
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
_GRID_LINES = 4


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


class Band(NamedTuple):
    name: str
    colour: int
    points: str


class Chart(NamedTuple):
    bands: list[Band]
    levels: list[str]
    """The labels of the grid lines, from the top."""
    times: list[str]
    tips: list[str]
    """One for each step."""
    limit_y: float | None


def range_for(age: timedelta) -> str:
    """The shortest that covers a database of this age, up to a day."""
    return next((name for name, (step, steps) in RANGES.items() if step * steps >= min(age, timedelta(1))), "24h")


def palette(*charts: Series) -> dict[str, int]:
    """A colour for each of the queues that weigh most in any chart, the same in all of them."""
    weights: dict[str, float] = {}
    for series in charts:
        whole = sum(map(sum, series.values()))
        for name, values in series.items():
            if any(values):
                weights[name] = weights.get(name, 0) + sum(values) / whole
    heaviest = sorted(weights, key=lambda name: -weights[name])[:COLOURS]
    return {name: colour for colour, name in enumerate(sorted(heaviest))}


def stacked(series: Series, colours: dict[str, int], window: Window, resource: str, limit: int = 0) -> Chart | None:
    """None if there is nothing to draw. Queues without a colour are drawn as one."""
    layers = [(_short(name), colour, series[name]) for name, colour in colours.items() if any(series.get(name, ()))]
    if rest := [values for name, values in series.items() if name not in colours and any(values)]:
        layers.append(("others", COLOURS, [sum(column) for column in zip(*rest, strict=True)]))
    if not layers:
        return None
    peak = max(map(sum, zip(*(values for *_, values in layers), strict=True)))
    # A limit far above the data would flatten it.
    shows_limit = 0 < limit <= 4 * peak
    top = _round_up(max(peak, limit * shows_limit), resource)
    bands, floor = [], [0.0] * window.steps
    for name, colour, values in layers:
        roof = [below + value for below, value in zip(floor, values, strict=True)]
        bands.append(Band(name, colour, " ".join(_outline(roof, top) + _outline(floor, top)[::-1])))
        floor = roof
    tips = [
        "\n".join(
            [moment(window.at(step / window.steps))]
            + [f"{name}: {rough(resource, values[step])}" for name, _, values in layers[::-1] if values[step] >= 0.005]
        )
        for step in range(window.steps)
    ]
    clock = "%a %H:%M" if window.until - window.since >= timedelta(1) else "%H:%M"
    return Chart(
        bands,
        [rough(resource, top * line / _GRID_LINES) for line in range(_GRID_LINES, -1, -1)],
        [*(window.at(part / 4).astimezone().strftime(clock) for part in range(4)), "now"],
        tips,
        100 - 100 * limit / top if shows_limit else None,
    )


def cells(uses: Iterable[NodeUse], resource: str) -> Iterator[tuple[str, str, str]]:
    """For each square of a map: its node, whose name is a DNS name and so safe in a path; its classes; its tip."""
    for use in uses:
        name, share = use.node.node, use.share(resource)
        shade = "off" if not use.is_usable else "lacks" if share is None else f"heat{min(math.ceil(5 * share), 5)}"
        amount = "none offered" if share is None else f"{share:.0%} requested"
        yield name, f"{shade} reserved" if use.reserved_for else shade, f"{name}: {amount}, {use.status}"


def _short(queue: str) -> str:
    return queue.removeprefix("root.") or "no queue"


def _outline(levels: Sequence[float], top: float) -> list[str]:
    return [
        f"{100 * (step + edge) / len(levels):.2f},{100 - 100 * level / top:.2f}"
        for step, level in enumerate(levels)
        for edge in (0, 1)
    ]


def _round_up(value: float, resource: str) -> float:
    """So that every grid line falls on a round amount."""
    least = max(value / _GRID_LINES, 250 if resource == CPU else 1)
    if is_bytes(resource):
        return float(_GRID_LINES * 2 ** math.ceil(math.log2(least)))
    size = 10 ** math.floor(math.log10(least))
    rounds = (size * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
    return float(_GRID_LINES * next(each for each in rounds if each >= least and each == int(each)))
