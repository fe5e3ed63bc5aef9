"""A replica: it stands by with a warm model, and then runs pgsched's own `Term`, with models of its connections."""

import asyncio
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

import psycopg

from faults import clock
from faults import database as store
from faults.network import Client
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.registry import watched
from pgsched.model.cluster import Model
from pgsched.model.kinds import KINDS
from pgsched.model.records import Changes
from pgsched.model.vitals import Vitals
from pgsched.service import term, timers
from pgsched.service.link import Silent
from pgsched.service.options import Options
from pgsched.service.tasks import until_one_ends
from pgsched.store import Deposed
from pgsched.store.leadership import LEASE_S, TRUSTED_S, Takeover

COLLECTIONS = (
    "pods", "nodes", "namespaces", "priorityclasses", "resourceslices", "deviceclasses", "resourceclaims", "podgroups",
    "queues", "jobs", "configmaps/pgsched/pgsched-config",
)  # fmt: skip
_OPTIONS = Options("", Installation(), "simulated", timedelta(days=90), check_interval_s=0, patience_s=0)
_VOUCHED_S, _API_PATIENCE_S = 30, 10


@contextmanager
def modelled_connections():
    """Gives `Term` the models in the place of all that would do I/O."""
    collections = [each for each in watched(_OPTIONS.installation) if each.name in COLLECTIONS]
    with ExitStack() as stack:
        for owner, name, model in (
            (term, "watched", lambda installation: collections),
            (term, "writer", SimpleNamespace(Writer=store.Writer, checkpoints=store.checkpoints)),
            (term, "Leases", _Leases),
            (term, "linked", _no_housekeeping),
            (timers, "AsyncIOScheduler", clock.Scheduler),
        ):
            stack.enter_context(patch.object(owner, name, model))
        yield


def _no_housekeeping(*_):
    raise Silent("not modelled")


class _Leases:
    """They lapse when the API server has been away for 10 s."""

    def __init__(self, network, *_):
        self._network, self.held, self.reason = network, False, ""
        self.renewed_at = 0.0

    async def run(self):
        while True:
            self.renewed_at = self.renewed_at if self._network.is_down else time.time()
            self.held = time.time() - self.renewed_at < _API_PATIENCE_S
            await asyncio.sleep(2)

    async def wait(self):
        while not self.held:
            await asyncio.sleep(0.1)

    async def release(self):
        self.held = False


class _Follower:
    def __init__(self):
        self.model, self.rows, self.revision = Model(), {}, 0

    def catch_up(self, state, random):
        """Kind by kind, as the feed does. PostgreSQL returns rows in no particular order."""
        puts = [row for key, row in state.rows.items() if self.rows.get(key) is not row]
        drops = [key for key in self.rows if key not in state.rows]
        random.shuffle(puts)
        for kind in KINDS.values() if puts or drops else ():
            if changes := Changes([row for row in puts if type(row) is kind], [key for key in drops if key[0] is kind]):
                self.model.apply(changes)
                self.model.signals.clear()
        self.rows, self.revision = state.rows, state.revision


class _Session:
    """In the place of `DatabaseSession`, its two links and its `Candidate`."""

    database_id = server_id = backend_name = ""

    def __init__(self, replica, holder):
        self.database, self._random, self.crash = replica.database, replica.random, replica.crash
        self.holder, self.follower = holder, _Follower()
        self.lock = self.feed = self.candidate = self.connection = self
        self.silent_until = self._trusted_until = 0.0
        self.database.sessions[self] = None

    def close(self):
        self.database.sessions.pop(self, None)
        if self.database.lock_holder is self:
            self.database.lock_holder = None

    def start(self, function, *arguments):
        return asyncio.ensure_future(self.call(function, *arguments))

    async def call(self, function, *arguments):
        await asyncio.sleep(max(self._random.uniform(0.001, 0.01), self.silent_until - time.monotonic()))
        if self not in self.database.sessions:
            raise psycopg.OperationalError("the server closed the connection")
        result = function(*arguments)
        await asyncio.sleep(self._random.uniform(0.001, self.database.round_trip_s))
        return result

    async def follow(self):
        await self.call(lambda: self.follower.catch_up(self.database.state, self._random))

    def try_lock(self):
        database = self.database
        if (holder := database.lock_holder) and time.time() - holder.renewed_at > LEASE_S:
            holder.close()
        if not database.lock_holder:
            database.lock_holder, self.renewed_at = self, time.time()
        return database.lock_holder is self

    def take_over(self, instance, version, installation):
        old = self.database.state
        self.database.write(epoch=old.epoch + 1, holder=self.holder, renewed_at=time.time(), watching=())
        self._trusted_until = time.monotonic() + TRUSTED_S
        vouched = old.watching if time.time() - old.renewed_at <= _VOUCHED_S else ()
        return Takeover(old.epoch + 1, "disconnected", list(vouched), old.pods_seen_at)

    def renew(self, watching, waiting_for, committed, pods_seen_at):
        self.renewed_at, self._trusted_until = time.time(), time.monotonic() + TRUSTED_S
        self.database.write(renewed_at=self.renewed_at, watching=tuple(sorted(watching)), pods_seen_at=pods_seen_at)
        return bool(self.database.state.requests)

    def leads(self):
        now = time.monotonic()
        return now < self._trusted_until and (self in self.database.sessions or now < self.silent_until)


class Replica:
    def __init__(self, name, database, network, trace, random):
        self.name, self.database, self.random = name, database, random
        self._network, self._trace = network, trace
        self.session = self._client = None
        self._crashed = asyncio.Event()
        self._down_until = 0.0

    def crash(self, down_s=1):
        """From this moment it sends and commits nothing."""
        self._down_until = max(self._down_until, time.monotonic() + down_s)
        if self.session:
            self._client.is_dead = True
            self.session.close()
            self._crashed.set()

    async def run(self):
        for number in range(10**6):
            while self.database.is_down or time.monotonic() < self._down_until:
                await asyncio.sleep(0.5)
            self._crashed.clear()
            self.session, self._client = _Session(self, f"{self.name}.{number}"), Client(self._network, self.crash)
            try:
                await until_one_ends(self._crashed.wait(), self._stand_by_then_lead())
            except (Deposed, Silent, psycopg.OperationalError):
                pass
            finally:
                self._client.is_dead = True
                self.session.close()
                self.session = None
            await asyncio.sleep(0.1)

    async def _stand_by_then_lead(self):
        session = self.session
        await session.follow()
        while self._network.is_down or not await session.call(session.try_lock):
            await asyncio.sleep(self.random.choice([0.1, 0.5, 2]))
            if self.random.random() < 0.3:
                await session.follow()
        self._trace.note("replica", f"{session.holder} leads")
        self._trace.counts["takeovers"] += 1
        await term.Term(_OPTIONS, self._client, catalog(), session, self._network, Vitals(self.name)).run()
