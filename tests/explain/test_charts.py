"""Every kind of chart is well-formed, to scale, and keeps text as text."""

from xml.etree import ElementTree

import pytest

from pgsched import charts

TEXT = '"><b>&'
UP = charts.axis(4, lambda _: TEXT, step=1)


def drawn(svg, tag):
    return ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")


@pytest.mark.parametrize(
    "svg",
    [
        charts.lines(TEXT, UP, UP, [charts.Line(0, [0, 4], [1, 2])]),
        charts.columns(TEXT, UP, [(TEXT, [charts.Column(0, 1, TEXT), None])]),
        charts.stacked(TEXT, UP, [charts.Band(TEXT, 0, [1])], [TEXT], 3),
        charts.bars(TEXT, {TEXT: {TEXT: 1}}, {TEXT: "red"}),
    ],
    ids=["lines", "columns", "stacked", "bars"],
)
def test_text_stays_text(svg):
    assert TEXT in [each.text for each in drawn(svg, "*")]
    assert not drawn(svg, "b")


def test_bands_lie_on_each_other():
    svg = charts.stacked("", UP, [charts.Band("a", 0, [1]), charts.Band("b", 1, [2])], ["tip"], None)
    heights = [{point.partition(",")[2] for point in each.get("points").split()} for each in drawn(svg, "polygon")]
    assert heights == [{"100.00", "75.00"}, {"75.00", "25.00"}]


@pytest.mark.parametrize(("most", "binary", "top"), [(0.2, False, 4), (5, False, 8), (55, False, 60), (55, True, 64)])
def test_grid_lines_fall_on_round_amounts(most, binary, top):
    up = charts.grid_axis(most, "{:g}".format, 1, binary)
    assert [label for _, label in up.ticks] == [str(top * step // 4) for step in range(5)]
