"""Cordons, taints, node affinity and features. Each answer is kept under what it depends on, for shapes to share."""

from collections import defaultdict

import numpy as np

from pgsched.engine.plugin import Ruling
from pgsched.model.constraints import Constraints, Selector, matches_any
from pgsched.model.nodes import Mask, Node, Nodes, Scores
from pgsched.model.taints import REPELLING_EFFECTS, Taint, Toleration, is_tolerated

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_NAMED_TAINTS = 8
"""An autoscaler gives each node a taint value of its own. A message could not name them all."""

Tolerations = tuple[Toleration, ...]


def rulings(nodes: Nodes, constraints: Constraints) -> list[Ruling]:
    """In the order of kube-scheduler's filters."""
    found = [*_cordoned(nodes, constraints.tolerations), *tainted(nodes, constraints.tolerations)]
    if constraints.node_terms is not None:
        found.append(Ruling("node_affinity", ~selected(nodes, constraints.node_terms)))
    return found + [Ruling("node_feature", _lacking(nodes, name), name) for name in constraints.node_features]


def admits(node: Node, constraints: Constraints) -> bool:
    """Whether one node's cordon, taints and labels let a pod in."""
    taints = (*node.taints, _CORDON) if node.cordoned else node.taints
    if any(taint.effect in REPELLING_EFFECTS and not is_tolerated(taint, constraints.tolerations) for taint in taints):
        return False
    return matches_any(constraints.node_terms, node.label)


def selected(nodes: Nodes, terms: tuple[Selector, ...]) -> Mask:
    def match() -> Mask:
        mask = np.zeros(nodes.size, np.bool_)
        for term in terms:
            mask |= nodes.matching(term)
        return mask

    return nodes.cached(("selected", terms), match)


def tainted(nodes: Nodes, tolerations: Tolerations) -> list[Ruling]:
    """A node counts under its first untolerated taint."""

    def rule() -> list[Ruling]:
        by_subject: defaultdict[str, list[int]] = defaultdict(list)
        for taints, rows in _by_taints(nodes).items():
            for taint in taints:
                if taint.effect in REPELLING_EFFECTS and not is_tolerated(taint, tolerations):
                    by_subject[f"{taint.key}: {taint.value}"] += rows
                    break
        commonest = sorted(by_subject.items(), key=lambda item: (-len(item[1]), item[0]))
        if rest := commonest[_NAMED_TAINTS:]:
            commonest[_NAMED_TAINTS:] = [("others", [row for _, rows in rest for row in rows])]
        return [Ruling("taint", _mask(nodes, rows), subject) for subject, rows in commonest]

    return nodes.cached(("tainted", tolerations), rule)


def discouragement(nodes: Nodes, tolerations: Tolerations) -> Scores | None:
    """Each node's untolerated PreferNoSchedule taints, as a part of the most that any has. None if none has any."""

    def count() -> Scores | None:
        counts = np.zeros(nodes.size)
        for taints, rows in _by_taints(nodes).items():
            counts[rows] = sum(t.effect == "PreferNoSchedule" and not is_tolerated(t, tolerations) for t in taints)
        return counts / counts.max() if counts.any() else None

    return nodes.cached(("discouragement", tolerations), count)


def preference(nodes: Nodes, preferred: tuple[tuple[int, Selector], ...]) -> Scores:
    """The summed weights of the terms that each node matches."""

    def weigh() -> Scores:
        total = np.zeros(nodes.size)
        for weight, term in preferred:
            total[nodes.matching(term)] += weight
        return total

    return nodes.cached(("preference", preferred), weigh)


def _lacking(nodes: Nodes, feature: str) -> Mask:
    def match() -> Mask:
        return np.array([not (node and feature in node.features) for node in nodes.facts], np.bool_)

    return nodes.cached(("lacking", feature), match)


def _cordoned(nodes: Nodes, tolerations: Tolerations) -> list[Ruling]:
    def rule() -> list[Ruling]:
        rows = [row for row, node in enumerate(nodes.facts) if node and node.cordoned]
        return [Ruling("cordoned", _mask(nodes, rows))] if rows else []

    cordoned = nodes.cached("cordoned", rule)
    return [] if cordoned and is_tolerated(_CORDON, tolerations) else cordoned


def _by_taints(nodes: Nodes) -> dict[tuple[Taint, ...], list[int]]:
    def group() -> dict[tuple[Taint, ...], list[int]]:
        rows: dict[tuple[Taint, ...], list[int]] = {}
        for row, node in enumerate(nodes.facts):
            if node and node.taints:
                rows.setdefault(node.taints, []).append(row)
        return rows

    return nodes.cached("by taints", group)


def _mask(nodes: Nodes, rows: list[int]) -> Mask:
    mask = np.zeros(nodes.size, np.bool_)
    mask[rows] = True
    return mask
