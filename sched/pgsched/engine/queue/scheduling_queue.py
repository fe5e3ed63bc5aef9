"""Every app that waits is in one of three places: to be admitted, to be tried, or asleep."""

from pgsched.engine.framework import waits
from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.active import ActiveQueue
from pgsched.engine.queue.unschedulable import Unschedulable
from pgsched.model.apps import App


class SchedulingQueue:
    """Get it with `session.component`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.unschedulable = Unschedulable(session)
        self.unadmitted = ActiveQueue(session, self.unschedulable.admission_offers)
        self.active = ActiveQueue(session, self.unschedulable.offers)

    def __contains__(self, app: App) -> bool:
        """Whether it is to have a turn."""
        return app in self.active or app in self.unadmitted or app in self.session.woken

    @property
    def is_busy(self) -> bool:
        allocates = "allocate" in self.session.model.config.actions
        return bool(self.session.woken or self.unadmitted or (allocates and self.active))

    def next_time(self) -> float | None:
        return self.session.now if self.is_busy else self.unschedulable.next_time()

    def sort_in(self) -> None:
        """Give the woken apps their places."""
        session = self.session
        woken, session.woken = session.woken, {}
        enqueues = "enqueue" in session.model.config.actions
        for app in woken:
            self.remove(app)
            if app.exists and app.queue:
                if enqueues and app.row.needs_group and app.row.admitted_at is None:
                    self.unadmitted.add(app)
                elif app.pending:
                    self.active.add(app)

    def remove(self, app: App) -> None:
        self.session.woken.pop(app, None)
        self.unschedulable.remove(app)
        self.unadmitted.remove(app)
        self.active.remove(app)

    def pop(self, among: ActiveQueue) -> App | None:
        if self.session.woken:
            self.sort_in()
        return among.pop()

    def served(self, app: App) -> None:
        """Its turn has placed something. It gets another if it has tasks left to try."""
        self.unschedulable.passed(app)
        if app.pending and ((cursor := self.session.attempts[app.key].cursor) is None or cursor.head):
            self.active.add(app)

    def conclude(self, attempt: Attempt) -> None:
        """Say why an app still waits, and put it to sleep."""
        waits.report(self.session, attempt)
        if attempt.again:
            self.session.wake(attempt.app)
        elif attempt.app not in self:
            self.unschedulable.park(attempt)
