"""What a node gives a pod: where it fits, how many fit, what is short, and what must be written before it binds."""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.effects import Bind
from pgsched.model.nodes import Amounts, Mask, Rows
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait


class Footprint(NamedTuple):
    """What a shape could take of one node, where its amounts may not tell: which devices, say."""

    units: frozenset[Hashable]
    contested: frozenset[Hashable] = frozenset()
    """Those of them that are not told apart by amounts. A reservation keeps them all."""
    slots: int | None = None
    """For how many such pods that is enough. None if amounts are exact."""
    holders: Collection[Task] = ()
    """The node's pods that have some of the contested units."""
    counted: bool = True
    """False if the pod may take more than its requests."""
    together: bool = False
    """All such pods must have the same node."""


class Allocator(Plugin):
    """A plugin that accounts for one kind of thing on nodes, and that no configuration turns off.

    If room follows from a pod's shape, override `slots` and `shortages`. The answers are kept until the node or its
    pods change. Otherwise override `predicate`, and mark the rulings that an eviction could lift as `curable`.

    What the pod takes is its `promise`, which is stored with its allocation and undone with it. `prepare` makes the
    writes that the promise needs, and `bind_ready` says whether they have shown.
    """

    ALWAYS = True

    def slots(self, shape: Shape, rows: Rows | slice) -> Amounts | None:
        """How many pods of a shape each of these nodes has room for. None sets no limit."""

    def has_room(self, shape: Shape, rows: Rows | slice) -> Mask | None:
        """Override it if one slot is found faster than all are counted."""
        slots = self.slots(shape, rows)
        return None if slots is None else slots > 0

    def shortages(self, shape: Shape, taken: Amounts | None) -> Iterable[Ruling]:
        """What each node is short of, once it has `taken` so many more pods of the shape."""
        return ()

    def footprint(self, shape: Shape, row: int) -> Footprint | None:
        """For an allocator that has rulings marked `occupied`. None if the shape takes nothing of it there."""

    def occupied(self, shape: Shape) -> Mask | None:
        """The nodes that those rulings would exclude for any pod of the shape."""

    def passes_on(self, task: Task) -> bool:
        """Whether some of a placed task's amounts would count for another if it went."""
        return False

    def bind(self, task: Task) -> Bind | Wait | None:
        """For a held task that is ready, as is its gang: its binding, if that is special, or why it is not its turn.

        Such a wait holds back no other member, and the hold does not expire.
        """
