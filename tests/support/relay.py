"""A TCP relay in front of a test's own server on loopback, for the faults that only a network has."""

import contextlib
import random
import selectors
import socket
import threading
import time
from dataclasses import dataclass


@dataclass(eq=False)
class Wire:
    client: socket.socket
    server: socket.socket
    silent: bool = False
    marked: bool = False
    """For a subclass that follows what the client says."""


class Relay:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.refusing = False
        self.jitter_s = 0
        """Whatever a client sends is held up for a random time, up to this."""
        self._wires = set()
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """The connections that are open now swallow everything, and neither end is told."""
        for wire in self._wires.copy():
            wire.silent = True

    def cut(self):
        """End the connections that are open now. What is on its way is lost."""
        for wire in self._wires.copy():
            _shut(wire.client, wire.server)

    @contextlib.contextmanager
    def stalled(self):
        """Hold back everything, on new connections too, and deliver it afterwards."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def close(self):
        with self._listener:
            _shut(self._listener)
        self.cut()

    def _lets_through(self, wire, request):
        """False ends the connection instead."""
        return True

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            self._wires.add(wire := Wire(client, server))
            try:
                self._carry(wire)
            finally:
                self._wires.remove(wire)

    def _carry(self, wire):
        with selectors.PollSelector() as open_ends:
            for end, other in ((wire.client, wire.server), (wire.server, wire.client)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                open_ends.register(end, selectors.EVENT_READ, other)
            while open_ends.get_map() and (wire.silent or not self.refusing):
                for (source, _, _, destination), _ in open_ends.select():
                    data = _receive(source)
                    self._flowing.wait()
                    if wire.silent:
                        if not data:
                            open_ends.unregister(source)
                        continue
                    if not data or (source is wire.client and not self._lets_through(wire, data)):
                        return
                    if source is wire.client and self.jitter_s:
                        time.sleep(random.uniform(0, self.jitter_s))
                    destination.sendall(data)


def _receive(end):
    with contextlib.suppress(ConnectionError):
        return end.recv(1 << 20)
    return b""


def _shut(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
