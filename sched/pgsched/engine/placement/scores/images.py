"""How much of a pod's images each node already has."""

from collections import Counter

import numpy as np
from msgspec.structs import force_setattr

from pgsched.model.caching import shared
from pgsched.model.cluster import Index, Model
from pgsched.model.nodes import Node, Scores

_NEGLIGIBLE, _AMPLE = 23 * 2**20, 1000 * 2**20
"""kube-scheduler's bounds, in bytes. The upper one is for each container."""


class Images(Index):
    kinds = (Node,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.holders: Counter[str] = Counter()
        """How many nodes have each image."""

    def record_changed(self, old: Node | None, new: Node | None) -> None:
        if new and new.images:
            # Rows from the database each bring their own copy of every name.
            force_setattr(new, "images", {shared(name): size for name, size in new.images.items()})
            self.holders.update(new.images.keys())
        for name in old.images if old else ():
            self.holders[name] -= 1
            if not self.holders[name]:
                del self.holders[name]

    def locality(self, images: tuple[str, ...]) -> Scores | None:
        """From 0 to 100. An image counts by the share of nodes that have it, or all its pods would go to the first."""
        if not any(name in self.holders for name in images):
            return None

        def score() -> Scores:
            nodes, total = self.model.nodes, len(self.model.all(Node))
            present = np.zeros(nodes.size)
            for name in images:
                if holders := self.holders[name]:
                    sizes = np.array([node.images.get(name, 0) if node else 0 for node in nodes.facts], np.float64)
                    present += sizes * (holders / total)
            return np.interp(present, (_NEGLIGIBLE, _AMPLE * len(images)), (0, 100))

        return self.model.nodes.cached(("images", images), score)
