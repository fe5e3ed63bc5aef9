"""Gives the real HTTP parser its bytes in chosen pieces, which a socket cannot promise."""

import asyncio
from contextlib import asynccontextmanager

from pgsched.kube.client import Client
from pgsched.kube.http import Connection


class Wire(asyncio.Transport):
    """After a request it delivers a piece at each turn of the loop. Then it closes, or else falls silent."""

    def __init__(self, pieces, closes=True):
        self._pieces, self._closes, self._is_lost = list(pieces), closes, False
        self._soon = asyncio.get_running_loop().call_soon
        self.connection = Connection()
        self.connection.transport = self

    def write(self, data):
        self._soon(self._deliver)

    def abort(self):
        if not self._is_lost:
            self._is_lost = True
            self._soon(self.connection.connection_lost, None)

    def _deliver(self):
        if self._pieces and not self._is_lost:
            self.connection.data_received(self._pieces.pop(0))
            self._soon(self._deliver)
        elif self._closes:
            self.abort()


class Answering:
    """A client whose next answer is given."""

    server, _response, _refusal = "http://server", Client._response, Client._refusal

    def __init__(self, pieces, closes=True):
        self.connection = Wire(pieces, closes).connection

    async def request(self, request=None, timeout_s=60):
        await self.connection.ask(b"", timeout_s)
        return await self._response(self.connection)

    @asynccontextmanager
    async def stream(self, path, timeout_s):
        await self.connection.ask(b"", timeout_s)
        yield self.connection


def chunked(parts):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts) + b"0\r\n\r\n"
