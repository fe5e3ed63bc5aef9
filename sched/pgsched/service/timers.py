"""APScheduler jobs on the event loop, which can be woken early and survive a jump of the clock."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from apscheduler.executors.asyncio import AsyncIOExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.interval import IntervalTrigger


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """The stock trigger steps through every run that a jump of the clock has skipped."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + timedelta(seconds=self.interval_length)


class _Executor(AsyncIOExecutor):  # type: ignore[misc]
    """The stock one logs a traceback for a run that its own shutdown cancels before it has begun."""

    def _run_job_error(self, job_id: str, exc: BaseException, traceback: object = None) -> None:
        if not isinstance(exc, asyncio.CancelledError):
            super()._run_job_error(job_id, exc, traceback)


class Job:
    """Runs never overlap, and a wake-up during one brings another."""

    def __init__(self, timers: "Timers", work: Callable[[], Awaitable[None]], interval_s: float) -> None:
        self._timers = timers
        self._work = work
        self._interval_s = interval_s
        self._running = False
        self._woken = False
        self._ran_at = time.monotonic()
        self._alarm: asyncio.Handle | None = None
        self._alarm_at = math.inf
        # APScheduler drops, with a warning, a run that finds no free instance. The spare one returns at once.
        self._job = timers.scheduler.add_job(
            self._run, _FromNow(seconds=interval_s, timezone=UTC), max_instances=2, misfire_grace_time=None
        )

    def wake(self, within_s: float = 0) -> None:
        loop = asyncio.get_running_loop()
        if self._timers.stopped:
            return
        if within_s > 0:
            if (at := loop.time() + within_s) < self._alarm_at:
                self.cancel_alarm()
                self._alarm, self._alarm_at = loop.call_at(at, self.wake), at
        elif not self._woken:
            self._woken = True
            if not self._running:
                self._job.modify(next_run_time=datetime.fromtimestamp(0, UTC))

    def wake_if_late(self) -> None:
        if not self._running and time.monotonic() - self._ran_at > self._interval_s + 1:
            self.wake()

    def cancel_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm, self._alarm_at = None, math.inf

    async def _run(self) -> None:
        if self._running:
            return
        self._running = self._woken = True
        try:
            while self._woken and not self._timers.stopped:
                self._woken = False
                self.cancel_alarm()
                await self._work()
        except asyncio.CancelledError:
            pass  # APScheduler would log its own shutdown as the job's failure.
        except Exception as error:
            self._timers.fail(error)
        finally:
            self._running, self._ran_at = False, time.monotonic()


class Timers:
    def __init__(self) -> None:
        self.scheduler = AsyncIOScheduler(executors={"default": _Executor()}, timezone=UTC)
        self._jobs: list[Job] = []
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def stopped(self) -> bool:
        return self._failure.done()

    def every(self, interval_s: float, work: Callable[[], Awaitable[None]]) -> Job:
        self._jobs.append(job := Job(self, work, interval_s))
        return job

    def fail(self, error: Exception) -> None:
        if not self.stopped:
            self._failure.set_exception(error)

    async def run(self) -> None:
        """Until cancelled, or until a job raises, which APScheduler alone would only log."""
        self.scheduler.start()
        try:
            while not (await asyncio.wait([self._failure], timeout=1))[0]:
                # APScheduler goes by the wall clock, so it waits out a jump backwards.
                for job in self._jobs:
                    job.wake_if_late()
            await self._failure
        finally:
            self._failure.cancel()
            for job in self._jobs:
                job.cancel_alarm()  # It would keep the job's owner in memory.
            self.scheduler.shutdown(wait=False)
