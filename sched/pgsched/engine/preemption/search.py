"""What preempt and reclaim share: each app that is still in want looks for victims, in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import islice

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.gangs import missing_members
from pgsched.engine.framework.pending_tasks import Cursor, batch_key
from pgsched.engine.framework.session import BATCH, Session
from pgsched.engine.framework.victims import Leaving, takes_whole_gangs
from pgsched.engine.placement import gang as seating
from pgsched.engine.plugin import PreemptionRequest, Ruling
from pgsched.engine.preemption.candidates import VictimCandidates
from pgsched.engine.preemption.dry_run import DryRun
from pgsched.engine.queue.unschedulable import kind_of
from pgsched.model.objects import PriorityClass
from pgsched.model.resources import total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

Candidates = Callable[[PreemptionRequest], Sequence[Task]]

_MOST_DOMAINS = 16
_CANDIDATES_PER_TURN = 100
_CANDIDATES_PER_S = 1000
"""After a failed search among this many candidates, freed room does not start another for a second."""
_RETRY_S = 30
_FOLLOWERS = 100
_NO_VICTIMS = Wait(Code.NO_NODE)


class Contest:
    def __init__(
        self, session: Session, rule: str, entitled: Callable[[PreemptionRequest], bool], candidates: Candidates
    ) -> None:
        self.session, self.rule, self.entitled, self.candidates = session, rule, entitled, candidates
        self._turns = 0.0
        self._pools: dict[Hashable, VictimCandidates | None] = {}
        self._failed: dict[Hashable, Attempt] = {}

    def run(self, attempts: Sequence[Attempt]) -> None:
        for app in self.session.in_order(attempt.app for attempt in attempts if not attempt.again):
            self.session.serve(app, self._serve)

    def _serve(self, session: Session, attempt: Attempt) -> None:
        app, kind = attempt.app, kind_of(attempt)
        if like := self._failed.get(kind):
            attempt.topics |= like.topics
            attempt.retry_at, attempt.search_cost_s = min(attempt.retry_at, like.retry_at), like.search_cost_s
            return
        named = app.group and session.model.all(PriorityClass).get(app.group.priority_class)
        if not app.pending or (named and not named.may_preempt):
            return
        if seating.unready(session, app):
            if self._claim(attempt, kind, missing_members(session, app)):
                attempt.wait = None
        else:
            cursor = Cursor(session.pending.batches(app).values(), session.hooks.task_key)
            while (task := cursor.head) and not (attempt.again and self._turns >= BATCH):
                if seating.obstacle(session, task) or not task.member.may_preempt:
                    cursor.turn_down(_NO_VICTIMS, personal=True)
                elif self._claim(attempt, (kind, batch_key(task)), [task]):
                    cursor.advance()
                else:
                    cursor.turn_down(_NO_VICTIMS, personal=bool(task.pod.claims))
        if not attempt.again:
            self._failed[kind] = attempt

    def _claim(self, attempt: Attempt, kind: Hashable, tasks: Sequence[Task]) -> bool:
        session, app = self.session, attempt.app
        if self._turns >= BATCH:
            attempt.again = True
            return False
        requests = total_of(task.shape.requests for task in tasks)
        whole_gangs = takes_whole_gangs(session, self.rule, app.row.dialect)
        preemptor = PreemptionRequest(self.rule, app, tasks, requests, whole_gangs, attempt.scarce)
        if not (all(task.member.may_preempt for task in tasks) and self.entitled(preemptor)):
            return False
        limit = session.hooks.allocatable(app, requests)
        if limit and any(shortage.asked > shortage.limit for shortage in limit.shortages):
            return False
        if kind not in self._pools:
            candidates = self.candidates(preemptor)
            self._turns += len(candidates) / _CANDIDATES_PER_TURN
            nominees = session.hooks.nominees(preemptor, candidates) if candidates else ()
            self._pools[kind] = VictimCandidates(session, preemptor, nominees) if nominees else None
            if candidates:  # A gang may gain a surplus without any room being freed.
                session.retry_at(session.now + _RETRY_S * max(len(candidates) / _CANDIDATES_PER_S, 1))
        pool = self._pools[kind]
        if not (pool and pool.rank):
            return False
        self._turns += len(tasks)
        if trial := _cheapest(session, pool, preemptor):
            trial.carry_out()
            attempt.again = True
            session.waitlist.passed(app, _FOLLOWERS)
            return True
        self._turns += len(pool.rank) / _CANDIDATES_PER_TURN
        attempt.search_cost_s = max(attempt.search_cost_s or 0, len(pool.rank) / _CANDIDATES_PER_S)
        return False


def _cheapest(session: Session, pool: VictimCandidates, preemptor: PreemptionRequest) -> DryRun | None:
    """A trial that has succeeded. Whole gangs are taken only if surplus is not enough."""
    domains: list[Ruling | None] = [None]
    if seating.unready(session, preemptor.app):
        victims = [*pool.rank, *session.model.index(Leaving).tasks(session.now)]
        domains = list(islice(session.hooks.gang_domains(preemptor.app, preemptor.tasks, victims), _MOST_DOMAINS))
    for whole in (False, True) if preemptor.whole_gangs else (False,):
        outcomes = []
        for place, domain in enumerate(domains):
            trial = DryRun(session, pool, preemptor, whole, domain)
            if not trial.run():
                continue
            if len(domains) == 1 and not (trial.doomed and len(trial.units) > len(trial.doomed)):
                return trial
            units, doomed = trial.units.copy(), trial.doomed
            trial.abandon()
            outcomes.append((pool.cost(units), place, doomed))
        if outcomes:
            _, place, doomed = min(outcomes)
            # With the doomed gangs gone from the start, their room is used before anyone else's is taken.
            for gone in (doomed, ()) if doomed else ((),):
                if (trial := DryRun(session, pool, preemptor, whole, domains[place])).run(gone):
                    return trial
    return None
