"""One leadership: the heartbeat, ingest, the cycle and effects. Whatever goes wrong in one of them ends it."""

import asyncio
import hashlib
import time
from contextlib import suppress
from dataclasses import replace

import psycopg
import structlog

from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.registry import watched
from pgsched.kube.client import Client
from pgsched.kube.errors import KubeError
from pgsched.kube.lease import LeaseObserver, Leases
from pgsched.kube.mirror import Mirror
from pgsched.kube.sender import Sender
from pgsched.model.api import Done, Refused
from pgsched.model.catalog import Catalog
from pgsched.model.effects import Effect, Urgency
from pgsched.model.vitals import Vitals
from pgsched.service import check
from pgsched.service.back_pressure import BackPressure
from pgsched.service.catch_up import CatchUp
from pgsched.service.cycle import Committed, Cycles, Inbox
from pgsched.service.database_session import DatabaseSession
from pgsched.service.ingest import is_urgent
from pgsched.service.link import Silent, linked
from pgsched.service.options import Options
from pgsched.service.tasks import until_one_ends
from pgsched.service.timers import Timers
from pgsched.store import Deposed, housekeeping, leadership, writer
from pgsched.store.connection import describe
from pgsched.store.records import to_json

log = structlog.get_logger()

_TICK_S = 1
_UNHURRIED_CYCLES, _LONGEST_UNHURRIED_S = 2, 0.1
"""How long news that places nobody waits for more. A leader with little to do stores it before the next pod comes."""
_INBOX_ROWS = 5000
_LONGEST_WRITE_S, _LONGEST_DECISION_S = 30, 120
_HOUSEKEEPING_S, _FIRST_HOUSEKEEPING_S = 600, 60
_DRAIN_S = 0.2
_GAP_S = 3
"""If pods were last known longer ago than this, news of them is not taken to be of the present."""
_SILENCE_S = 6
"""The same, if the API server last answered longer ago than this. It is asked to renew the Leases every 3 s."""


class Term:
    def __init__(
        self,
        options: Options,
        client: Client,
        catalog: Catalog,
        database: DatabaseSession,
        observer: LeaseObserver,
        vitals: Vitals,
    ) -> None:
        self._options = options
        self._client = client
        self._catalog = catalog
        self._database = database
        self._vitals = vitals
        installation = options.installation
        self._watched = watched(installation)
        self._leases = Leases(observer, database.database_id, database.server_id, database.candidate.leads)
        self._sender = Sender(client, lambda effect: call(effect, installation), self._may_act, self._settled)
        self._mirror = Mirror(client, (), {})
        """Empty until the scheduler names are held."""
        self._timers = Timers()
        self._cycle = self._timers.every(_TICK_S, self._run_cycle)
        self._housekeeping = self._timers.every(_HOUSEKEEPING_S, self._keep_house)
        if options.check_interval_s:
            self._timers.every(options.check_interval_s, self._check)
        self._inbox = Inbox()
        self._inbox_taken = asyncio.Event()
        self._catch_up = CatchUp(self._watched)
        self.has_decided = False
        self._due_at: float | None = 0.0
        self._back_pressure = BackPressure(self._sender.backlogs)
        self._revision = 0
        self._pods_seen_at: float | None = None
        """The last moment at which the stored pods were known to be the cluster's."""
        self._watched_at: float | None = None
        """The last at which their watch was open and read. That alone proves nothing, since a link can go silent."""
        self._has_watched, self._beat_at_once = False, asyncio.Event()

    async def run(self) -> None:
        """Until cancelled, or until it raises. The database session must hold the lock."""
        options, database = self._options, self._database
        shared = to_json(replace(options.installation, instance=""))
        won = await database.lock.call(database.candidate.take_over, self._vitals.instance, options.version, shared)
        log.info("leading", epoch=won.epoch, cause=won.cause)
        self._pods_seen_at = self._watched_at = won.pods_seen_at
        self._vitals.epoch, self._vitals.unsent = won.epoch, self._sender.pending
        scope = hashlib.sha256(f"{options.version} {shared}".encode()).hexdigest()[:16]
        try:
            await until_one_ends(self._beat(), self._leases.run(), self._sender.run(), self._work(won, scope))
        finally:
            self._vitals.epoch, self._vitals.unsent = None, dict
            await self._leases.release()

    async def finish(self) -> None:
        """Before a clean stop, so that the next leader has little to send again."""
        await self._sender.drain(_DRAIN_S)

    def missing(self) -> list[str]:
        troubled = self._mirror.problems()
        essential = [each for each in self._watched if not (self.has_decided and each.is_needed)]
        problems = [self._leases.reason, *dict.fromkeys(troubled.get(each.name, "") for each in essential)]
        if not self.has_decided and not any(problems):
            names = sorted(each.name for each in self._catch_up.behind)
            return [f"catching up with the cluster's {', '.join(names) or 'state'}"]
        return [problem for problem in problems if problem]

    @property
    def is_in_charge(self) -> bool:
        return self._leases.held

    def _may_act(self) -> bool:
        return self._leases.held and self._database.candidate.leads() and not self._options.installation.shadow

    async def _beat(self) -> None:
        database = self._database
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(leadership.HEARTBEAT_S):
                    await self._beat_at_once.wait()
            self._beat_at_once.clear()
            live, waiting_for = self._mirror.live(), "; ".join(self.missing())
            if await database.lock.call(
                database.candidate.renew, live, waiting_for, self._revision, self._pods_seen_at
            ):
                self._inbox.has_requests = True
                self._cycle.wake()

    async def _work(self, won: leadership.Takeover, scope: str) -> None:
        database, installation = self._database, self._options.installation
        await database.follow()
        # Another database may be binding pods until then, so only what is read afterwards counts as caught up.
        await self._leases.wait()
        checkpoints = await database.feed.call(writer.checkpoints, database.feed.connection, won.vouched, scope)
        self._mirror = Mirror(self._client, self._watched, checkpoints)
        self._writer = writer.Writer(database.feed.connection, database.follower, database.holder, won.epoch)
        self._cycles = Cycles(self._writer, database.follower.model, installation, self._catalog, self._watched, scope)
        await until_one_ends(self._timers.run(), self._mirror.run(), self._ingest(), self._while_in_charge())

    async def _while_in_charge(self) -> None:
        """Once the Leases have lapsed, anyone may have placed pods, and a standby may reach the API server."""
        while self._leases.held:
            await asyncio.sleep(0.5)
        raise Deposed(self._leases.reason)

    async def _ingest(self) -> None:
        while True:
            batches = await self._mirror.take()
            for batch in batches:
                self._inbox.facts.add(batch)
                self._back_pressure.notice(batch)
            is_full = len(self._inbox.facts.rows) >= _INBOX_ROWS
            if is_full or any(map(is_urgent, batches)):
                self._cycle.wake()
            elif self._inbox.facts.rows:
                self._cycle.wake(min(_UNHURRIED_CYCLES * self._back_pressure.cycle_s, _LONGEST_UNHURRIED_S))
            if is_full:
                self._inbox_taken.clear()
                await self._inbox_taken.wait()

    def _settled(self, effect: Effect, outcome: Done | Refused) -> None:
        self._inbox.outcomes.append((effect, outcome))
        if outcome.found if isinstance(outcome, Done) else effect.urgency <= Urgency.ACTION:
            self._cycle.wake()
        for observe in self._vitals.on_settled:
            observe(effect, outcome)

    async def _run_cycle(self) -> None:
        if (pause_s := self._back_pressure.pause_s()) > 0:
            self._cycle.wake(pause_s)
            return
        if not self.has_decided:
            self._catch_up.update(self._inbox.facts.caught_up, self._mirror.problems(), time.monotonic())
        decide, now = not self._catch_up.behind, time.time()
        is_current = self._mirror.is_current("pods")
        answered_at = now if "pods" in self._inbox.facts.versions else self._leases.renewed_at
        if self._inbox or (decide and self._due_at is not None and self._due_at <= now):
            inbox, self._inbox = self._inbox, Inbox()
            self._inbox_taken.set()
            inbox.facts.follows_decision = self.has_decided
            if not decide or now - (self._watched_at or now) > _GAP_S or now - (self._pods_seen_at or now) > _SILENCE_S:
                inbox.facts.unwatched_since = self._pods_seen_at
            self._back_pressure.cycle_began()
            self._act_on(await self._supervised(inbox))
            self._back_pressure.cycle_ended()
        if is_current and self.has_decided:
            self._watched_at, self._pods_seen_at = now, max(answered_at, self._pods_seen_at or 0)
            if not self._has_watched:  # Or a short term would leave no word that it saw the pods.
                self._has_watched = True
                self._beat_at_once.set()
        self._wake_when_due()

    def _wake_when_due(self) -> None:
        if self.has_decided and self._due_at is not None and (wait_s := self._due_at - time.time()) < _TICK_S:
            self._cycle.wake(wait_s)

    async def _supervised(self, inbox: Inbox) -> Committed:
        """The heartbeat goes on during a long cycle, so a stuck one has to be noticed here."""
        running, writing_s = self._database.feed.start(self._cycles.run, inbox, self._catch_up.behind), 0
        try:
            for _ in range(_LONGEST_DECISION_S):
                if (await asyncio.wait([running], timeout=1))[0]:
                    return running.result()
                writing_s += not self._cycles.deciding
                if writing_s >= _LONGEST_WRITE_S:
                    raise Silent(f"no answer to a cycle within {_LONGEST_WRITE_S} s")
            raise Deposed(f"a cycle has run for {_LONGEST_DECISION_S} s")
        finally:
            running.cancel()

    def _act_on(self, committed: Committed) -> None:
        self._revision = committed.revision
        self._sender.submit(committed.follow_ups)
        plan, timing = committed.plan, committed.timing
        if plan is None or timing is None:
            return
        self._due_at = plan.due_at
        self._sender.withdraw(plan.withdrawn)
        self._sender.submit(committed.inherited, inherited=True)
        self._sender.submit(plan.effects)
        if not self.has_decided:
            self.has_decided, self._catch_up.behind = True, []
            self._housekeeping.wake(_FIRST_HOUSEKEEPING_S)
            doing = "only watching" if self._options.installation.shadow else "scheduling"
            log.info(doing, inherited_effects=len(committed.inherited))
        if plan:
            log.debug("cycle", id=committed.revision, placed=plan.placed, ms=round(1000 * sum(timing), 1))
        for observe in self._vitals.on_cycle:
            observe(plan, timing)

    async def _keep_house(self) -> None:
        if not self.has_decided:
            return
        try:
            async with linked(self._options.database_url, self._database.backend_name, _HOUSEKEEPING_S) as link:
                retention = self._options.retention
                if dropped := await link.call(housekeeping.keep_house, link.connection, time.time(), retention):
                    log.info("dropped old history", partitions=len(dropped))
        except (psycopg.Error, Silent) as error:
            log.warning("housekeeping failed", reason=describe(error))

    async def _check(self) -> None:
        if self.missing() or not self._cycles.stores_everything:
            return
        options, database, troubled = self._options, self._database, self._mirror.problems().keys()
        # One that cannot be listed would end the check, and one that cannot be watched is known to differ.
        followed = [each for each in self._watched if each.name not in troubled]
        try:
            async with linked(options.database_url, database.backend_name, check.TIMEOUT_S) as link:
                found = await check.differences(self._client, followed, link, min(options.check_interval_s, 15))
        except (psycopg.Error, Silent, KubeError) as error:
            log.warning("the self-check failed", reason=describe(error))
            return
        is_undisturbed = not self.missing() and self._mirror.problems().keys() <= troubled
        if found and is_undisturbed and self._cycles.stores_everything:
            log.error("the self-check found differences", count=len(found), first=" ".join(found[0]))
            await database.feed.start(self._writer.start_afresh, time.time(), found)
            raise Deposed("it is repairing what the self-check found, by reading everything afresh")
