"""Which broken gangs are expected to be whole again soon."""

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.replacements import Replacement
from pgsched.model.states import TaskState
from pgsched.model.tasks import FAILED, HELD, LEAVING, PENDING


def awaits_replacement(session: Session, app: App) -> bool:
    """Whether room is being kept for members that a started gang has lost. No Statement changes the answer."""
    row = session.model.all(Replacement).get(app.key)
    return row is not None and row.until is not None


def stays_broken(session: Session, app: App) -> bool:
    """Whether a gang does no work for want of members. One whose members succeeded and were deleted still does."""
    if app.floor < 2 or not shortfall(app) or awaits_replacement(session, app):
        return False
    return app.key in session.model.all(Replacement) or app.count(PENDING, FAILED, LEAVING) > 0


def has_begun(app: App) -> bool:
    """Whether a gang that lacks members has others with room. Those of a try that may yet be undone do not count."""
    if app.row.started_at is None or not (app.floor and shortfall(app)):
        return False
    return any(
        task.node_usage and task.row and task.row.state is not TaskState.SCHEDULING for task in app.tasks.values()
    )


def has_grown(app: App) -> bool:
    """Whether its minimum was raised after it started. The members that it then lacks replace nobody."""
    return 0 < app.row.reached_minimum < app.floor


def shortfall(app: App) -> dict[str, int]:
    """How many members with room a gang lacks, by pod set. One that its pods declared counts after its start too."""
    declared = None if app.group else app.row.gang
    minimums = {each.name: each.minimum for each in declared.descendants()} if declared else app.minimums
    broken = app.broken_subgroups() if app.derived and app.lacks_room() else {}
    return broken | {
        name: lacking
        for name, need in (*minimums.items(), ("", app.floor))
        if (lacking := need - app.count(HELD, *app.counting, role=name)) > 0
    }
