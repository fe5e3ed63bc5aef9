"""Counts by node, and their sums by the value of a node label."""

from typing import NamedTuple

import numpy as np

from pgsched.model.nodes import Mask, Nodes, Scores

_FEW = 64
_KEPT_SUMS = 256


class _Sums(NamedTuple):
    by_domain: Scores
    among: Mask | None
    changes: int


class Tally:
    """Most selectors match pods on a few nodes, so only a large tally keeps an array."""

    __slots__ = ("_array", "_changes", "_last", "counts")

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}
        """By row, without zeros."""
        self._array: Scores | None = None
        self._changes = 0
        self._last = 0, 0

    def add(self, row: int, amount: int) -> None:
        self._changes += 1
        self._last = row, amount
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
        """The sum for each of `nodes.domains(key)`, which you must not modify or keep.

        Nodes without the label are in no domain, and count for nothing. From one member of a job to the next a tally
        changes once, so the latest sums are kept and corrected.
        """
        domain, values = nodes.domains(key)
        latest: dict[tuple[Tally, str], _Sums] = nodes.cached(_Sums, dict)
        known = latest.get((self, key))
        if known and known.among is among and self._changes - known.changes <= 1:
            sums, (row, amount) = known.by_domain, self._last
            if known.changes < self._changes and (its := domain.item(row)) and (among is None or among.item(row)):
                sums[its] += amount
        else:
            counts = self.by_row(nodes)
            sums = np.bincount(domain, counts if among is None else counts * among, len(values))  # type: ignore[assignment]
            sums[0] = 0
            if len(latest) >= _KEPT_SUMS:
                latest.clear()
        latest[self, key] = _Sums(sums, among, self._changes)
        return sums

    def around(self, nodes: Nodes, key: str, among: Mask | None = None) -> Scores:
        """For each row, the sum over its domain."""
        return self.by_domain(nodes, key, among).take(nodes.domains(key)[0])

    def any_around(self, nodes: Nodes, key: str) -> Mask:
        return (self.by_domain(nodes, key) > 0).take(nodes.domains(key)[0])
