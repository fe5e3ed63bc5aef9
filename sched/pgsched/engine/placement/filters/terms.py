"""The affinity terms of the pods that stand on nodes, since those bear on any newcomer that they cover."""

from collections.abc import Iterable

from pgsched.engine.placement.filters.scopes import Labelled, Tag, anchors, covers, scope_topics, tags
from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.cluster import Index, Model
from pgsched.model.constraints import PodTerm
from pgsched.model.tasks import NodeUsage, Task


class Holders(Tally):
    """The summed weights of the pods that have one term."""

    __slots__ = ("anchor", "term", "topics")

    def __init__(self, term: PodTerm, anchor: tuple[Tag, ...]) -> None:
        super().__init__()
        self.term, self.anchor = term, anchor
        self.topics = term, *scope_topics(term)


class _Terms(Index):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.holders: dict[PodTerm, Holders] = {}
        self.by_tag: dict[Tag, dict[Holders, None]] = {}

    def covering(self, pod: Labelled) -> list[Holders]:
        by_tag, model = self.by_tag, self.model
        if not by_tag:
            return []
        return [each for tag in tags(pod) for each in by_tag.get(tag, ()) if covers(model, each.term, pod)]

    def _add(self, term: PodTerm, row: int, amount: int) -> None:
        holders = self.holders.get(term)
        if holders is None:
            holders = self.holders[term] = Holders(term, self._least_shared(anchors(term)))
            for tag in holders.anchor:
                self.by_tag.setdefault(tag, {})[holders] = None
        holders.add(row, amount)
        if not holders.counts:
            del self.holders[term]
            for tag in holders.anchor:
                del self.by_tag[tag][holders]
                if not self.by_tag[tag]:
                    del self.by_tag[tag]

    def _least_shared(self, choices: Iterable[tuple[Tag, ...]]) -> tuple[Tag, ...]:
        """Terms for `app=train, job=N` are filed under their jobs, or each newcomer would have to try them all."""
        return min(choices, key=lambda anchor: sum(len(self.by_tag.get(tag, ())) for tag in anchor))


class Repellers(_Terms):
    """Required anti-affinity. A term is signalled as a topic when one of its pods leaves."""

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        for term in usage.shape.constraints.apart:
            self._add(term, usage.row, sign)
            if sign < 0:
                self.model.signal(term)


class Preferrers(_Terms):
    """Preferred terms of both signs, and required affinity with a weight of 1, as in kube-scheduler."""

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        constraints = usage.shape.constraints
        for term in constraints.near:
            self._add(term, usage.row, sign)
        for weight, term in constraints.preferred_pods:
            self._add(term, usage.row, sign * weight)
