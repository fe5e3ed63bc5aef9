"""What preempt and reclaim share: each app that is still in want looks for victims, in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import islice

from pgsched.engine import seating
from pgsched.engine.evicting.pool import Pool
from pgsched.engine.evicting.trial import Trial
from pgsched.engine.evicting.victims import Leaving, takes_whole_gangs
from pgsched.engine.gangs import missing_members
from pgsched.engine.plugin import Claim, Ruling
from pgsched.engine.session import BATCH, Session
from pgsched.engine.waiting.attempts import Attempt
from pgsched.engine.waiting.backlog import Cursor, batch_key
from pgsched.engine.waiting.waitlist import kind_of
from pgsched.model.objects import PriorityClass
from pgsched.model.resources import total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

Candidates = Callable[[Claim], Sequence[Task]]

_MOST_DOMAINS = 16
_CANDIDATES_PER_TURN = 100
_CANDIDATES_PER_S = 1000
"""After a failed search among this many candidates, freed room does not start another for a second."""
_RETRY_S = 30
_FOLLOWERS = 100
_NO_VICTIMS = Wait(Code.NO_NODE)


class Contest:
    def __init__(self, session: Session, rule: str, entitled: Callable[[Claim], bool], candidates: Candidates) -> None:
        self.session, self.rule, self.entitled, self.candidates = session, rule, entitled, candidates
        self._turns = 0.0
        self._pools: dict[Hashable, Pool | None] = {}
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
            cursor = Cursor(session.backlog.batches(app).values(), session.hooks.task_key)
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
        claim = Claim(self.rule, app, tasks, requests, whole_gangs, attempt.scarce)
        if not (all(task.member.may_preempt for task in tasks) and self.entitled(claim)):
            return False
        limit = session.hooks.allocatable(app, requests)
        if limit and any(shortage.asked > shortage.limit for shortage in limit.shortages):
            return False
        if kind not in self._pools:
            candidates = self.candidates(claim)
            self._turns += len(candidates) / _CANDIDATES_PER_TURN
            nominees = session.hooks.nominees(claim, candidates) if candidates else ()
            self._pools[kind] = Pool(session, claim, nominees) if nominees else None
            if candidates:  # A gang may gain a surplus without any room being freed.
                session.retry_at(session.now + _RETRY_S * max(len(candidates) / _CANDIDATES_PER_S, 1))
        pool = self._pools[kind]
        if not (pool and pool.rank):
            return False
        self._turns += len(tasks)
        if trial := _cheapest(session, pool, claim):
            trial.carry_out()
            attempt.again = True
            session.waitlist.passed(app, _FOLLOWERS)
            return True
        self._turns += len(pool.rank) / _CANDIDATES_PER_TURN
        attempt.search_cost_s = max(attempt.search_cost_s or 0, len(pool.rank) / _CANDIDATES_PER_S)
        return False


def _cheapest(session: Session, pool: Pool, claim: Claim) -> Trial | None:
    """A trial that has succeeded. Whole gangs are taken only if surplus is not enough."""
    domains: list[Ruling | None] = [None]
    if seating.unready(session, claim.app):
        victims = [*pool.rank, *session.model.index(Leaving).tasks(session.now)]
        domains = list(islice(session.hooks.gang_domains(claim.app, claim.tasks, victims), _MOST_DOMAINS))
    for whole in (False, True) if claim.whole_gangs else (False,):
        outcomes = []
        for place, domain in enumerate(domains):
            trial = Trial(session, pool, claim, whole, domain)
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
                if (trial := Trial(session, pool, claim, whole, domains[place])).run(gone):
                    return trial
    return None
