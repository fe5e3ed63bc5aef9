"""Evicts from other queues, to restore a share."""

from collections.abc import Collection

from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.victims import (
    Running,
    evictable,
    has_surplus,
    implies_group,
    is_too_large,
    without_whole_gangs,
)
from pgsched.engine.plugin import RECLAIM, PreemptionRequest, Vote
from pgsched.model.apps import App
from pgsched.model.tasks import Task

_POLL_S = 15
"""Another queue can go over its share without any room being freed, so nothing would wake the preemptor."""


class Reclaim(EvictionRule):
    NAME = RECLAIM

    def applies_to(self, app: App) -> bool:
        return self.model.rules(app.row.dialect).reclaim == "shares"

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        app, hooks = preemptor.app, self.session.hooks
        assert app.queue
        if not (self.model.rules(app.row.dialect).surplus_reclaims or self._starves(app)):
            return False
        if hooks.overused(app.queue) or not hooks.preemptive(preemptor):
            return False
        self.session.poll_after(_POLL_S)
        return True

    def candidates(self, preemptor: PreemptionRequest) -> list[Task]:
        model, app, by_queue = self.model, preemptor.app, self.model.index(Running).by_queue
        self.session.budget.spent += len(by_queue) / 4
        short, starves = self._is_short(app), self._starves(app)
        found: list[Task] = []
        for queue, tasks in by_queue.items():
            if queue is app.queue or not all(each.spec.reclaimable for each in queue.lineage):
                continue
            vote = self.session.hooks.gives_way(preemptor, queue)
            if vote is Vote.PERMIT:
                found += self._offered(tasks, starves)
            elif vote is Vote.ABSTAIN and short:
                # With no share to judge by, only taking surplus for a minimum is sure to come to an end.
                offered = self._offered(tasks, False)
                found += without_whole_gangs(model, offered) if preemptor.whole_gangs else offered
        return found

    def _is_short(self, app: App) -> bool:
        return app.lacks_room() is not None or (implies_group(self.model, app) and app.surplus() < 1)

    def _starves(self, app: App) -> bool:
        """Whether its pending pods are more than surplus, or the plugins treat them so."""
        is_gang = app.minimum or implies_group(self.model, app)
        return not is_gang or self._is_short(app) or self.session.hooks.job_starving(app)

    def _offered(self, tasks: Collection[Task], may_end_jobs: bool) -> list[Task]:
        model = self.model
        return [
            task
            for task in tasks
            if (its := model.rules(task.app.row.dialect)).reclaim == "shares" and not its.on_hold and evictable(task)
            if its.whole_gangs
            or has_surplus(model, task.app)
            or (may_end_jobs and not is_too_large(model, RECLAIM, task.app))
        ]


RULES = (Reclaim,)
