"""A bar chart, as SVG."""

from html import escape

from benchmarks.harness import CEILING, KUBE_SCHEDULER, PGSCHED

_COLOURS = {PGSCHED: "#0072b2", KUBE_SCHEDULER: "#e69f00", CEILING: "#999999"}
_WIDTH, _LINE, _BARS_FROM, _LONGEST_BAR = 640, 20, 130, 450


def bars(title: str, groups: dict[str, dict[str, float]]) -> str:
    """A bar for each contender in each group, all to one scale."""
    most = max(figure for figures in groups.values() for figure in figures.values())
    y = _LINE + 6
    parts = [f'<text x="12" y="{y}" font-size="16" font-weight="bold">{escape(title)}</text>']
    for group, figures in groups.items():
        y += _LINE + 10
        parts.append(f'<text x="12" y="{y}" font-family="monospace">{escape(group)}</text>')
        for contender, figure in figures.items():
            y, length = y + _LINE, round(_LONGEST_BAR * figure / most)
            parts += [
                f'<text x="{_BARS_FROM - 8}" y="{y}" text-anchor="end">{contender}</text>',
                f'<rect x="{_BARS_FROM}" y="{y - 13}" width="{length}" height="16" fill="{_COLOURS[contender]}"/>',
                f'<text x="{_BARS_FROM + length + 6}" y="{y}">{figure:,.0f}</text>',
            ]
    size = f'width="{_WIDTH}" height="{y + _LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
