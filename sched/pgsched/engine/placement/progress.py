"""A search for one app's nodes or victims pauses when it has used its steps, and goes on in the next cycle.

Nothing of it stays in the model meanwhile. Its choices are kept here, and those that still hold are made again at a
small part of their cost.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from pgsched.engine.framework.attempts import Attempt
from pgsched.engine.framework.budget import SEARCH_STEPS
from pgsched.engine.framework.session import Session
from pgsched.model.apps import App

_RECHECK_S = 300
"""A search that took several cycles has judged a cluster that was changing, so its failure proves less."""


class OutOfSteps(Exception):
    pass


class Progress:
    def __init__(self, session: Session, pending: int) -> None:
        self._budget, self.pending = session.budget, pending
        self.outcomes: dict[Hashable, Any] = {}
        """Of the tries that are over."""
        self.choices: dict[Hashable, dict[Any, Any]] = {}
        """By try and task. A gang's member may have several turns in one try, and each has its own."""
        self.steps_left: float = SEARCH_STEPS

    @contextmanager
    def new_work(self) -> Iterator[None]:
        """Only this counts towards the pause, so each cycle gets further than the last."""
        if self.steps_left <= 0:
            raise OutOfSteps
        spent = self._budget.spent
        yield
        self.steps_left -= self._budget.spent - spent

    @contextmanager
    def groundwork(self) -> Iterator[None]:
        """A part of new work that each cycle must do again. If it counted, it could use up every cycle's steps."""
        spent = self._budget.spent
        yield
        self.steps_left += self._budget.spent - spent


class Searches:
    """Those that have paused, for as long as their apps go on being tried. Get it with `session.component`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._paused: dict[tuple[App, str, tuple[str, ...]], Progress] = {}
        """By app, name, and the subgroups that are starting."""

    @contextmanager
    def resume(self, attempt: Attempt, name: str) -> Iterator[Progress]:
        """If the block runs out of steps, it ends there, and the attempt is marked to go on."""
        session, app = self.session, attempt.app
        if progress := self._paused.get(key := (app, name, tuple(app.chosen))):
            progress.steps_left = SEARCH_STEPS
            session.poll_after(_RECHECK_S)
            if progress.pending != len(app.pending):
                progress.pending, progress.outcomes = len(app.pending), {}
        progress = progress or Progress(session, len(app.pending))
        try:
            yield progress
        except OutOfSteps:
            self._paused[key], attempt.again = progress, True

    def forget(self, app: App, name: str) -> None:
        """After a success, which outdates all that it found."""
        self._paused.pop((app, name, tuple(app.chosen)), None)

    def keep_only(self, is_active: Callable[[App], bool]) -> None:
        self._paused = {key: progress for key, progress in self._paused.items() if is_active(key[0])}
