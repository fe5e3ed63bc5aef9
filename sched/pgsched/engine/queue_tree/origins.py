"""What a queue is made of: the configuration, a Queue object, a placement rule, a namespace.

Origins that name the same path share the queue, under the tighter limit and the larger guarantee.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pgsched.model.cluster import QUOTA, Index, Model
from pgsched.model.config import Config
from pgsched.model.decisions import QueueRow
from pgsched.model.groups import DEFAULT_QUEUE, QueueObject
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import MAX_DEPTH, ROOT, Limit, QueueSpec, below, parent_of, tighter
from pgsched.model.waits import Code, Wait

if TYPE_CHECKING:
    from pgsched.engine.framework.session import Session


class Declared(Index):
    """The queues that the configuration and Queue objects declare."""

    kinds = (Config, QueueObject, Namespace)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.stale = True
        self.synced = False
        """Whether the queue rows reflect it."""
        self.specs: dict[str, QueueSpec] = {}
        self.objects: dict[str, str | Wait] = {}
        """By a Queue object's name: its path, or why it takes no apps."""

    def record_changed(self, old: Any, new: Any) -> None:
        if _shaping(old) != _shaping(new):
            self.stale, self.synced = True, False

    def refresh(self) -> None:
        self.stale = False
        self.specs = {ROOT: QueueSpec(ROOT)} | {spec.path: spec for spec in self.model.config.queues}
        self.objects = {DEFAULT_QUEUE: below(ROOT, DEFAULT_QUEUE)}
        objects = self.model.all(QueueObject)
        parents = {ROOT, *(found.parent for found in objects.values() if found.key != ROOT)}
        for name in sorted(objects):
            chain = _ancestry(name, objects)
            if isinstance(chain, Wait):
                self.objects[name] = chain
                continue
            path = ROOT
            for found in reversed(chain):
                path = below(path, found.key)
            self.specs[path] = _with_object(self.specs.get(path), objects[name].spec, path, name in parents)
            flaws = [f"Queue {found.key}: {found.invalid}" for found in chain if found.invalid]
            if name in parents:
                flaws.append("it has child queues, and apps run only in leaves")
            self.objects[name] = Wait(Code.QUEUE_REFUSED, name, flaws[0]) if flaws else path
        self.specs[ROOT] = replace(self.specs[ROOT], is_parent=True)


def declared(model: Model) -> Declared:
    index = model.index(Declared)
    if index.stale:
        index.refresh()
    return index


def _shaping(record: Config | QueueObject | Namespace | None) -> object:
    """The part of a record that shapes the tree."""
    if isinstance(record, QueueObject):
        return record.spec, record.parent, record.invalid
    if isinstance(record, Namespace):
        return (record.maximum, record.guaranteed, record.max_apps) if sets_limits(record) else None
    return record


def sets_limits(namespace: Namespace | None) -> bool:
    return bool(namespace and (namespace.maximum or namespace.guaranteed or namespace.max_apps))


def _ancestry(name: str, objects: dict[str, QueueObject]) -> list[QueueObject] | Wait:
    """The object and those above it, without the root."""
    chain: list[QueueObject] = []
    step = name
    while step not in ("", ROOT):
        if step not in objects:
            return Wait(Code.QUEUE_MISSING, step, f"it is an ancestor of queue {name}")
        if len(chain) == MAX_DEPTH:
            return Wait(Code.QUEUE_REFUSED, name, f"its parents form a loop, or are more than {MAX_DEPTH} deep")
        chain.append(objects[step])
        step = objects[step].parent
    return chain


def _with_object(listed: QueueSpec | None, given: QueueSpec, path: str, is_parent: bool) -> QueueSpec:
    if path == ROOT:
        # Volcano writes the cluster's size into these, and nothing keeps it up to date once Volcano has gone.
        # It is made with `reclaimable: false`, which protects none of the queues below it.
        given = replace(given, maximum={}, guaranteed={}, deserved={}, reclaimable=True)
    if listed is None:
        return replace(given, path=path, is_parent=is_parent)
    fields = ("object_name", "created_at", "closed", "weight", "priority", "deserved", "reclaimable", "node_groups")
    return replace(
        listed,
        maximum=tighter(listed.maximum, given.maximum),
        guaranteed=given.guaranteed
        | {name: max(amount, given.guaranteed.get(name, 0)) for name, amount in listed.guaranteed.items()},
        hierarchy=given.hierarchy,
        **{field: getattr(given, field) for field in fields},
    )


def ensure(session: Session, path: str, *, dynamic: bool = False, namespace: str = "") -> None:
    """Make a leaf and its missing ancestors, and let this namespace's annotations limit it unless it is configured."""
    model = session.model
    rows = model.all(QueueRow)
    if (row := rows.get(path)) and not (dynamic or row.spec.draining) and row.spec.namespace == namespace:
        return
    missing = []
    above = path
    while (above := parent_of(above)) and not (above in rows and (not dynamic or is_ruled(rows[above].spec))):
        missing.append(above)
    for above in reversed(missing):
        put_queue(session, composed(model, QueueSpec(above, dynamic=dynamic, is_parent=True)))
    old = rows[path].spec if path in rows else QueueSpec(path)
    if old.namespace and not sets_limits(model.all(Namespace).get(namespace)):
        namespace = old.namespace
    if path not in rows or old.draining or (not old.listed and (dynamic > old.dynamic or namespace != old.namespace)):
        put_queue(session, composed(model, QueueSpec(path, dynamic=dynamic or old.dynamic, namespace=namespace)))


def is_ruled(spec: QueueSpec) -> bool:
    """Whether placement rules can see it. Other dialects' queues must not change where they send an app."""
    return spec.listed or spec.dynamic or spec.path == ROOT


def put_queue(session: Session, spec: QueueSpec) -> None:
    row = QueueRow(spec.path, spec)
    if session.model.all(QueueRow).get(spec.path) != row:
        session.put(row)
        session.model.signal((QUOTA, spec.path))


def composed(model: Model, old: QueueSpec) -> QueueSpec:
    """A queue's settings from all of its origins. Of `old`, only what no declaration holds is read."""
    path, specs = old.path, declared(model).specs
    given = specs.get(path)
    if given and (given.listed or path == ROOT or not (old.dynamic or old.namespace)):
        return given
    is_parent = old.is_parent and (old.dynamic or not old.object_name)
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
    return _with_object(_for_guests_alone(spec), given, path, given.is_parent) if given else spec


def _for_guests_alone(spec: QueueSpec) -> QueueSpec:
    """What a namespace or a template sets must not limit the groups of a Queue object that has the same name."""
    limits = (Limit(maximum=spec.maximum, max_apps=spec.max_apps),) if spec.maximum or spec.max_apps else ()
    return replace(spec, maximum={}, max_apps=0, limits=limits)


def _template(path: str, specs: dict[str, QueueSpec]) -> QueueSpec | None:
    while path := parent_of(path):
        if path in specs and (template := specs[path].template):
            return template
    return None
