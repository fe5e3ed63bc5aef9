"""Topology spread constraints."""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from pgsched.engine.placement.filters import node_traits
from pgsched.engine.placement.filters.selector_counts import SelectorCounts
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import Model
from pgsched.model.constraints import HOSTNAME, Constraints, PodTerm, Spread, matches
from pgsched.model.nodes import Mask, Nodes, Rows, Scores
from pgsched.model.pods import Pod


class _Scope(NamedTuple):
    """Which pods count for a constraint, on which nodes, and the domains that those nodes are in."""

    spread: Spread
    terms: tuple[PodTerm]
    among: Mask
    domains: Rows


def labelled(nodes: Nodes, constraints: Constraints, hard: bool) -> Mask:
    """The nodes that have the key of every hard constraint, or of every soft one."""
    mask = nodes.present.copy()
    for spread in constraints.spreads:
        if spread.hard == hard:
            mask &= nodes.domains(spread.topology_key)[0] > 0
    return mask


def skewed(model: Model, pod: Pod) -> Iterator[Ruling]:
    nodes = model.nodes
    for spread, terms, among, domains in _scopes(nodes, pod.constraints, hard=True):
        count = model.index(SelectorCounts).count(terms, terminating=False)
        sums = count.by_domain(nodes, spread.topology_key, among)
        least = 0.0
        if len(domains) >= max(spread.min_domains, 1):
            eligible = sums.take(domains)
            least = eligible.item(eligible.argmin())  # `min` costs several times as much on a few zones.
        full = sums > least + spread.max_skew - matches(spread.selector, pod.labels)
        yield Ruling("spread", full.take(nodes.domains(spread.topology_key)[0]), topics=count.moves, curable=True)


def evenness(model: Model, pod: Pod, feasible: Mask) -> Scores | None:
    """From 0 to 100, by kube-scheduler's formula. A node that lacks one of the keys gets 0."""
    nodes, constraints = model.nodes, pod.constraints
    soft = _scopes(nodes, constraints, hard=False)
    if not (soft and (rated := feasible & labelled(nodes, constraints, hard=False)).any()):
        return None
    crowding = np.zeros(nodes.size)
    for spread, terms, among, _ in soft:
        count, key = model.index(SelectorCounts).count(terms, terminating=False), spread.topology_key
        if key == HOSTNAME:
            peers, choices = count.by_row(nodes), np.count_nonzero(rated)
        else:
            peers = count.around(nodes, key, among)
            choices = np.count_nonzero(np.bincount(nodes.domains(key)[0][rated]))
        crowding += peers * log(choices + 2) + (spread.max_skew - 1)
    crowding = crowding.round()
    least, most = crowding[rated].min(), crowding[rated].max()
    return np.where(rated, 100 * (most + least - crowding) / most if most else 100.0, 0.0)


def _scopes(nodes: Nodes, constraints: Constraints, hard: bool) -> list[_Scope]:
    def find() -> list[_Scope]:
        return [
            _Scope(each, (PodTerm("", each.selector, (each.namespace,)),), *_eligible(nodes, constraints, each))
            for each in constraints.spreads
            if each.hard == hard
        ]

    return nodes.cached(("spreads", constraints, hard), find)


def _eligible(nodes: Nodes, constraints: Constraints, spread: Spread) -> tuple[Mask, Rows]:
    """Kept under what it depends on, so that jobs share it."""
    terms = constraints.node_terms if spread.honor_affinity else None
    tolerations = constraints.tolerations if spread.honor_taints else None
    keys = tuple([each.topology_key for each in constraints.spreads if each.hard == spread.hard])

    def find() -> tuple[Mask, Rows]:
        mask = labelled(nodes, constraints, spread.hard)
        if terms is not None:
            mask &= node_traits.selected(nodes, terms)
        for ruling in () if tolerations is None else node_traits.tainted(nodes, tolerations):
            mask &= ~ruling.excluded
        return mask, np.flatnonzero(np.bincount(nodes.domains(spread.topology_key)[0][mask]))

    return nodes.cached(("spread over", spread.topology_key, keys, terms, tolerations), find)
