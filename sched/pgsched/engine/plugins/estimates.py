"""Writes each queue's line with the likely start of its apps. It decides nothing."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.engine.plugins.run_times import RunTimeMemory
from pgsched.engine.queue.scheduling_queue import SchedulingQueue
from pgsched.engine.reservation.estimates import outlooks
from pgsched.model.drains import Drain
from pgsched.model.estimates import Outlook
from pgsched.model.reservations import Reservation
from pgsched.model.resources import PODS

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
        self._made_at = -inf
        self._due_at = session.now if self.model.all(Outlook) else inf
        self._state: object = None

    def close(self) -> None:
        session, model, now = self.session, self.model, self.session.now
        rows = model.all(Outlook)
        watching = self._due_at == inf and (rows or self._any_waits())
        # An app that is tried again to no effect is no news.
        if watching and (session.plan.placed or session.releases() or self._gist() != self._state):
            self._due_at = max(now + _DELAY_S, self._made_at + max(_PAUSE_S, len(model.tasks) / _PODS_PER_S))
        if self._due_at <= now and not session.component(SchedulingQueue).is_busy:
            if isinstance(memory := session.hooks.plugins.get("run-times"), RunTimeMemory):
                memory.write()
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
        return model.nodes.version, len(model.apps), len(model.tasks), waiting, holders, dict(model.all(Drain))

    def _any_waits(self) -> bool:
        return self.enabled and any(each.app.pending or each.wait for each in self.session.attempts.values())


PLUGIN = Estimates
