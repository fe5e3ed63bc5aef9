"""Carries out people's requests in the order of asking, and records what came of each."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache

from pgsched.engine import commands
from pgsched.engine.framework.journal import Savepoint
from pgsched.engine.framework.session import Session
from pgsched.model.history import Command
from pgsched.model.requests import Request, Result

Handler = Callable[[Session, Request], Result | None]
"""It sees every app up to date. What it writes before it refuses is undone. After None it is asked in each cycle."""


@cache
def _handlers() -> dict[str, Handler]:
    names = (module.name for module in pkgutil.iter_modules(commands.__path__))
    return {name.replace("_", "-"): importlib.import_module(f"{commands.__name__}.{name}").carry_out for name in names}


def waiting(session: Session) -> list[Request]:
    return sorted(session.model.all(Request).values(), key=lambda request: int(request.key))


def carry_out(session: Session, request: Request) -> None:
    handler = _handlers().get(request.command)
    result: Result | None = Result("refused", "This version of pgsched has no such command.")
    try:
        with Savepoint(session) as savepoint:
            if handler:
                result = handler(session, request)
            if result is None or result.outcome != "refused":
                savepoint.commit()
    except Exception as error:
        if session.model.failure:
            raise
        # Otherwise every later leader would fail on the same request.
        session.plan.failures.append((request.command, error))
        result = Result("refused", f"It failed ({type(error).__name__}). The scheduler's log has more.")
    if result:
        conclude(session, request, result)


def conclude(session: Session, request: Request, result: Result) -> None:
    session.drop(Request, request.key)
    session.log(Command(request, result))
