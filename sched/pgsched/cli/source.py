"""Where a command gets its answers."""

import functools
import getpass
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from pgsched.cli import database
from pgsched.cli.database import DatabaseUrl

if TYPE_CHECKING:
    from pgsched.api.call import Call

T = TypeVar("T")


@dataclass
class Source:
    """Its fields are options of every command that makes calls."""

    database_url: DatabaseUrl = field(default=None, repr=False)

    @property
    def namespace(self) -> str:
        """For a command that names none."""
        return "default"

    def ask(self, call: "Call[T]", timeout_s: float = database.TIMEOUT_S) -> T:
        """A refusal ends the command."""
        return call.decode_answer(self._from_database(call, timeout_s))

    def _from_database(self, call: "Call[Any]", timeout_s: float) -> bytes:
        import msgspec

        from pgsched.api.call import Context
        from pgsched.model.viewers import Viewer

        url = self.database_url
        with database.writing(url) if call.needs.writes else database.snapshot(url, timeout_s) as (connection, now):
            # It takes the form that it would travel in, so that a command prints the same either way.
            return msgspec.json.encode(call.answer(Context(connection, now, Viewer(_user()), call.needs.writes)))


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options of a Source in the place of a command's parameter `source`."""
    options = inspect.signature(Source).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "source"]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        source = Source(**{name: given.pop(name) for name in options})
        command(**given, source=source)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *options.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""
