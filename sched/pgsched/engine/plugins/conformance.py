"""Spares the pods that the cluster itself needs."""

from collections.abc import Sequence

from pgsched.engine.plugin import Claim, Plugin
from pgsched.model.tasks import Task


class Conformance(Plugin):
    ALWAYS = True

    def preemptable(self, claim: Claim, candidates: Sequence[Task]) -> list[Task]:
        return [task for task in candidates if not task.pod.critical]

    def reclaimable(self, claim: Claim, candidates: Sequence[Task]) -> list[Task]:
        return self.preemptable(claim, candidates)

    def spares(self, claim: Claim, victim: Task) -> bool:
        return victim.pod.critical


PLUGIN = Conformance
