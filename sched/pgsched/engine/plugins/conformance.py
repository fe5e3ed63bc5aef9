"""Spares the pods that the cluster itself needs."""

from collections.abc import Sequence

from pgsched.engine.plugin import Plugin, PreemptionRequest
from pgsched.model.tasks import Task


class Conformance(Plugin):
    ALWAYS = True

    def preemptable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> list[Task]:
        return [task for task in candidates if not task.pod.critical]

    def reclaimable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> list[Task]:
        return self.preemptable(preemptor, candidates)

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        return victim.pod.critical


PLUGIN = Conformance
