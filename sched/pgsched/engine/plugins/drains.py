"""Keeps off a node that is to be drained the pods that would still be there."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin, Ruling
from pgsched.model.drains import Drain
from pgsched.model.tasks import Task
from pgsched.model.waits import DRAINED

_MOST_NAMED = 8


class Drains(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.maintenance = session.component(Maintenance)

    def open(self) -> None:
        for drain in list(self.maintenance.drains.values()):
            if drain.until is not None and drain.until <= self.session.now:
                self.session.drop(Drain, drain.key)
            elif drain.until is not None:
                self.session.wake_at(drain.until)

    def bears_on(self, task: Task) -> bool:
        return bool(self.maintenance.drains)

    def predicate(self, task: Task) -> Iterable[Ruling]:
        maintenance = self.maintenance
        if not maintenance.drains:
            return ()
        length_s, delay_s = maintenance.length_s(task), maintenance.delay_s()
        if not (windows := maintenance.within(delay_s + length_s)):
            return ()
        self.session.retry_within(windows[-1].start_by - self.session.now - delay_s - task.pod.grace_s)
        personal = maintenance.is_mixed(task.app)
        if len(windows) > _MOST_NAMED:
            return [Ruling(DRAINED, maintenance.closed_within(delay_s + length_s), personal=personal)]
        rulings = []
        for window in windows:
            excluded = np.zeros(self.model.nodes.size, np.bool_)
            excluded[window.rows] = True
            rulings.append(Ruling(DRAINED, excluded, window.drain.key, personal=personal))
        return rulings


PLUGIN = Drains
