"""One HTTP exchange on a socket of its own, for commands. It follows no redirect, and reads no environment."""

import contextlib
import http.client
import socket
import ssl
from collections.abc import Mapping

from pgsched.kube.address import Address
from pgsched.model.api import Request, Response


def connect(
    server: Address, tls: ssl.SSLContext, server_name: str, proxy: Address | None, timeout_s: float
) -> socket.socket:
    """For carrying a token: over TLS, or else to loopback, and never to loopback through a proxy. Raises OSError."""
    if not (server.is_secure or server.is_loopback):
        raise ConnectionError("plain http is used only on loopback")
    if proxy is None or server.is_loopback:
        raw = socket.create_connection((server.host, server.port), timeout_s)
    else:
        raw = _through(proxy, server, timeout_s)
    return tls.wrap_socket(raw, server_hostname=server_name) if server.is_secure else raw


def exchange(stream: socket.socket, host: str, request: Request, headers: Mapping[str, str]) -> Response:
    """Closes the socket. Raises OSError."""
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = stream
        try:
            connection.request(request.method, request.path, request.body or None, {"Host": host, **headers})
            response = connection.getresponse()
            return Response(response.status, response.read())
        # Their messages quote headers. The last two come of an absurd Content-Length.
        except (http.client.HTTPException, ValueError, OverflowError, MemoryError):
            raise ConnectionError("the answer is not HTTP, or was cut short") from None


def _through(proxy: Address, server: Address, timeout_s: float) -> socket.socket:
    if proxy.is_secure:
        raise ConnectionError("commands can use only a proxy whose own URL begins with http://")
    connection = http.client.HTTPConnection(proxy.host, proxy.port, timeout_s)
    headers = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
    connection.set_tunnel(server.host, server.port, headers)
    try:
        connection.connect()
    except http.client.HTTPException:
        raise ConnectionError("the proxy's answer is not HTTP") from None
    stream: socket.socket = connection.sock
    return stream
