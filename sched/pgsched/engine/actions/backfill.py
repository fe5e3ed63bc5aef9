"""Places the pods that ask for nothing, after those that do have had their pick of the pod slots."""

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import BATCH, Session
from pgsched.engine.placement import gang as seating


def run(session: Session) -> None:
    waiting = [
        attempt.app
        for attempt in session.attempts.values()
        if attempt.app.pending and attempt.cursor and attempt.wait is None
        if any(shape.requestless for shape, _, _ in session.pending.batches(attempt.app))
    ]
    limit = session.plan.placed + BATCH

    def fill(session: Session, attempt: Attempt) -> None:
        batches = session.pending.batches(attempt.app).values()
        cursor = seating.start(session, attempt, [batch for batch in batches if batch.key[0].requestless])
        while session.plan.placed < limit and seating.seat_next(session, attempt, cursor):
            session.waitlist.passed(attempt.app, followers=BATCH)
        attempt.again |= cursor.head is not None

    for app in session.in_order(waiting):
        session.serve(app, fill)
