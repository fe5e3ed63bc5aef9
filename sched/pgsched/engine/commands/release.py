"""`release`: ends a hold, or lets a killed owner's pods start after all."""

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import controls, killed_owners, targets
from pgsched.model.controls import KilledOwner, owner_ids
from pgsched.model.requests import Request, Result


def carry_out(session: Session, request: Request) -> Result:
    if isinstance(app := targets.active_app(session, request), Result):
        return app
    rows = session.model.all(KilledOwner)
    owners = {key for task in controls.staying(app) for key in owner_ids(task.pod)}
    killed = [rows[key] for key in sorted(owners & rows.keys())]
    hold = app.row.controls and app.row.controls.hold
    if not (orders := [*([hold] if hold else []), *(row.order for row in killed)]):
        return Result("unchanged", "It is not held.")
    if not request.is_admin and (order := next((each for each in orders if each.is_admin), None)):
        return Result("refused", f"The administrator {order.by} has stopped it, so only an administrator may do that.")
    if any(row.asked_until is not None for row in killed):
        return Result("refused", "It is being killed.")
    for row in killed:
        killed_owners.forget(session, row)
    controls.change(session, app, hold=None, kill=None)
    return Result("done", "It is released.")
