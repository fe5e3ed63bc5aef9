"""Each app that is still in want looks for victims under a rule, in order."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.budget import ACTION_STEPS, REFINING_STEPS
from pgsched.engine.framework.eviction_rule import EvictionRule
from pgsched.engine.framework.gangs import is_unready, smallest_members
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.framework.pending_tasks import Cursor, batch_key
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.subgroups import choices, startable
from pgsched.engine.framework.victims import available_now, takes_whole_gangs
from pgsched.engine.placement.progress import Searches
from pgsched.engine.plugin import PreemptionRequest
from pgsched.engine.preemption.bound import could_make_room
from pgsched.engine.preemption.idle import idle_tasks
from pgsched.engine.preemption.offers import Offers
from pgsched.engine.preemption.planner import Planner
from pgsched.engine.queue.active import in_order
from pgsched.engine.queue.equivalence import equivalence_key, run_time_s
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.model.objects import PriorityClass
from pgsched.model.resources import total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

_POLL_S = 30
"""A gang may gain a surplus without any room being freed."""
_FOLLOWERS = 2
"""Each success wakes this many of its equals, so their number doubles from cycle to cycle."""
_MOST_CHOICES = 8
"""Of subgroups that would make up a gang's minimum."""
_NO_VICTIMS = Wait(Code.NO_NODE)


def preempt(session: Session, rule: EvictionRule) -> None:
    wanting = [
        attempt.app
        for attempt in session.attempts.values()
        if attempt.wants_room and attempt.app.pending and not attempt.again and rule.applies_to(attempt.app)
    ]
    if wanting:
        search = _Search(session, rule)
        for app in in_order(session, wanting):
            session.serve(app, search.serve)


def _was_put_ahead(task: Task, preemptor: PreemptionRequest) -> bool:
    """Whether `top` let it pass these very pods. If they could evict it, that would only have wasted its start."""
    app, first = task.app, preemptor.tasks[0].pod
    if not app.row.controls or app.queue is not preemptor.app.queue or app.row.top <= preemptor.app.row.top:
        return False
    return not first.daemon and task.allocation is not None and first.created_at <= task.allocation.decided_at


class _Search:
    def __init__(self, session: Session, rule: EvictionRule) -> None:
        self.session, self.rule = session, rule
        self._most_spent = session.budget.spent + ACTION_STEPS
        self._refine_until = session.budget.spent + REFINING_STEPS
        self._offers: dict[Hashable, Offers | None] = {}
        self._failed: dict[Hashable, Attempt] = {}

    def serve(self, session: Session, attempt: Attempt) -> None:
        app, kind = attempt.app, (equivalence_key(session, attempt), run_time_s(attempt.app))
        if (equal := self._failed.get(kind)) and not equal.personal:
            attempt.retry.add(equal.retry)
            attempt.searched |= equal.searched
            return
        named = app.group and session.model.all(PriorityClass).get(app.group.priority_class)
        if not app.pending or (named and not named.may_preempt) or (app.group and not app.group.may_preempt):
            return
        if is_unready(session, app):
            self._serve_minimum(attempt, kind)
        elif app.row.controls and app.row.controls.wait:
            return  # Under a hold, a pod that cannot take its placeholder's room evicts nobody.
        else:
            self._serve_subgroups(attempt, kind)
            self._serve_each(attempt, kind)
        if not attempt.again:
            self._failed[kind] = attempt

    def _serve_minimum(self, attempt: Attempt, kind: Hashable) -> None:
        for subgroups in islice(choices(self.session, attempt.app), _MOST_CHOICES):
            with attempt.app.starting(subgroups):
                if self._evict_for(attempt, (kind, subgroups), self._members_to_ask_for(attempt)):
                    attempt.wait = None
            if attempt.again:
                return

    def _serve_subgroups(self, attempt: Attempt, kind: Hashable) -> None:
        """Those beyond the minimum have the rights of surplus pods, and gain room whole or not at all."""
        session, app, failed = self.session, attempt.app, set[Hashable]()
        for each in startable(session, app) if app.sets.subgroups else ():
            if each.kind not in failed:
                with app.starting([each.name]):
                    tasks = smallest_members(session, app)
                if not self._evict_for(attempt, (kind, each.kind), tasks, [each.name]):
                    failed.add(each.kind)

    def _members_to_ask_for(self, attempt: Attempt) -> Sequence[Task]:
        """The least that completes a gang. Members of a higher priority go first, if it may ask for that much."""
        session, app = self.session, attempt.app
        first = smallest_members(session, app, by_priority=True)
        if len(app.pending) > len(first) and not self._may_ask(attempt, first):
            return smallest_members(session, app)
        return first

    def _request(self, attempt: Attempt, tasks: Sequence[Task]) -> PreemptionRequest:
        app, name = attempt.app, self.rule.NAME
        requests = total_of(task.shape.requests for task in tasks)
        whole_gangs = takes_whole_gangs(self.session, name, app.row.dialect)
        return PreemptionRequest(name, app, tasks, requests, whole_gangs, attempt.scarce)

    def _may_ask(self, attempt: Attempt, tasks: Sequence[Task]) -> bool:
        preemptor = self._request(attempt, tasks)
        if spent_for(self.session.model, preemptor.app, preemptor.requests):
            return False
        if not (all(task.member.may_preempt for task in tasks) and self.rule.entitled(preemptor)):
            return False
        limit = self.session.hooks.allocatable(preemptor.app, preemptor.requests)
        return not (limit and limit.asks_too_much)

    def _serve_each(self, attempt: Attempt, kind: Hashable) -> None:
        session = self.session
        cursor = Cursor(session.pending.placeable(attempt.app), session.hooks.task_key)
        with session.component(Searches).resume(attempt, f"{self.rule.NAME} tasks") as progress:
            failed = progress.choices.setdefault("failed", {})
            while task := cursor.head:
                if task_obstacle(session, task) or not task.member.may_preempt:
                    cursor.turn_down(_NO_VICTIMS, personal=True)
                    continue
                if task.uid not in failed:
                    with progress.new_work():
                        evicted = self._evict_for(attempt, (kind, batch_key(task)), [task])
                    if evicted:
                        cursor.advance()
                        continue
                    if attempt.again and session.budget.spent >= self._most_spent:
                        return
                    failed[task.uid] = None
                cursor.turn_down(_NO_VICTIMS, personal=bool(task.pod.claims) or attempt.personal)

    def _evict_for(self, attempt: Attempt, kind: Hashable, tasks: Sequence[Task], surplus: Sequence[str] = ()) -> bool:
        session, app, name = self.session, attempt.app, self.rule.NAME
        session.budget.spent += 1
        if not self._may_ask(attempt, tasks):
            return False
        if session.budget.spent >= self._most_spent:
            attempt.again = True
            return False
        preemptor = self._request(attempt, tasks)
        if kind not in self._offers:
            self._offers[kind] = self._nominate(attempt, preemptor)
        if (offers := self._offers[kind]) is None:
            return False
        searches = session.component(Searches)
        with app.starting(surplus or app.chosen), searches.resume(attempt, name) as progress:
            if Planner(attempt, offers, preemptor, progress, partial(self._may_ask, attempt)).evict(self._refine_until):
                searches.forget(app, name)
                attempt.again = True
                session.component(SchedulingQueue).unschedulable.passed(app, _FOLLOWERS)
                return True
        return False

    def _nominate(self, attempt: Attempt, preemptor: PreemptionRequest) -> Offers | None:
        session = self.session
        candidates = [task for task in self.rule.candidates(preemptor) if not _was_put_ahead(task, preemptor)]
        if not candidates:
            return None
        session.poll_after(_POLL_S)
        session.budget.spent += len(candidates) / 20
        if not (nominees := session.hooks.nominees(preemptor, candidates)):
            return None
        # Pods in idle room may be too few alone, and enough with these.
        if not (nominees := available_now(session, dict.fromkeys((*nominees, *idle_tasks(session, preemptor.app))))):
            return None
        attempt.searched = True
        if not could_make_room(session, preemptor.app, preemptor.tasks, nominees):
            return None
        session.budget.spent += len(nominees) / 2
        return Offers(session, preemptor, nominees)
