"""Draws an app on the network: the domains that matter to it as boxes within boxes, and their nodes as squares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING

from markupsafe import Markup

from pgsched import charts
from pgsched.explain.words import count, in_order, listed, rough
from pgsched.model.resources import PODS

if TYPE_CHECKING:
    from pgsched.explain.network.layout import Host, Layout

_NEAREST = 3
"""How many of each level's domains are drawn for a gang that waits."""
_WITH_NEIGHBOURS, _MOST_SQUARES = 400, 2500
_HEAT_STEPS, _RANKS_NAMED = 4, 8


def drawing(layout: Layout) -> Markup | None:
    """A level whose every domain is one node gets no boxes."""
    depths = [
        depth
        for depth in range(len(layout.levels))
        if len(names := [host.domains[depth] for host in layout.hosts if host.domains[depth]]) > len(set(names))
    ]
    if not (depths and (hosts := _drawn(layout, depths))):
        return None
    return charts.nested("The app's pods on the network", _boxes(layout, depths, hosts))


def _drawn(layout: Layout, depths: Sequence[int]) -> list[Host]:
    """As much of the app's surroundings as stays readable: its widest domains, its narrowest, or only its nodes."""
    own = [host for host in layout.hosts if host.pods]
    if layout.waiting:
        # A wider domain that would hold it all says nothing of what it lacks.
        best = {
            (depth, name)
            for depth in depths
            for name, room in layout.levels[depth].best(_NEAREST)
            if room < layout.waiting or depth == depths[-1]
        }
        own = [host for host in own if any((depth, host.domains[depth]) in best for depth in depths)]
    for depth in depths:
        names = {host.domains[depth] for host in own} - {""}
        chosen = {host.name for host in own}
        around = [host for host in layout.hosts if host.domains[depth] in names or host.name in chosen]
        if len(around) <= (_MOST_SQUARES if depth == depths[-1] else _WITH_NEIGHBOURS):
            return around
    return sorted(own, key=lambda host: (-host.pods, host.domains))[:_MOST_SQUARES]


def _boxes(layout: Layout, depths: Sequence[int], hosts: Sequence[Host]) -> list[charts.Box]:
    (depth, *below), by_domain = depths, defaultdict(list)
    level = layout.levels[depth]
    for host in hosts:
        by_domain[host.domains[depth]].append(host)
    boxes = []
    for name, its in sorted(by_domain.items(), key=lambda each: _natural(each[0])):
        pods = level.pods[name] if name else sum(host.pods for host in its)
        label = f"{name or 'none'} · {pods:,}" if pods else name or "none"
        tip = f"{level.title} {name or '(none)'}: {_holds(layout, pods)}"
        if below:
            boxes.append(charts.Box(label, tip, boxes=_boxes(layout, below, its)))
        else:
            its.sort(key=lambda host: _natural(host.name))
            boxes.append(charts.Box(label, tip, squares=[_square(layout, host) for host in its]))
    return boxes


def _square(layout: Layout, host: Host) -> charts.Square:
    """Others' pods show only as amounts."""
    ranks = listed(map(str, host.ranks[:_RANKS_NAMED]), len(host.ranks))
    amounts = (
        f"{rough(name, host.used[name])} of {rough(name, host.allocatable[name])} {name}"
        for name in in_order(host.used)
        if name != PODS
    )
    own = f"{_holds(layout, host.pods)}{f', of rank {ranks}' * bool(ranks)}"
    tip = f"{host.name}: {own}\nIn use: {listed(amounts) or 'nothing'}"
    if not host.pods:
        return charts.Square(f"heat{min(ceil(host.share * _HEAT_STEPS), _HEAT_STEPS)}", "", tip)
    if layout.waiting:
        return charts.Square("series2", str(host.pods), tip)
    return charts.Square("series1", str(host.ranks[0]) if host.ranks else "", tip)


def _holds(layout: Layout, pods: int) -> str:
    return f"free resources for {count(pods, 'pod')}" if layout.waiting else f"{count(pods, 'pod')} of this app"


def _natural(name: str) -> tuple[int, str]:
    """`r9` comes before `r10`."""
    return len(name), name
