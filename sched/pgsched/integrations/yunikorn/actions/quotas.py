"""Brings a queue back within a maximum that was lowered, where the configuration asks for that."""

from pgsched.engine.framework.eviction import evict
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.victims import available_now, in_eviction_order, may_shed
from pgsched.engine.plugin import PreemptionRequest
from pgsched.integrations.yunikorn import preemption_rules as laws
from pgsched.integrations.yunikorn.records import Overrun
from pgsched.model.cluster import Model
from pgsched.model.queues import Queue
from pgsched.model.stranded import Stranded

QUOTA = "quota"
_RETRY_S = 15


def run(session: Session) -> None:
    model = session.model
    watched = model.queues.values() if model.config.quota_preemption else ()
    over = {queue.path: queue for queue in watched if queue.spec.quota_preemption_delay_s and _excess(model, queue)}
    overruns = model.all(Overrun)
    for path in [path for path in overruns if path not in over]:
        session.drop(Overrun, path)
    for path, queue in sorted(over.items()):
        if path not in overruns:
            session.put(Overrun(path, session.now))
        due = overruns[path].since + queue.spec.quota_preemption_delay_s
        if due > session.now:
            session.wake_at(due)
        elif session.every(f"{QUOTA} {path}", _RETRY_S):
            session.guard(_shed, session, queue)


def _excess(model: Model, queue: Queue) -> list[str]:
    used = model.index(Stranded).use_of(queue)
    return [name for name, most in queue.spec.maximum.items() if used.get(name, 0) > most]


def _shed(session: Session, top: Queue) -> None:
    apps = [app for queue in laws.givers(top) for app in queue.apps.values()]
    running = [task for app in apps for task in app.tasks.values() if laws.subject(session.model, task)]
    for task in in_eviction_order(session, available_now(session, running)):
        requests = task.shape.requests
        assert task.app.queue
        if not (excess := _excess(session.model, top)):
            return
        guarded = [*laws.apart(task.app.queue, top), top]
        helps = any(name in requests for name in excess)
        preemptor = PreemptionRequest(QUOTA, task.app, (), requests, scarce=excess)
        if helps and laws.can_spare(session.model, guarded, requests, preemptor) and may_shed(session, task, QUOTA):
            evict(session, task, QUOTA)
