"""Evicts within a queue, for a higher priority or whatever else the plugins allow."""

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import evictable
from pgsched.engine.plugin import PREEMPT, PreemptionRequest, Vote
from pgsched.engine.preemption.search import Contest
from pgsched.model.tasks import STANDING, Task


def run(session: Session) -> None:
    hooks, rules = session.hooks, session.model.rules

    def entitled(preemptor: PreemptionRequest) -> bool:
        return hooks.job_starving(preemptor.app)

    def candidates(preemptor: PreemptionRequest) -> list[Task]:
        claimant, queue, priority = preemptor.app, preemptor.app.queue, preemptor.priority
        assert queue
        if min(queue.priorities, default=priority + 1) > priority or hooks.gives_way(preemptor, queue) is Vote.REJECT:
            return []
        own = rules(claimant.row.dialect).preempt_within_app and claimant.lacks_room() is None
        weightless = all(task.shape.requestless for task in preemptor.tasks)
        return [
            task
            for app in queue.apps.values()
            if app.allocated and (own or app is not claimant)
            if (its := rules(app.row.dialect)).preempt and not its.on_hold
            for task in app.tasks.values()
            if task.status in STANDING and task.priority <= priority and evictable(task)
            if task.shape.requestless or not weightless
        ]

    allowed = (each for each in session.wanting() if rules(each.app.row.dialect).preempt)
    claimants = [each for each in allowed if each.app.queue and each.app.queue.priorities]
    Contest(session, PREEMPT, entitled, candidates).run(claimants)
