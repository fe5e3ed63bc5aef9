"""Places the pods that ask for nothing, after those that do have had their pick of the pod slots."""

from pgsched.engine import seating
from pgsched.engine.session import BATCH, Session
from pgsched.engine.waiting.attempts import Attempt


def run(session: Session) -> None:
    waiting = [
        attempt.app
        for attempt in session.attempts.values()
        if attempt.app.pending and attempt.cursor and attempt.wait is None
        if any(shape.requestless for shape, _, _ in session.backlog.batches(attempt.app))
    ]
    limit = session.plan.placed + BATCH

    def fill(session: Session, attempt: Attempt) -> None:
        batches = session.backlog.batches(attempt.app).values()
        cursor = seating.start(session, attempt, [batch for batch in batches if batch.key[0].requestless])
        while session.plan.placed < limit and seating.seat_next(session, attempt, cursor):
            session.waitlist.passed(attempt.app, followers=BATCH)
        attempt.again |= cursor.head is not None

    for app in session.in_order(waiting):
        session.serve(app, fill)
