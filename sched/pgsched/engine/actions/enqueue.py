"""Admits groups, in queue and job order. Operators make no pods for a group until it is admitted."""

from math import inf

from pgsched.engine.framework.attempts import QUEUE_LIMITS, Attempt
from pgsched.engine.framework.budget import ACTION_STEPS
from pgsched.engine.framework.obstacles import app_obstacle
from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import apps
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.shares.bookings import Bookings, Intake
from pgsched.model.groups import Group
from pgsched.model.resources import add


def run(session: Session) -> None:
    """The intake is kept until all have had their turn, or the queues whose groups came later would find none left."""
    queue, most_spent = session.component(SchedulingQueue), session.budget.spent + ACTION_STEPS
    while app := queue.pop(queue.unadmitted):
        session.serve(app, _consider)
        if session.budget.spent >= most_spent and queue.unadmitted:
            return
    session.model.index(Intake).admitted.clear()
    if session.model.all(Group) and (lapse := session.model.index(Bookings).at(session.now).next_lapse) < inf:
        session.wake_at(lapse)


def _consider(session: Session, attempt: Attempt) -> None:
    app = attempt.app
    assert app.queue
    asked = app.group.min_resources if app.group else {}
    session.budget.spent += 3 if asked else 1
    if wait := app_obstacle(session, app):
        attempt.hold(wait, personal=wait.code not in QUEUE_LIMITS)
    elif asked and (wait := session.hooks.job_enqueueable(app)):
        attempt.refused = ((asked, wait),)
        attempt.hold(wait, personal=False)
    else:
        apps.admit(session, app)
        intake = session.model.index(Intake).admitted
        for queue in app.queue.lineage if asked else ():
            add(intake.setdefault(queue, {}), asked)
