import asyncio
import gc
import random
import weakref
from datetime import UTC, datetime, timedelta

import pytest
import uvloop

from pgsched.service.timers import Timers


def test_no_wake_up_is_lost_and_runs_never_overlap():
    """The interval is an hour, so a lost wake-up would hang."""

    async def scenario():
        rng, timers, began, running = random.Random(3), Timers(), asyncio.Event(), 0

        async def dawdle():
            for _ in range(rng.randrange(5)):
                await asyncio.sleep(0)

        async def work():
            nonlocal running
            running += 1
            began.set()
            await dawdle()
            assert running == 1
            running -= 1

        job, ticking = timers.every(3600, work), asyncio.create_task(timers.run())
        for _ in range(500):
            await dawdle()
            began.clear()
            for _ in range(rng.randint(1, 2)):
                job.wake(rng.choice([0, 0, 0.0001, 0.002]))
            async with asyncio.timeout(20):
                await began.wait()
        assert not ticking.done()

    uvloop.run(scenario())


@pytest.mark.parametrize("jump", [timedelta(days=3650), timedelta(days=-1)])
def test_jobs_go_on_after_the_clock_jumps_and_their_errors_come_out(jump):
    async def scenario():
        async def work():
            raise ZeroDivisionError

        timers = Timers()
        timers.every(0.01, work)
        # To APScheduler, this is the same as the clock's having moved the other way.
        timers.scheduler.get_jobs()[0].modify(next_run_time=datetime.now(UTC) - jump)
        async with asyncio.timeout(20):
            await timers.run()

    with pytest.raises(ZeroDivisionError):
        uvloop.run(scenario())


def test_stopping_just_as_a_job_is_woken_logs_no_error(caplog):
    async def let_the_loop_turn():
        for _ in range(10):
            await asyncio.sleep(0)

    async def scenario():
        timers = Timers()
        job, ticking = timers.every(3600, asyncio.Event().wait), asyncio.create_task(timers.run())
        await let_the_loop_turn()
        ticking.cancel()
        job.wake()
        await let_the_loop_turn()

    uvloop.run(scenario())
    assert not caplog.records


def test_an_alarm_does_not_keep_what_has_ended_in_memory():
    async def scenario():
        async def work():
            pass

        timers, worker = Timers(), weakref.ref(work)
        ticking = asyncio.create_task(timers.run())
        timers.every(3600, work).wake(60)
        await asyncio.sleep(0)
        ticking.cancel()
        await asyncio.wait([ticking])
        await asyncio.sleep(0)  # APScheduler shuts down in a callback.
        del timers, work, ticking
        gc.collect()
        assert worker() is None

    uvloop.run(scenario())
