"""Admits groups up to somewhat more than the cluster holds, so that pods are ready when room is freed."""

from collections.abc import Mapping
from typing import ClassVar

from pgsched.engine.plugin import Plugin, Vote
from pgsched.engine.shares.admission import Admission
from pgsched.model.apps import App
from pgsched.model.resources import total_of
from pgsched.model.waits import Wait

FACTOR = "overcommit-factor"
_DEFAULT_FACTOR = 1.2


class Overcommit(Plugin):
    ARGUMENTS: ClassVar[Mapping[str, type]] = {FACTOR: float}

    def job_enqueueable(self, app: App) -> Vote | Wait:
        factor = self.arguments.get(FACTOR, _DEFAULT_FACTOR)
        admission = Admission(self.session, app)
        used = total_of((admission.taken(), admission.bookings.stuck))
        full = admission.over_cluster(used, factor if factor >= 1 else _DEFAULT_FACTOR)
        # More nodes would not help a group that is over a maximum too, so autoscalers must not hear of it.
        return (admission.over_maximum() or full) if full else Vote.PERMIT


PLUGIN = Overcommit
