"""Each queue's share is what its Queue object deserves or is guaranteed."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PreemptionRequest, SortKey
from pgsched.engine.shares.base import Shares, configured_share, fullness
from pgsched.model.queue_specs import MAX_DEPTH
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources, dominant_share, less


class Capacity(Shares):
    ARGUMENTS: ClassVar[Mapping[str, type]] = {**Shares.ARGUMENTS, "enableHierarchy": bool, "ancestorReclaimLevel": int}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.levels = max(arguments.get("ancestorReclaimLevel", MAX_DEPTH), 0)
        # Parents' limits always count. But Volcano's tree has a root without one, which lets a cluster grow from zero.
        self.bounded = not arguments.get("enableHierarchy")

    def share(self, queue: Queue) -> Resources:
        return configured_share(queue, self.guarantees)

    def claims(self, preemptor: PreemptionRequest) -> list[Resources]:
        """Having borrowed what is plentiful does not forfeit its share of what is scarce."""
        requests, nodes = preemptor.requests, self.model.nodes
        # A gang's wait names only what its first member without a node was short of.
        names = {*preemptor.scarce, *less(requests, less(nodes.total, nodes.total_used))}
        scarce = {name: amount for name, amount in requests.items() if name in names}
        return [requests, scarce] if scarce else [requests]

    def queue_order(self, queue: Queue) -> SortKey:
        """A queue without a share counts as one that has just filled it."""
        used, share = self.intake.use_of(queue), self.share(queue)
        full = fullness(used, share) if any(share.values()) else 1
        return -queue.spec.priority, full, dominant_share(used, self.model.nodes.total)


PLUGIN = Capacity
