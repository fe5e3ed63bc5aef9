"""Holds back the pods and groups that ask for what their queue has spent. `limits/budgets.py` does the counting."""

from pgsched.engine.framework.over_budget import SPENT, spent_for
from pgsched.engine.limits.budgets import Meter
from pgsched.engine.plugin import Plugin, Vote
from pgsched.model.apps import App
from pgsched.model.budgets import Spending, local_time
from pgsched.model.resources import Resources
from pgsched.model.waits import Code, Shortage, Wait


class Budgets(Plugin):
    ALWAYS = True

    def job_enqueueable(self, app: App) -> Vote | Wait:
        return self.allocatable(app, app.group.min_resources if app.group else {}) or Vote.ABSTAIN

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        if not (self.model.all(Spending) and (rows := spent_for(self.model, app, requests))):
            return None
        # One that finds no idle room may evict and reserve again when the budget is renewed.
        self.session.retry_on(*((SPENT, row.key) for row in rows if row.runs_idle))
        last = max((row for row in rows if not row.runs_idle), key=lambda row: row.period.ends, default=None)
        return self._wait(last, requests) if last else None

    def _wait(self, row: Spending, requests: Resources) -> Wait:
        model = self.model
        budget, used = model.queues[row.key].spec.budget, model.index(Meter).used(row, self.session.now)
        assert budget
        short = tuple(
            Shortage(name, requests[name], round(used.get(name, 0)), amount)
            for name, amount in budget.resources.items()
            if name in row.spent_at and name in requests
        )
        return Wait(Code.BUDGET_SPENT, row.key, local_time(row.period.ends, model.config.time_zone), short)


PLUGIN = Budgets
