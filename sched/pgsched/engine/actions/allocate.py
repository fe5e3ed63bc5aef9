"""Gives free room to the most deserving app, one task or one gang at a time."""

from collections.abc import Iterator
from itertools import islice

from pgsched.engine.framework.attempts import QUEUE_LIMITS, Attempt
from pgsched.engine.framework.budget import ACTION_STEPS, TURNS
from pgsched.engine.framework.gangs import is_unready
from pgsched.engine.framework.obstacles import app_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import update_app
from pgsched.engine.placement.runs import place_run
from pgsched.engine.placement.single import new_cursor, place_next, place_one
from pgsched.engine.placement.subgroups import place_minimum, place_surplus
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.model.apps import App

SUCCESSES_BEFORE_A_RUN = 8
"""The turn that ends a run is tried twice, so a cluster with little room is better off without runs."""


def run(session: Session) -> None:
    with session.hooks.filter.allowed():
        _take_turns(session, session.component(SchedulingQueue))


def _take_turns(session: Session, queue: SchedulingQueue) -> None:
    most_placed, successes = session.plan.placed + TURNS, 0
    turns = _turns(session, queue, most_placed)
    app = next(turns, None)
    while app:
        successes = successes + 1 if len(app.pending) and session.serve(app, _turn) else 0
        if successes:
            queue.served(app)
        app = None
        if successes == SUCCESSES_BEFORE_A_RUN and not session.hooks.has_external:
            app = place_run(session, islice(turns, max(most_placed - session.plan.placed, 0)), queue.served)
            successes = 0
        app = app or next(turns, None)


def _turns(session: Session, queue: SchedulingQueue, most_placed: int) -> Iterator[App]:
    plan, budget = session.plan, session.budget
    most_spent = budget.spent + ACTION_STEPS
    for _ in range(TURNS):
        if plan.placed >= most_placed or budget.spent >= most_spent or (app := queue.pop(queue.active)) is None:
            return
        yield app


def _turn(session: Session, attempt: Attempt) -> bool:
    app, pending = attempt.app, session.pending
    if attempt.cursor:
        return place_next(session, attempt, attempt.cursor)
    if not attempt.begun:
        if wait := app_obstacle(session, app):
            attempt.hold(wait, personal=wait.code not in QUEUE_LIMITS)
            return False
        if app.row.admitted_at is None:  # There is no enqueue action.
            update_app(session, app, admitted_at=session.now)
        if is_unready(session, app):
            return place_minimum(session, attempt)
        attempt.begun = True
    if app.sets.subgroups and place_surplus(session, attempt):
        return True
    miss = None
    # Until one of them is turned down, such tasks need no cursor.
    task = None if app.sets.subgroups else pending.first_of_peers(app, session.hooks.task_key)
    if task and (miss := place_one(session, task)) is None:
        return True
    later = "backfill" in session.model.config.actions
    batches = [each for each in pending.placeable(app) if not (later and each.key[0].requestless)]
    return place_next(session, attempt, new_cursor(session, attempt, batches), miss)
