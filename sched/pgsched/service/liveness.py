"""Asks for a restart when credentials are refused, since only a new process gets a new environment."""

import asyncio
import math
import time

import psycopg
import structlog

from pgsched.kube.errors import KubeError, Unauthorized
from pgsched.store.connection import connect, needs_new_password, remedied

log = structlog.get_logger()

_PROBE_S = 30
_LEADERS_GRACE_S = 300
"""Its open connections outlive the password, so it goes on scheduling while the standbys restart."""
_API_GRACE_S = 60
"""Files and exec plugins are read again by themselves, which nearly always suffices."""


class Liveness:
    def __init__(self, database_url: str) -> None:
        self._url = database_url
        self._database_refused_at = self._api_refused_at = math.inf

    def reason_to_restart(self, is_leading: bool) -> str:
        now = time.monotonic()
        if now >= self._database_refused_at + (_LEADERS_GRACE_S if is_leading else 0):
            return "the database refuses the password that this process was started with"
        if now >= self._api_refused_at + _API_GRACE_S:
            return "the API server refuses the credentials, however often they are read again"
        return ""

    def note_database(self, error: Exception | None) -> None:
        """How an attempt to connect ended."""
        is_refused = error is not None and needs_new_password(self._url, error)
        self._database_refused_at = _since(self._database_refused_at, is_refused)

    def note_api_server(self, error: KubeError | None) -> None:
        self._api_refused_at = _since(self._api_refused_at, isinstance(error, Unauthorized))

    async def probe_database(self) -> None:
        """Until cancelled. A standby would otherwise find out only when it is needed."""
        while True:
            await asyncio.sleep(_PROBE_S)
            try:
                await asyncio.to_thread(lambda: connect(self._url, "pgsched probe").close())
            except psycopg.Error as error:
                self.note_database(error)
                log.warning("cannot open another connection to the database", reason=remedied(error))
            else:
                self.note_database(None)


def _since(began_at: float, goes_on: bool) -> float:
    return min(began_at, time.monotonic()) if goes_on else math.inf
