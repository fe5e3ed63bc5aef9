"""Admits groups, in queue and job order. Operators make no pods for a group until it is admitted."""

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.waits import tell_app
from pgsched.engine.lifecycle import apps
from pgsched.engine.queue.active import Agenda
from pgsched.engine.shares.bookings import Intake
from pgsched.integrations.volcano.plugins.groups import PodGroupOwnership
from pgsched.model.resources import add
from pgsched.model.waits import Code, Wait


def run(session: Session) -> None:
    """Not in batches: the queues whose groups came later would find the cluster taken."""
    agenda = Agenda(session)
    while session.unadmitted or agenda:
        # Each admission may wake the next group of its kind.
        for woken in session.unadmitted.values():
            agenda.add(woken)
        session.unadmitted.clear()
        if app := agenda.pop():
            session.serve(app, _consider)
    session.model.index(Intake).admitted.clear()


def _consider(session: Session, attempt: Attempt) -> None:
    app, model = attempt.app, session.model
    assert app.queue
    ownership = model.index(PodGroupOwnership)
    if not ownership.is_ours(app) and not app.live:
        if ownership.rivals:
            why = f"it runs in pod {min(ownership.rivals.values())}, so groups without pods are left to it"
            tell_app(session, app, Wait(Code.OTHER_SCHEDULER, "Volcano's scheduler", why))
        session.revisit_on(PodGroupOwnership, app)
        return
    asked = app.group.min_resources if app.group else {}
    if wait := apps.obstacle(session, app):
        attempt.hold(wait)
    elif asked and (wait := session.hooks.job_enqueueable(app)):
        attempt.hold(wait, personal=False)
    else:
        apps.admit(session, app)
        intake = model.index(Intake).admitted
        for queue in app.queue.lineage if asked else ():
            add(intake.setdefault(queue, {}), asked)
