"""Serves incomplete gangs first, and offers only their surplus as victims.

That a gang binds whole and is never left in part is the engine's own rule, with this plugin or without.
"""

from collections.abc import Sequence

from pgsched.engine.framework.victims import has_surplus, implies_group, is_too_large
from pgsched.engine.plugin import Plugin, PreemptionRequest, SortKey, Vote
from pgsched.model.apps import App
from pgsched.model.tasks import Task


class Gang(Plugin):
    def job_order(self, app: App) -> SortKey:
        # A gang that has no room yet is ordered by age among ordinary pods, rather than ahead of them all.
        return bool(app.allocated) and app.minimum > 0 and app.lacks_room() is None

    def job_ready(self, app: App) -> bool:
        return app.lacks_room() is None

    def job_pipelined(self, app: App) -> Vote:
        return Vote.REJECT if app.lacks_room() else Vote.PERMIT

    def job_starving(self, app: App) -> bool | None:
        """Under the narrower rules of a configuration, only a gang's minimum preempts. Otherwise any pod may."""
        if implies_group(self.model, app):
            return app.surplus() < 1
        if not app.minimum or self.model.rules(app.row.dialect).whole_gangs:
            return None
        return app.lacks_room() is not None

    def preemptable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task]:
        if preemptor.whole_gangs:
            return candidates
        ample = {app for app in {task.app for task in candidates} if app.surplus() > 0}
        return [task for task in candidates if task.app in ample]

    def reclaimable(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task]:
        return self.preemptable(preemptor, candidates)

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        app = victim.app
        if not is_too_large(self.model, preemptor.rule, app):
            return False
        return (app.needs(victim) and not app.can_lose_subgroup(victim.member.role)) or not has_surplus(self.model, app)


PLUGIN = Gang
