"""Which nodes can reach some storage or devices.

Local volumes bring a selector for every node, so the cost of one follows the nodes that it names, not all nodes.
"""

import numpy as np

from pgsched.model.constraints import Requirement, Selector, matches_any
from pgsched.model.nodes import Mask, Nodes, Rows
from pgsched.model.volumes import ZONE_LABELS, Reach


def rows_within(nodes: Nodes, reach: Reach) -> Rows:
    known: dict[Reach, Rows] = nodes.cached("rows within reach", dict)
    rows = known.get(reach)
    if rows is None:
        found = {row for term in (((),) if reach is None else reach) for row in _matching(nodes, term)}
        rows = known[reach] = np.array(sorted(found), np.intp)
    return rows


def within(nodes: Nodes, reach: Reach) -> Mask:
    mask = np.zeros(nodes.size, np.bool_)
    mask[rows_within(nodes, reach)] = True
    return mask


def only(nodes: Nodes, *names: str) -> Mask:
    mask = np.zeros(nodes.size, np.bool_)
    mask[[nodes.row_of[name] for name in names if name in nodes.row_of]] = True
    return mask


def outside_zones(nodes: Nodes, zones: tuple[Requirement, ...]) -> Mask:
    """A node without any label for a zone or a region is taken to be in all of them."""

    def outside(labels: dict[str, str]) -> bool:
        return any(key in labels for key in ZONE_LABELS) and not all(
            each.accepts(labels.get(each.key, labels.get(ZONE_LABELS[each.key]))) for each in zones
        )

    def judge() -> Mask:
        return np.array([node is not None and outside(node.labels) for node in nodes.facts], np.bool_)

    return nodes.cached(("outside zones", zones), judge)


def _matching(nodes: Nodes, term: Selector) -> list[int]:
    listed = [
        [row for value in each.values for row in _rows_by_value(nodes, each.key).get(value, ())]
        for each in term
        if each.operator == "In"
    ]
    candidates = min(listed, key=len) if listed else range(nodes.size)
    found = ((row, nodes.facts[row]) for row in candidates)
    return [row for row, node in found if node and matches_any((term,), node.label)]


def _rows_by_value(nodes: Nodes, key: str) -> dict[str, list[int]]:
    def collect() -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, node in enumerate(nodes.facts):
            if node and (value := node.label(key)) is not None:
                rows.setdefault(value, []).append(row)
        return rows

    return nodes.cached(("rows by value", key), collect)
