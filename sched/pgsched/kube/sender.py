"""Carries out effects: concurrently, fairly between namespaces, and one at a time for each key."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import structlog

from pgsched.kube.backoff import backoff_s
from pgsched.kube.client import Client
from pgsched.kube.errors import explained
from pgsched.kube.events import EventLimiter
from pgsched.kube.fair_queue import FairQueue, Lane, LaneKey
from pgsched.model.api import DONE, Call, Done, Outcome, Refused, Request, Response, Retry
from pgsched.model.effects import DOUBT_S, Destructive, Effect, Notice, Urgency
from pgsched.model.records import Ref

log = structlog.get_logger()

_WIDEST = {Urgency.BINDING: 96, Urgency.ACTION: 96, Urgency.STATUS: 24, Urgency.EVENT: 96}
"""Calls in flight for one namespace. The more writes reach etcd together, the less each costs it."""
_MAX_FOLLOW_UPS = 300_000
"""Twice the pods that a cluster can have, and half of it for one namespace. Events that lag further are dropped."""
_MAX_FAULTS = {Urgency.STATUS: 20, Urgency.EVENT: 5}
"""Errors before giving up. What is more urgent holds room, so it is tried until it is settled or withdrawn."""
_TIMEOUT_S, _RETRY_TIMEOUT_S = 15, 40
"""The first soon exposes a dead connection. The second outlasts an admission webhook, which may take 30 s."""
_SLOW_S = 1
_LONGEST_RETRY_S = 10
_GAP_AFTER_FAILED_RETRY_S = 0.02
"""However many effects a webhook keeps turning away, a lane's retries cost the server about 50 calls a second."""
_RUSH_S, _BACKGROUND_GAP_IN_A_RUSH_S = 0.5, 0.2
"""A status or an event costs the server as much as a binding, so few go while a backlog of bindings is flowing."""
_POLL_S = 0.05
_LOG_INTERVAL_S = 10


@dataclass(slots=True, eq=False)
class _Job:
    effect: Effect
    key: str
    doubt_until: float = 0
    attempts: int = 0
    faults: int = 0
    retry_after_s: float = 0
    """From the last answer."""
    is_retry: bool = False
    """It has failed for a cause of its own, so it no longer queues with the effects that have not."""
    is_admitted: bool = False
    """Of an event: the limiter has let it through."""

    @property
    def lane_key(self) -> LaneKey:
        return LaneKey(self.effect.target.namespace, type(self.effect), self.is_retry)


class _Abandoned(Exception):
    """The effect was withdrawn or replaced, or has expired, before one of its requests went."""


class _Deferred(Exception):
    """The server did nothing, and may later. The effect must not keep a place in flight while it waits."""


class Sender:
    def __init__(
        self,
        client: Client,
        call: Callable[[Effect], Call],
        guard: Callable[[], bool],
        settled: Callable[[Effect, Done | Refused], None],
    ) -> None:
        """Nothing is sent while `guard` is false. `settled` hears once of each submitted effect that is not dropped.

        What follows from an outcome is for the listener to commit and submit.
        """
        self._client = client
        self._call = call
        self._guard = guard
        self._settled = settled
        self._jobs: dict[str, _Job] = {}
        """The wanted job of each key, whether it is ready, in flight or resting."""
        self._in_flight: set[str] = set()
        self._target_locks: WeakValueDictionary[Ref, asyncio.Lock] = WeakValueDictionary()
        self._counts = dict.fromkeys(Urgency, 0)
        self._changed = asyncio.Event()
        self._queues = {urgency: FairQueue(widest, self._changed.set) for urgency, widest in _WIDEST.items()}
        self._rush_until = self._background_at = 0.0
        self._limiter = EventLimiter()
        self._logged_at: dict[str, float] = {}

    def submit(self, effects: Iterable[Effect], *, inherited: bool = False) -> None:
        """Each replaces an unsent one with its key. An earlier leader may already have sent inherited ones."""
        doubt_until = time.monotonic() + DOUBT_S if inherited else 0
        for effect in effects:
            self._add(_Job(effect, effect.key, doubt_until))
        self._changed.set()

    def withdraw(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._remove(key)

    def pending(self) -> dict[Urgency, int]:
        return dict(self._counts)

    def backlogs(self) -> dict[str, int]:
        """By namespace, the unsent bindings that wait only for the server's throughput, and not for a webhook."""
        since = time.monotonic() - _SLOW_S
        return {
            lane.key.namespace: len(lane.ready) + lane.in_flight
            for lane in self._queues[Urgency.BINDING]
            if lane.ready and lane.flowed_at > since and not lane.key.is_retry
        }

    async def drain(self, timeout_s: float) -> None:
        """Give what is pending some time to go, while `run` goes on."""
        deadline = time.monotonic() + timeout_s
        while (self._jobs or self._in_flight) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    async def run(self) -> None:
        """Until cancelled."""
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                for urgency in Urgency:
                    while started := self._next(urgency):
                        tasks.create_task(self._work(started))
                # Work that a pause or a rush holds back may have no call in flight whose end would wake this loop.
                timer = loop.call_later(_POLL_S, self._changed.set) if any(self._queues.values()) else None
                await self._changed.wait()
                if timer:
                    timer.cancel()

    def _add(self, job: _Job) -> None:
        if replaced := self._remove(job.key):
            job.doubt_until = max(job.doubt_until, replaced.doubt_until)
            # The limiter would take it for a repeat of one that may never have gone.
            job.is_admitted = replaced.is_admitted and replaced.effect == job.effect
        self._jobs[job.key] = job
        self._counts[job.effect.urgency] += 1
        self._make_ready(job)

    def _remove(self, key: str) -> _Job | None:
        if job := self._jobs.pop(key, None):
            self._counts[job.effect.urgency] -= 1
            self._queues[job.effect.urgency].discard(job.lane_key, key)
        return job

    def _make_ready(self, job: _Job) -> None:
        if self._jobs.get(job.key) is job and job.key not in self._in_flight:
            self._queues[job.effect.urgency].add(job.lane_key, job.key)
            self._changed.set()

    def _next(self, urgency: Urgency) -> tuple[_Job, Lane] | None:
        now, is_background = time.monotonic(), urgency > Urgency.ACTION
        if is_background and now < min(self._rush_until, self._background_at + _BACKGROUND_GAP_IN_A_RUSH_S):
            return None
        if not (taken := self._queues[urgency].take()):
            return None
        if is_background:
            self._background_at = now
        lane, key = taken
        self._in_flight.add(key)
        return self._jobs[key], lane

    async def _work(self, started: tuple[_Job, Lane] | None) -> None:
        while started:
            job, lane = started
            await self._attempt(job, lane)
            started = self._next(job.effect.urgency)

    async def _attempt(self, job: _Job, lane: Lane) -> None:
        began, queue = time.monotonic(), self._queues[job.effect.urgency]
        outcome = await self._outcome(job, lane)
        now = time.monotonic()
        if isinstance(outcome, Done) and now - began < _SLOW_S:
            lane.flowed_at = now
            if lane.ready and job.effect.urgency is Urgency.BINDING:
                self._rush_until = now + _RUSH_S
        elif isinstance(outcome, Retry) and lane.key.is_retry:
            queue.pause(lane, max(lane.paused_until, now) + _GAP_AFTER_FAILED_RETRY_S)
        queue.finish(lane)
        self._in_flight.remove(job.key)
        self._changed.set()
        wanted = self._jobs.get(job.key)
        if wanted is not job:
            if wanted:
                wanted.doubt_until = max(wanted.doubt_until, job.doubt_until)
                self._make_ready(wanted)
            if isinstance(outcome, Done):
                self._settle(job, outcome)
        elif isinstance(outcome, Retry):
            self._log("will try again", job.effect, outcome.answer)
            job.attempts += 1
            pause_s = max(backoff_s(job.attempts, _LONGEST_RETRY_S), job.retry_after_s)
            asyncio.get_running_loop().call_later(pause_s, self._make_ready, job)
        else:
            self._remove(job.key)
            self._settle(job, outcome)

    def _settle(self, job: _Job, outcome: Done | Refused) -> None:
        if isinstance(outcome, Refused):
            self._log("refused", job.effect, outcome.answer)
        else:
            outcome = outcome._replace(then=tuple(filter(self._has_room_for, outcome.then)))
        self._settled(job.effect, outcome)

    def _has_room_for(self, effect: Effect) -> bool:
        lane, urgency = LaneKey(effect.target.namespace, type(effect), False), effect.urgency
        return self._queues[urgency].length(lane) < _MAX_FOLLOW_UPS - self._counts[urgency]

    async def _outcome(self, job: _Job, lane: Lane) -> Outcome:
        effect = job.effect
        if isinstance(effect, Notice) and not job.is_admitted:
            if not self._limiter.admits(effect, time.monotonic()):
                return DONE
            job.is_admitted = True
        try:
            if effect.shares_target:
                async with self._target_locks.setdefault(effect.target, asyncio.Lock()):
                    outcome = await self._drive(job, lane)
            else:
                outcome = await self._drive(job, lane)
        except _Abandoned:
            outcome = Refused("it expired before it could be sent")
        except _Deferred as error:
            outcome = Retry(str(error))
        except Exception as error:
            log.exception("an effect failed", effect=job.key)
            outcome = Refused(f"pgsched failed: {type(error).__name__}")
        if effect.urgency in _MAX_FAULTS:
            spent = job.faults >= _MAX_FAULTS[effect.urgency]
            return Refused(outcome.answer) if spent and isinstance(outcome, Retry) else outcome
        if isinstance(outcome, Refused) and not outcome.final and time.monotonic() < job.doubt_until:
            return Retry(outcome.answer)
        return outcome

    async def _drive(self, job: _Job, lane: Lane) -> Outcome:
        with contextlib.closing(self._call(job.effect)) as call:
            try:
                request = next(call)
                while True:
                    request = call.send(await self._send(job, lane, request))
            except StopIteration as end:
                outcome: Outcome = end.value
                return outcome

    async def _send(self, job: _Job, lane: Lane, request: Request) -> Response:
        while not self._guard():
            await asyncio.sleep(_POLL_S)
        expired = isinstance(job.effect, Destructive) and time.time() > job.effect.expires_at
        if self._jobs.get(job.key) is not job or (expired and request.method != "GET"):
            raise _Abandoned
        sent_at = time.monotonic()
        response = await self._client.send(request, _RETRY_TIMEOUT_S if job.is_retry else _TIMEOUT_S)
        if response.ok:
            self._queues[job.effect.urgency].pace.answered()
            return response
        if response.doubtful and request.method != "GET":
            job.doubt_until = time.monotonic() + DOUBT_S
        self._slow_down(job, lane, response, time.monotonic() - sent_at)
        # An eviction that a disruption budget forbids is also answered 429, which is for its call to judge.
        if response.status == 401 or (response.status == 429 and b'"DisruptionBudget"' not in response.body):
            raise _Deferred(response.message)
        return response

    def _slow_down(self, job: _Job, lane: Lane, response: Response, took_s: float) -> None:
        """No more than the failure speaks for: every call, a lane, or this effect."""
        queue, job.retry_after_s = self._queues[job.effect.urgency], response.retry_after_s
        # An answer that is lost after a long wait may be a slow webhook's.
        if response.status == 401 or (response.status == 0 and took_s < _SLOW_S):
            queue.pace.pause()
        elif _is_overload(response):
            # A FlowSchema can single out a namespace or a resource, so other lanes find out for themselves.
            queue.pace.narrow()
            queue.pause(lane, time.monotonic() + (response.retry_after_s or 1))
        else:
            job.is_retry = True
            job.faults += response.doubtful or response.status == 429
            return
        self._log("slowing down", job.effect, str(explained(response, self._client.server, "send")))

    def _log(self, what: str, effect: Effect, answer: str) -> None:
        """One line now and then for each kind of trouble, however many effects share it."""
        kind, now = type(effect).__name__, time.monotonic()
        if now >= self._logged_at.get(what + kind, float("-inf")) + _LOG_INTERVAL_S:
            self._logged_at[what + kind] = now
            log.warning(what, effect=kind, namespace=effect.target.namespace, name=effect.target.name, answer=answer)


def _is_overload(response: Response) -> bool:
    """Priority and fairness, like a proxy, answers in plain text. A webhook's 429 always comes as a Status."""
    return response.status == 429 and not response.body.startswith(b"{")
