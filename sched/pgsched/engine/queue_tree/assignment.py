"""Decides which queue takes an app."""

from __future__ import annotations

from pgsched.engine.framework.obstacles import namesake_wait
from pgsched.engine.framework.session import Session
from pgsched.engine.queue_tree.origins import ensure
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow
from pgsched.model.declared_queues import declared
from pgsched.model.groups import DEFAULT_QUEUE, Group
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import ROOT, below
from pgsched.model.waits import Code, Wait


def assign_queue(session: Session, row: AppRow, recovering: bool) -> str | Wait:
    """The path of the app's queue, which exists once this returns, or why there is none.

    An app that is `recovering` already has pods on nodes, so it always gets a queue.
    """
    model = session.model
    rules = model.rules(row.dialect)
    rule = session.registry.queue_rules.get(rules.placement)
    found: str | Wait
    if rules.on_hold:
        found = Wait(Code.CONFIG_MISSING, detail=rules.on_hold)
    elif rules.placement == "object":
        found = _by_object(model, row, begun=recovering)
    else:
        found = rule(model, row).queue if rule else _by_namespace(model, row)
    if isinstance(found, str):
        namespace = "" if rules.placement == "object" else row.namespace
        ensure(session, found, dynamic=rule is not None, namespace=namespace)
    elif recovering:
        ensure(session, found := session.registry.fallback_queue or _by_namespace(model, row))
    return found


def passed_over(session: Session, row: AppRow) -> str:
    """Why an app that has just been given its queue is not in the one that it asked for. Empty if it is."""
    asked, placement = row.asked_queue.lower(), session.model.rules(row.dialect).placement
    if not asked or placement == "object" or f".{row.queue}".endswith(f".{asked}"):
        return ""
    rule = session.registry.queue_rules.get(placement)
    return rule(session.model, row).passed_over if rule else "no placement rules are configured"


def barred(session: Session, app: App) -> Wait | None:
    """Why an app may not start after all: its id is ambiguous, or its Queue object is now closed, gone or broken."""
    model, row = session.model, app.row
    if app.group and not row.needs_group:
        return namesake_wait(app)
    settled = row.started_at is not None and row.queue != session.registry.fallback_queue
    if settled or model.rules(row.dialect).placement != "object":
        return None
    found = _by_object(model, row, begun=row.admitted_at is not None)
    return found if isinstance(found, Wait) else None


def _by_namespace(model: Model, row: AppRow) -> str:
    path = below(ROOT, row.namespace)
    namesake = declared(model).specs.get(path)
    # Apps in a parent itself would always go before its children's.
    return below(path, row.namespace) if namesake and namesake.is_parent else path


def _by_object(model: Model, row: AppRow, begun: bool) -> str | Wait:
    group, namespace = model.all(Group).get(row.key), model.all(Namespace).get(row.namespace)
    if row.needs_group and not group:
        return Wait(Code.GROUP_MISSING, row.id)
    name = (group.queue if group else row.asked_queue) or (namespace and namespace.default_queue) or DEFAULT_QUEUE
    found = declared(model).objects.get(name) or Wait(Code.QUEUE_MISSING, name)
    if isinstance(found, str) and not begun and found in model.queues:
        for queue in model.queues[found].lineage:
            if queue.spec.closed:
                return Wait(Code.QUEUE_CLOSED, queue.spec.object_name)
    return found
