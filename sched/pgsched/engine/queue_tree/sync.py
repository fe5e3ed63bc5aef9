"""Keeps the rows of the one queue tree in step with what is declared and what is in use."""

from __future__ import annotations

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.engine.queue_tree.assignment import assign_queue, is_misplaced
from pgsched.engine.queue_tree.origins import composed, put_queue
from pgsched.model.decisions import QueueRow
from pgsched.model.declared_queues import Declared, declared
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.queues import Queue


def sync_queues(session: Session) -> None:
    """A queue that is no longer declared drains, so no usage is lost. Costs nothing if no declaration changed."""
    model = session.model
    origins = declared(model)
    if origins.synced:
        return
    origins.synced = True
    model.signal(Declared)
    rows = model.all(QueueRow)
    for path in sorted(origins.specs.keys() | rows.keys()):
        old = rows[path].spec if path in rows else QueueSpec(path)
        is_named = old.in_settings or (old.object_name and not old.namespace)
        only_declared = old.listed or (is_named and not old.dynamic)
        dropped = only_declared and old.path not in origins.specs
        put_queue(session, replace(old, draining=True) if dropped else composed(model, old))
    _resettle(session)
    _follow_settings(session)
    for path in sorted(rows, reverse=True):
        if queue := model.queues.get(path):
            sweep(session, queue)


def sweep(session: Session, queue: Queue) -> None:
    """Remove a queue and its ancestors, as far as they are empty and not declared."""
    model = session.model
    specs = declared(model).specs
    for each in queue.lineage[:-1]:
        if each.path in specs:
            if (each.spec.dynamic or each.spec.namespace) and not _has_guests(session, each):
                put_queue(session, specs[each.path])
            return
        if each.apps or each.children:
            return
        if each.exists:
            session.drop(QueueRow, each.path)


def _has_guests(session: Session, queue: Queue) -> bool:
    """Whether a declared queue also serves apps that did not ask for a Queue object of its name."""
    rules = session.model.rules
    return any(child.spec.dynamic for child in queue.children.values()) or any(
        not queue.spec.object_name or rules(app.row.dialect).placement != "object" for app in queue.apps.values()
    )


def _follow_settings(session: Session) -> None:
    """Move the apps whose queue pgsched.yaml has taken from them. What they already run then counts in the new one."""
    model = session.model
    if not any(queue.spec.in_settings for queue in model.queues.values()):
        return
    for app in [app for app in model.apps.values() if app.exists and is_misplaced(model, app)]:
        if app.row.controls and app.row.is_moved:  # The queue that was chosen for it takes no apps now.
            session.put(replace(app.row, controls=app.row.controls.without("move", "queue", "top")))
            session.touch_all(app)
        found = assign_queue(session, app.row, recovering=bool(app.allocated))
        if isinstance(found, str) and found not in (session.registry.fallback_queue, app.row.queue):
            session.put(replace(app.row, queue=found))
            session.touch_all(app)


def _resettle(session: Session) -> None:
    """Move the apps whose Queue object has another parent now, and the fallback queue's that another would take."""
    model = session.model
    paths, fallback = declared(model).objects, session.registry.fallback_queue
    for queue in tuple(model.queues.values()):
        moved = paths.get(queue.spec.object_name, queue.path) != queue.path
        if not (moved or queue.path == fallback):
            continue
        for app in tuple(queue.apps.values()):
            if not moved or app.row.is_moved or model.rules(app.row.dialect).placement == "object":
                found = assign_queue(session, app.row, recovering=True)
                if isinstance(found, str) and found not in (fallback, queue.path):
                    session.put(replace(app.row, queue=found))
                    session.touch_all(app)
