"""HTTP to the API server."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import aiohttp
import structlog
from yarl import URL

from pgsched.kube.credentials import Credentials
from pgsched.kube.errors import KubeError, explained
from pgsched.model.api import JSON, Request, Response

__all__ = ["Client", "KubeError"]

log = structlog.get_logger()

TRANSPORT_ERRORS = (aiohttp.ClientError, OSError)
_CONNECT_TIMEOUT_S = 5
_REFRESH_INTERVAL_S = 30
_RELOAD_INTERVAL_S = 1
_MAX_RETRY_AFTER_S = 30
_WARM_UP_S = 10
_RBAC_DENIAL = re.compile(rb"cannot \w+ (resource|path) ")


class Client:
    """Use it as an async context manager, on one event loop."""

    def __init__(self, kubeconfig: Path | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._credentials = Credentials(kubeconfig)
        self._reloading = asyncio.Lock()
        self._reloaded_at = self._lost_at = float("-inf")
        self.server = self._credentials.server

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            # When the network goes silent, each idle connection that is still kept costs a timeout.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression costs both sides more time than it saves inside a cluster.
            headers={"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "pgsched"},
            read_bufsize=2**18,
        )
        self._refresher = asyncio.create_task(self._keep_fresh())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._refresher.cancel()
        await self._session.close()

    async def check(self) -> None:
        """Raises KubeError unless an API server answers and accepts the credentials."""
        response = await self.request(Request("GET", "/api"))
        if response.status == 404 or (response.ok and b"APIVersions" not in response.body):
            raise KubeError(f"{self.server} is not a Kubernetes API server: check the kubeconfig's server")
        if not response.ok:
            raise explained(response, self.server, "use the API")

    async def request(self, request: Request, timeout_s: float = 15) -> Response:
        """Like `send`, but tries once more if the credentials had gone stale."""
        response = await self.send(request, timeout_s)
        return await self.send(request, timeout_s) if response.status == 401 else response

    async def send(self, request: Request, timeout_s: float = 15) -> Response:
        """One exchange, whose failure is a response of status 0. The timeout is on silence."""
        try:
            async with self._open(request, timeout_s) as reply:
                return await self._read(reply)
        except TRANSPORT_ERRORS as error:
            self._lost_at = time.monotonic()
            return unanswered(error)

    @asynccontextmanager
    async def stream(self, path: str, timeout_s: float) -> AsyncIterator[aiohttp.StreamReader | Response]:
        """The body as it arrives, or the response that refused it. Raises one of TRANSPORT_ERRORS."""
        async with self._open(Request("GET", path), timeout_s) as reply:
            yield reply.content if reply.status == 200 else await self._read(reply)

    def _open(self, request: Request, timeout_s: float) -> Any:
        credentials = self._credentials
        headers = {"Content-Type": request.content_type}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        return self._session.request(
            request.method,
            URL(self.server + request.path, encoded=True),
            data=request.body,
            headers=headers,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT_S, sock_read=timeout_s),
        )

    async def _read(self, reply: aiohttp.ClientResponse) -> Response:
        body = await reply.read()
        if reply.status < 400:
            return Response(reply.status, body)
        if reply.status == 401:
            await self._reload()
        if reply.status == 403 and time.monotonic() < self._lost_at + _WARM_UP_S and _RBAC_DENIAL.search(body):
            # A server that has just started denies everything until it has loaded its roles: it means "not yet".
            return Response(429, body)
        delay = reply.headers.get("Retry-After", "")
        return Response(reply.status, body, min(int(delay), _MAX_RETRY_AFTER_S) if delay.isdecimal() else 0)

    async def _reload(self) -> None:
        """The library never rereads a kubeconfig, its token file or its client certificate."""
        async with self._reloading:
            if time.monotonic() - self._reloaded_at < _RELOAD_INTERVAL_S:
                return
            try:
                fresh = await asyncio.to_thread(Credentials, self._kubeconfig)
            except KubeError as error:
                log.warning("cannot reload the cluster's credentials", error=str(error))
            else:
                # A kubeconfig whose context has been switched holds another cluster's token.
                if fresh.server == self.server:
                    self._credentials = fresh
            self._reloaded_at = time.monotonic()

    async def _keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_INTERVAL_S)
            try:
                await asyncio.to_thread(self._credentials.refresh)
            except Exception as error:
                log.warning("cannot refresh the cluster's credentials", error=type(error).__name__)


def unanswered(error: Exception) -> Response:
    if isinstance(error, TimeoutError):
        return Response(0, b"no answer in time")
    if isinstance(error, aiohttp.ClientPayloadError):
        return Response(0, b"the connection broke")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Response(0, str(error.certificate_error).encode())
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    return Response(0, (str(cause) or type(cause).__name__).encode())
