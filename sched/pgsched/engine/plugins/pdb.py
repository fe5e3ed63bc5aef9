"""Keeps the victims of a plan, and those of earlier plans that have yet to go, within disruption budgets.

It always runs. The Eviction API enforces budgets anyway, and a refusal half-way would waste the other evictions.
"""

from itertools import chain
from typing import Any

from pgsched.engine.framework.eviction import Evictions
from pgsched.engine.plugin import Plugin, PreemptionRequest
from pgsched.model.cluster import Index, Model
from pgsched.model.constraints import matches
from pgsched.model.objects import DisruptionBudget
from pgsched.model.pods import Pod
from pgsched.model.tasks import Task


class Disruptions(Index):
    kinds = (DisruptionBudget,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.budgets: dict[str, dict[str, DisruptionBudget]] = {}
        """By namespace."""

    def record_changed(self, old: Any, new: Any) -> None:
        if new:
            self.budgets.setdefault(new.namespace, {})[new.key] = new
        else:
            del self.budgets[old.namespace][old.key]
            if not self.budgets[old.namespace]:
                del self.budgets[old.namespace]


def _selects(budget: DisruptionBudget, pod: Pod) -> bool:
    return bool(pod.node) and pod.namespace == budget.namespace and matches(budget.selector, pod.labels)


def _spends(budget: DisruptionBudget, pod: Pod) -> bool:
    """Whether evicting the pod takes from what the budget now allows."""
    counted = pod.gone_by is not None or pod.name in budget.disrupted
    return _selects(budget, pod) and not counted and (pod.ready or not budget.always_allow_unready)


class Budgets(Plugin):
    ALWAYS = True

    def spares(self, preemptor: PreemptionRequest, victim: Task) -> bool:
        if not self.model.all(DisruptionBudget):
            return False
        index, pod = self.model.index(Disruptions), victim.pod
        budgets = [budget for budget in index.budgets.get(pod.namespace, {}).values() if _selects(budget, pod)]
        # The Eviction API refuses a pod that several budgets select.
        if len(budgets) > 1 or any(_spends(budget, pod) and self._is_spent(budget, preemptor) for budget in budgets):
            self.session.retry_on(*((DisruptionBudget, budget.key) for budget in budgets))
            return True
        return False

    def _is_spent(self, budget: DisruptionBudget, preemptor: PreemptionRequest) -> bool:
        if budget.allowed <= 0:
            return True
        pods = self.model.all(Pod)
        going = (pods[uid] for uid in chain(preemptor.victims, self.model.index(Evictions).victims) if uid in pods)
        return sum(_spends(budget, pod) for pod in going) >= budget.allowed


PLUGIN = Budgets
