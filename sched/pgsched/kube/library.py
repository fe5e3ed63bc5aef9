"""Occasional calls through the `kubernetes` library's typed APIs, which block."""

import asyncio
import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import urllib3
from kubernetes.client import ApiClient, ApiException, Configuration

from pgsched.kube.credentials import Credentials
from pgsched.model.api import Response

T = TypeVar("T")

Method = Callable[[ApiClient], Callable[..., T]]
"""Picks a method of one of the library's APIs, as in `lambda api: CoreApi(api).get_api_versions`."""

GARBLED = Response(502, b"the answer is not the Kubernetes object that was asked for")
_THREAD = "kubernetes"
_EXIT_WAIT_S = 1

# Only the kubeconfig can turn verification off, and the warning would be a line of the log that is not JSON.
urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)


class Library:
    """The library's client, with one set of credentials."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._api = ApiClient(Configuration(host=credentials.server.url, proxy=""))
        self._api.user_agent = "pgsched"
        # The library's own connections take a client's key only from a file.
        self._api.rest_client.pool_manager = _connections(credentials)

    async def call(self, method: Method[T], arguments: tuple[object, ...], timeout_s: float) -> T | Response:
        """The object, or the response that refused it. Raises OSError if there is no answer."""
        future: Future[T | Response] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._call(method, arguments, timeout_s))
                except Exception as error:
                    future.set_exception(error)

        # In an executor, a call to a silent server would hold up a Lease's renewal, and the exit of the process.
        threading.Thread(target=work, name=_THREAD, daemon=True).start()
        try:
            # The library's timeout covers neither the look-up of a name nor an answer that trickles in.
            async with asyncio.timeout(timeout_s):
                return await asyncio.wrap_future(future)
        except OSError:
            self.close()  # When the network goes silent, each idle connection that is kept costs a timeout.
            raise

    def close(self) -> None:
        """Drops the idle connections. A later call opens another."""
        self._api.rest_client.close()

    def _call(self, method: Method[T], arguments: tuple[object, ...], timeout_s: float) -> T | Response:
        authorization = self._credentials.authorization
        headers = {"Authorization": authorization} if authorization else {}
        try:
            return method(self._api)(*arguments, _headers=headers, _request_timeout=timeout_s) or GARBLED
        except ApiException as error:
            if error.status:
                delay = (error.headers or {}).get("retry-after", "")
                return Response(error.status, (error.body or "").encode(), float(delay) if delay.isdecimal() else 0)
            if isinstance(error.__context__, urllib3.exceptions.SSLError):
                raise _cause(error) from None
        except urllib3.exceptions.HTTPError as error:
            raise _cause(error) from None
        except (ValueError, TypeError, LookupError):
            pass  # Its message would quote the answer, and the answer to a review holds the token.
        return GARBLED


@atexit.register
def _await_calls() -> None:
    """A thread that Python ends inside the library's compiled code aborts the process. One that only waits does not."""
    deadline = time.monotonic() + _EXIT_WAIT_S
    for thread in threading.enumerate():
        if thread.name == _THREAD:
            thread.join(max(deadline - time.monotonic(), 0))


def _connections(credentials: Credentials) -> urllib3.PoolManager:
    server, proxy, tls = credentials.server, credentials.proxy, credentials.tls
    options: dict[str, Any] = {"retries": False, "maxsize": 4, "ssl_context": tls}
    if server.is_secure:
        options["server_hostname"] = credentials.server_name
    if not proxy:
        return urllib3.PoolManager(**options)
    headers = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
    return urllib3.ProxyManager(proxy.url, proxy_headers=headers, proxy_ssl_context=tls, **options)


def _cause(error: BaseException | None) -> OSError:
    """The socket's own error, from under those that wrap it."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error or ConnectionError("the answer is not HTTP, or was cut short")
