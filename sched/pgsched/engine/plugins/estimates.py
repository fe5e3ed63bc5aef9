"""Remembers how long pods ran, and writes each queue's line with the likely start of its apps. It decides nothing."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pgsched.engine.plugin import Plugin
from pgsched.engine.reservation.estimates import outlooks
from pgsched.engine.reservation.run_times import sort_of
from pgsched.model.estimates import Outlook, RunTimes
from pgsched.model.history import Release
from pgsched.model.reservations import Reservation
from pgsched.model.resources import PODS

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session

_SAMPLES, _MOST_SORTS = 32, 5000
_ENDED_BY_ITSELF = frozenset({"succeeded", "failed", "deleted"})
_DELAY_S = 2
"""Most waits are over before this."""
_PAUSE_S = 10
_PODS_PER_S = 200
"""Estimating looks at every pod, so a large cluster pauses longer between estimates."""


class Estimates(Plugin):
    ALWAYS = True
    ARGUMENTS = {"enable": bool}

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.enabled: bool = arguments.get("enable", True)
        self._unwritten: dict[str, list[float]] = {}
        self._written_at = self._made_at = -inf
        self._due_at = session.now if self.model.all(Outlook) else inf
        self._state: object = None

    def close(self) -> None:
        session, model, now = self.session, self.model, self.session.now
        ended = self._learn()
        rows = model.all(Outlook)
        watching = self._due_at == inf and (rows or self._any_waits())
        # An app that is tried again to no effect is no news.
        if watching and (ended or session.plan.placed or self._gist() != self._state):
            self._due_at = max(now + _DELAY_S, self._made_at + max(_PAUSE_S, len(model.tasks) / _PODS_PER_S))
        if self._due_at <= now and not (session.agenda or session.unadmitted):
            self._write_run_times()
            self._due_at, self._made_at, self._state = inf, now, self._gist()
            fresh = {outlook.key: outlook for outlook in (outlooks(session) if self.enabled else ())}
            for path in sorted(rows.keys() - fresh.keys()):
                session.drop(Outlook, path)
            for path, outlook in fresh.items():
                if path not in rows or replace(rows[path], made_at=now) != outlook:
                    session.put(outlook)
        elif self._due_at < inf:
            session.wake_at(self._due_at if self._due_at > now else now + _DELAY_S)

    def _gist(self) -> object:
        model = self.model
        waiting, holders = model.root.pending.get(PODS), list(model.all(Reservation))
        return model.nodes.version, len(model.apps), len(model.tasks), waiting, holders

    def _any_waits(self) -> bool:
        return self.enabled and any(each.app.pending or each.wait for each in self.session.attempts.values())

    def _learn(self) -> bool:
        """Returns whether any pod ended."""
        now, ended = self.session.now, False
        for entry in self.session.logged():
            if type(entry) is Release and (held := entry.allocation).bound_at is not None:
                ended = True
                if entry.reason in _ENDED_BY_ITSELF:
                    sort = sort_of(held.namespace, held.user, held.app, held.requests)
                    # The members of a gang that end together are one observation.
                    seconds, seen = round(now - held.bound_at), self._unwritten.setdefault(sort, [])
                    if seconds not in seen[-1:]:
                        seen.append(seconds)
        if self._unwritten and self._written_at + _PAUSE_S <= now:
            self._write_run_times()
        return ended

    def _write_run_times(self) -> None:
        session, rows = self.session, self.model.all(RunTimes)
        for sort, seconds in self._unwritten.items():
            earlier = rows[sort].seconds if sort in rows else ()
            session.put(RunTimes(sort, (*earlier, *seconds)[-_SAMPLES:], session.now))
        self._unwritten, self._written_at = {}, session.now
        if len(rows) > _MOST_SORTS:
            surplus = len(rows) - _MOST_SORTS * 9 // 10
            for row in heapq.nsmallest(surplus, rows.values(), lambda row: (row.updated_at, row.key)):
                session.drop(RunTimes, row.key)


PLUGIN = Estimates
