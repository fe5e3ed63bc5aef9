"""Who is calling. They see the namespaces in which Kubernetes lets them list pods."""

import hashlib
import secrets
import time
from enum import Enum
from typing import NamedTuple, TypeVar

import structlog
from kubernetes.client import V1UserInfo
from starlette.requests import Request

from pgsched.api import wire
from pgsched.kube import access
from pgsched.kube.client import Client, KubeError
from pgsched.model.viewers import Viewer
from pgsched.web import cookies
from pgsched.web.gate import Unavailable
from pgsched.web.grants import TRUSTED_S, Grants

K = TypeVar("K")
V = TypeVar("V")

log = structlog.get_logger()

_TICKET = "pgsched-ticket."
_MOST_REMEMBERED = 1024
_REVIEWS_PER_S, _REVIEW_BURST = 10, 30


class Caller(NamedTuple):
    viewer: Viewer
    identity: V1UserInfo | None = None
    """For further access reviews. None if the listener asks for no token."""


ANYONE = Caller(Viewer("anonymous"))
"""Whoever reaches a listener that asks for no token."""


class _Holder(NamedTuple):
    identity: V1UserInfo
    sees_all: bool
    trusted_until: float


class Refusal(Enum):
    NO_TOKEN = 401, "This needs a Kubernetes token, as a bearer token or through the sign-in page."
    BAD_TOKEN = 401, "Kubernetes does not accept that token. It may have expired."
    LOST_TICKET = 401, "The replica that you signed in to has restarted, or this is another. Sign in again."
    FORBIDDEN = 403, "That token may not list pods in any namespace, which is what reading here takes."
    NOT_FOR_TENANTS = 403, "This names every tenant's queues, so it takes the right to list pods in all namespaces."

    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


def caller_of(request: Request) -> Caller:
    """The guard has found it. On an open path there is none, and this raises."""
    caller: Caller = request.state.caller
    return caller


def token_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else request.cookies.get(cookies.name(request), "")


def shows_own_token(request: Request) -> bool:
    """In the header. A browser sends a cookie unasked, and sends a ticket to every port of localhost."""
    in_header = request.headers.get("authorization", "").partition(" ")[0].lower() == "bearer"
    return in_header and not token_of(request).startswith(_TICKET)


class Doorkeeper:
    """Remembers verdicts briefly, and paces reviews, so that strangers cannot load the API server through it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._grants = Grants(client)
        self._holders: dict[bytes, _Holder] = {}
        self._tickets: dict[str, str] = {}
        self._paced_until = float("-inf")

    def ticket_for(self, token: str) -> str:
        """Something that stands for the token before this replica, and is worth nothing to Kubernetes."""
        _remember(self._tickets, ticket := _TICKET + secrets.token_urlsafe(), token)
        return ticket

    def forget(self, ticket: str) -> None:
        self._tickets.pop(ticket, None)

    async def judge(self, token: str) -> Caller | Refusal:
        """Of a token or a ticket. Raises Unavailable if Kubernetes cannot say."""
        token = self._tickets.get(token, token)
        if token.startswith(_TICKET):
            return Refusal.LOST_TICKET
        if not wire.TOKEN.fullmatch(token):
            return Refusal.BAD_TOKEN if token else Refusal.NO_TOKEN
        try:
            return await self._review(token)
        except KubeError as error:
            log.warning("cannot check a reader's token", reason=str(error))
            raise Unavailable("The API server could not check the token. The scheduler's log says why.") from None

    async def _review(self, token: str) -> Caller | Refusal:
        digest, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        holder = self._holders.get(digest)
        # Renewing a good token is not paced, so that a flood of bad ones locks out no one who is in.
        if holder is None:
            self._pace(now)
        if holder is None or now >= holder.trusted_until:
            identity = await access.authenticate(self._client, token)
            if identity is None:
                self._holders.pop(digest, None)
                return Refusal.BAD_TOKEN
            holder = _Holder(identity, await access.allowed(self._client, identity, "list", "pods"), now + TRUSTED_S)
        user = holder.identity
        viewer = Viewer(user.username or "") if holder.sees_all else await self._grants.viewer(user)
        self._holders.pop(digest, None)
        if not (viewer.sees_all or viewer.namespaces):
            return Refusal.FORBIDDEN
        _remember(self._holders, digest, holder)
        return Caller(viewer, user)

    def _pace(self, now: float) -> None:
        if self._paced_until > now:
            raise Unavailable("Too many new tokens are being checked. Try again in a few seconds.")
        self._paced_until = max(self._paced_until, now - _REVIEW_BURST / _REVIEWS_PER_S) + 1 / _REVIEWS_PER_S


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    if len(memory) >= _MOST_REMEMBERED:
        del memory[next(iter(memory))]
    memory[key] = value
