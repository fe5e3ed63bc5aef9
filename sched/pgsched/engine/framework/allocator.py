"""What a node gives a pod: where it fits, how many fit, what is short, and what must be written before it binds."""

from collections.abc import Iterable

from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.effects import Bind
from pgsched.model.nodes import Amounts, Mask, Rows
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait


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

    def bind(self, task: Task) -> Bind | Wait | None:
        """For a held task that is ready, as is its gang: its binding, if that is special, or why it is not its turn.

        Such a wait holds back no other member, and the hold does not expire.
        """
