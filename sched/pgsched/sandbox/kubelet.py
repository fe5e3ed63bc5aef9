"""A stand-in for every node's kubelet: it moves bound pods through their phases and runs nothing."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import urllib3

from pgsched.sandbox import pod_status
from pgsched.sandbox.client import STRATEGIC_MERGE, ApiError, Client, ignoring
from pgsched.sandbox.objects import EXIT_CODE, RUN_SECONDS, STOP_SECONDS, Json
from pgsched.sandbox.watch import BoundPodWatch

_WORKERS = 4
_TICK_S = 0.05


class _Exit(NamedTuple):
    at: float
    code: int


@dataclass
class _Process:
    """When a pod's containers started, and when they were told to stop."""

    started_at: float
    signalled_at: float = math.inf

    def exit(self, pod: Json) -> _Exit:
        """The first of three ends: its work is done, it obeys SIGTERM, or its grace period is over."""
        run_s, stop_s = _annotated_number(pod, RUN_SECONDS, math.inf), _annotated_number(pod, STOP_SECONDS, 0)
        grace_s = pod["metadata"].get("deletionGracePeriodSeconds", math.inf)
        exits = [
            _Exit(self.started_at + run_s, int(_annotated_number(pod, EXIT_CODE, 0)) % 256),
            _Exit(self.signalled_at + stop_s, pod_status.TERMINATED),
            _Exit(self.signalled_at + grace_s, pod_status.KILLED),
        ]
        return min(exits, key=lambda each: each.at)


class _Chore(NamedTuple):
    pod: Json
    exit: _Exit | None = None


class Kubelet:
    """Starts bound pods, ends them when their annotations or grace periods say, and removes the deleted ones."""

    def __init__(self, client: Client, fits: Callable[[Json], bool] = lambda _: True) -> None:
        """It keeps no account of room. `fits` says whether a pod's node has the CPUs to start it."""
        self._client, self._fits = client, fits
        self._watch = BoundPodWatch(client, self._notice)
        self._chores: queue.SimpleQueue[_Chore | None] = queue.SimpleQueue()
        self._processes: dict[str, _Process] = {}
        self._timers: dict[str, tuple[Json, _Exit]] = {}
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
        uid, terminating = metadata["uid"], "deletionTimestamp" in metadata
        self._timers.pop(uid, None)
        if change != "DELETED" and phase == "Running":
            if (exit := self._process(pod).exit(pod)).at < math.inf:
                self._timers[uid] = pod, exit
            return
        self._processes.pop(uid, None)
        if change != "DELETED" and (terminating or phase == "Pending"):
            self._chores.put(_Chore(pod))

    def _process(self, pod: Json) -> _Process:
        metadata, now = pod["metadata"], time.time()
        process = self._processes.setdefault(metadata["uid"], _Process(now))
        # The API's times are cut to whole seconds, so they only correct what was noticed late, as after a restart.
        if started := pod["status"].get("startTime"):
            process.started_at = min(process.started_at, _seconds(started) + 1)
        if gone_by := metadata.get("deletionTimestamp"):
            deleted_at = _seconds(gone_by) - metadata.get("deletionGracePeriodSeconds", 0)
            process.signalled_at = min(process.signalled_at, now, deleted_at + 1)
        return process

    def _tick(self) -> None:
        while not self._stopping.wait(_TICK_S):
            now = time.time()
            for uid, (_, exit) in self._timers.copy().items():
                # The watch may have replaced the timer since the copy, and only the newer pod can be patched.
                if exit.at <= now and (timer := self._timers.pop(uid, None)):
                    self._chores.put(_Chore(*timer))

    def _work(self) -> None:
        while (chore := self._chores.get()) and self._unpaused.wait() and not self._stopping.is_set():
            try:
                # On a conflict the pod has changed or been replaced, and the watch brings its newer state.
                with ignoring(404, 409, 422):
                    self._advance(*chore)
            except (ApiError, urllib3.exceptions.HTTPError):
                self._stopping.wait(0.2)
                self._chores.put(chore)

    def _advance(self, pod: Json, exit: _Exit | None) -> None:
        metadata = pod["metadata"]
        if exit:
            self._report(pod, pod_status.ended(pod, *exit))
        elif pod["status"]["phase"] in ("Succeeded", "Failed"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._client.request("DELETE", self._path(pod), options)
        elif "deletionTimestamp" in metadata:
            self._report(pod, pod_status.ended(pod, time.time(), pod_status.KILLED))
        elif self._fits(pod):
            self._report(pod, pod_status.running(pod, time.time()))
        else:
            self._report(pod, {"phase": "Failed", "reason": "OutOfcpu"})

    def _report(self, pod: Json, status: Json) -> None:
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        self._client.request("PATCH", f"{self._path(pod)}/status", patch, content_type=STRATEGIC_MERGE)

    def _path(self, pod: Json) -> str:
        return self._client.path("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _annotated_number(pod: Json, key: str, default: float) -> float:
    with contextlib.suppress(KeyError, ValueError):
        if 0 <= (number := float(pod["metadata"]["annotations"][key])) < math.inf:
            return number
    return default
