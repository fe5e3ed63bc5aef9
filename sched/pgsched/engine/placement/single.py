"""Gives free room to an app's tasks one at a time."""

from collections.abc import Iterable

from pgsched.engine.framework.attempts import Attempt, Miss
from pgsched.engine.framework.pending_tasks import Batch, Cursor
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.statement import Statement
from pgsched.engine.placement.progress import Searches
from pgsched.model.tasks import Task


def place_one(session: Session, task: Task) -> Miss | None:
    with Statement(session) as statement:
        if (miss := statement.try_place(task)) is None:
            statement.commit()
        return miss


def new_cursor(session: Session, attempt: Attempt, batches: Iterable[Batch]) -> Cursor:
    attempt.cursor = cursor = Cursor(batches, session.hooks.task_key)
    attempt.cursors += (cursor,)
    return cursor


def place_next(session: Session, attempt: Attempt, cursor: Cursor, miss: Miss | None = None) -> bool:
    """Place the best task that fits, and return whether there was one. `miss` is the head's, if it has been tried."""
    with session.component(Searches).resume(attempt, "tasks") as progress:
        missed: dict[str, Miss] = progress.choices.setdefault("missed", {})
        while task := cursor.head:
            if (miss := miss or missed.get(task.uid)) is None:
                with progress.new_work():
                    miss = place_one(session, task)
            if miss is None:
                cursor.advance()
                return True
            missed[task.uid] = miss
            attempt.note(miss, task.shape)
            cursor.turn_down(miss.wait, miss.personal)
            miss = None
    return False
