"""What a queue is made of: queues.yaml, pgsched.yaml, a Queue object, a placement rule, a namespace."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from pgsched.engine.framework.session import Session
from pgsched.model.cluster import QUOTA, Model
from pgsched.model.decisions import QueueRow
from pgsched.model.declared_queues import declared, sets_limits, with_object, with_settings
from pgsched.model.extras import ResourceAlias
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import ROOT, Limit, QueueSpec, parent_of
from pgsched.model.resources import Resources


def ensure(session: Session, path: str, *, dynamic: bool = False, namespace: str = "") -> None:
    """Make a leaf and its missing ancestors, and let this namespace's annotations limit it unless it is configured."""
    model = session.model
    rows = model.all(QueueRow)
    if (row := rows.get(path)) and not (dynamic or row.spec.draining) and row.spec.namespace == namespace:
        return
    missing = []
    above = path
    while (above := parent_of(above)) and not (above in rows and (not dynamic or rows[above].spec.is_ruled)):
        missing.append(above)
    for above in reversed(missing):
        put_queue(session, composed(model, QueueSpec(above, dynamic=dynamic, is_parent=True)))
    old = rows[path].spec if path in rows else QueueSpec(path)
    if old.namespace and not sets_limits(model.all(Namespace).get(namespace)):
        namespace = old.namespace
    if path not in rows or old.draining or (not old.listed and (dynamic > old.dynamic or namespace != old.namespace)):
        put_queue(session, composed(model, QueueSpec(path, dynamic=dynamic or old.dynamic, namespace=namespace)))


def put_queue(session: Session, spec: QueueSpec) -> None:
    row = QueueRow(spec.path, _without_aliases(session.model, spec))
    if session.model.all(QueueRow).get(spec.path) != row:
        session.put(row)
        session.model.signal((QUOTA, spec.path))


def _without_aliases(model: Model, spec: QueueSpec) -> QueueSpec:
    """Of two names for one resource, the tighter limit and the larger share hold."""
    if not (aliases := model.all(ResourceAlias)):
        return spec

    def renamed(amounts: Resources, pick: Callable[[int, int], int]) -> Resources:
        found: Resources = {}
        for name, amount in amounts.items():
            resource = aliases[name].resource if name in aliases else name
            found[resource] = pick(amount, found.get(resource, amount))
        return found

    return replace(
        spec,
        maximum=renamed(spec.maximum, min),
        guaranteed=renamed(spec.guaranteed, max),
        deserved=renamed(spec.deserved, max),
        budget=spec.budget and replace(spec.budget, resources=renamed(spec.budget.resources, min)),
        limits=tuple(replace(each, maximum=renamed(each.maximum, min)) for each in spec.limits),
    )


def composed(model: Model, old: QueueSpec) -> QueueSpec:
    """A queue's settings from all of its origins. Of `old`, only what no declaration holds is read."""
    path, specs = old.path, declared(model).specs
    given = specs.get(path)
    if given and (given.listed or path == ROOT or not (old.dynamic or old.namespace)):
        return given
    is_parent = old.is_parent and (old.dynamic or not (old.object_name or old.in_settings))
    template = _template(path, specs) if old.dynamic and not is_parent else None
    spec = replace(
        template or QueueSpec(path), path=path, dynamic=old.dynamic, namespace=old.namespace, is_parent=is_parent
    )
    if limits := model.all(Namespace).get(old.namespace):
        spec = replace(
            spec,
            maximum=limits.maximum or spec.maximum,
            guaranteed=limits.guaranteed or spec.guaranteed,
            max_apps=limits.max_apps or spec.max_apps,
        )
    if given and given.object_name:
        spec = with_object(_for_guests_alone(spec), given, path, given.is_parent)
    if given and given.in_settings:
        spec = with_settings(replace(spec, is_parent=is_parent or given.is_parent), declared(model).settings[path])
    return spec


def _for_guests_alone(spec: QueueSpec) -> QueueSpec:
    """What a namespace or a template sets must not limit the groups of a Queue object that has the same name."""
    limits = (Limit(maximum=spec.maximum, max_apps=spec.max_apps),) if spec.maximum or spec.max_apps else ()
    return replace(spec, maximum={}, max_apps=0, limits=limits)


def _template(path: str, specs: dict[str, QueueSpec]) -> QueueSpec | None:
    while path := parent_of(path):
        if path in specs and (template := specs[path].template):
            return template
    return None
