"""Whether a sleeping class of groups could be admitted now, at the cost of a few questions for each queue."""

from collections.abc import Hashable

from pgsched.engine.framework.session import Session
from pgsched.engine.queue.equivalence import EquivalenceClass, Order
from pgsched.model.apps import App
from pgsched.model.resources import Resources


class Admissible:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._cycle = -1
        self._refused: dict[Hashable, list[Resources]] = {}
        """In this cycle, by all that admission looks at but the amounts. An admission only leaves less."""

    def first(self, sleepers: EquivalenceClass) -> tuple[Order, App] | None:
        """Its head, unless that would be refused as it was before."""
        session, ((asked, before),) = self.session, sleepers.refused
        if self._cycle != session.stamp.cycle_id:
            self._cycle, self._refused = session.stamp.cycle_id, {}
        refused = self._refused.setdefault((sleepers.applicant, before.reason), [])
        for smaller in refused:
            if all(asked.get(name, 0) >= amount for name, amount in smaller.items()):
                return None
        head = sleepers.head()
        try:
            wait = session.hooks.job_enqueueable(head[1])
        except Exception as error:
            session.blame(error)
            return head  # The try will meet the plugin's failure too, and report it.
        if wait is None or wait.reason != before.reason:
            return head
        if not session.hooks.has_external:  # Another package's plugin may refuse a small group and admit a large one.
            refused.append(asked)
        return None
