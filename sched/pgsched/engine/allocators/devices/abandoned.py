"""Frees the claims that are still reserved for pods that are over.

The resource-claim controller does that, unless its watch missed a pod's whole life, as after a broken connection.
"""

from pgsched.engine.allocators.devices.holdings import Holdings
from pgsched.engine.framework.session import Session
from pgsched.model.cluster import Index, Model
from pgsched.model.device_claims import DeviceClaim, PruneClaim
from pgsched.model.tasks import NodeUsage, Task

PATIENCE_S = 30
"""How long the controller is given."""


class AbandonedClaims(Index):
    kinds = (DeviceClaim,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reservations = model.index(Holdings).reservations
        self._changed: set[str] = set()
        self._due_at: dict[str, float] = {}
        """By claim, the earliest first."""

    def record_changed(self, old: DeviceClaim | None, new: DeviceClaim | None) -> None:
        if claim := old or new:
            self._changed.add(claim.key)

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        self._changed.update(self._reservations[task.uid])

    def prune(self, session: Session) -> None:
        changed, self._changed, due_at = self._changed, set(), self._due_at
        for key in sorted(changed):
            if self._abandoned(key):
                due_at.setdefault(key, session.now + PATIENCE_S)
            else:
                due_at.pop(key, None)
        while due_at and due_at[key := next(iter(due_at))] <= session.now:
            del due_at[key]
            if claim := self._abandoned(key):
                session.emit(PruneClaim(claim.ref))
                due_at[key] = session.now + PATIENCE_S
        if due_at:
            session.wake_at(next(iter(due_at.values())))

    def _abandoned(self, key: str) -> DeviceClaim | None:
        """An unknown consumer may be another scheduler's waiting pod, so the API server has the last word."""
        claim = self.model.all(DeviceClaim).get(key)
        consumers = map(self.model.tasks.get, claim.reserved_for if claim and not claim.unsupported else ())
        return None if all(task and task.exists and not task.pod.ended for task in consumers) else claim
