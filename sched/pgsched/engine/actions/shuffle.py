"""Evicts the running pods that plugins pick, so that they are placed anew. No built-in plugin picks any."""

from pgsched.engine.framework.eviction import evict
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import may_shed
from pgsched.model.tasks import Status

SHUFFLE = "shuffle"
_INTERVAL_S = 10
"""It looks at every running pod, so it does not run in every cycle."""


def run(session: Session) -> None:
    if session.hooks.all["victim_tasks"] and session.every(SHUFFLE, _INTERVAL_S):
        session.guard(_shuffle, session)


def _shuffle(session: Session) -> None:
    model = session.model
    running = [
        task
        for task in model.tasks.values()
        if task.status is Status.PLACED and task.row and task.pod.phase == "Running"
        if not model.rules(task.app.row.dialect).on_hold
    ]
    for task in session.hooks.victim_tasks(running):
        if may_shed(session, task, SHUFFLE):
            evict(session, task, SHUFFLE)
