"""Passes on what one member of a class was told to the others, which were not tried."""

from itertools import islice
from math import inf

from msgspec.structs import replace

from pgsched.engine.framework import waits
from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.equivalence import EquivalenceClass
from pgsched.model.apps import App
from pgsched.model.waits import Code, Wait

_PODS_PER_CYCLE = 100


class Reasons:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._untold: dict[App, EquivalenceClass] = {}
        """Those whose class has a new reason."""
        self._outdated: dict[App, EquivalenceClass] = {}
        """Those whose class only has new figures, which can wait."""
        self._refresh_at = 0.0

    def next_time(self) -> float | None:
        return self.session.now if self._untold else self._refresh_at if self._outdated else None

    def forget(self, app: App) -> None:
        self._untold.pop(app, None)
        self._outdated.pop(app, None)

    def share(self, sleepers: EquivalenceClass, attempt: Attempt) -> float:
        """Returns when to try again, if it is too soon for new figures."""
        session, told = self.session, sleepers.told
        wait = attempt.wait or next((wait for each in attempt.cursors for wait in each.batch_waits.values()), None)
        if wait is None:
            return inf
        if wait.code is Code.GANG_NO_ROOM:  # It names a member, and each gang has its own.
            names = self._names(attempt.app)
            wait = replace(wait, subject=str(names.index(wait.subject) if wait.subject in names else 0))
        if told and (due := waits.news_at(session, *told, wait)) > session.now:
            return due
        others = self._outdated if told and told[0].reason == wait.reason else self._untold
        others |= {app: sleepers for app in sleepers.members if app is not attempt.app}
        sleepers.told = wait, session.now
        return inf

    def pass_on(self) -> None:
        now = self.session.now
        self._tell_some(self._untold, _PODS_PER_CYCLE)
        if self._outdated and self._refresh_at <= now:
            self._refresh_at = now + max(1, self._tell_some(self._outdated, _PODS_PER_CYCLE) / waits.REFRESHES_PER_S)

    def _tell_some(self, apps: dict[App, EquivalenceClass], most_pods: int) -> int:
        pods = 0
        for app, sleepers in list(islice(apps.items(), most_pods)):
            del apps[app]
            if sleepers.told and not self._tell(app, sleepers.told[0]):
                self._outdated[app] = sleepers
            if (pods := pods + len(app.pending)) >= most_pods:
                break
        return pods

    def _tell(self, app: App, wait: Wait) -> bool:
        """Returns False if it is too soon for new figures."""
        if wait.code is Code.GANG_NO_ROOM and (names := self._names(app)):
            wait = replace(wait, subject=names[int(wait.subject) % len(names)])
        told = min([waits.tell(self.session, task, wait) for task in app.pending.values()], default=inf) == inf
        if app.row.wait:
            waits.tell_app(self.session, app, wait, figures_too=told)
        return told

    def _names(self, app: App) -> list[str]:
        return [task.pod.name for task in sorted(app.pending.values(), key=self.session.hooks.task_key)]
