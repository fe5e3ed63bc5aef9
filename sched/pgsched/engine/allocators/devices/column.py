"""A value for each node, kept as one mask for each distinct value."""

from typing import Any, Generic, TypeVar

import numpy as np

from pgsched.model.nodes import Mask

T = TypeVar("T", bound=tuple[Any, ...])


class Column(Generic[T]):
    def __init__(self) -> None:
        self._values: list[T | None] = []
        self._masks: dict[T, Mask] = {}
        self._counts: dict[T, int] = {}

    def __getitem__(self, row: int) -> T | None:
        return self._values[row]

    def __setitem__(self, row: int, value: T | None) -> None:
        old, self._values[row] = self._values[row], value
        if old == value:
            return
        if old is not None:
            self._masks[old][row] = False
            self._counts[old] -= 1
            if not self._counts[old]:
                del self._masks[old], self._counts[old]
        if value is not None:
            if value not in self._masks:
                self._masks[value], self._counts[value] = np.zeros(len(self._values), np.bool_), 0
            self._masks[value][row] = True
            self._counts[value] += 1

    def grow(self, more: int) -> None:
        self._values += [None] * more
        self._masks = {value: np.pad(mask, (0, more)) for value, mask in self._masks.items()}

    def masks(self) -> list[tuple[T, Mask]]:
        """In the order of the values, whatever the order in which they came."""
        return [(value, self._masks[value].copy()) for value in sorted(self._masks)]
