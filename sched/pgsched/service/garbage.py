"""When a replica collects garbage. The cost follows the size of the model, nearly all of which lives on."""

import asyncio
import gc

_SWEEP_S = 3600


def collect_seldom() -> None:
    gc.freeze()  # What the imports made never dies.
    gc.set_threshold(50_000, 20, 20)
    gc.enable()


async def sweep(interval_s: float = _SWEEP_S) -> None:
    """At a steady size the collector never reaches the oldest objects, where deleted queues would pile up."""
    while True:
        await asyncio.sleep(interval_s)
        gc.collect()
