"""One request, with the snapshot that answers it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from pgsched.explain import times
from pgsched.store.connection import Connection
from pgsched.web.gate import Reader

_LONGEST_TEXT = 1024


@dataclass(frozen=True)
class Visit:
    request: Request
    connection: Connection
    now: datetime

    def text(self, name: str, default: str = "") -> str:
        """A parameter of the path or the query."""
        value: str = self.request.path_params.get(name) or self.request.query_params.get(name, "").strip()
        if len(value) > _LONGEST_TEXT or "\0" in value:
            raise HTTPException(400, f"{name} may have at most {_LONGEST_TEXT} characters, and no NUL.")
        return value or default

    def choice(self, name: str, known: Collection[str], default: str = "") -> str:
        """In any letter case."""
        value = self.text(name, default)
        found = next((each for each in (*known, default) if each.lower() == value.lower()), None)
        if found is None:
            raise HTTPException(400, f"{name} must be one of {', '.join(known)}.")
        return found

    def number(self, name: str, default: int, least: int, most: int) -> int:
        value = self.text(name, str(default))
        if not (value.isascii() and value.isdecimal() and least <= int(value) <= most):
            raise HTTPException(400, f"{name} must be a whole number from {least:,} to {most:,}.")
        return int(value)

    def time(self, name: str) -> datetime | None:
        try:
            return times.parse(value, self.now) if (value := self.text(name)) else None
        except ValueError as error:
            raise HTTPException(400, f"{error}.") from None


def endpoint(reader: Reader, answer: Callable[[Visit], Response]) -> Callable[[Request], Awaitable[Response]]:
    """`answer` runs behind the reader's gate, rendering and all."""

    async def serve(request: Request) -> Response:
        return await reader.read(lambda connection, now: answer(Visit(request, connection, now)))

    return serve
