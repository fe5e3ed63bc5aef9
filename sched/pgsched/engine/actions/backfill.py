"""Places the pods that ask for nothing, after those that do have had their pick of the pod slots."""

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.budget import TURNS
from pgsched.engine.framework.session import Session
from pgsched.engine.placement.single import new_cursor, place_next
from pgsched.engine.queue.active import in_order
from pgsched.engine.queue.scheduling_queue import SchedulingQueue


def run(session: Session) -> None:
    waiting = [
        attempt.app
        for attempt in session.attempts.values()
        if attempt.app.pending and attempt.cursor and attempt.wait is None
        if any(shape.requestless for shape, _, _ in session.pending.batches(attempt.app))
    ]
    limit = session.plan.placed + TURNS

    def fill(session: Session, attempt: Attempt) -> None:
        batches = session.pending.placeable(attempt.app)
        cursor = new_cursor(session, attempt, [batch for batch in batches if batch.key[0].requestless])
        while session.plan.placed < limit and place_next(session, attempt, cursor):
            session.component(SchedulingQueue).unschedulable.passed(attempt.app, followers=TURNS)
        attempt.again |= cursor.head is not None

    for app in in_order(session, waiting) if waiting else ():
        session.serve(app, fill)
