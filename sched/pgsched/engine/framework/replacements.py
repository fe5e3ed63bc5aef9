"""Which broken gangs are expected to be whole again soon."""

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.replacements import Replacement
from pgsched.model.tasks import HELD


def awaits_replacement(session: Session, app: App) -> bool:
    """Whether room is being kept for members that a started gang has lost. No Statement changes the answer."""
    row = session.model.all(Replacement).get(app.key)
    return row is not None and row.until is not None


def shortfall(app: App) -> dict[str, int]:
    """How many members with room a gang lacks, by pod set. One that its pods declared counts after its start too."""
    declared = None if app.group else app.row.gang
    minimums = {each.name: each.minimum for each in declared.descendants()} if declared else app.minimums
    return {
        name: lacking
        for name, need in (*minimums.items(), ("", app.floor))
        if (lacking := need - app.count(HELD, *app.counting, role=name)) > 0
    }
