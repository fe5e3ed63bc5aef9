"""Arrays over the nodes that are dear to work out, and change in a few rows at a time."""

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from pgsched.model.nodes import Amounts, Nodes

_KEPT = 64


class RowTables:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._version = nodes.version
        self._tables: dict[Hashable, tuple[Amounts, set[int]]] = {}

    def __bool__(self) -> bool:
        return bool(self._tables)

    def outdate(self, rows: Iterable[int]) -> None:
        rows = tuple(rows)
        for _, stale in self._tables.values():
            stale.update(rows)

    def outdate_node(self, name: str) -> None:
        if (row := self._nodes.row_of.get(name)) is not None:
            self.outdate((row,))

    def get(self, key: Hashable, width: int, compute: Callable[[int], Sequence[int]]) -> Amounts:
        """`width` arrays. `compute` gives a node's entries, and is asked only when they are out of date."""
        nodes = self._nodes
        if self._version != nodes.version:
            self._version, self._tables = nodes.version, {}
        if key not in self._tables:
            if len(self._tables) >= _KEPT:
                del self._tables[next(iter(self._tables))]
            self._tables[key] = np.zeros((width, nodes.size), np.int64), set(range(nodes.size))
        table, stale = self._tables[key]
        if rows := [row for row in stale if nodes.facts[row]]:
            table.T[rows] = [compute(row) for row in rows]
        stale.clear()
        return table
