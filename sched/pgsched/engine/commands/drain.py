"""`drain`: sets the time at which some nodes are to be empty."""

import msgspec

from pgsched.engine.framework.session import Session
from pgsched.model.drains import Drain
from pgsched.model.requests import Request, Result


def carry_out(session: Session, request: Request) -> Result:
    if not request.is_admin:
        return Result("refused", "Only an administrator may drain nodes.")
    drain = msgspec.convert(
        request.arguments | {"key": request.target, "by": request.by, "reason": request.reason}, Drain
    )
    if drain.until is not None and drain.until <= session.now:
        return Result("refused", "It was over before a scheduler could take it up.")
    earlier = session.model.all(Drain).get(drain.key)
    session.put(drain)
    replaced = f", in place of the one that {earlier.by or 'someone'} asked for" if earlier else ""
    return Result("done", f"The drain is set{replaced}.")
