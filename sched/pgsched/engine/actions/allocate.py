"""Gives free room to the most deserving app, one task or one gang at a time."""

from pgsched.engine.framework.allocations import commit
from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import BATCH, Session
from pgsched.engine.framework.transitions import update_app
from pgsched.engine.lifecycle import apps
from pgsched.engine.placement import gang as seating


def run(session: Session) -> None:
    with session.hooks.filter.allowed():
        _take_turns(session)


def _take_turns(session: Session) -> None:
    agenda, placed_before = session.agenda, session.plan.placed
    for _ in range(BATCH):
        if session.plan.placed - placed_before >= BATCH or (app := agenda.pop()) is None:
            return
        placed = session.serve(app, _turn) if session.waitlist.worth_a_try(app) and app.pending else False
        if placed:
            session.waitlist.passed(app)
            attempt = session.attempts[app.key]
            if app.pending and (attempt.cursor is None or attempt.cursor.head):
                agenda.add(app)


def _turn(session: Session, attempt: Attempt) -> bool:
    app, pending = attempt.app, session.pending
    if attempt.cursor:
        return seating.seat_next(session, attempt, attempt.cursor)
    if not attempt.begun:
        if wait := apps.obstacle(session, app):
            attempt.hold(wait)
            return False
        if app.row.admitted_at is None:  # There is no enqueue action.
            update_app(session, app, admitted_at=session.now)
        if seating.unready(session, app):
            return seating.seat_gang(session, attempt)
        attempt.begun = True
    miss = None
    # Until one of them is turned down, such tasks need no cursor.
    task = pending.first_of_peers(app, session.hooks.task_key)
    if task and (miss := seating.seat(session, task)) is None:
        commit(session, app, (task,))
        return True
    later = "backfill" in session.model.config.actions
    batches = [each for each in pending.batches(app).values() if not (later and each.key[0].requestless)]
    return seating.seat_next(session, attempt, seating.start(session, attempt, batches), miss)
