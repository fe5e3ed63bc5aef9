"""One request, with the snapshot that answers it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from pgsched.explain import times
from pgsched.model.viewers import Viewer
from pgsched.store.connection import Connection
from pgsched.store.reads.viewing import viewer_of
from pgsched.web.access import caller_of
from pgsched.web.gate import Reader

_LONGEST_TEXT = 1024


@dataclass(frozen=True)
class Visit:
    request: Request
    connection: Connection
    now: datetime
    is_lenient: bool
    """A filter with a bad value is left out, so that a page can keep its form and say what is wrong."""
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def viewer(self) -> Viewer:
        return viewer_of(self.connection)

    def text(self, name: str, default: str = "") -> str:
        """A parameter of the path or the query."""
        value: str = self.request.path_params.get(name) or self.request.query_params.get(name, "").strip()
        if len(value) > _LONGEST_TEXT or "\0" in value:
            self._refuse(name, f"{name} may have at most {_LONGEST_TEXT} characters, and no NUL.")
            return default
        return value or default

    def choice(self, name: str, known: Collection[str], default: str = "") -> str:
        """In any letter case."""
        value = self.text(name, default)
        found = next((each for each in (*known, default) if each.lower() == value.lower()), None)
        if found is None:
            self._refuse(name, f"{name} must be one of {', '.join(filter(None, known))}.")
            return default
        return found

    def number(self, name: str, default: int, least: int, most: int) -> int:
        value = self.text(name, str(default))
        if not (value.isascii() and value.isdecimal() and least <= int(value) <= most):
            self._refuse(name, f"{name} must be a whole number from {least:,} to {most:,}.")
            return default
        return int(value)

    def until(self) -> datetime:
        try:
            return times.parse_end(self.text("until", "now"), self.now)
        except ValueError as error:
            self._refuse("until", f"{error}.")
            return self.now

    def _refuse(self, name: str, problem: str) -> None:
        if not self.is_lenient or name in self.request.path_params:
            raise HTTPException(400, problem)
        self.refused[name] = problem


def endpoint(
    reader: Reader, answer: Callable[[Visit], Response], *, lenient: bool = False
) -> Callable[[Request], Awaitable[Response]]:
    """`answer` runs behind the reader's gate, rendering and all."""

    async def serve(request: Request) -> Response:
        viewer = caller_of(request).viewer
        return await reader.read(viewer, lambda connection, now: answer(Visit(request, connection, now, lenient)))

    return serve
