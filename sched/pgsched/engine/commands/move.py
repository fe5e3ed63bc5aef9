"""`move`: sends a waiting app to another queue."""

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import controls, queue_changes, targets
from pgsched.engine.plugins.reservations import Reservations
from pgsched.model.controls import Order
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.queues import Queue
from pgsched.model.requests import Request, Result
from pgsched.model.tasks import LEAVING, PLACED
from pgsched.model.waits import Wait


def carry_out(session: Session, request: Request) -> Result:
    if isinstance(app := targets.active_app(session, request), Result):
        return app
    path, old = request.arguments["queue"], app.row.queue
    if path == old:
        return Result("unchanged", f"It is in queue {path} already.")
    queue = session.model.queues.get(path)
    if queue is None or not queue.exists:
        return Result("refused", f"There is no queue {path}.")
    if why := _takes_no_apps(session, queue):
        return Result("refused", f"Queue {path} {why}.")
    if app.count(PLACED, LEAVING):
        why = "It has pods on nodes, which would enter the other queue whatever its limits."
        return Result("refused", f"{why} Hold it, and move it once they have ended.")
    spec = queue.spec
    origins = QueueSpec(path, dynamic=spec.dynamic, object_name=spec.object_name, namespace=spec.namespace)
    controls.change(session, app, move=Order.of(request), queue=origins)
    if isinstance(answer := queue_changes.queue_for(session, replace(app.row, wait=None)), Wait):
        return Result("refused", f"Queue {path} does not take it: {queue_changes.in_words(answer)}.")
    if not old:
        return Result("done", f"Its queue is {path}.")
    if isinstance(plugin := session.hooks.plugins.get("reservations"), Reservations):
        plugin.manager.end(app.key)
    queue_changes.requeue(session, app, path, passed_over="")
    return Result("done", f"It has moved from queue {old} to {path}.")


def _takes_no_apps(session: Session, queue: Queue) -> str:
    if queue.spec.is_parent or queue.children:
        return "is a parent, and apps run only in leaves"
    if queue.spec.draining or queue.path == session.registry.fallback_queue:
        return "takes no new apps"
    return "is not open" if any(each.spec.closed for each in queue.lineage) else ""
