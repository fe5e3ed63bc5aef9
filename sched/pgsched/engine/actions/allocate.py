"""Gives free room to the most deserving app, one task or one gang at a time."""

from pgsched.engine import seating
from pgsched.engine.lifecycle import apps
from pgsched.engine.lifecycle.transitions import update_app
from pgsched.engine.session import BATCH, Session
from pgsched.engine.waiting.attempts import Attempt


def run(session: Session) -> None:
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
    app, cursor = attempt.app, attempt.cursor
    if cursor is None:
        if wait := apps.obstacle(session, app):
            attempt.hold(wait)
            return False
        if app.row.admitted_at is None:  # There is no enqueue action.
            update_app(session, app, admitted_at=session.now)
        if seating.unready(session, app):
            return seating.seat_gang(session, attempt)
        batches = session.backlog.batches(app).values()
        later = "backfill" in session.model.config.actions
        cursor = seating.start(session, attempt, [each for each in batches if not (later and each.key[0].requestless)])
    return seating.seat_next(session, attempt, cursor)
