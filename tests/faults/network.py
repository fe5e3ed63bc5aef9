"""The way between a replica and the API server, which delays, loses and refuses calls, and holds up watches."""

import asyncio
import time
from contextlib import asynccontextmanager
from urllib.parse import parse_qs

from faults.api_server import status
from faults.clock import later
from pgsched.model.api import Response

CALL_FAULTS = (
    "lost-call", "lost-answer", "late-call", "late-answer", "error-after-write", "throttled-call", "refused-call",
    "crash-before-call", "crash-after-call", "call-outlives-leader",
)  # fmt: skip
_LATEST_S = 30
"""An admission webhook may take that long."""
_UNREACHABLE = Response(0, b"connection refused")


class Network:
    def __init__(self, api, trace, random):
        self.api, self.trace, self.random = api, trace, random
        self.armed = []
        """Faults that wait for a write, each with the end of its path. The first that matches takes it."""
        self.down_until = 0.0
        self.on_list = None

    @property
    def is_down(self):
        return time.monotonic() < self.down_until

    def break_watches(self, plural):
        for watch in self.api.collections[plural].watches:
            watch.is_broken = True
            watch.wake()

    def fault_for(self, request):
        if request.method == "GET" or request.path.endswith("/events"):
            return ""
        for index, (fault, part) in enumerate(self.armed):
            # Not always the first, so that a gang is cut anywhere.
            if part in request.path and self.random.random() < 0.5:
                del self.armed[index]
                self.trace.fault(fault, f"{request.method} {request.path}")
                return fault
        return ""


class Client:
    """In the place of `kube.client.Client`, for one session of a replica."""

    server = "the model"

    def __init__(self, network, crash):
        self._network, self._api, self._random, self._crash = network, network.api, network.random, crash
        self.is_dead = False

    async def send(self, request, timeout_s=15):
        answer = asyncio.get_running_loop().create_future()
        if not self.is_dead:
            self._leave(request, answer, self._network.fault_for(request))
        timeout = later(timeout_s, _settle, answer, Response(0, b"timed out"))
        try:
            return await answer
        finally:
            timeout.cancel()

    request = send

    def _leave(self, request, answer, fault):
        """What has left cannot be recalled, even by a crash."""
        is_late = fault in ("late-call", "call-outlives-leader")
        if fault not in ("lost-call", "crash-before-call"):
            later(self._delay_s(is_late), self._arrive, request, answer, fault)
        if fault in ("crash-before-call", "crash-after-call", "call-outlives-leader"):
            self._crash()

    def _arrive(self, request, answer, fault):
        if self._network.is_down:
            response = _UNREACHABLE
        elif fault == "throttled-call":
            response = Response(429, b"Too many requests", self._random.randint(1, 3))
        elif fault == "refused-call":
            response = status(403, "an admission webhook denied the request")
        else:
            response = self._api.answer(request)
            if request.path.startswith("/api/v1/pods?") and not request.path.endswith("limit=1"):
                self._network.on_list()
        if fault == "error-after-write":
            response = status(500, "etcdserver: request timed out")
        if fault != "lost-answer":
            later(self._delay_s(fault == "late-answer"), _settle, answer, response)

    def _delay_s(self, is_late):
        return self._random.uniform(0.5, _LATEST_S) if is_late else self._random.uniform(0.001, 0.02)

    @asynccontextmanager
    async def stream(self, path, timeout_s):
        address, _, query = path.partition("?")
        collection, asked = self._api.collections[address.rpartition("/")[2]], parse_qs(query)
        version = int(asked["resourceVersion"][0])
        if self._network.is_down:
            raise ConnectionRefusedError
        if version < collection.compacted:
            yield status(410, "too old resource version")
            return
        watch = _Watch(collection, version, int(asked["timeoutSeconds"][0]))
        collection.watches[watch] = None
        try:
            yield watch
        finally:
            del collection.watches[watch]


class _Watch:
    def __init__(self, collection, version, lasts_s):
        self._events, self._next = collection.events, collection.first_after(version)
        self._ends_at = time.monotonic() + lasts_s
        self._changed = asyncio.Event()
        self.wake = self._changed.set
        self.is_broken = False

    async def read(self):
        events = self._events
        while not self.is_broken:
            first, now = self._next, time.monotonic()
            while self._next < len(events) and events[self._next].due <= now:
                self._next += 1
            if self._next > first or now >= self._ends_at:
                return b"".join(event.line for event in events[first : self._next])
            self._changed.clear()
            until = min(self._ends_at, events[first].due) if first < len(events) else self._ends_at
            timer = later(until - now, self.wake)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        raise ConnectionResetError


def _settle(future, result):
    if not future.done():
        future.set_result(result)
