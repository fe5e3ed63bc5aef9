"""Evicts from other queues, to restore a share."""

from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import evictable
from pgsched.engine.plugin import RECLAIM, PreemptionRequest, Vote
from pgsched.engine.preemption.search import Contest
from pgsched.model.tasks import STANDING, Task

_RETRY_S = 15
"""Another queue can go over its share without any room being freed, so nothing would wake the claimant."""


def run(session: Session) -> None:
    hooks, model, rules = session.hooks, session.model, session.model.rules

    def entitled(preemptor: PreemptionRequest) -> bool:
        assert preemptor.app.queue
        if hooks.overused(preemptor.app.queue) or not hooks.preemptive(preemptor):
            return False
        session.retry_at(session.now + _RETRY_S)
        return True

    def candidates(preemptor: PreemptionRequest) -> list[Task]:
        return [
            task
            for queue in model.queues.values()
            if queue.priorities
            if queue is not preemptor.app.queue and all(each.spec.reclaimable for each in queue.lineage)
            if hooks.gives_way(preemptor, queue) is Vote.PERMIT
            for app in queue.apps.values()
            if app.allocated and (its := rules(app.row.dialect)).reclaim == "shares" and not its.on_hold
            for task in app.tasks.values()
            if task.status in STANDING and evictable(task)
        ]

    contest = Contest(session, RECLAIM, entitled, candidates)
    contest.run([each for each in session.wanting() if rules(each.app.row.dialect).reclaim == "shares"])
