"""Serves first the app whose waiting time ends first, and admits a group that has waited too long."""

from collections.abc import Mapping
from math import inf
from typing import ClassVar

from pgsched.engine.plugin import Plugin, SortKey, Vote
from pgsched.model.apps import App

WAITING_TIME = "sla-waiting-time"


class Sla(Plugin):
    ARGUMENTS: ClassVar[Mapping[str, type]] = {WAITING_TIME: float}

    def job_order(self, app: App) -> SortKey:
        return self._deadline(app)

    def job_enqueueable(self, app: App) -> Vote:
        return self._vote(app)

    def job_pipelined(self, app: App) -> Vote:
        return self._vote(app)

    def _vote(self, app: App) -> Vote:
        if (deadline := self._deadline(app)) <= self.session.now:
            return Vote.PERMIT
        self.session.retry_at(deadline)
        return Vote.ABSTAIN

    def _deadline(self, app: App) -> float:
        return app.row.created_at + ((app.group and app.group.max_wait_s) or self.arguments.get(WAITING_TIME) or inf)


PLUGIN = Sla
