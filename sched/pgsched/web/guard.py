"""What every request to the main listener passes first. A path needs a token unless it is listed as open."""

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pgsched.web import problems
from pgsched.web.access import ANYONE, Doorkeeper, Refusal, token_of
from pgsched.web.cookies import is_local
from pgsched.web.gate import Unavailable

_BODY_TIMEOUT_S = 10
_FOR_THOSE_WHO_SEE_ALL = {"/metrics", "/ws/v1/metrics"}
"""They share one reading among all callers."""
_HANG_UP = {"connection": "close"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, doorkeeper: Doorkeeper | None, open_paths: set[str], check_host: bool) -> None:
        self._app = app
        self._doorkeeper = doorkeeper
        self._open_paths = open_paths
        self._check_host = check_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (await self._refusal(Request(scope)) or self._app)(scope, receive, send_hardened)

    async def _refusal(self, request: Request) -> Response | None:
        if self._check_host and not is_local(request.headers.get("host", "")):
            text = "pgsched listens on loopback, so it answers only as localhost. Behind a proxy, use --auth token.\n"
            return PlainTextResponse(text, 403)
        if request.scope["path"] in self._open_paths:
            return None
        try:
            verdict = await self._doorkeeper.judge(token_of(request)) if self._doorkeeper else ANYONE
        except Unavailable as error:
            return problems.respond(request, error)
        if isinstance(verdict, Refusal):
            return problems.turn_away(request, verdict)
        if not verdict.viewer.sees_all and request.scope["path"] in _FOR_THOSE_WHO_SEE_ALL:
            return problems.turn_away(request, Refusal.NOT_FOR_TENANTS)
        request.state.caller = verdict
        return None


async def body_of(request: Request, most_bytes: int) -> bytes:
    too_large = HTTPException(413, f"The request's body may have at most {most_bytes:,} bytes.", _HANG_UP)
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request's body did not arrive in time.", _HANG_UP) from None
    return bytes(body)
