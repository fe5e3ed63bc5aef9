"""Which broken gangs are expected to be whole again soon."""

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.replacements import Replacement


def awaits_replacement(session: Session, app: App) -> bool:
    """Whether room is being kept for members that a started gang has lost. No Statement changes the answer."""
    row = session.model.all(Replacement).get(app.key)
    return row is not None and row.until is not None
