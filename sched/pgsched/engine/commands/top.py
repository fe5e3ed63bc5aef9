"""`top`: puts an app first in its queue."""

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import controls, targets
from pgsched.engine.plugins.reservations import Reservations
from pgsched.engine.reservation.needs import could_fit, need_of
from pgsched.model.controls import Order
from pgsched.model.requests import Request, Result


def carry_out(session: Session, request: Request) -> Result:
    if isinstance(app := targets.active_app(session, request), Result):
        return app
    if app.queue is None:
        return Result("refused", "It is in no queue yet. `pgsched why` says what it waits for.")
    awaits_admission = app.group and app.row.admitted_at is None
    if not (awaits_admission or any(not task.allocation for task in controls.staying(app))):
        return Result("refused", "None of its pods is waiting.")
    controls.change(session, app, top=Order.of(request))
    plugin = session.hooks.plugins.get("reservations")
    # It may take the room that is reserved for the others anyway. One that needs a reservation must get it first.
    if isinstance(plugin, Reservations) and (need := need_of(session, app)) and could_fit(session, need):
        for key in [key for key in plugin.manager.rows if key != app.key and key in app.queue.apps]:
            plugin.manager.end(key)
    held = " It stays held until it is released." if controls.is_held(app) else ""
    return Result("done", f"It is first in queue {app.queue.path}.{held}")
