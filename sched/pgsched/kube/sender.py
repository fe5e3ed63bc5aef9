"""Carries out effects: concurrently, the most urgent first, and one at a time for each key."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import structlog

from pgsched.kube.backoff import backoff_s
from pgsched.kube.client import Client
from pgsched.kube.errors import explained
from pgsched.kube.events import EventLimiter
from pgsched.kube.pace import Pace
from pgsched.model.api import DONE, Call, Done, Outcome, Refused, Request, Response, Retry
from pgsched.model.effects import Destructive, Effect, Notice, Urgency

log = structlog.get_logger()

DOUBT_S = 60
"""How long the API server may go on with a request whose answer was lost."""
_MAX_FOLLOW_UPS = 300_000
"""Twice the pods that a cluster can have. Events that lag further are dropped."""
_MAX_FAULTS = {Urgency.STATUS: 20, Urgency.EVENT: 5}
"""Server errors before giving up. What is more urgent holds room, so it is tried until it is settled or withdrawn."""
_LONGEST_RETRY_S = 10
_POLL_S = 0.05
_CROWD, _GATHER_S = 28, 0.008
"""With this many in flight the server has work, so the event loop stops for answers to gather: bulk costs less."""
_LOG_INTERVAL_S = 10


@dataclass(slots=True, eq=False)
class _Job:
    effect: Effect
    key: str
    reported: bool
    doubt_until: float = 0
    attempts: int = 0
    faults: int = 0
    is_admitted: bool = False
    """Of an event: the limiter has let it through."""


class _Abandoned(Exception):
    """The effect was withdrawn or replaced, or has expired, before one of its requests went."""


class _Throttled(Exception):
    """The server has no time for a status or an event, which must not keep a place in flight while it waits."""


class Sender:
    def __init__(
        self,
        client: Client,
        call: Callable[[Effect], Call],
        guard: Callable[[], bool],
        settled: Callable[[Effect, Done | Refused], None],
    ) -> None:
        """Nothing is sent while `guard` is false. `settled` hears once of each submitted effect that is not dropped."""
        self._client = client
        self._call = call
        self._guard = guard
        self._settled = settled
        self._jobs: dict[str, _Job] = {}
        """The wanted job of each key, whether it is ready, in flight or resting."""
        self._ready: dict[Urgency, OrderedDict[str, _Job]] = {urgency: OrderedDict() for urgency in Urgency}
        self._in_flight: dict[str, _Job] = {}
        self._counts = dict.fromkeys(Urgency, 0)
        self._changed = asyncio.Event()
        self._pace = Pace()
        self._limiter = EventLimiter()
        self._logged_at: dict[str, float] = {}

    def submit(self, effects: Iterable[Effect], *, inherited: bool = False) -> None:
        """Each replaces an unsent one with its key. An earlier leader may already have sent inherited ones."""
        doubt_until = time.monotonic() + DOUBT_S if inherited else 0
        for effect in effects:
            self._add(_Job(effect, effect.key, True, doubt_until))
        self._changed.set()

    def withdraw(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._remove(key)

    def pending(self) -> dict[Urgency, int]:
        return dict(self._counts)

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
                while job := self._next():
                    tasks.create_task(self._work(job))
                # Work that the pace holds back has no call in flight whose end would wake this loop.
                timer = loop.call_later(_POLL_S, self._changed.set) if self._is_held_back() else None
                await self._changed.wait()
                if timer:
                    timer.cancel()
                if len(self._in_flight) >= _CROWD:
                    time.sleep(_GATHER_S)

    def _is_held_back(self) -> bool:
        return not self._in_flight and any(self._ready.values())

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
            self._ready[job.effect.urgency].pop(key, None)
        return job

    def _make_ready(self, job: _Job) -> None:
        if self._jobs.get(job.key) is job and job.key not in self._in_flight:
            self._ready[job.effect.urgency][job.key] = job
            self._changed.set()

    def _next(self) -> _Job | None:
        for urgency, ready in self._ready.items():
            if ready:
                if not self._pace.admits(urgency, len(self._in_flight)):
                    return None
                key, job = ready.popitem(last=False)
                self._in_flight[key] = job
                return job
        return None

    async def _work(self, job: _Job | None) -> None:
        while job:
            await self._attempt(job)
            job = self._next()

    async def _attempt(self, job: _Job) -> None:
        outcome = await self._outcome(job)
        del self._in_flight[job.key]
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
            asyncio.get_running_loop().call_later(backoff_s(job.attempts, _LONGEST_RETRY_S), self._make_ready, job)
        else:
            self._remove(job.key)
            self._settle(job, outcome)

    def _settle(self, job: _Job, outcome: Done | Refused) -> None:
        if isinstance(outcome, Refused):
            self._log("refused", job.effect, outcome.answer)
        else:
            for effect in outcome.then:
                # A follow-up never takes the place of an effect whose submitter awaits its outcome.
                earlier = self._jobs.get(key := effect.key)
                if not (earlier and earlier.reported) and self._counts[effect.urgency] < _MAX_FOLLOW_UPS:
                    self._add(_Job(effect, key, False))
        if job.reported:
            self._settled(job.effect, outcome)

    async def _outcome(self, job: _Job) -> Outcome:
        effect = job.effect
        if isinstance(effect, Notice) and not job.is_admitted:
            if not self._limiter.admits(effect, time.monotonic()):
                return DONE
            job.is_admitted = True
        try:
            outcome = await self._drive(job)
        except _Abandoned:
            outcome = Refused("it expired before it could be sent")
        except _Throttled as error:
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

    async def _drive(self, job: _Job) -> Outcome:
        with contextlib.closing(self._call(job.effect)) as call:
            try:
                request = next(call)
                while True:
                    request = call.send(await self._send(job, request))
            except StopIteration as end:
                outcome: Outcome = end.value
                return outcome

    async def _send(self, job: _Job, request: Request) -> Response:
        while True:
            while (pause_s := self._pace.paused_until - time.monotonic()) > 0 or not self._guard():
                await asyncio.sleep(max(pause_s, _POLL_S))
            expired = isinstance(job.effect, Destructive) and time.time() > job.effect.expires_at
            if self._jobs.get(job.key) is not job or (expired and request.method != "GET"):
                raise _Abandoned
            response = await self._client.send(request)
            if response.doubtful and request.method != "GET":
                job.doubt_until = time.monotonic() + DOUBT_S
            # An eviction that a disruption budget forbids is also answered 429.
            unheard = response.status == 401 or (response.status == 429 and b'"DisruptionBudget"' not in response.body)
            if not unheard and response.status:
                job.faults += response.doubtful
                self._pace.answered()
                return response
            if response.status == 429 and job.effect.urgency > Urgency.ACTION:
                self._pace.pause_background(response)
                raise _Throttled(response.message)
            if self._pace.set_back(response):
                self._log("slowing down", job.effect, str(explained(response, self._client.server, "send")))
            if not unheard:
                return response

    def _log(self, what: str, effect: Effect, answer: str) -> None:
        """One line now and then for each kind of trouble, however many effects share it."""
        kind, now = type(effect).__name__, time.monotonic()
        if now >= self._logged_at.get(what + kind, float("-inf")) + _LOG_INTERVAL_S:
            self._logged_at[what + kind] = now
            log.warning(what, effect=kind, namespace=effect.target.namespace, name=effect.target.name, answer=answer)
