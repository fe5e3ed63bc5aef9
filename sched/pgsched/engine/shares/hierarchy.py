"""Hierarchical DRF (Bhattacharya et al., SoCC 2013), over the levels that each leaf queue says it is under."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import QueueRow
from pgsched.model.nodes import Node
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, add, dominant_share, less, total_of
from pgsched.model.stranded import Stranded
from pgsched.model.tasks import QueueUsage, Task

Key = tuple[tuple[bool, float], ...]


@dataclass(eq=False)
class _Level:
    weight: float = 1
    children: dict[str, _Level] = field(default_factory=dict)
    queues: list[Queue] = field(default_factory=list)
    """All the leaves below it."""
    used: Resources = field(default_factory=dict)
    share: float = 0
    saturated: bool = False
    """It wants nothing, or only what has run out."""


class Hierarchy(Index):
    kinds = (QueueRow, Node)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._root: _Level | None = None
        self._paths: dict[Queue, list[_Level]] = {}
        self._weighed = False

    def record_changed(self, old: Any, new: Any) -> None:
        self._root, self._weighed = None, False

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        self._weighed = False

    def key(self, queue: Queue) -> Key:
        root = self._built()
        if not self._weighed:
            nodes = self.model.nodes
            self._weigh(root, less(nodes.total, nodes.total_used))
            self._weighed = True
        if queue.children:
            return min(map(self.key, queue.children.values()))
        return tuple((level.saturated, level.share / level.weight) for level in self._paths.get(queue, ()))

    def after(self, gainer: Queue, gain: Resources, loser: Queue, loss: Resources) -> tuple[float, float]:
        """The weighted shares that two queues' branches would have, at the level where they part."""
        self._built()
        total, use_of = self.model.nodes.total, self.model.index(Stranded).use_of
        for ours, theirs in zip(self._paths.get(gainer, ()), self._paths.get(loser, ()), strict=False):
            if ours is not theirs:
                gained = total_of((gain, *map(use_of, ours.queues)))
                left = less(total_of(map(use_of, theirs.queues)), loss)
                return dominant_share(gained, total) / ours.weight, dominant_share(left, total) / theirs.weight
        return 0, 0

    def _built(self) -> _Level:
        if self._root is None:
            self._root, self._paths = _Level(), {}
            for path, queue in sorted(self.model.queues.items()):
                if queue.parent and not queue.children:
                    level, self._paths[queue] = self._root, []
                    named = queue.spec.hierarchy[1:]
                    for name, weight in (*named, (f"/{path}", 1 if named else queue.spec.weight)):
                        level = level.children.setdefault(name, _Level(weight))
                        level.queues.append(queue)
                        self._paths[queue].append(level)
        return self._root

    def _weigh(self, level: _Level, free: Resources) -> None:
        """Children that can still grow count as if none were ahead of the least served, or it would starve."""
        if children := level.children.values():
            for child in children:
                self._weigh(child, free)
            growing = [child for child in children if not child.saturated]
            least = min((child.share / child.weight for child in growing), default=0)
            level.used, level.saturated = total_of(child.used for child in children if child.saturated), not growing
            for child in growing:
                if child.share:
                    scale = least * child.weight / child.share
                    add(level.used, {name: int(amount * scale) for name, amount in child.used.items()})
        elif level.queues:
            (queue,) = level.queues
            level.used, level.saturated = queue.staying, not queue.pending or not queue.pending.keys() <= free.keys()
        level.share = dominant_share(level.used, self.model.nodes.total)
