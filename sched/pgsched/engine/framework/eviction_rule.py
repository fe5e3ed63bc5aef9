"""A reason to evict. An action lists its rules, and the engine searches for the victims."""

from collections.abc import Sequence
from typing import ClassVar

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import PreemptionRequest
from pgsched.model.apps import App
from pgsched.model.tasks import Task


class EvictionRule:
    """An instance lasts for one cycle."""

    NAME: ClassVar[str]
    """As history records it."""

    def __init__(self, session: Session) -> None:
        self.session, self.model = session, session.model

    def applies_to(self, app: App) -> bool:
        """A quick test, for each app that is left without room."""
        raise NotImplementedError

    def entitled(self, preemptor: PreemptionRequest) -> bool:
        raise NotImplementedError

    def candidates(self, preemptor: PreemptionRequest) -> Sequence[Task]:
        """The tasks that it may take. The plugins then narrow them down."""
        raise NotImplementedError
