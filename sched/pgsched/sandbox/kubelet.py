"""A stand-in for every node's kubelet: it moves bound pods through their phases and runs nothing."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Self

import urllib3

from pgsched.sandbox.client import ApiError, Client, ignoring
from pgsched.sandbox.objects import EXIT_CODE, RUN_SECONDS, Json
from pgsched.sandbox.watch import BoundPodWatch

_WORKERS = 4
_TICK_S = 0.05


class Kubelet:
    """Starts bound pods, removes terminating ones, and ends those whose annotated run time is over."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._watch = BoundPodWatch(client, self._notice)
        self._chores: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._timers: dict[str, tuple[float, Json]] = {}
        self._unpaused, self._stopping = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in [self._tick, *[self._work] * _WORKERS]]

    def __enter__(self) -> Self:
        self.resume()
        self._watch.__enter__()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.__exit__()
        self._stopping.set()
        self.resume()
        for _worker in range(_WORKERS):
            self._chores.put(None)
        for thread in self._threads:
            thread.join()

    def pause(self) -> None:
        """Leave bound pods Pending and deleted pods terminating, until `resume`."""
        self._unpaused.clear()

    def resume(self) -> None:
        self._unpaused.set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def _notice(self, change: str, pod: Json) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        timer = self._timers.pop(metadata["uid"], None)
        if change == "DELETED":
            return
        if "deletionTimestamp" in metadata or phase == "Pending":
            self._chores.put(pod)
        elif phase == "Running" and (run_s := _annotated_number(pod, RUN_SECONDS)) is not None:
            self._timers[metadata["uid"]] = (timer[0] if timer else time.monotonic() + run_s, pod)

    def _tick(self) -> None:
        while not self._stopping.wait(_TICK_S):
            now = time.monotonic()
            for uid, (ends_at, pod) in self._timers.copy().items():
                if ends_at <= now and self._timers.pop(uid, None) is not None:
                    self._chores.put(pod)

    def _work(self) -> None:
        while (pod := self._chores.get()) and self._unpaused.wait() and not self._stopping.is_set():
            try:
                with ignoring(404):
                    self._advance(pod)
            except (ApiError, urllib3.exceptions.HTTPError):
                self._stopping.wait(0.2)
                self._chores.put(pod)

    def _advance(self, pod: Json) -> None:
        metadata = pod["metadata"]
        path = self._client.path("Pod", metadata["name"], metadata["namespace"])
        try:
            if "deletionTimestamp" in metadata:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.request("DELETE", path, options)
            else:
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": _next_status(pod)}
                strategic = "application/strategic-merge-patch+json"
                self._client.request("PATCH", f"{path}/status", patch, content_type=strategic)
        except ApiError as error:
            # On a conflict the pod has changed or been replaced, and the watch brings its newer state.
            if error.status not in (409, 422):
                raise


def _next_status(pod: Json) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    starting = pod["status"]["phase"] == "Pending"
    conditions = [
        {"type": kind, "status": str(starting), "lastTransitionTime": now} for kind in ("ContainersReady", "Ready")
    ]
    if starting:
        return {"phase": "Running", "startTime": now, "conditions": conditions}
    return {"phase": "Failed" if _annotated_number(pod, EXIT_CODE) else "Succeeded", "conditions": conditions}


def _annotated_number(pod: Json, key: str) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        if math.isfinite(number := float(pod["metadata"]["annotations"][key])):
            return number
    return None
