"""Nodes, as rows of arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgsched.model.constraints import NODE_NAME, Labels, Selector
from pgsched.model.records import Record
from pgsched.model.resources import INT64_MAX, Resources, add
from pgsched.model.taints import Taint
from pgsched.model.vgpu import Card

if TYPE_CHECKING:
    from pgsched.model.tasks import Task

Mask = NDArray[np.bool_]
Amounts = NDArray[np.int64]
Scores = NDArray[np.float64]
Rows = NDArray[np.intp]
T = TypeVar("T")

_CACHE_SIZE = 2048


class Node(Record, frozen=True):
    """A node, by name."""

    allocatable: Resources
    uid: str = ""
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    selected: bool = True
    """False outside `--node-selector`: nothing is placed there, but its pods still attract and repel."""
    images: dict[str, int] = {}
    """Sizes by name."""
    features: tuple[str, ...] = ()
    """Those that its kubelet declares."""
    counted_elsewhere: Resources = {}
    """From its `ExtraAllocatable`. A stored node never has it."""
    cards: tuple[Card, ...] = ()
    """The GPUs that its device plugin offers for sharing."""

    def label(self, key: str) -> str | None:
        return self.key if key == NODE_NAME else self.labels.get(key)


def _sealed(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to, so that a plugin's slip corrupts nothing. `Nodes` writes to its `base`."""
    view = array.copy().view()
    view.flags.writeable = False
    return view


class Columns(dict[str, Amounts]):
    """One array for each resource that a node offers. Pods can name any other, and all those read as zeros."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.zeros: Amounts = _sealed(np.zeros(size, np.int64))

    def __missing__(self, resource: str) -> Amounts:
        return self.zeros

    def grow(self, more: int) -> None:
        self.zeros = _sealed(np.pad(self.zeros, (0, more)))
        self.update({resource: _sealed(np.pad(column, (0, more))) for resource, column in self.items()})


class Nodes:
    """A row belongs to a name for as long as the node exists or a pod stands on it.

    All arrays have `size` entries. Those of rows without a node are to be masked by `present` or `usable`.
    """

    def __init__(self) -> None:
        self.size = 0
        self.row_of: dict[str, int] = {}
        self.names: list[str] = []
        self.facts: list[Node | None] = []
        self.tasks: list[dict[str, Task]] = []
        self.exact_used: list[Resources] = []
        self.allocatable = Columns(0)
        self.used = Columns(0)
        """Everything that stands on the node, held or leaving too. It saturates rather than wraps."""
        self.present: Mask = np.zeros(0, np.bool_)
        self.usable: Mask = np.zeros(0, np.bool_)
        """Present, and within `--node-selector`."""
        self.total: Resources = {}
        """The cluster's size: what the usable and ready nodes offer."""
        self.version = 0
        """Moves when a node is added, changed or removed, but not when pods come and go."""
        self.touched: list[int] = []
        """Rows whose use changed, in order, for caches to catch up with. A new `version` starts a new list."""
        self.landed: list[Resources | None] = []
        """For each of those: the requests of the pod that came, or None if one went."""
        self.unlabelled: Callable[[str], list[str | None] | None] = lambda _: None
        """Set by the `Network`: each row's domain at a level that is no label."""
        self._total_used: Resources = {}
        self._counted: dict[int, Resources] = {}
        """Each row's part of that."""
        self._uncounted: dict[int, None] = {}
        """The rows whose part may have changed."""
        self._free_rows: list[int] = []
        self._cache: dict[Hashable, Any] = {}
        self._domains: dict[str, tuple[Rows, list[str | None]]] = {}

    @property
    def total_used(self) -> Resources:
        """How much of `total` is taken. A pod that names its node can ask for any amount, and takes only that node."""
        for row in self._uncounted:
            add(self._total_used, self._counted.pop(row, {}), -1)
            if (node := self.facts[row]) and node.ready and node.selected:
                offered, used = node.allocatable, self.exact_used[row]
                part = self._counted[row] = {name: min(amount, offered.get(name, 0)) for name, amount in used.items()}
                add(self._total_used, part)
        self._uncounted.clear()
        return self._total_used

    def row(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._free_rows:
                self._grow()
            row = self.row_of[name] = self._free_rows.pop()
            self.names[row] = name
        return row

    def set(self, name: str, node: Node | None) -> None:
        row = self.row(name)
        self._count(row, -1)
        old, self.facts[row] = self.facts[row], node
        offered = node.allocatable if node else {}
        for resource in (old.allocatable if old else {}) | offered:
            self._offer(row, resource, min(max(offered.get(resource, 0), 0), INT64_MAX))
        self.present.base[row] = node is not None  # type: ignore[index]
        self.usable.base[row] = node is not None and node.selected  # type: ignore[index]
        self._count(row, 1)
        self.outdate()
        self.free_if_unused(row)

    def occupy(self, row: int, task: Task, requests: Resources, sign: int) -> None:
        exact, used = self.exact_used[row], self.used
        for resource, amount in requests.items():
            if total := exact.get(resource, 0) + amount * sign:
                exact[resource] = total
            else:
                exact.pop(resource, None)
            if resource in used:
                used[resource].base[row] = total if total < INT64_MAX else INT64_MAX  # type: ignore[index]
        self._uncounted[row] = None
        if len(self.touched) > 65536:
            self.touched, self.landed = [], []
        self.touched.append(row)
        self.landed.append(requests if sign > 0 else None)
        if sign > 0:
            self.tasks[row][task.uid] = task
        else:
            del self.tasks[row][task.uid]

    def free_if_unused(self, row: int) -> None:
        if self.facts[row] is None and not self.tasks[row]:
            del self.row_of[self.names[row]]
            self.names[row] = ""
            self._free_rows.append(row)

    def has_room(self, row: int, requests: Resources) -> bool:
        node, used = self.facts[row], self.exact_used[row]
        if node is None:
            return False
        allocatable = node.allocatable
        return all(used.get(name, 0) + amount <= allocatable.get(name, 0) for name, amount in requests.items())

    def short_of(self, resource: str, amount: int) -> Mask:
        if amount > INT64_MAX:
            return np.ones(self.size, np.bool_)
        return self.allocatable[resource] - self.used[resource] < amount

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember something that depends on the nodes alone, until one of them changes. Do not modify it."""
        try:
            value: T = self._cache[key]
        except KeyError:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            value = self._cache[key] = compute()
        return value

    def domains(self, key: str) -> tuple[Rows, list[str | None]]:
        """Each row's value of a label, as an index into the list of values. Index 0, None, is for rows without it."""
        if key not in self._domains:
            if key == NODE_NAME or key in self.cached("label keys", self._label_keys):
                found = [node.label(key) if node else None for node in self.facts]
            elif not (found := self.unlabelled(key) or []):
                return self.cached("no domain", lambda: _sealed(np.zeros(self.size, np.intp))), [None]
            values = [None, *sorted({value for value in found if value is not None})]
            index = {value: i for i, value in enumerate(values)}
            if len(self._domains) >= _CACHE_SIZE:
                self._domains.clear()
            self._domains[key] = _sealed(np.array([index[value] for value in found], np.intp)), values
        return self._domains[key]

    def matching(self, selector: Selector) -> Mask:
        def match() -> Mask:
            mask = self.present.copy()
            for requirement in selector:
                domain, values = self.domains(requirement.key)
                mask &= np.array([requirement.accepts(value) for value in values], np.bool_)[domain]
            return _sealed(mask)

        return self.cached(("matching", selector), match)

    def name_ranks(self) -> Rows:
        """Ties go by name, so that the order in which nodes arrived decides nothing."""
        return self.domains(NODE_NAME)[0]

    def _label_keys(self) -> frozenset[str]:
        return frozenset().union(*(node.labels for node in self.facts if node))

    def _offer(self, row: int, resource: str, amount: int) -> None:
        if resource not in self.allocatable:
            self.allocatable[resource] = _sealed(self.allocatable.zeros)
            in_use = [min(each.get(resource, 0), INT64_MAX) for each in self.exact_used]
            self.used[resource] = _sealed(np.array(in_use, np.int64))
        self.allocatable[resource].base[row] = amount  # type: ignore[index]
        if not (amount or self.allocatable[resource].any()):
            del self.allocatable[resource], self.used[resource]

    def _count(self, row: int, sign: int) -> None:
        node = self.facts[row]
        if node and node.ready and node.selected:
            add(self.total, node.allocatable, sign)
            add(self.total, node.counted_elsewhere, -sign)
        self._uncounted[row] = None

    def outdate(self) -> None:
        """Have all that was worked out from the nodes forgotten."""
        self.version += 1
        self.touched, self.landed = [], []
        self._cache.clear()
        self._domains.clear()

    def _grow(self) -> None:
        # Every operation on the arrays pays for the spare rows, so they are kept few.
        more = self.size // 8 + 8
        self._free_rows += reversed(range(self.size, self.size + more))
        self.size += more
        self.names += [""] * more
        self.facts += [None] * more
        self.tasks += [{} for _ in range(more)]
        self.exact_used += [{} for _ in range(more)]
        self.present, self.usable = (_sealed(np.pad(mask, (0, more))) for mask in (self.present, self.usable))
        self.allocatable.grow(more)
        self.used.grow(more)
        self.outdate()


class NodeView:
    """Some rows of the nodes, to be scored. A row may recur, as it would be with more and more pods of one shape.

    Its arrays may be kept for the next pod: to modify them, take a `copy` of it.
    """

    def __init__(self, nodes: Nodes, rows: Rows | slice, size: int, landed: Mapping[str, Scores] | None = None) -> None:
        self.rows = rows
        """An array of one entry for each node, indexed by this, gives one for each row of the view."""
        self.size = size
        self._nodes, self._landed = nodes, landed or {}
        self._allocatable: dict[str, Scores] = {}
        self._used: dict[str, Scores] = {}
        self._free: dict[str, Scores] = {}

    def copy(self) -> NodeView:
        return NodeView(self._nodes, copy(self.rows), self.size, self._landed)

    def allocatable(self, resource: str) -> Scores:
        """As floats, which cannot wrap."""
        if resource not in self._allocatable:
            self._allocatable[resource] = self._nodes.allocatable[resource][self.rows].astype(np.float64)
        return self._allocatable[resource]

    def used(self, resource: str) -> Scores:
        """Without the task that is being placed."""
        if resource not in self._used:
            used = self._used[resource] = self._nodes.used[resource][self.rows].astype(np.float64)
            if resource in self._landed:
                used += self._landed[resource]
        return self._used[resource]

    def free(self, resource: str) -> Scores:
        if resource not in self._free:
            self._free[resource] = self.allocatable(resource) - self.used(resource)
        return self._free[resource]
