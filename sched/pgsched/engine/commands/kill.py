"""`kill`: ends an app."""

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle import apps
from pgsched.model.requests import Request, Result


def carry_out(session: Session, request: Request) -> Result:
    app = session.model.apps.get(f"{request.namespace}/{request.target}")
    if not (app and app.exists and app.row.uid == request.uid):
        return Result("refused", "The app has ended.")
    apps.kill(session, app, request.by)
    return Result("done", "Its pods are being deleted.")
