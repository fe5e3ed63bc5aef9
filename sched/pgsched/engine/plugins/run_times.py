"""Remembers how long pods ran. Reservations and estimates go by that where no run time is declared."""

import heapq
from collections.abc import Mapping
from math import inf
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.engine.reservation.run_times import sort_of
from pgsched.model.estimates import RunTimes

_SAMPLES, _MOST_SORTS = 32, 5000
_ENDED_BY_ITSELF = frozenset({"succeeded", "failed", "deleted"})
_PAUSE_S = 10


class RunTimeMemory(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._unwritten: dict[str, list[float]] = {}
        self._written_at = -inf

    def close(self) -> None:
        now = self.session.now
        for entry in self.session.releases():
            if entry.reason not in _ENDED_BY_ITSELF or entry.estimated:
                continue
            if (ended := entry.allocation).bound_at is not None:
                sort = sort_of(ended.namespace, ended.user, ended.app, ended.requests)
                # The members of a gang that end together are one observation.
                seconds, seen = round((entry.ended_at or now) - ended.bound_at), self._unwritten.setdefault(sort, [])
                if seconds not in seen[-1:]:
                    seen.append(seconds)
        if self._written_at + _PAUSE_S <= now:
            self.write()

    def write(self) -> None:
        if not self._unwritten:
            return
        session, rows = self.session, self.model.all(RunTimes)
        for sort, seconds in self._unwritten.items():
            earlier = rows[sort].seconds if sort in rows else ()
            session.put(RunTimes(sort, (*earlier, *seconds)[-_SAMPLES:], session.now))
        self._unwritten, self._written_at = {}, session.now
        if len(rows) > _MOST_SORTS:
            surplus = len(rows) - _MOST_SORTS * 9 // 10
            for row in heapq.nsmallest(surplus, rows.values(), lambda row: (row.updated_at, row.key)):
                session.drop(RunTimes, row.key)


PLUGIN = RunTimeMemory
