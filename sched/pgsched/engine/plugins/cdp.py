"""Spares a pod for its cooldown time after it was bound."""

from pgsched.engine.plugin import Plugin, PreemptionRequest
from pgsched.model.tasks import Task


class Cooldown(Plugin):
    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        pod, allocation, cooldown_s = victim.pod, victim.allocation, victim.member.cooldown_s
        if not (cooldown_s and pod.node and allocation):
            return False
        ends_at = (pod.started_at or allocation.bound_at or allocation.decided_at) + cooldown_s
        if ends_at <= self.session.now:
            return False
        self.session.retry_at(ends_at)
        return True


PLUGIN = Cooldown
