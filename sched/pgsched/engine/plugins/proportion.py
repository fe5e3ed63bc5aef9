"""Each queue's share follows from its weight: every resource is divided among the queues that want it."""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple, TypeVar

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import SortKey
from pgsched.engine.shares.admission import covers
from pgsched.engine.shares.base import Shares, fullness
from pgsched.model.queues import Queue
from pgsched.model.resources import PODS, Resources, dominant_share, total_of

Key = TypeVar("Key")

_PAUSE_S = 1
"""Between looks at whether the apps that are beyond their shares still are."""


class Bid(NamedTuple):
    weight: int
    least: int
    most: int


def divide(room: int, bids: Mapping[Key, Bid]) -> dict[Key, int]:
    """By weight, within each bid's bounds. What one cannot take goes to the others."""
    given: dict[Key, int] = {}
    undecided = dict(bids)
    while undecided:
        weights = sum(bid.weight for bid in undecided.values())
        fair = {key: max(room, 0) * bid.weight // weights for key, bid in undecided.items()}
        raised = {key: bid.least for key, bid in undecided.items() if fair[key] < bid.least}
        lowered = {key: bid.most for key, bid in undecided.items() if fair[key] > bid.most}
        # Whichever side moves more can only be pushed further the same way by the next round, so it is final.
        moved = sum(amount - fair[key] for key, amount in (raised | lowered).items())
        for key, amount in ((raised if moved > 0 else lowered) or fair).items():
            given[key], room = amount, room - amount
            del undecided[key]
    return given


class Proportion(Shares):
    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._deserved: dict[Queue, Resources] | None = None
        self._signal_at, self._signalled_at = inf, -inf
        self._nodes_version = self.model.nodes.version

    def open(self) -> None:
        self._deserved = None

    def share(self, queue: Queue) -> Resources:
        """Placing a pod changes no queue's demand, so one division serves a whole cycle."""
        if self._deserved is None:
            self._deserved = self._divided({})
        return self._deserved.get(queue, {})

    def entitled(self, queue: Queue, requests: Resources) -> Queue | None:
        if all(amount <= queue.pending.get(name, 0) for name, amount in requests.items()):
            return super().entitled(queue, requests)
        # The pods do not exist yet, so the cycle's division does not know of them.
        share = self._divided(dict.fromkeys(queue.lineage, requests))[queue]
        return queue if covers(share, self.use_of(queue), requests, 1) else None

    def await_share(self, queue: Queue, requests: Resources) -> None:
        self.session.poll_on(Proportion, lambda: self.entitled(queue, requests) is not None)

    def close(self) -> None:
        """A share grows with the cluster, and when any queue wants less."""
        session = self.session
        resized, self._nodes_version = self._nodes_version != self.model.nodes.version, self.model.nodes.version
        if (session.changed_apps or resized) and self._signal_at == inf:
            self._signal_at = max(session.now, self._signalled_at + _PAUSE_S)
        if self._signal_at <= session.now:
            self._signal_at, self._signalled_at = inf, session.now
            self.model.signal(Proportion)
        elif self._signal_at < inf and self.model.root.pending:
            session.wake_at(self._signal_at)

    def queue_order(self, queue: Queue) -> SortKey:
        used = self.intake.use_of(queue)
        by_weight = dominant_share(used, self.model.nodes.total) / queue.spec.weight
        return -queue.spec.priority, fullness(used, self.share(queue)), by_weight

    def _divided(self, expected: Mapping[Queue, Resources]) -> dict[Queue, Resources]:
        deserved = {self.model.root: self.model.nodes.total}
        parents = [self.model.root]
        for parent in parents:
            demands = {
                child: demand
                for child in parent.children.values()
                if (demand := total_of((self.use_of(child), child.pending, expected.get(child, {}))))
            }
            deserved |= {child: {} for child in demands}
            for name in sorted(self.model.nodes.total.keys() - {PODS}):
                bids = {
                    child: self._bid(child, name, demand[name]) for child, demand in demands.items() if name in demand
                }
                for child, amount in divide(deserved[parent].get(name, 0), bids).items():
                    deserved[child][name] = amount
            parents += (child for child in demands if child.children)
        return deserved

    def _bid(self, queue: Queue, resource: str, demand: int) -> Bid:
        most = min(demand, queue.spec.maximum.get(resource, demand))
        return Bid(queue.spec.weight, min(self.guarantees.of(queue).get(resource, 0), most), most)


PLUGIN = Proportion
