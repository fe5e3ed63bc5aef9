"""A replica's session with one database: two connections, a model, and an identity that is never used again."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator

from pgsched.service.link import Link, linked
from pgsched.store import leadership, schema, writer
from pgsched.store.connection import require_fit_to_lead
from pgsched.store.feed import Follower

_FEED_TIMEOUT_S = 30


class DatabaseSession:
    def __init__(self, holder: str, database_id: str, server_id: str, lock: Link, feed: Link) -> None:
        self.holder = holder
        self.backend_name = leadership.backend_name(holder)
        self.database_id = database_id
        self.server_id = server_id
        self.lock = lock
        """Holds the leader's lock, and carries the heartbeat."""
        self.feed = feed
        """Reads the feed, and runs the cycles. Only its thread touches the model."""
        self.candidate = leadership.Candidate(lock.connection, holder)
        self.follower = Follower()

    async def follow(self) -> None:
        chunks = self.follower.catch_up(self.feed.connection)
        while await self.feed.call(next, chunks, False) is not False:
            pass


@contextlib.asynccontextmanager
async def open_session(url: str) -> AsyncIterator[DatabaseSession]:
    """Check the database, migrate it if need be, and connect."""
    holder = uuid.uuid4().hex
    name = leadership.backend_name(holder)
    async with linked(url, name, leadership.LEASE_S) as lock:
        await lock.call(require_fit_to_lead, lock.connection, url)
        if await lock.call(schema.version, lock.connection) != schema.HEAD:
            await asyncio.to_thread(schema.migrate, url)
        async with linked(url, name, _FEED_TIMEOUT_S) as feed:
            await feed.call(writer.prepare, feed.connection)
            database_id = await lock.call(leadership.database_id, lock.connection)
            yield DatabaseSession(
                holder, database_id, await lock.call(leadership.server_id, lock.connection), lock, feed
            )
