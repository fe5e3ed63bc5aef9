"""Fits a pod's requests into what a node has left."""

from collections.abc import Iterable

import numpy as np

from pgsched.engine.framework.allocator import Allocator
from pgsched.engine.plugin import Ruling
from pgsched.model.nodes import Amounts, Mask, Rows
from pgsched.model.resources import INT64_MAX
from pgsched.model.shapes import Shape
from pgsched.model.waits import INSUFFICIENT
from pgsched.model.whole_view import whole_view


class NodeResources(Allocator):
    def slots(self, shape: Shape, rows: Rows | slice) -> Amounts:
        counts = [self._times(name, amount, rows) for name, amount in shape.requests.items()]
        slots: Amounts = np.minimum.reduce(counts).clip(0)
        return slots

    def has_room(self, shape: Shape, rows: Rows | slice) -> Mask:
        enough = [self._free(name, rows) >= amount for name, amount in shape.requests.items()]
        for each in enough[1:]:
            enough[0] &= each
        return enough[0]

    def shortages(self, shape: Shape, taken: Amounts | None) -> Iterable[Ruling]:
        for name, amount in shape.requests.items():
            if taken is None:
                yield Ruling(INSUFFICIENT, self.model.nodes.short_of(name, amount), name)
            else:
                yield Ruling(INSUFFICIENT, self._times(name, amount, slice(None)) <= taken, name)

    def _free(self, name: str, rows: Rows | slice) -> Amounts:
        nodes = self.model.nodes
        if isinstance(rows, slice):
            return whole_view(nodes).exact_free(name)
        return nodes.allocatable[name][rows] - nodes.used[name][rows]

    def _times(self, name: str, amount: int, rows: Rows | slice) -> Amounts:
        free = self._free(name, rows)
        return free // amount if amount <= INT64_MAX else np.zeros_like(free)


ALLOCATOR = NodeResources
