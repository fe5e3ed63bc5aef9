"""An event loop whose clock jumps to the next timer, and the part of APScheduler that pgsched uses, on that clock."""

import asyncio
import time

MIDNIGHT = 1_800_057_600.0
_STEP_S = 1e-6
"""So that rounding never leaves the clock just short of a timer."""


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self, began_at):
        super().__init__()
        self._began_at, self._now, self._selector = began_at, 0.0, self

    def time(self):
        return self._now

    def wall_time(self):
        return self._began_at + self._now

    def select(self, timeout):
        self._now += timeout and timeout + _STEP_S

    def _process_events(self, events):
        pass


def later(delay_s, function, *arguments):
    return asyncio.get_running_loop().call_later(delay_s, function, *arguments)


def timestamp(offset_s=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + offset_s))


class _Job:
    def __init__(self, scheduler, work, interval_s):
        self._scheduler, self._work, self._interval_s = scheduler, work, interval_s
        self._timer = later(interval_s, self._run)

    def modify(self, next_run_time):
        """pgsched only ever asks for a run at once."""
        self._timer.cancel()
        self._timer = later(0, self._run)

    def _run(self):
        if not self._scheduler.has_ended:
            self._timer = later(self._interval_s, self._run)
            task = asyncio.create_task(self._work())
            self._scheduler.running[task] = None
            task.add_done_callback(self._scheduler.running.pop)


class Scheduler:
    def __init__(self, **_):
        self.running = {}
        self._has_started = self.has_ended = False

    def add_job(self, work, trigger, **_):
        async def once_started():
            if self._has_started:
                await work()

        return _Job(self, once_started, trigger.interval_length)

    def start(self):
        self._has_started = True

    def shutdown(self, wait):
        self.has_ended = True
        for task in self.running:
            task.cancel()
