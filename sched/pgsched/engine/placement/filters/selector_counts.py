"""Where the pods that a selector matches are.

A placement only appends to the roll of each of the pod's tags, so its cost does not grow with the number of selectors.
A count follows the shortest rolls that hold all its pods, and catches up with them when it is next asked for.
"""

from collections import OrderedDict

from pgsched.engine.placement.filters.scopes import Tag, anchors, covers, scope_topics, tags
from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.cluster import Index, Model, Topic
from pgsched.model.constraints import PodTerm
from pgsched.model.objects import Namespace
from pgsched.model.tasks import NodeUsage, Task

ARRIVED, LEFT = "pod arrived", "pod left"
"""Each is signalled with every tag of the pod."""

KEPT_COUNTS = 1024

_Log = list[tuple[NodeUsage, int]]


class _Roll:
    __slots__ = ("log", "on_nodes")

    def __init__(self) -> None:
        self.on_nodes: dict[Task, NodeUsage] = {}
        self.log: _Log | None = None
        """The changes since a count began to follow it. It is dropped once counting afresh would be cheaper."""


class Count(Tally):
    """The pods that all of some terms cover."""

    __slots__ = ("departures", "followed", "moves", "terms")

    def __init__(self, terms: tuple[PodTerm, ...], anchor: tuple[Tag, ...]) -> None:
        super().__init__()
        self.terms = terms
        self.followed: dict[Tag, tuple[_Log | None, int]] = dict.fromkeys(anchor, (None, 0))
        """For each tag, its roll's log and how much of that is counted."""
        self.departures: tuple[Topic, ...] = *[(LEFT, tag) for tag in anchor], *scope_topics(*terms)
        """The topics that are signalled when it may have fallen."""
        self.moves: tuple[Topic, ...] = *[(ARRIVED, tag) for tag in anchor], *self.departures
        """Those for any change."""


class SelectorCounts(Index):
    kinds = (Namespace,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rolls: dict[Tag, _Roll] = {}
        self.counts: OrderedDict[tuple[tuple[PodTerm, ...], bool], Count] = OrderedDict()

    def record_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if (old and old.labels) != (new and new.labels):
            for key in [key for key in self.counts if scope_topics(*key[0])]:
                del self.counts[key]

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        rolls, signals, change = self.rolls, self.model.signals, (usage, sign)
        for tag in tags(usage):
            roll = rolls.get(tag) or rolls.setdefault(tag, _Roll())
            if sign > 0:
                roll.on_nodes[task] = usage
                signals[ARRIVED, tag] = None
            else:
                del roll.on_nodes[task]
                signals[LEFT, tag] = None
                if not roll.on_nodes:
                    del rolls[tag]
            if roll.log is not None:
                roll.log.append(change)
                if len(roll.log) > 2 * len(roll.on_nodes) + 16:
                    roll.log = None

    def drop_caches(self) -> None:
        self.counts.clear()

    def count(self, terms: tuple[PodTerm, ...], terminating: bool = True) -> Count:
        """It is right until a pod next moves. `terminating` says whether such pods count."""
        key = terms, terminating
        count = self.counts.get(key)
        if count is None or not self._catch_up(count, terminating):
            count = self.counts[key] = self._count_afresh(terms, terminating)
            if len(self.counts) > KEPT_COUNTS:
                self.counts.popitem(last=False)
        self.counts.move_to_end(key)
        return count

    def _catch_up(self, count: Count, terminating: bool) -> bool:
        for tag, (log, seen) in count.followed.items():
            if roll := self.rolls.get(tag):
                if log is None or log is not roll.log:
                    return False
                for usage, sign in log[seen:]:
                    self._add(count, usage, sign, terminating)
                count.followed[tag] = log, len(log)
            elif log is not None:
                return False
        return True

    def _count_afresh(self, terms: tuple[PodTerm, ...], terminating: bool) -> Count:
        def size(anchor: tuple[Tag, ...]) -> int:
            return sum(len(self.rolls[tag].on_nodes) for tag in anchor if tag in self.rolls)

        count = Count(terms, min((anchor for term in terms for anchor in anchors(term)), key=size))
        for tag in count.followed:
            if roll := self.rolls.get(tag):
                if roll.log is None:
                    roll.log = []
                count.followed[tag] = roll.log, len(roll.log)
                for usage in roll.on_nodes.values():
                    self._add(count, usage, 1, terminating)
        return count

    def _add(self, count: Count, usage: NodeUsage, sign: int, terminating: bool) -> None:
        for term in count.terms:
            if not covers(self.model, term, usage):
                return
        if terminating or not usage.terminating:
            count.add(usage.row, sign)
