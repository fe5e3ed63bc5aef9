"""Queues' guarantees, scaled down where they add up to more than the cluster or their parent has."""

from typing import Any

from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import QueueRow
from pgsched.model.nodes import Node
from pgsched.model.queue_specs import tighter
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, less, total_of


class Guarantees(Index):
    kinds = (QueueRow, Node)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._stale = True
        self._scaled: dict[Queue, Resources] = {}
        self._firm: dict[Queue, dict[Queue, Resources]] = {}
        """By parent: what its children or their subtrees are guaranteed by Queue objects, where it all fits."""

    def record_changed(self, old: Any, new: Any) -> None:
        self._stale = True

    def of(self, queue: Queue) -> Resources:
        if not queue.spec.guaranteed:
            return {}
        self._refresh()
        return self._scaled.get(queue, {})

    def idle_elsewhere(self, queue: Queue) -> Resources:
        """What other queues are firmly guaranteed and do not use."""
        self._refresh()
        idle: Resources = {}
        for each in queue.lineage[:-1] if self._firm else ():
            assert each.parent
            for sibling, amounts in self._firm.get(each.parent, {}).items():
                if sibling is not each:
                    add(idle, less(amounts, sibling.staying))
        return idle

    def _refresh(self) -> None:
        if self._stale:
            self._stale, self._scaled, self._firm = False, {}, {}
            self._scale(self.model.root, self.model.nodes.total)

    def _scale(self, parent: Queue, room: Resources) -> None:
        asks = {child: ask for child in parent.children.values() if (ask := _asked(child))}
        asked = total_of(asks.values())
        for child, ask in asks.items():
            given = {name: min(amount, amount * room.get(name, 0) // asked[name]) for name, amount in ask.items()}
            self._scaled[child] = {name: amount for name, amount in given.items() if name in child.spec.guaranteed}
            if child.spec.object_name or child.spec.in_settings:
                firm = {name: amount for name, amount in given.items() if amount == ask[name]}
                self._firm.setdefault(parent, {})[child] = firm
            self._scale(child, given)


def _asked(queue: Queue) -> Resources:
    """A parent that names no guarantee of a resource asks for what its children do."""
    asked = total_of(map(_asked, queue.children.values())) | queue.spec.guaranteed
    capped = tighter(asked, queue.spec.maximum)
    return {name: capped[name] for name in asked if capped[name] > 0}
