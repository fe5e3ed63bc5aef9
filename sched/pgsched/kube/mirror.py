"""Follows every collection, and hands over what changed in batches."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

from pgsched.kube.buffer import Buffer
from pgsched.kube.client import Client
from pgsched.kube.discovery import Discovery
from pgsched.kube.informer import Informer
from pgsched.model.api import Batch, Watched


class Mirror:
    def __init__(self, client: Client, watched: Sequence[Watched], checkpoints: Mapping[str, str]) -> None:
        """A collection without a checkpoint is listed."""
        self._changed = asyncio.Event()
        self._buffers = {each.name: Buffer(each, self._changed.set) for each in watched}
        discovery = Discovery(client)
        self._informers = {
            each.name: Informer(client, discovery, each, self._buffers[each.name], checkpoints.get(each.name, ""))
            for each in watched
        }

    async def run(self) -> None:
        """Until cancelled. Raises KubeError if a collection is denied from the start."""
        tasks = [asyncio.create_task(informer.run()) for informer in self._informers.values()]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.gather(*tasks, return_exceptions=True)

    async def take(self) -> list[Batch]:
        """Wait for changes and return them all, at most one batch for each collection.

        The informers stop reading when too much is left untaken.
        """
        await self._changed.wait()
        self._changed.clear()
        return [batch for buffer in self._buffers.values() if (batch := buffer.take())]

    def live(self) -> set[str]:
        """The collections whose watch is open and has caught up."""
        return {name for name, informer in self._informers.items() if informer.live}

    def is_current(self, name: str) -> bool:
        """Whether the batches taken so far bring this collection up to the present."""
        return self._informers[name].live and not self._buffers[name].holds_catch_up

    def problems(self) -> dict[str, str]:
        return {name: informer.problem for name, informer in self._informers.items() if informer.problem}
