"""A TCP proxy in front of the test's own PostgreSQL, for the faults that only a network has."""

import contextlib
import select
import socket
import threading
from urllib.parse import urlsplit


class DatabaseProxy:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/") + "?sslmode=disable"
        self.refusing = False
        self.has_cut = threading.Event()
        self._trap = None
        self._sockets = []
        self._silenced = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_at_commit(self, of, *, lands):
        """Once a transaction has sent the bytes `of`, hide the fate of its COMMIT, and refuse further connections."""
        self.has_cut.clear()
        self._trap = of, lands

    def silence(self):
        """The connections that are open now swallow everything, and neither end is told."""
        self._silenced.update(self._sockets)

    def close(self):
        for each in (self._listener, *self._sockets):
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with (
            contextlib.suppress(OSError, ValueError),
            client,
            socket.create_connection(("127.0.0.1", self._port)) as server,
        ):
            self._sockets += client, server
            marked = False
            while not self.refusing:
                for source in select.select([client, server], [], [])[0]:
                    data = source.recv(1 << 20)
                    if source in self._silenced:
                        return self._keep_open(client, server)
                    if not data:
                        return None
                    if source is client and (trap := self._trap):
                        marked = marked or trap[0] in data
                        if marked and b"COMMIT" in data:
                            return self._cut(server, data, lands=trap[1])
                    (server if source is client else client).sendall(data)
        return None

    def _keep_open(self, *ends):
        self._sockets += [end.dup() for end in ends]

    def _cut(self, server, commit, lands):
        if lands:
            server.sendall(commit)
            server.recv(1 << 20)
        self._trap, self.refusing = None, True
        self.has_cut.set()
