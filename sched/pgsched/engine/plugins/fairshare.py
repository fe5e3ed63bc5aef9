"""pgsched's default order of queues: by priority, then those short of a configured share, then by weight."""

from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, SortKey
from pgsched.engine.shares.base import configured_share, fullness
from pgsched.engine.shares.bookings import Intake
from pgsched.engine.shares.guarantees import Guarantees
from pgsched.model.queues import Queue
from pgsched.model.resources import dominant_share


class FairShare(Plugin):
    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._guarantees, self._intake = self.model.index(Guarantees), self.model.index(Intake)

    def queue_order(self, queue: Queue) -> SortKey:
        spec = queue.spec
        if share := configured_share(queue, self._guarantees):
            used = self._intake.use_of(queue)
            # Serving it first saves reclaiming later. A share of GPUs is no reason to be first for CPUs.
            wanted = {name: amount for name, amount in share.items() if name in queue.pending or not queue.pending}
            if wanted and all(used.get(name, 0) < amount for name, amount in wanted.items()):
                return -spec.priority, False, fullness(used, wanted)
        return -spec.priority, True, self.share(queue) / spec.weight

    def share(self, queue: Queue) -> float:
        """Its part of the cluster, before its weight."""
        return dominant_share(self._intake.use_of(queue), self.model.nodes.total)


PLUGIN = FairShare
