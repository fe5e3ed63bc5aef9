import asyncio
import gc

from pgsched.model.cluster import Model
from pgsched.model.decisions import QueueRow
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.queues import Queue
from pgsched.service import garbage

PATH = "root.short-lived"


def lingers():
    return any(type(each) is Queue and each.path == PATH for each in gc.get_objects())


def test_a_sweep_frees_a_queue_that_was_deleted_in_old_age():
    async def sweep_until_it_is_gone():
        sweeping = asyncio.create_task(garbage.sweep(0))
        async with asyncio.timeout(30):
            while lingers():
                await asyncio.sleep(0)
        sweeping.cancel()

    model = Model()
    model.write(QueueRow, PATH, QueueRow(PATH, QueueSpec(PATH)))
    gc.collect()
    gc.disable()
    try:
        model.write(QueueRow, PATH, None)
        assert lingers()
        asyncio.run(sweep_until_it_is_gone())
    finally:
        gc.enable()
