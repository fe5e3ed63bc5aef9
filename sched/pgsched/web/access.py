"""Who may read: whoever Kubernetes lets list the pods of every namespace, since history shows them all."""

import hashlib
import re
import secrets
import time
from enum import Enum
from typing import TypeVar

import structlog
from starlette.requests import Request

from pgsched.kube import access
from pgsched.kube.client import Client, KubeError
from pgsched.web import cookies
from pgsched.web.gate import Unavailable

K = TypeVar("K")
V = TypeVar("V")

log = structlog.get_logger()

_TICKET = "pgsched-ticket."
_TOKEN = re.compile(r"[!-~]{1,16384}")
_TRUSTED_S = 30
_MOST_REMEMBERED = 1024
_REVIEWS_PER_S, _REVIEW_BURST = 10, 30


class Verdict(Enum):
    ALLOWED = 200, ""
    NO_TOKEN = 401, "This needs a Kubernetes token, as a bearer token or through the sign-in page."
    BAD_TOKEN = 401, "Kubernetes does not accept that token. It may have expired."
    LOST_TICKET = 401, "The replica that you signed in to has restarted, or this is another. Sign in again."
    FORBIDDEN = 403, "That token may not list pods in all namespaces, which is what reading here takes."

    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


def token_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else request.cookies.get(cookies.name(request), "")


class Doorkeeper:
    """Remembers verdicts briefly, and paces reviews, so that strangers cannot load the API server through it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._verdicts: dict[bytes, tuple[Verdict, float]] = {}
        self._tickets: dict[str, str] = {}
        self._paced_until = float("-inf")

    def ticket_for(self, token: str) -> str:
        """Something that stands for the token before this replica, and is worth nothing to Kubernetes."""
        _remember(self._tickets, ticket := _TICKET + secrets.token_urlsafe(), token)
        return ticket

    def forget(self, ticket: str) -> None:
        self._tickets.pop(ticket, None)

    async def judge(self, token: str) -> Verdict:
        """Of a token or a ticket. Raises Unavailable if Kubernetes cannot say."""
        token = self._tickets.get(token, token)
        if token.startswith(_TICKET):
            return Verdict.LOST_TICKET
        if not _TOKEN.fullmatch(token):
            return Verdict.BAD_TOKEN if token else Verdict.NO_TOKEN
        digest, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        verdict, expires = self._verdicts.get(digest, (None, now))
        if verdict and now < expires:
            return verdict
        # Renewing a good token is not paced, so that a flood of bad ones locks out no one who is in.
        if verdict is not Verdict.ALLOWED:
            if self._paced_until > now:
                raise Unavailable("Too many new tokens are being checked. Try again in a few seconds.")
            self._paced_until = max(self._paced_until, now - _REVIEW_BURST / _REVIEWS_PER_S) + 1 / _REVIEWS_PER_S
        verdict = await self._review(token)
        self._verdicts.pop(digest, None)
        if verdict is Verdict.ALLOWED:
            _remember(self._verdicts, digest, (verdict, now + _TRUSTED_S))
        return verdict

    async def _review(self, token: str) -> Verdict:
        try:
            identity = await access.authenticate(self._client, token)
            if identity is None:
                return Verdict.BAD_TOKEN
            return (
                Verdict.ALLOWED if await access.allowed(self._client, identity, "list", "pods") else Verdict.FORBIDDEN
            )
        except KubeError as error:
            log.warning("cannot check a reader's token", reason=str(error))
            raise Unavailable("The API server could not check the token. The scheduler's log says why.") from None


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    if len(memory) >= _MOST_REMEMBERED:
        del memory[next(iter(memory))]
    memory[key] = value
