"""Draws charts as SVG, in which all text is escaped. A page colours them by the classes `series0`, `series1`, ..."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil, floor, log2, log10
from typing import NamedTuple

from markupsafe import Markup

_GRID_STEPS = 4
"""Between the grid lines of `stacked`."""
_WIDTH, _HEIGHT = 440, 200
"""Of the area within the axes of `lines` and `columns`."""
_LETTER_WIDTH, _WIDEST_COLUMN = 5.5, 40
_MOST_TICKS = 6
_TIME_TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800)
_SHEET_WIDTH, _LINE, _BARS_FROM, _LONGEST_BAR = 640, 20, 130, 450
_NESTED_WIDTH, _PAD, _HEADING = 720, 6, 18
_LARGE_SQUARE, _SMALL_SQUARE, _MOST_LARGE = 30, 11, 128
_LABEL_LETTERS, _LABEL_LETTER_WIDTH = 32, 6.5

Ticks = list[tuple[float, str]]
"""Each one's part of the axis, and its label."""


class Axis(NamedTuple):
    top: float
    ticks: Ticks


class Line(NamedTuple):
    colour: int
    xs: Sequence[float]
    ys: Sequence[float]


class Column(NamedTuple):
    colour: int
    value: float
    tip: str


class Band(NamedTuple):
    name: str
    colour: int
    values: Sequence[float]


class Square(NamedTuple):
    style: str
    """The class that colours it."""
    text: str
    tip: str


class Box(NamedTuple):
    """It holds either boxes or squares."""

    label: str
    tip: str
    boxes: "Sequence[Box]" = ()
    squares: Sequence[Square] = ()

    @property
    def size(self) -> int:
        return len(self.squares) + sum(each.size for each in self.boxes)


class _Drawn(NamedTuple):
    width: float
    height: float
    marks: list[Markup]


def axis(most: float, label: Callable[[float], str], step: float = 0) -> Axis:
    """From 0 to at least `most`. Without a step, it takes a round one."""
    step = step or _round_step(most)
    steps = max(ceil(most / step), 1)
    return Axis(steps * step, [(number / steps, label(number * step)) for number in range(steps + 1)])


def time_axis(most_s: float, label: Callable[[float], str]) -> Axis:
    step = next((step for step in _TIME_TICKS_S if most_s <= step * _MOST_TICKS), 0)
    return axis(most_s, label, step or _round_step(most_s / 86400) * 86400)


def grid_axis(most: float, label: Callable[[float], str], least_step: float, binary: bool) -> Axis:
    """For `stacked`: every grid line falls on a round amount, or on a multiple of a power of two."""
    least = max(most / _GRID_STEPS, least_step)
    if binary:
        step = 2 ** ceil(log2(least))
    else:
        rounds = (10 ** floor(log10(least)) * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
        step = next(each for each in rounds if each >= least and each == int(each))
    return axis(_GRID_STEPS * step, label, float(step))


def lines(title: str, across: Axis, up: Axis, series: Iterable[Line]) -> Markup:
    def points(line: Line) -> str:
        pairs = zip(line.xs, line.ys, strict=True)
        return " ".join(f"{x / across.top * _WIDTH:.1f},{(1 - min(y / up.top, 1)) * _HEIGHT:.1f}" for x, y in pairs)

    marks = [_tag("polyline", class_=f"series{line.colour}", points=points(line)) for line in series if line.ys]
    return _framed(title, across.ticks, up.ticks, marks)


def columns(title: str, up: Axis, groups: Sequence[tuple[str, Sequence[Column | None]]]) -> Markup:
    """Each group has a label, which loses its start if it is too long, and a place for each series."""
    slot = _WIDTH / max(len(groups), 1)
    labels, marks = [], []
    for at, (name, group) in enumerate(groups):
        labels.append(((at + 0.5) / len(groups), name[-int(slot // _LETTER_WIDTH) :]))
        width = min(0.8 * slot / len(group), _WIDEST_COLUMN)
        for place, column in enumerate(group):
            if column:
                x = (at + 0.5) * slot + (place - len(group) / 2) * width
                height = round(max(column.value / up.top * _HEIGHT, 1), 1)
                box = {"x": x, "y": _HEIGHT - height, "width": width * 0.92, "height": height}
                marks.append(_tag("rect", _tag("title", column.tip), class_=f"series{column.colour}", **box))
    return _framed(title, labels, up.ticks, marks)


def stacked(
    title: str, up: Axis, bands: Sequence[Band], tips: Sequence[str], limit: float | None, peaks: Sequence[float] = ()
) -> Markup:
    """Steps of equal width, each with a tip. It stretches to any size, so the page writes the axes' labels.

    `peaks` are shaded behind the bands.
    """

    def outline(levels: Sequence[float]) -> list[str]:
        return [
            f"{100 * (step + edge) / len(levels):.2f},{100 - 100 * level / up.top:.2f}"
            for step, level in enumerate(levels)
            for edge in (0, 1)
        ]

    marks = [_tag("path", class_="grid", d="".join(f"M0 {100 * part:g}H100" for part, _ in up.ticks))]
    base = [0.0] * len(tips)
    if peaks:
        marks.append(_tag("path", class_="peak", d=f"M0,100 {' '.join(outline(peaks))} 100,100"))
    for band in bands:
        roof = [below + value for below, value in zip(base, band.values, strict=True)]
        points = " ".join(outline(roof) + outline(base)[::-1])
        marks.append(_tag("polygon", class_=f"series{band.colour}", points=points))
        base = roof
    if limit is not None:
        marks.append(_tag("path", class_="limit", d=f"M0 {100 - 100 * limit / up.top:.2f}H100"))
    width = 100 / len(tips)
    for step, tip in enumerate(tips):
        box = {"x": f"{step * width:.2f}", "width": f"{width:.2f}", "height": 100}
        marks.append(_tag("rect", _tag("title", tip), class_="tip", **box))
    return _tag("svg", *marks, viewBox="0 0 100 100", preserveAspectRatio="none", role="img", aria_label=title)


def bars(title: str, groups: Mapping[str, Mapping[str, float]], colours: Mapping[str, str]) -> Markup:
    """A file of its own, with a bar for each name in each group, all to one scale."""
    most = max(figure for figures in groups.values() for figure in figures.values())
    y = _LINE + 6
    marks = [_tag("text", title, x=12, y=y, font_size=16, font_weight="bold")]
    for group, figures in groups.items():
        y += _LINE + 10
        marks.append(_tag("text", group, x=12, y=y, font_family="monospace"))
        for name, figure in figures.items():
            y, length = y + _LINE, round(_LONGEST_BAR * figure / most)
            marks += [
                _tag("text", name, x=_BARS_FROM - 8, y=y, text_anchor="end"),
                _tag("rect", x=_BARS_FROM, y=y - 13, width=length, height=16, fill=colours[name]),
                _tag("text", f"{figure:,.0f}", x=_BARS_FROM + length + 6, y=y),
            ]
    size = {"width": _SHEET_WIDTH, "height": y + _LINE}
    sheet = _tag("rect", **size, fill="white")
    return _tag(
        "svg", sheet, *marks, xmlns="http://www.w3.org/2000/svg", **size, font_family="sans-serif", font_size=13
    )


def nested(title: str, boxes: Sequence[Box]) -> Markup:
    """Boxes flow like words. Squares show their texts while they are few enough to be large."""
    side = _LARGE_SQUARE if sum(each.size for each in boxes) <= _MOST_LARGE else _SMALL_SQUARE
    _, height, marks = _flowed(boxes, _NESTED_WIDTH, side)
    return _tag("svg", *marks, viewBox=f"-1 -1 {_NESTED_WIDTH + 2} {height + 2:g}", role="img", aria_label=title)


def _flowed(boxes: Sequence[Box], room: float, side: int) -> _Drawn:
    x = y = right = bottom = 0.0
    marks = []
    for box in boxes:
        width, height, its = _boxed(box, room, side)
        if x and x + width > room:
            x, y = 0, bottom + _PAD
        marks.append(_tag("g", *its, transform=f"translate({x:g} {y:g})"))
        x, right, bottom = x + width + _PAD, max(right, x + width), max(bottom, y + height)
    return _Drawn(right, bottom, marks)


def _boxed(box: Box, room: float, side: int) -> _Drawn:
    inner = room - 2 * _PAD
    width, height, marks = _flowed(box.boxes, inner, side) if box.boxes else _grid(box.squares, inner, side)
    label = box.label if len(box.label) <= _LABEL_LETTERS else f"…{box.label[1 - _LABEL_LETTERS :]}"
    width, height = max(width, len(label) * _LABEL_LETTER_WIDTH) + 2 * _PAD, height + _HEADING + _PAD
    frame = _tag("rect", _tag("title", box.tip), class_="box", width=width, height=height, rx=4)
    content = _tag("g", *marks, transform=f"translate({_PAD} {_HEADING})")
    return _Drawn(width, height, [frame, _tag("text", label, x=_PAD, y=_HEADING - 5), content])


def _grid(squares: Sequence[Square], room: float, side: int) -> _Drawn:
    """Rows of eight, or as many more as keep it from growing tall."""
    across = max(min(len(squares), max(8, ceil(len(squares) / 4)), int(room // side)), 1)
    marks = []
    for at, square in enumerate(squares):
        x, y = at % across * side, at // across * side
        box = {"x": x, "y": y, "width": side - 2, "height": side - 2, "rx": 2}
        marks.append(_tag("rect", _tag("title", square.tip), class_=square.style, **box))
        if square.text and side == _LARGE_SQUARE:
            marks.append(_tag("text", square.text, class_="within", x=x + side // 2 - 1, y=y + side // 2 + 3))
    return _Drawn(across * side - 2, ceil(len(squares) / across) * side - 2, marks)


def _round_step(most: float) -> float:
    unit: float = 10 ** max(floor(log10(max(most, 1) / _MOST_TICKS)), 0)
    return next(unit * times for times in (1, 2, 5, 10) if most <= unit * times * _MOST_TICKS)


def _framed(title: str, across: Ticks, up: Ticks, marks: Iterable[Markup]) -> Markup:
    frame = []
    for part, label in up:
        y = _HEIGHT * (1 - part)
        frame += [_tag("line", x2=_WIDTH, y1=y, y2=y), _tag("text", label, x=-6, y=y + 4, text_anchor="end")]
    frame += [_tag("text", label, x=_WIDTH * part, y=_HEIGHT + 17, text_anchor="middle") for part, label in across]
    box = f"-52 -12 {_WIDTH + 76} {_HEIGHT + 36}"
    return _tag("svg", *frame, *marks, viewBox=box, role="img", aria_label=title)


def _tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """Whatever is not Markup already is escaped. `text_anchor` stands for `text-anchor`, and `class_` for `class`."""
    written = Markup().join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), round(each, 1) if isinstance(each, float) else each
        )
        for key, each in attributes.items()
    )
    if not children:
        return Markup("<{}{}/>").format(name, written)
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, Markup("\n").join(children))
