"""A relay in front of the test's own PostgreSQL, which can also drop a connection during COMMIT."""

import threading
from urllib.parse import urlsplit

from support.relay import Relay

_FLUSH = b"H\0\0\0\4"
"""In a pipeline the server answers only when told to, and the client's Sync may come in a later packet."""


class DatabaseProxy(Relay):
    def __init__(self, url):
        self.has_cut = threading.Event()
        self._trap = None
        super().__init__(port := urlsplit(url).port)
        self.url = url.replace(f":{port}/", f":{self.port}/") + "?sslmode=disable"

    def cut_at_commit(self, of, *, lands):
        """Once a transaction has sent the bytes `of`, hide the fate of its COMMIT, and refuse further connections."""
        self.has_cut.clear()
        self._trap = of, lands

    def disarm(self):
        self._trap = None

    def _lets_through(self, wire, request):
        of, lands = self._trap or (None, False)
        wire.marked = of is not None and (wire.marked or of in request)
        if not (wire.marked and b"COMMIT" in request):
            return True
        if lands:
            wire.server.sendall(request + _FLUSH)
            wire.server.recv(1 << 20)
        self._trap, self.refusing = None, True
        self.has_cut.set()
        return False
