"""Why no node will do: how many each filter rules out, and which came closest."""

from collections.abc import Iterable, Mapping

import numpy as np

from pgsched.engine.framework.attempts import Miss
from pgsched.engine.framework.score_table import ScoreTable, tie_breaks
from pgsched.engine.plugin import Ruling
from pgsched.model.nodes import Amounts, Mask, Nodes
from pgsched.model.resources import PODS
from pgsched.model.waits import Cause, Code, Wait, shortages


def diagnose(table: ScoreTable, rulings: Iterable[Ruling] = (), taken: Amounts | None = None) -> Miss:
    """As in kube-scheduler, a node counts under the first filter that it fails, but under each short resource."""
    nodes, shape = table.nodes, table.shape
    table.budget.spent += 2 * table.steps
    left = nodes.present.copy()
    counts: dict[tuple[str, str], int] = {}
    decisive: list[Ruling] = []

    def count(code: str, subject: str, excluded: Mask) -> bool:
        if found := int(np.count_nonzero(left & excluded)):
            counts[code, subject] = counts.get((code, subject), 0) + found
        return found > 0

    for ruling in (Ruling("not_selected", ~nodes.usable), *table.rulings):
        count(ruling.cause, ruling.subject, ruling.excluded)
        left &= ~ruling.excluded
    lacking = np.zeros(nodes.size, np.bool_)
    for allocator in table.hooks.counting:
        for ruling in allocator.shortages(shape, taken):
            count(ruling.cause, ruling.subject, ruling.excluded)
            lacking |= ruling.excluded
    near = _nearest(nodes, shape.requests, left & lacking) if taken is None else None
    left &= ~lacking
    for ruling in rulings:
        if count(ruling.cause, ruling.subject, ruling.excluded):
            decisive.append(ruling)
            left &= ~ruling.excluded
    missing = None
    if near is not None and (node := nodes.facts[near]):
        offered = {resource: node.allocatable.get(resource, 0) for resource in shape.requests}
        missing = shortages(shape.requests, nodes.exact_used[near], offered)
    wait = Wait(
        Code.NO_NODE,
        nodes=int(np.count_nonzero(nodes.present)),
        causes=tuple(Cause(code, subject, found) for (code, subject), found in sorted(counts.items())),
        nearest="" if near is None else nodes.names[near],
        shortages=missing or (),
    )
    topics = tuple(topic for ruling in decisive for topic in ruling.topics)
    return Miss(wait, topics, any(ruling.personal for ruling in decisive))


def _nearest(nodes: Nodes, requests: Mapping[str, int], among: Mask) -> int | None:
    """The node that lacks the smallest part of what is asked."""
    if not among.any():
        return None
    gap = tie_breaks(nodes).copy()
    for resource, amount in requests.items():
        if resource != PODS:
            free = nodes.allocatable[resource] - nodes.used[resource]
            gap += (1 - free / float(amount)).clip(0, 1) + (nodes.allocatable[resource] < float(amount))
    return int(np.where(among, gap, np.inf).argmin())
