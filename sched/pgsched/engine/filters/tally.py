"""Counts by node, and their sums by the value of a node label."""

import numpy as np

from pgsched.model.nodes import Mask, Nodes, Scores

_FEW = 64


class Tally:
    """Most selectors match pods on a few nodes, so only a large tally keeps an array."""

    __slots__ = ("_array", "counts")

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}
        """By row, without zeros."""
        self._array: Scores | None = None

    def add(self, row: int, amount: int) -> None:
        if count := self.counts.get(row, 0) + amount:
            self.counts[row] = count
        else:
            self.counts.pop(row, None)
        if self._array is not None:
            if row < len(self._array):
                self._array[row] = count
            else:
                self._array = None

    def by_row(self, nodes: Nodes) -> Scores:
        """Do not modify or keep it."""
        if self._array is not None and len(self._array) == nodes.size:
            return self._array
        array, size = np.zeros(nodes.size), len(self.counts)
        array[np.fromiter(self.counts, np.intp, size)] = np.fromiter(self.counts.values(), np.float64, size)
        self._array = array if size > _FEW else None
        return array

    def by_domain(self, nodes: Nodes, key: str, among: Mask | None = None) -> Scores:
        """The sum for each of `nodes.domains(key)`. Nodes without the label are in no domain, and count for nothing."""
        domain, values = nodes.domains(key)
        counts = self.by_row(nodes)
        sums: Scores = np.bincount(domain, counts if among is None else counts * among, len(values))  # type: ignore[assignment]
        sums[0] = 0
        return sums

    def around(self, nodes: Nodes, key: str, among: Mask | None = None) -> Scores:
        """For each row, the sum over its domain."""
        return self.by_domain(nodes, key, among)[nodes.domains(key)[0]]
