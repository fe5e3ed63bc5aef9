"""Makes the dry runs for one request, and commits the one that destroys least."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from math import inf

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.gangs import is_unready
from pgsched.engine.placement.free_room import compared_ways
from pgsched.engine.placement.progress import Progress
from pgsched.engine.placement.search import backtracking_steps
from pgsched.engine.plugin import Confinement, PreemptionRequest
from pgsched.engine.preemption.cost import EvictionCost
from pgsched.engine.preemption.dry_run import DryRun
from pgsched.engine.preemption.offers import Offers
from pgsched.engine.preemption.plans import EvictionPlan, Premise
from pgsched.engine.preemption.refinement import MOST_VICTIMS, refine, shortlist
from pgsched.model.resources import less, total_of
from pgsched.model.tasks import Task

_MOST_DOMAINS = 128
"""Those beyond the first few are tried only until one has a plan."""
_STEPS_WHILE_REFINING = 200
"""For dead ends in each dry run. Many such runs fail, since they lack a victim that was needed."""
_STEPS_WITHOUT_A_PLAN = 600
"""For varying dry runs that all failed. Most such requests are hopeless, and come again."""


class Planner:
    def __init__(
        self,
        attempt: Attempt,
        offers: Offers,
        preemptor: PreemptionRequest,
        progress: Progress,
        may_ask: Callable[[Sequence[Task]], bool],
    ) -> None:
        """An elastic gang may end up with other members than those that it asked for. `may_ask` then decides."""
        self._attempt, self._offers, self._preemptor, self._progress = attempt, offers, preemptor, progress
        self._session, self._may_ask = offers.session, may_ask
        ways: Iterable[Confinement | None] = [None]
        if is_unready(self._session, preemptor.app):
            ways = self._session.hooks.gang_domains(preemptor.app, preemptor.tasks, offers.candidates.everyone())
        self._further = islice(ways, _MOST_DOMAINS)
        self._domains = list(islice(self._further, compared_ways(len(preemptor.tasks))))

    def evict(self, refine_until: float) -> bool:
        """It looks for cheaper victims than the first that it finds until the budget's count reaches `refine_until`."""
        plans: list[EvictionPlan] = []
        for premise in map(Premise, count()):
            if premise.domain == len(self._domains) and plans and min(plans).has_failed:
                self._domains += islice(self._further, 1)
            if premise.domain == len(self._domains):
                break
            if premise not in self._progress.outcomes:
                with self._dry_run(premise) as run:
                    plan = self._plan(run, backtracking_steps(premise.domain))
                    if self._is_final(plan, refine_until):
                        run.commit()
                        return True
                self._progress.outcomes[premise] = self._permitted(plan)
            plans.append(self._progress.outcomes[premise])
        if not (plans := [plan for plan in plans if plan.units or not plan.has_failed]):
            return False
        if gangs_first := _gangs_first(min(plans)):
            if gangs_first not in self._progress.outcomes:
                steps = backtracking_steps(gangs_first.domain)
                self._progress.outcomes[gangs_first] = self._try_out(self._dry_run(gangs_first), steps)
            plans.append(self._progress.outcomes[gangs_first])
        best = min(plans)
        if best.has_failed:
            refine_until = min(refine_until, self._session.budget.spent + _STEPS_WITHOUT_A_PLAN)
        if self._is_worth_refining(best, refine_until) and self._evict_others(plans, refine_until):
            return True
        return not best.has_failed and self._commit(
            self._dry_run(best.premise), best, backtracking_steps(best.premise.domain)
        )

    def _is_final(self, plan: EvictionPlan, refine_until: float) -> bool:
        has_rivals = len(self._domains) > 1 or _gangs_first(plan) or self._is_worth_refining(plan, refine_until)
        return not plan.has_failed and self._is_as_asked(plan) and not (plan.units and has_rivals)

    def _is_as_asked(self, plan: EvictionPlan) -> bool:
        return not less(total_of(task.shape.requests for task in plan.placed), self._preemptor.requests)

    def _is_worth_refining(self, plan: EvictionPlan, refine_until: float) -> bool:
        is_small = 0 < sum(map(len, plan.units)) <= MOST_VICTIMS and len(self._preemptor.tasks) <= MOST_VICTIMS
        has_choices = self._offers.candidates.are_unequal or len({task.shape for task in self._preemptor.tasks}) > 1
        return is_small and (has_choices or plan.has_failed) and self._session.budget.spent < refine_until

    def _evict_others(self, plans: list[EvictionPlan], refine_until: float) -> bool:
        """If refining finds a better plan than these."""
        session, preemptor = self._session, self._preemptor
        few = Offers(session, preemptor, shortlist(self._offers, plans, preemptor.tasks[0].shape))
        progress = Progress(session, len(preemptor.app.pending))
        progress.steps_left = inf

        def dry_run(premise: Premise) -> DryRun:
            return DryRun(self._attempt, few, preemptor, premise, progress)

        best = refine(
            few.candidates, plans, lambda premise: self._try_out(dry_run(premise), _STEPS_WHILE_REFINING), refine_until
        )
        return best is not min(plans) and self._commit(dry_run(best.premise), best, _STEPS_WHILE_REFINING)

    def _dry_run(self, premise: Premise) -> DryRun:
        return DryRun(self._attempt, self._offers, self._preemptor, premise, self._progress)

    def _plan(self, run: DryRun, steps: int) -> EvictionPlan:
        return run.plan(self._domains[run.premise.domain], steps)

    def _try_out(self, run: DryRun, steps: int) -> EvictionPlan:
        with run:
            plan = self._plan(run, steps)
        return self._permitted(plan)

    def _permitted(self, plan: EvictionPlan) -> EvictionPlan:
        """Ask once the dry run has been undone."""
        if plan.has_failed or self._is_as_asked(plan) or self._may_ask(list(plan.placed)):
            return plan
        return EvictionPlan(True, EvictionCost(), plan.premise, ())

    def _commit(self, run: DryRun, found: EvictionPlan, steps: int) -> bool:
        """If the search was paused, the cluster may have changed since the plan was found."""
        with run:
            plan = self._plan(run, steps)
            if holds := not plan.has_failed and (self._is_as_asked(plan) or plan.placed.keys() == found.placed.keys()):
                run.commit()
            return holds


def _gangs_first(plan: EvictionPlan) -> Premise | None:
    """If a plan takes whole gangs and other victims too, the gangs' room may have been enough."""
    gangs = tuple(unit for unit in plan.units if len(unit) > 1)
    return Premise(plan.premise.domain, gangs) if not plan.has_failed and 0 < len(gangs) < len(plan.units) else None
