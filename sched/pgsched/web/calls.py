"""The one route that answers the calls of commands, for those who may make them."""

import asyncio
import importlib
import pkgutil
from datetime import datetime
from typing import Any

import msgspec
import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pgsched import api
from pgsched.api import wire
from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.api.controls import Kill
from pgsched.explain import zones
from pgsched.explain.lookup import Unknown
from pgsched.kube import access
from pgsched.kube.client import Client, KubeError
from pgsched.model.owners import DEPLOYMENT, JOB, STATEFUL_SET
from pgsched.store.connection import Connection
from pgsched.store.reads.viewing import viewer_of
from pgsched.web.access import Caller, caller_of, shows_own_token
from pgsched.web.gate import Reader, Unavailable, Writer
from pgsched.web.guard import body_of

log = structlog.get_logger()

_MOST_BYTES = 64 * 1024
_MOST = {"limit": 10_000, "steps": 20_000}
"""For any call's argument of that name."""
_REVIEWS_AT_ONCE = 16
_ADMINISTRATORS = "Only an administrator may do that: one who may create commands.pgsched.io, and list all pods."
_TO_STOP = {
    JOB: ("batch", "jobs", ("delete",)),
    DEPLOYMENT: ("apps", "deployments/scale", ("patch", "update")),
    STATEFUL_SET: ("apps", "statefulsets/scale", ("patch", "update")),
}
"""The group, the resource, and the verbs of which any will do."""


def _offered() -> dict[str, type[Call[Any]]]:
    """Every call in the package `api`, by name."""
    modules = [importlib.import_module(f"{api.__name__}.{each.name}") for each in pkgutil.iter_modules(api.__path__)]
    kinds = [each for module in modules for each in vars(module).values() if isinstance(each, type(Call))]
    return {
        kind.__name__: kind
        for kind in kinds
        if issubclass(kind, Call) and kind.answer is not Call.answer and not kind.__name__.startswith("_")
    }


CALLS = _offered()


class Calls:
    def __init__(self, client: Client, reader: Reader, writer: Writer) -> None:
        self._client, self._reader, self._writer = client, reader, writer
        self._reviewing = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self.route = Route(wire.PATH + "{name}", self._serve, methods=["POST"])

    async def _serve(self, request: Request) -> Response:
        try:
            return Response(await self._answer(request), media_type="application/json")
        except (Refused, Unknown) as error:
            raise HTTPException(wire.REFUSED, str(error)) from None

    async def _answer(self, request: Request) -> bytes:
        caller, (call, zone) = caller_of(request), await _parsed(request)
        is_administrator = False
        if call.needs.writes:
            is_administrator = await self._authorize_writing(request, caller, call)
        elif call.needs is Permission.READ_ALL and not caller.viewer.sees_all:
            raise HTTPException(403, "This shows every tenant's work, so it takes the right to list all pods.")
        may_stop = await self._stoppable(caller, call) if isinstance(call, Kill) and not is_administrator else ()

        def work(connection: Connection, now: datetime) -> bytes:
            with zones.using(zone):
                viewer = viewer_of(connection)
                context = Context(connection, now, viewer, is_administrator, in_server=True, may_stop=may_stop)
                return msgspec.json.encode(call.answer(context))

        return await (self._writer.write if call.needs.writes else self._reader.read)(caller.viewer, work)

    async def _authorize_writing(self, request: Request, caller: Caller, call: Call[Any]) -> bool:
        """Whether the caller is an administrator. Nothing is remembered, so a right that is withdrawn ends at once."""
        if caller.identity is None:
            remedy = "Run it with --auth token, or give the command a database URL."
            raise HTTPException(403, f"This server does not know who is asking, so it changes nothing. {remedy}")
        if not shows_own_token(request):
            raise HTTPException(403, "A change takes a Kubernetes token in the Authorization header, not a sign-in.")
        if caller.viewer.sees_all and await self._may(caller, "create", "commands", group="pgsched.io"):
            return True
        if call.needs is Permission.ADMINISTER:
            raise HTTPException(403, _ADMINISTRATORS)
        namespace: str = call.namespace  # type: ignore[attr-defined]
        if not (namespace and caller.viewer.sees(namespace) and await self._may(caller, "delete", "pods", namespace)):
            raise HTTPException(403, f"That takes the right to list and delete pods in namespace {namespace}.")
        return False

    async def _stoppable(self, caller: Caller, kill: Kill) -> tuple[str, ...]:
        """Of every kind, since the leader finds the owners only when it carries out the request."""
        kinds = []
        for kind, (group, resource, verbs) in _TO_STOP.items():
            for verb in verbs:
                if await self._may(caller, verb, resource, kill.namespace, group):
                    kinds.append(kind)
                    break
        return tuple(kinds)

    async def _may(self, caller: Caller, verb: str, resource: str, namespace: str = "", group: str = "") -> bool:
        if self._reviewing.locked():
            raise Unavailable("Too many commands are being checked. Try again in a few seconds.")
        assert caller.identity
        try:
            async with self._reviewing:
                return await access.allowed(self._client, caller.identity, verb, resource, namespace, group)
        except KubeError as error:
            log.warning("cannot check a caller's rights", reason=str(error))
            raise Unavailable("The API server could not check your rights. The scheduler's log says why.") from None


async def _parsed(request: Request) -> tuple[Call[Any], zones.Zone | None]:
    kind = CALLS.get(request.path_params["name"])
    if kind is None:
        raise HTTPException(404, "The server has no such call: use the same version of pgsched as it runs.")
    # Another site's page cannot send this type without asking first, and nothing here answers that it may.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "A call's body must be of the type application/json.")
    try:
        envelope = msgspec.json.decode(await body_of(request, _MOST_BYTES), type=wire.Envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"The body is not a call: {error}.") from None
    call = wire.checked(kind, envelope.arguments)
    for name, most in _MOST.items():
        if (getattr(call, name, None) or 0) > most:
            raise Refused(f"--{name} is at most {most:,} through the server: for more, use --database-url")
    return call, envelope.zone
