"""Requests to the API server, with credentials that stay fresh."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self, TypeVar

import structlog
from kubernetes.client import CoreApi

from pgsched.kube.credentials import Credentials, first_credentials
from pgsched.kube.errors import KubeError, explained
from pgsched.kube.http import Connection
from pgsched.kube.library import GARBLED, Library, Method
from pgsched.kube.pool import Pool
from pgsched.model.api import Request, Response

__all__ = ["Client", "KubeError"]

T = TypeVar("T")

log = structlog.get_logger()

_REFRESH_INTERVAL_S = 10
_RELOAD_INTERVAL_S = 1
_MAX_RETRY_AFTER_S = 30
_WARM_UP_S = 10
_RBAC_DENIAL = re.compile(rb"cannot \w+ (resource|path) ")
_ANONYMOUS = rb"User \"system:anonymous\" cannot "
_ADMISSION_DENIAL = re.compile(rb" denied (the )?request")


class Client:
    """Make it before the event loop starts, since that blocks. Then use it as an async context manager, on one loop."""

    def __init__(self, kubeconfig: Path | None = None) -> None:
        self._kubeconfig = kubeconfig
        credentials = first_credentials(kubeconfig)
        self._pool, self._library = Pool(credentials), Library(credentials)
        self._reloading = asyncio.Lock()
        self._reloaded_at = self._lost_at = float("-inf")
        self._is_suspect = False
        """A connection has failed in a way that an expired certificate or a replaced authority would explain."""
        self.server = credentials.server.url

    async def __aenter__(self) -> Self:
        self._refresher = asyncio.create_task(self._keep_fresh())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._refresher.cancel()
        self._close()

    async def check(self) -> None:
        """Raises KubeError unless an API server answers and accepts the credentials."""
        answer = await self.call(lambda api: CoreApi(api).get_api_versions)
        if not isinstance(answer, Response):
            return
        if answer.status == 404 or answer == GARBLED:
            raise KubeError(f"{self.server} is not a Kubernetes API server: check the kubeconfig's server")
        raise explained(answer, self.server, "use the API")

    async def call(self, method: Method[T], *arguments: object, timeout_s: float = 15) -> T | Response:
        """An occasional call, through the library: the object, or the failure. Stale credentials get a second try."""
        answer = await self._call_once(method, arguments, timeout_s)
        is_stale = isinstance(answer, Response) and answer.status == 401
        return await self._call_once(method, arguments, timeout_s) if is_stale else answer

    async def request(self, request: Request, timeout_s: float = 15) -> Response:
        """Like `send`, but tries once more if the credentials had gone stale."""
        response = await self.send(request, timeout_s)
        return await self.send(request, timeout_s) if response.status == 401 else response

    async def send(self, request: Request, timeout_s: float = 15) -> Response:
        """One exchange, whose failure is a response of status 0. The timeout is on silence."""
        pool = self._pool
        try:
            connection = await pool.take()
            try:
                await connection.ask(pool.message(*request), timeout_s)
                return await self._response(connection)
            finally:
                pool.give_back(connection)
        except OSError as error:
            return self._lost(error)

    @asynccontextmanager
    async def stream(self, path: str, timeout_s: float) -> AsyncIterator[Connection | Response]:
        """The connection to read the body from, or the response that refused it. Raises OSError."""
        pool = self._pool
        connection = await pool.take()
        try:
            await connection.ask(pool.message(*Request("GET", path)), timeout_s)
            yield connection if connection.status == 200 else await self._response(connection)
        finally:
            pool.give_back(connection)

    async def _response(self, connection: Connection) -> Response:
        status, body = connection.status, await connection.read_all()
        if status < 400:
            return Response(status, body)
        delay = connection.headers.get(b"retry-after", b"")
        return await self._refusal(Response(status, body, float(delay) if delay.isdigit() else 0))

    async def _call_once(self, method: Method[T], arguments: tuple[object, ...], timeout_s: float) -> T | Response:
        try:
            answer = await self._library.call(method, arguments, timeout_s)
        except OSError as error:
            return self._lost(error)
        return await self._refusal(answer) if isinstance(answer, Response) else answer

    async def _refusal(self, response: Response) -> Response:
        """With the status that it amounts to. Credentials that it shows to be stale are read again."""
        status, body = response.status, response.body
        if status == 401 and _ADMISSION_DENIAL.search(body):
            status = 403  # A webhook or a policy may choose any code. Our credentials have been accepted.
        elif status == 403 and _ANONYMOUS in body and not _ADMISSION_DENIAL.search(body):
            status = 401  # Most servers take a request without credentials for that user's.
        if status == 401:
            await self._reload()
        if status == 403 and time.monotonic() < self._lost_at + _WARM_UP_S and _RBAC_DENIAL.search(body):
            # A server that has just started denies everything until it has loaded its roles: it means "not yet".
            return Response(429, body)
        return Response(status, body, min(response.retry_after_s, _MAX_RETRY_AFTER_S))

    def _lost(self, error: OSError) -> Response:
        self._lost_at = time.monotonic()
        self._is_suspect |= isinstance(error, ssl.SSLError | ConnectionError)
        return unanswered(error)

    def _close(self) -> None:
        self._pool.close()
        self._library.close()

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
                if fresh.server.url == self.server:
                    self._close()
                    self._pool, self._library = Pool(fresh), Library(fresh)
            self._reloaded_at = time.monotonic()

    async def _keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_INTERVAL_S)
            if self._pool.credentials.is_expiring or self._is_suspect:
                self._is_suspect = False
                await self._reload()
            try:
                await asyncio.to_thread(self._pool.credentials.refresh)
            except Exception as error:
                log.warning("cannot refresh the cluster's credentials", error=type(error).__name__)


def unanswered(error: Exception) -> Response:
    cause = "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
    return Response(0, cause.encode())
