"""Opens connections to the API server, directly or through a proxy, and keeps them for the next request."""

import asyncio
import socket
import time
from collections import deque
from ssl import SSLContext

import aiohappyeyeballs

from pgsched.kube.address import Address
from pgsched.kube.credentials import Credentials
from pgsched.kube.http import Connection

_CONNECT_TIMEOUT_S = 5
_LONGEST_IDLE_S = 5
"""When the network goes silent, each idle connection that is still kept costs a timeout."""


class Pool:
    """Connections that share one set of credentials."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._idle: deque[Connection] = deque()
        self._is_closed = False
        server, proxy = credentials.server, credentials.proxy
        self._prefix = server.path
        # No compression is asked for: inside a cluster, it costs both sides more time than it saves.
        self._headers = f"Host: {server.authority}\r\nUser-Agent: pgsched\r\n"
        if proxy and not server.is_secure:
            # Proxies commonly allow tunnels only to port 443, so plain HTTP is given to them to forward.
            self._prefix = server.url
            self._headers += _proxy_header(proxy)

    def message(self, method: str, path: str, body: bytes | None, content_type: str, accept: str) -> bytes:
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}Accept: {accept}\r\n"
        if authorization := self.credentials.authorization:
            head += f"Authorization: {authorization}\r\n"
        if body is not None:
            head += f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        return f"{head}\r\n".encode() + (body or b"")

    async def take(self) -> Connection:
        """Raises OSError."""
        idle, stale_before = self._idle, time.monotonic() - _LONGEST_IDLE_S
        while idle and idle[0].idle_since < stale_before:
            idle.popleft().transport.abort()
        while idle:
            if (connection := idle.pop()).is_reusable:
                return connection
            connection.transport.abort()
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            return await self._connect()

    def give_back(self, connection: Connection) -> None:
        if connection.is_reusable and not self._is_closed:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.transport.abort()

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().transport.abort()

    async def _connect(self) -> Connection:
        credentials = self.credentials
        server, proxy = credentials.server, credentials.proxy
        connection = await _open(proxy or server)
        try:
            if proxy and proxy.is_secure:
                # As with kubectl, the kubeconfig's authorities vouch for the proxy too.
                await _secure(connection, credentials.tls, proxy.host)
            if server.is_secure:
                if proxy:
                    connection = await _tunnel(connection, proxy, server)
                await _secure(connection, credentials.tls, credentials.server_name)
        except BaseException:
            connection.transport.abort()
            raise
        return connection


async def _open(address: Address) -> Connection:
    loop = asyncio.get_running_loop()
    # Some of a name's addresses may be dead, as while a control plane is being replaced.
    candidates = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    plain = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=0.25)
    transport, connection = await loop.create_connection(Connection, sock=plain)
    connection.transport = transport
    return connection


async def _secure(connection: Connection, tls: SSLContext, name: str) -> None:
    """A step of its own: uvloop's create_connection, if cancelled, leaves a handshake whose failure nobody hears."""
    if connection.transport.is_closing():
        raise ConnectionError("the connection broke")
    secured = await asyncio.get_running_loop().start_tls(connection.transport, connection, tls, server_hostname=name)
    assert secured
    connection.transport = secured


async def _tunnel(connection: Connection, proxy: Address, server: Address) -> Connection:
    target = f"[{server.host}]:{server.port}" if ":" in server.host else f"{server.host}:{server.port}"
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{_proxy_header(proxy)}\r\n"
    await connection.ask(head.encode(), _CONNECT_TIMEOUT_S)
    if connection.status != 200:
        raise ConnectionError(f"the proxy at {proxy.host} answered {connection.status}")
    onward = Connection()
    onward.transport = connection.transport
    return onward


def _proxy_header(proxy: Address) -> str:
    return f"Proxy-Authorization: {proxy.authorization}\r\n" if proxy.authorization else ""
