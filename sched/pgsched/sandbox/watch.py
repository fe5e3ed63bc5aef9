"""Follows bound pods on a background thread."""

import contextlib
import threading
from collections.abc import Callable
from typing import Self

import msgspec
import urllib3

from pgsched.model.lenient_json import decode_leniently
from pgsched.sandbox.client import ApiError, Client
from pgsched.sandbox.objects import Json


class BoundPodWatch:
    """Calls `handle(event_type, pod)` for every change. After a broken connection it replays the pods that exist."""

    def __init__(self, client: Client, handle: Callable[[str, Json], None], *, metadata_only: bool = False) -> None:
        self._client, self._handle, self._metadata_only = client, handle, metadata_only
        self._stopping = threading.Event()
        self._stream: urllib3.BaseHTTPResponse | None = None
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            with contextlib.suppress(ValueError, RuntimeError, OSError):  # the stream may have ended by itself
                if self._stream:
                    self._stream.shutdown()
            self._thread.join(0.05)

    def _follow(self) -> None:
        while not self._stopping.is_set():
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError, msgspec.DecodeError):
                self._stream = self._client.open_watch("Pod", "spec.nodeName!=", metadata_only=self._metadata_only)
                for line in self._stream:
                    event = decode_leniently(msgspec.json.decode, line)
                    if event["type"] != "ERROR":
                        self._handle(event["type"], event["object"])
            self._stopping.wait(0.1)
