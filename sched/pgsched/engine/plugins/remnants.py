"""Evicts what is left of a gang after the eviction of some members was refused or expired. It would only hold room."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from pgsched.engine.evicting.eviction import Remnants, evict, is_remnant
from pgsched.engine.evicting.victims import is_spared
from pgsched.engine.plugin import Plugin
from pgsched.engine.session import Session
from pgsched.model.tasks import Task

RULE = "gang"
_SPARED_FOR_S = 15


class GangRemnants(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.tasks = self.model.index(Remnants).tasks

    def open(self) -> None:
        for task in list(self.tasks):
            if is_remnant(task):
                self._finish(task)
            else:
                del self.tasks[task]

    def _finish(self, task: Task) -> None:
        session, app = self.session, task.app
        assert task.row and task.allocation
        if app.lacks_room() is None:  # The others were spared too, or have been replaced.
            session.put(replace(task.allocation, evicted_for=""))
        elif (due := task.row.retry_at or 0) > session.now:
            session.wake_at(due)
        elif self.model.rules(app.row.dialect).on_hold or is_spared(session, task, RULE):
            session.wake_at(session.now + _SPARED_FOR_S)
        else:
            evict(session, task, RULE, whole_gang=True)


PLUGIN = GangRemnants
