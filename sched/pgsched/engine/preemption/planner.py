"""Makes the dry runs for one request, and commits the one that destroys least."""

from itertools import islice
from math import inf

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.gangs import is_unready
from pgsched.engine.placement.progress import Progress
from pgsched.engine.placement.search import backtracking_steps
from pgsched.engine.plugin import Confinement, PreemptionRequest
from pgsched.engine.preemption.candidates import VictimCandidates
from pgsched.engine.preemption.dry_run import DryRun, EvictionPlan, Premise
from pgsched.engine.preemption.refinement import MOST_VICTIMS, refine, shortlist

_MOST_DOMAINS = 16
_STEPS_WHILE_REFINING = 200
"""For dead ends in each dry run. Many such runs fail, since they lack a victim that was needed."""


class Planner:
    def __init__(
        self, attempt: Attempt, candidates: VictimCandidates, preemptor: PreemptionRequest, progress: Progress
    ) -> None:
        self._attempt, self._candidates, self._preemptor, self._progress = attempt, candidates, preemptor, progress
        self._session = session = candidates.session
        self._domains: list[Confinement | None] = [None]
        if is_unready(session, preemptor.app):
            ways = session.hooks.gang_domains(preemptor.app, preemptor.tasks, candidates.everyone())
            self._domains = list(islice(ways, _MOST_DOMAINS))

    def evict(self, refine_until: float) -> bool:
        """It looks for cheaper victims than the first that it finds until the budget's count reaches `refine_until`."""
        outcomes = self._progress.outcomes
        for premise in map(Premise, range(len(self._domains))):
            if premise not in outcomes:
                with self._dry_run(premise) as run:
                    outcomes[premise] = plan = self._plan(run)
                    if plan and self._is_final(plan, refine_until):
                        run.commit()
                        return True
        if not (plans := [plan for plan in outcomes.values() if plan]):
            return False
        if (gangs_first := _gangs_first(min(plans))) and gangs_first not in outcomes:
            with self._dry_run(gangs_first) as run:
                outcomes[gangs_first] = plan = self._plan(run)
            plans += filter(None, [plan])
        if self._is_worth_refining(min(plans), refine_until) and self._evict_fewer(plans, refine_until):
            return True
        with self._dry_run(min(plans).premise) as run:
            return self._commit(run, self._plan(run))

    def _is_final(self, plan: EvictionPlan, refine_until: float) -> bool:
        has_rivals = len(self._domains) > 1 or _gangs_first(plan) or self._is_worth_refining(plan, refine_until)
        return not (plan.units and has_rivals)

    def _is_worth_refining(self, plan: EvictionPlan, refine_until: float) -> bool:
        is_small = 0 < plan.cost.pods <= MOST_VICTIMS and len(plan.rows) <= MOST_VICTIMS
        has_choices = self._candidates.are_unequal or len({task.shape for task in self._preemptor.tasks}) > 1
        return is_small and has_choices and self._session.budget.spent < refine_until

    def _evict_fewer(self, plans: list[EvictionPlan], refine_until: float) -> bool:
        session, attempt, preemptor = self._session, self._attempt, self._preemptor
        few = VictimCandidates(session, preemptor, shortlist(self._candidates, plans, preemptor.tasks[0].shape))
        progress = Progress(session, len(preemptor.app.pending))
        progress.steps_left = inf

        def try_out(premise: Premise) -> EvictionPlan | None:
            with DryRun(attempt, few, preemptor, premise, progress) as run:
                return run.plan(self._domains[premise.domain], _STEPS_WHILE_REFINING)

        if (best := refine(few, plans, try_out, refine_until)) is min(plans):
            return False
        with DryRun(attempt, few, preemptor, best.premise, progress) as run:
            return self._commit(run, run.plan(self._domains[best.premise.domain], _STEPS_WHILE_REFINING))

    def _dry_run(self, premise: Premise) -> DryRun:
        return DryRun(self._attempt, self._candidates, self._preemptor, premise, self._progress)

    def _plan(self, run: DryRun) -> EvictionPlan | None:
        """A search that was paused may have had more domains."""
        at = run.premise.domain
        return run.plan(self._domains[at], backtracking_steps(at)) if at < len(self._domains) else None

    def _commit(self, run: DryRun, plan: EvictionPlan | None) -> bool:
        if plan:
            run.commit()
        return plan is not None


def _gangs_first(plan: EvictionPlan) -> Premise | None:
    """If a plan takes whole gangs and other victims too, the gangs' room may have been enough."""
    gangs = tuple(unit for unit in plan.units if len(unit) > 1)
    return Premise(plan.premise.domain, gangs) if 0 < len(gangs) < len(plan.units) else None
