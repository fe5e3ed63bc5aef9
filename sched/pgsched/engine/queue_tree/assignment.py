"""Decides which queue takes an app."""

from __future__ import annotations

from msgspec.structs import replace

from pgsched.engine.framework.obstacles import namesake_wait
from pgsched.engine.framework.registry import QueueRule
from pgsched.engine.framework.session import Session
from pgsched.engine.queue_tree.origins import ensure
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.declared_queues import declared
from pgsched.model.groups import DEFAULT_QUEUE, Group
from pgsched.model.objects import Namespace
from pgsched.model.queue_access import forbidden, homes, leaf_of, own_queue, refusal
from pgsched.model.queue_specs import ANONYMOUS, ROOT, Assignment, QueueSpec, below, lineage
from pgsched.model.waits import Code, Wait

NO_CHOICE = ("", DEFAULT_QUEUE, below(ROOT, DEFAULT_QUEUE))
"""Volcano's and YuniKorn's webhooks fill these in for those who name no queue."""


def assign_queue(session: Session, row: AppRow, recovering: bool) -> str | Wait:
    """The path of the app's queue, which exists once this returns, or why there is none.

    An app that is `recovering` already has pods on nodes, so it always gets a queue.
    """
    model, namespace = session.model, row.namespace
    rules, listing = model.rules(row.dialect), homes(model, namespace)
    found = _choose(session, row, begun=recovering).queue
    if isinstance(found, str) and row.controls and (moved := row.controls.queue):
        if found not in model.all(QueueRow):
            ensure(session, found, dynamic=moved.dynamic, namespace=moved.namespace)
        return found
    if isinstance(found, Wait) and recovering and listing:
        found = leaf_of(model, namespace, listing[0])
    if isinstance(found, str):
        by_rule = rules.placement in session.registry.queue_rules
        if listing or row.labelled_queue:
            # A queue that others share is not for one namespace's annotations to limit.
            is_own = found.endswith((f".{namespace}", f".{namespace}_namespace"))
            by_rule = by_rule and found not in declared(model).specs and not (listing and is_own)
        else:
            is_own = rules.placement != "object"
        ensure(session, found, dynamic=by_rule, namespace=namespace if is_own else "")
    elif recovering:
        ensure(session, found := session.registry.fallback_queue or own_queue(model, namespace))
    return found


def passed_over(session: Session, row: AppRow) -> str:
    """Why an app that has just been given its queue is not in the one that it asked for. Empty if it is."""
    asked = row.asked_queue.lower()
    if row.is_moved or not asked or f".{row.queue}".endswith(f".{asked}"):
        return ""
    if row.labelled_queue:
        return "" if asked in NO_CHOICE else "its label pgsched.io/queue goes first"
    return _choose(session, row, begun=True).passed_over


def is_misplaced(model: Model, app: App) -> bool:
    """Whether pgsched.yaml has changed so that the app's queue is no longer one for it."""
    queue = app.queue
    if queue is None:
        return False
    spec, namespace = queue.spec, app.row.namespace
    for each in queue.lineage:
        if each.spec.in_settings and (each.spec.draining or (each is queue and spec.is_parent)):
            return True
    if app.row.is_moved:
        return False
    judge = refusal if spec.in_settings and not spec.dynamic else forbidden
    return bool(judge(model, namespace, queue.path))


def barred(session: Session, app: App) -> Wait | None:
    """Why an app may not start after all: its id is ambiguous, or its queue is now closed, gone or not for it."""
    model, row = session.model, app.row
    if app.group and not row.needs_group:
        return namesake_wait(app)
    if not is_misplaced(model, app):
        settled = row.started_at is not None and row.queue != session.registry.fallback_queue
        if settled or model.rules(row.dialect).placement != "object":
            return None
    found = _choose(session, row, begun=row.admitted_at is not None).queue
    return found if isinstance(found, Wait) else None


def _choose(session: Session, row: AppRow, begun: bool) -> Assignment:
    model, namespace = session.model, row.namespace
    rules = model.rules(row.dialect)
    rule = session.registry.queue_rules.get(rules.placement)
    if rules.on_hold:
        return Assignment(Wait(Code.CONFIG_MISSING, detail=rules.on_hold))
    if row.needs_group and rules.placement == "object" and row.key not in model.all(Group):
        return Assignment(Wait(Code.GROUP_MISSING, row.id))
    if row.controls and row.controls.queue:
        return Assignment(_moved_to(model, row.controls.queue))
    if homes(model, namespace):
        chosen = _by_settings(model, row, rule)
    elif row.labelled_queue:
        chosen = Assignment(_by_label(model, row, rule))
    elif rules.placement == "object":
        chosen = Assignment(_by_object(model, row))
    elif rule:
        chosen = rule(model, row)
    else:
        return _by_namespace(model, row)
    path = chosen.queue
    if isinstance(path, Wait):
        return chosen
    if why := forbidden(model, namespace, path):
        name = _asked(model, row)
        if declared(model).objects.get(name) == path:  # Its parents' names are another tenant's.
            why = why.replace(path, name, 1)
        return Assignment(Wait(Code.QUEUE_REFUSED, name[:200], why), why)
    if path in declared(model).settings:
        chosen = chosen._replace(queue=(path := leaf_of(model, namespace, path)))
    obeys_objects = rules.placement == "object" or row.labelled_queue or homes(model, namespace)
    wait = _of_objects(model, path, begun) if obeys_objects else None
    return Assignment(wait) if wait else chosen


def _asked(model: Model, row: AppRow) -> str:
    """The name of the queue that the app asks for, by whichever route."""
    if row.labelled_queue or model.rules(row.dialect).placement != "object":
        return row.labelled_queue or row.asked_queue
    group, namespace = model.all(Group).get(row.key), model.all(Namespace).get(row.namespace)
    return (group.queue if group else row.asked_queue) or (namespace.default_queue if namespace else "")


def _by_settings(model: Model, row: AppRow, rule: QueueRule | None) -> Assignment:
    """For a namespace that pgsched.yaml lists."""
    name, namespace = _asked(model, row), row.namespace
    found = _by_name(model, namespace, name) if row.labelled_queue or name not in NO_CHOICE else None
    is_missing = isinstance(found, Wait) and found.code is Code.QUEUE_MISSING
    # YuniKorn passes over a queue that does not exist, and its label `queue` may be there for another purpose.
    if found is None or (is_missing and not row.labelled_queue and model.rules(row.dialect).placement != "object"):
        if rule and isinstance((ruled := rule(model, row)).queue, str) and not forbidden(model, namespace, ruled.queue):
            return ruled
        found = homes(model, namespace)[0]
    if rule and isinstance(found, str) and (why := _acl_refusal(model, row, leaf_of(model, namespace, found))):
        return Assignment(Wait(Code.QUEUE_REFUSED, name[:200], why))
    return Assignment(found, f"queue {name[:200]} does not exist" if is_missing else "")


def _by_label(model: Model, row: AppRow, rule: QueueRule | None) -> str | Wait:
    """Under placement rules, the label may choose what YuniKorn's own could."""
    name, found = row.labelled_queue, _by_name(model, row.namespace, row.labelled_queue)
    if rule is None or (isinstance(found, Wait) and found.code is not Code.QUEUE_MISSING):
        return found
    asked = found if isinstance(found, str) else name
    path, why = rule(model, replace(row, asked_queue=asked))
    if isinstance(path, Wait) or f".{path}".endswith(f".{asked.lower()}"):
        return path
    return Wait(Code.QUEUE_REFUSED, name, why)


def _by_name(model: Model, namespace: str, name: str) -> str | Wait:
    """A queue goes by its path, or by as much of the end of it as leaves no doubt."""
    origins = declared(model)
    paths = origins.by_name.get(name.lower(), [])
    if allowed := [path for path in paths if not refusal(model, namespace, path)]:
        whole = [path for path in allowed if path in (name.lower(), f"{ROOT}.{name.lower()}")] or allowed
        if len(whole) == 1:
            return whole[0]
        return Wait(Code.QUEUE_REFUSED, name[:200], f"that could be {whole[0]} or {whole[1]}: name its parent too")
    if name in (namespace, below(ROOT, namespace)) and not (paths and homes(model, namespace)):
        return next(iter(homes(model, namespace)), None) or own_queue(model, namespace)
    if paths:
        return Wait(Code.QUEUE_REFUSED, name[:200], refusal(model, namespace, paths[0]).replace(paths[0], name, 1))
    found = origins.objects.get(name)
    return found if isinstance(found, Wait) else Wait(Code.QUEUE_MISSING, name[:254])


def _moved_to(model: Model, queue: QueueSpec) -> str | Wait:
    """A Queue object is followed to another parent, and a queue that exists only for its apps is made again."""
    if isinstance(path := declared(model).objects.get(queue.object_name), str):
        return path
    is_there = queue.dynamic or queue.namespace or queue.path in model.all(QueueRow)
    return queue.path if is_there else Wait(Code.QUEUE_MISSING, queue.path, "the app was moved there")


def _by_namespace(model: Model, row: AppRow) -> Assignment:
    name = row.asked_queue
    if name not in NO_CHOICE and (paths := declared(model).by_name.get(name.lower())):
        found = _by_name(model, row.namespace, name)
        if isinstance(found, Wait) and forbidden(model, row.namespace, paths[0]):
            return Assignment(found)
    return Assignment(own_queue(model, row.namespace), "no placement rules are configured")


def _by_object(model: Model, row: AppRow) -> str | Wait:
    name = _asked(model, row) or DEFAULT_QUEUE
    origins = declared(model)
    found = origins.objects.get(name)
    if name == DEFAULT_QUEUE and isinstance(found, str) and forbidden(model, row.namespace, found):
        return own_queue(model, row.namespace)
    if found is None and any(path in origins.settings for path in origins.by_name.get(name, ())):
        return _by_name(model, row.namespace, name)
    return found or Wait(Code.QUEUE_MISSING, name)


def _of_objects(model: Model, path: str, begun: bool) -> Wait | None:
    """What the Queue objects at a path and above it have against a new app."""
    origins = declared(model)
    specs = [origins.specs[step] for step in lineage(path) if step in origins.specs]
    for spec in specs:
        if flaw := origins.flaws.get(spec.path):
            return Wait(Code.QUEUE_REFUSED, specs[0].object_name or spec.object_name, flaw)
    closed = next((spec for spec in specs if spec.closed and not begun), None)
    return Wait(Code.QUEUE_CLOSED, closed.object_name) if closed else None


def _acl_refusal(model: Model, row: AppRow, path: str) -> str:
    """A queue that queues.yaml also lists keeps its ACL."""
    declared_specs, user = declared(model).specs, row.user or ANONYMOUS
    specs = [spec for step in lineage(path) if (spec := declared_specs.get(step)) and spec.listed]
    if len(specs) > 1 and not any(spec.acl.admits(user, row.user_groups) for spec in specs):
        return f"user {user[:200]} may not submit to queue {path}"
    return ""
