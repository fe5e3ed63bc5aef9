"""Evicts as YuniKorn does: for a queue that is under its guarantee, and for a DaemonSet's pod on its node."""

import numpy as np

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PreemptionRequest
from pgsched.engine.preemption.search import Contest
from pgsched.integrations.yunikorn import preemption_rules as laws
from pgsched.model.tasks import Task
from pgsched.model.waits import Code

DAEMON_SET = "daemonset"
_RETRY_S = 15
"""Guarantees come into reach without any room being freed for the claimant, so nothing would wake it."""


def run(session: Session) -> None:
    model = session.model

    def has_quota(preemptor: PreemptionRequest) -> bool:
        return preemptor.tasks[0].pod.daemon and session.hooks.allocatable(preemptor.app, preemptor.requests) is None

    def on_its_node(preemptor: PreemptionRequest) -> list[Task]:
        session.retry_at(session.now + _RETRY_S)
        rows = np.flatnonzero(session.fit.allowed(preemptor.tasks[0].shape))
        standing = (task for row in rows for task in model.nodes.tasks[row].values())
        return [task for task in standing if laws.subject(model, task) and task.priority <= preemptor.priority]

    def is_owed(preemptor: PreemptionRequest) -> bool:
        queue = preemptor.app.queue
        assert queue
        if preemptor.tasks[0].pod.daemon:
            return False
        due = max(task.pod.created_at for task in preemptor.tasks) + queue.spec.preemption_delay_s
        session.retry_at(due if due > session.now else session.now + _RETRY_S)
        if due > session.now or not laws.within_guarantee(model, queue, preemptor.requests):
            return False
        limit = session.hooks.allocatable(preemptor.app, preemptor.requests)
        return limit is None or all(each.code is Code.QUEUE_MAXIMUM for each in (limit, *limit.also))

    def over_theirs(preemptor: PreemptionRequest) -> list[Task]:
        own = preemptor.app.queue
        assert own
        found: list[Task] = []
        holders = laws.guarantors(own, preemptor.requests).values()
        for queue in laws.givers(laws.fence(own, preemptor.requests)):
            # Taking from under the same guarantee brings it no nearer, and the loser could take it back.
            if all(holder in queue.lineage for holder in holders):
                continue
            above = laws.apart(queue, own)
            if not laws.can_spare(model, above, dict.fromkeys(preemptor.requests, 1), preemptor):
                continue
            highest = laws.priority_beyond(laws.apart(own, queue), preemptor.priority)
            lower = {each for each in queue.priorities if laws.priority_beyond(above, each) <= highest}
            tasks = (task for app in queue.apps.values() for task in app.tasks.values()) if lower else ()
            found += (task for task in tasks if task.priority in lower and laws.subject(model, task))
        return found

    wanting = [each for each in session.wanting() if laws.governs(model, each.app.row.dialect)]
    daemons = [each for each in wanting if any(task.pod.daemon for task in each.app.pending.values())]
    Contest(session, DAEMON_SET, has_quota, on_its_node).run(daemons)
    owed = [each for each in wanting if each.app.queue and any(up.spec.guaranteed for up in each.app.queue.lineage)]
    Contest(session, laws.GUARANTEE, is_owed, over_theirs).run(owed)
