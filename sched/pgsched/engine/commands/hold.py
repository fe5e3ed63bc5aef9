"""`hold`: no more of an app's pods start."""

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import controls, targets
from pgsched.model.controls import Order
from pgsched.model.requests import Request, Result
from pgsched.model.tasks import PLACED


def carry_out(session: Session, request: Request) -> Result:
    if isinstance(app := targets.active_app(session, request), Result):
        return app
    held = app.row.controls and app.row.controls.hold
    # Otherwise a tenant could replace an administrator's hold, and then release it.
    if held and held.is_admin and not request.is_admin:
        return Result("unchanged", f"It is held already, by the administrator {held.by}.")
    controls.change(session, app, hold=Order.of(request))
    said = ["It is held.", *([f"That replaces the hold by {held.by}."] if held else [])]
    if running := app.counts[PLACED]:
        said.append(f"Its {running:,} running pods go on." if running > 1 else "Its running pod goes on.")
        said.append(f"Others start only to keep its gang at {app.floor:,}." if app.floor else "No others will start.")
    return Result("done", " ".join(said))
