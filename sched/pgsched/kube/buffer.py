"""What has happened in one collection since its last batch was taken."""

import asyncio
from collections.abc import Callable

import msgspec

from pgsched.model.api import Batch, Watched, note_deleted
from pgsched.model.pods import Pod
from pgsched.model.records import Changes, Record

CAPACITY = 5000

_encode = msgspec.msgpack.Encoder().encode


class Buffer:
    """Keeps the last word on each key, and passes on nothing that it has already said."""

    def __init__(self, watched: Watched, wake: Callable[[], None]) -> None:
        self._watched = watched
        self._wake = wake
        self._digests: dict[str, int] = {}
        self._knows_all = False
        """After a list, a key without a digest is known to have no row."""
        self._records: dict[str, Record | None] = {}
        self._batch: Batch | None = None
        self._version = ""
        self._taken = asyncio.Event()

    def put(self, key: str, record: Record | None) -> None:
        if record is None:
            self.drop(key)
            return
        # Most updates, such as a node's heartbeat, change nothing that scheduling reads.
        digest = hash(_encode(record))
        if self._digests.get(key) != digest:
            self._digests[key] = digest
            self._records[key] = record
            if type(record) is Pod and record.gone_by is not None:
                self._open().terminating.setdefault(key, record)

    def drop(self, key: str, last: Record | None = None) -> None:
        if self._digests.pop(key, None) is not None or not self._knows_all:
            self._records[key] = None
            if last is not None:
                note_deleted(self._open().deleted, key, last)

    def keep_only(self, keys: set[str], stand_in: Record | None = None) -> None:
        """End a relist."""
        self._digests = {key: digest for key, digest in self._digests.items() if key in keys}
        self._records = {key: record for key, record in self._records.items() if key in keys}
        batch = self._open()
        batch.listed, batch.stand_in, self._knows_all = keys, stand_in, True

    def advance(self, version: str, *, caught_up: bool = False, bookmark: bool = False) -> None:
        """Everything up to this version has been put. That alone is worth a batch only at a bookmark."""
        self._version = version
        if self._records or caught_up or bookmark:
            self._open().caught_up |= caught_up
            self._wake()

    @property
    def holds_catch_up(self) -> bool:
        """Whether the batch that reaches the present has yet to be taken."""
        return self._batch is not None and self._batch.caught_up

    async def room(self) -> None:
        while len(self._records) >= CAPACITY:
            self._taken.clear()
            await self._taken.wait()

    def take(self) -> Batch | None:
        batch, self._batch = self._batch, None
        if batch:
            records, self._records = self._records, {}
            batch.version = self._version
            batch.changes.puts = [record for record in records.values() if record is not None]
            batch.changes.drops = [(self._watched.kind, key) for key, record in records.items() if record is None]
            if batch.listed is not None:
                batch.listed.update(record.key for record in batch.changes.puts)
            self._taken.set()
        return batch

    def _open(self) -> Batch:
        self._batch = self._batch or Batch(self._watched, Changes(), "")
        return self._batch
