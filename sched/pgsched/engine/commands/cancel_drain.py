"""`drain --cancel`: frees a drain's nodes."""

from pgsched.engine.framework.session import Session
from pgsched.model.drains import Drain
from pgsched.model.requests import Request, Result


def carry_out(session: Session, request: Request) -> Result:
    if not request.is_admin:
        return Result("refused", "Only an administrator may cancel a drain.")
    if request.target not in session.model.all(Drain):
        return Result("refused", "It has no drain. `pgsched drain` lists them.")
    session.drop(Drain, request.target)
    return Result("done", "The drain is cancelled.")
