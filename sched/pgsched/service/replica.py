"""A replica's life: connect, stand by, lead, and after any failure begin again with nothing remembered."""

import asyncio
import contextlib
import gc
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any

import psycopg
import structlog

from pgsched.integrations.plugins import catalog
from pgsched.kube.client import Client
from pgsched.kube.errors import KubeError
from pgsched.kube.lease import LeaseObserver
from pgsched.model.vitals import Vitals
from pgsched.service import garbage
from pgsched.service.database_session import DatabaseSession, open_session
from pgsched.service.link import Silent
from pgsched.service.liveness import Liveness
from pgsched.service.options import Options
from pgsched.service.tasks import until_one_ends
from pgsched.service.term import Term
from pgsched.store import Deposed, Unusable, leadership
from pgsched.store.connection import ReadOnly, is_misconfigured, remedied

log = structlog.get_logger()

_POLL_S = 0.1
_POLLS_PER_FOLLOW = 3
_API_CHECK_S = 5
_STARTING_S = 60
_FIRST_RETRY_S, _LONGEST_RETRY_S, _LONGEST_REST_S = 0.25, 1, 10


class Replica:
    def __init__(self, options: Options, client: Client, vitals: Vitals) -> None:
        self._options = options
        self._client = client
        self._vitals = vitals
        self._catalog = catalog()
        installation = options.installation
        self._lease_observer = LeaseObserver(client, () if installation.shadow else installation.scheduler_names)
        self._term: Term | None = None
        self._database_problem = "connecting to the database"
        self._api_problem = "connecting to the API server"
        self._has_stood_by = False
        self._pause_s = _FIRST_RETRY_S
        self._vain_terms = 0
        self._began_at = time.monotonic()
        self._liveness = Liveness(options.database_url)
        vitals.missing = self._missing
        vitals.needs_restart = lambda: self._liveness.reason_to_restart(is_leading=self._term is not None)

    async def run(self, *beside: Coroutine[Any, Any, None]) -> None:
        """Until SIGTERM or SIGINT. Raises Unusable or KubeError for what only an operator can put right."""
        garbage.collect_seldom()
        # While a cycle computes, the event loop waits this long for the interpreter after each system call.
        sys.setswitchinterval(0.0005)
        async with self._client:
            await until_one_ends(
                self._keep_connecting(),
                self._watch_api_server(),
                self._liveness.probe_database(),
                self._until_told_to_stop(),
                garbage.sweep(),
                *beside,
            )

    def _missing(self) -> list[str]:
        if term := self._term:
            return term.missing()
        return [problem for problem in (self._database_problem, self._api_problem) if problem]

    async def _until_told_to_stop(self) -> None:
        told = asyncio.Event()
        for ending in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(ending, told.set)
        await told.wait()
        log.info("stopping")
        if self._term:
            await self._term.finish()

    @property
    def _is_patient(self) -> bool:
        return time.monotonic() - self._began_at < self._options.patience_s

    async def _watch_api_server(self) -> None:
        has_answered = False
        while True:
            try:
                await self._client.check()
                has_answered, self._api_problem = True, ""
                self._liveness.note_api_server(None)
            except KubeError as error:
                self._liveness.note_api_server(error)
                if not (has_answered or (error.transient and self._is_patient)):
                    raise
                if str(error) != self._api_problem:
                    log.warning("waiting for the API server", reason=str(error))
                self._api_problem = str(error)
            await asyncio.sleep(1 if self._api_problem else _API_CHECK_S)

    async def _keep_connecting(self) -> None:
        while True:
            is_first_try = not self._has_stood_by
            try:
                await self._stand_by_then_lead()
            except Deposed as error:
                log.warning("no longer leading", reason=str(error))
            except (psycopg.Error, Silent, ReadOnly) as error:
                self._wait_for_database(error)
                await self._lease_observer.glance()
            except KubeError as error:
                # Later on it may pass: an API server that is starting up denies what it will soon allow.
                if is_first_try and time.monotonic() - self._began_at < _STARTING_S:
                    raise
                log.error("no longer leading", reason=str(error))
                self._api_problem = str(error)
            except Unusable:
                raise
            except Exception as error:
                self._database_problem = f"starting again after an internal error: {type(error).__name__}"
                log.exception("starting again after an internal error")
            await asyncio.sleep(self._pause_s)
            self._pause_s = min(self._pause_s * 2, _LONGEST_RETRY_S)

    def _wait_for_database(self, error: Exception) -> None:
        self._liveness.note_database(error)
        problem = remedied(error)
        # Credentials that have worked may work again, as when a database is being restored.
        if not self._has_stood_by and (is_misconfigured(error) or not self._is_patient):
            raise Unusable(problem) from None
        if problem != self._database_problem:
            log.warning("waiting for the database", reason=problem)
        self._database_problem = problem

    async def _stand_by_then_lead(self) -> None:
        async with open_session(self._options.database_url) as database:
            self._liveness.note_database(None)
            if self._has_stood_by:
                gc.collect()  # The last model is full of cycles, and there should not be two.
            self._database_problem = "reading the database"
            await self._stand_by(database)
            self._term = term = Term(
                self._options, self._client, self._catalog, database, self._lease_observer, self._vitals
            )
            try:
                await until_one_ends(term.run(), self._while_of_use(term))
            except (asyncio.CancelledError, Deposed):
                with contextlib.suppress(psycopg.Error, TimeoutError):
                    async with asyncio.timeout(0.5):
                        await database.lock.start(database.candidate.release)
                raise
            finally:
                self._term, self._database_problem = None, "connecting to the database"
                # Each try lists the whole cluster, so tries that keep coming to nothing, as on a full disk, slow down.
                self._vain_terms = 0 if term.has_decided else self._vain_terms + 1
                self._pause_s = min(_FIRST_RETRY_S + self._vain_terms, _LONGEST_REST_S)

    async def _stand_by(self, database: DatabaseSession) -> None:
        """Keep the model warm until the lock is won."""
        polls = 0
        while True:
            if polls % _POLLS_PER_FOLLOW == 0:
                await database.follow()
                self._has_stood_by, self._database_problem = True, ""
            has_won = not self._api_problem and await database.lock.call(database.candidate.try_lock)
            if has_won or polls == 0:
                await self._mind_shadows(database, has_won)
            if has_won:
                return
            if (polls := polls + 1) == _POLLS_PER_FOLLOW:
                log.info("standing by")
            await asyncio.sleep(_POLL_S)

    async def _mind_shadows(self, database: DatabaseSession, has_won: bool) -> None:
        """A scheduler may inherit a shadow's history, but a shadow in a scheduler's place would stop all placing."""
        was_shadow = await database.lock.call(leadership.led_by_shadow, database.lock.connection)
        if self._options.installation.shadow:
            if was_shadow is False:
                raise Unusable("a scheduler uses this database, and --shadow would take its place: give it another")
        elif was_shadow and not has_won:
            log.warning("a replica with --shadow may be leading: no pod is placed until it stops")

    async def _while_of_use(self, term: Term) -> None:
        """A leader that cannot reach the API server makes way for one that may."""
        while term.is_in_charge or not self._api_problem:
            await asyncio.sleep(1)
        raise Deposed(self._api_problem)
