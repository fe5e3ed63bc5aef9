"""Affinity and anti-affinity between pods."""

from collections.abc import Iterator

import numpy as np

from pgsched.engine.placement.filters.scopes import covers
from pgsched.engine.placement.filters.selector_counts import SelectorCounts
from pgsched.engine.placement.filters.terms import Holders
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import Model
from pgsched.model.nodes import Scores
from pgsched.model.pods import Pod


def near(model: Model, pod: Pod) -> Ruling:
    """Only pods that match every term count. While there is none, a pod that would be one may go first."""
    nodes, terms = model.nodes, pod.constraints.near
    count = model.index(SelectorCounts).count(terms)
    company = [count.around(nodes, term.topology_key) for term in terms]
    if not any(each.any() for each in company) and all(covers(model, term, pod) for term in terms):
        company = [nodes.domains(term.topology_key)[0].astype(np.float64) for term in terms]
    return Ruling("pod_affinity", np.minimum.reduce(company) == 0, topics=count.moves)


def apart(model: Model, pod: Pod) -> Iterator[Ruling]:
    for term in pod.constraints.apart:
        count = model.index(SelectorCounts).count((term,))
        if count.counts:
            excluded = count.any_around(model.nodes, term.topology_key)
            yield Ruling("pod_anti_affinity", excluded, "", count.departures, True, conflict=True, personal=False)


def repelled(model: Model, by: Holders) -> Ruling:
    excluded = by.any_around(model.nodes, by.term.topology_key)
    return Ruling("existing_anti_affinity", excluded, topics=by.topics, curable=True, conflict=True)


def attraction(model: Model, pod: Pod, admirers: list[Holders]) -> Scores:
    """The weights of the pod's preferred terms and of those that others have about it, summed around each node."""
    nodes = model.nodes
    total = np.zeros(nodes.size)
    for weight, term in pod.constraints.preferred_pods:
        total += weight * model.index(SelectorCounts).count((term,)).around(nodes, term.topology_key)
    for holders in admirers:
        total += holders.around(nodes, holders.term.topology_key)
    return total
