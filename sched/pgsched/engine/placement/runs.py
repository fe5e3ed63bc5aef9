"""Places a run of single pods in one Statement.

The turns come in the order that they always have, and the limits are asked about each pod. What a run saves is asking
equal apps the same questions, and a Statement and its commit for each pod.
"""

from collections.abc import Callable, Hashable, Iterable

from pgsched.engine.framework.gangs import is_unready
from pgsched.engine.framework.obstacles import app_obstacle, obstacle_key
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.model.apps import App
from pgsched.model.tasks import HELD


def place_run(session: Session, turns: Iterable[App], served: Callable[[App], None]) -> App | None:
    """Take turns for as long as each places one pod that binds at once. Returns the app whose turn does not.

    Nothing is left of that turn, which is yet to be taken. Only built-in plugins are known to answer the same in a run.
    """
    cleared: set[Hashable] = set()
    with Statement(session) as statement:
        for app in turns:
            mark = session.mark()
            try:
                is_placed = _is_clear(session, app, cleared) and _place_first(statement, app)
            except Exception:
                if session.model.failure:
                    raise
                is_placed = False  # Its own turn will meet the failure too, and report it.
            if not is_placed:
                session.roll_back(mark)
                statement.commit()
                return app
            session.budget.spent += 1
            if app.pending:
                session.attempt(app)  # Apps are told why they wait in the order of their first turns.
            served(app)
        statement.commit()
    return None


def _is_clear(session: Session, app: App, cleared: set[Hashable]) -> bool:
    """Whether its pods are placed one by one, and nothing holds it as a whole. `cleared` has the keys of such apps."""
    if not app.pending or app.counts[HELD] or app.sets.subgroups or app.row.gang:
        return False
    if (attempt := session.attempts.get(app.key)) and (attempt.begun or attempt.cursor):
        return attempt.cursor is None
    if (key := obstacle_key(app)) not in cleared:
        if app.row.admitted_at is None or is_unready(session, app) or app_obstacle(session, app):
            return False
        cleared.add(key)
    return True


def _place_first(statement: Statement, app: App) -> bool:
    hooks = statement.session.hooks
    if (task := statement.session.pending.first_of_peers(app, hooks.task_key)) is None:
        return False
    hooks.filter.turn_to(task)
    # A promise must be prepared before the next pod is placed.
    return not (hooks.filter.calls(task)["promise"] or statement.try_place(task))
