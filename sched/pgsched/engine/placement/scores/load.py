"""How full nodes would be."""

import numpy as np

from pgsched.model.nodes import Nodes, NodeView, Scores


def fullness(nodes: Nodes, view: NodeView, resource: str, more: Scores | float | None = None) -> Scores:
    """The part of a resource that would be in use with `more` of it. Zero where a node has none."""

    def invert() -> Scores:
        allocatable = nodes.allocatable[resource]
        inverse: Scores = np.divide(1.0, allocatable, out=np.zeros(nodes.size), where=allocatable > 0)
        return inverse

    inverse = nodes.cached(("inverse", resource), invert)[view.rows]
    if more is None:
        return view.used(resource) * inverse
    parts: Scores = view.used(resource) + more
    parts *= inverse
    return parts
