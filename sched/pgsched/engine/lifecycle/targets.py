"""Finds the app that a request is about."""

from pgsched.engine.framework.session import Session
from pgsched.engine.lifecycle.controls import staying
from pgsched.model.apps import App
from pgsched.model.requests import Request, Result
from pgsched.model.states import APP_ENDING

ENDED = Result("refused", "It ended before the request was carried out.")


def app_of(session: Session, request: Request) -> App | None:
    """None if it has ended, even if its row now stands for a namesake."""
    app = session.model.apps.get(f"{request.namespace}/{request.target}")
    if not (app and app.exists):
        return None
    uids = {uid for task in staying(app) for uid in (task.uid, task.pod.controller)}
    uids.update(app.row.jobs.values(), [app.group.uid] if app.group else ())
    is_same = not uids.isdisjoint(request.members) if uids and request.members else app.row.uid == request.uid
    return app if is_same else None


def active_app(session: Session, request: Request) -> App | Result:
    """Or why the request is refused."""
    if (app := app_of(session, request)) is None:
        return ENDED
    return Result("refused", "It is ending.") if app.row.state in APP_ENDING else app
