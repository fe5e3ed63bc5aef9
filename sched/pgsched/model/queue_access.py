"""Which queues a namespace may use, by the `namespaces` of pgsched.yaml."""

from __future__ import annotations

from typing import Any

from pgsched.model.cluster import Index, Model
from pgsched.model.config import Config, listing
from pgsched.model.decisions import QueueRow
from pgsched.model.declared_queues import declared
from pgsched.model.groups import DEFAULT_QUEUE
from pgsched.model.queue_specs import ROOT, below, lineage

_MOST_NAMESPACES = 100_000


def refusal(model: Model, namespace: str, path: str) -> str:
    """Why pods of this namespace may not use this queue, or nothing if they may. It names no other namespace.

    YuniKorn's ACLs judge users, and are no part of this.
    """
    if why := forbidden(model, namespace, path):
        return why
    if homes(model, namespace) or path == own_queue(model, namespace) or _is_open(model, path):
        return ""
    return f"namespace {namespace} may not use queue {path}: pgsched.yaml does not list it there"


def forbidden(model: Model, namespace: str, path: str) -> str:
    """The part of `refusal` that also binds Volcano's Queues and YuniKorn's placement rules."""
    if not model.config.queue_settings:
        return ""
    if allowed := homes(model, namespace):
        if any(step in allowed for step in lineage(path)):
            return ""
        return f"namespace {namespace} may not use queue {path}: pgsched.yaml allows it only {', '.join(allowed[:5])}"
    settings = declared(model).settings
    if any(step in settings and settings[step].namespaces for step in lineage(path)):
        return f"namespace {namespace} may not use queue {path}: pgsched.yaml does not list it there"
    return ""


def homes(model: Model, namespace: str) -> tuple[str, ...]:
    """The queues that list a namespace. The first takes the pods that name none."""
    return model.index(_Homes).of(namespace) if model.config.queue_settings else ()


def own_queue(model: Model, namespace: str) -> str:
    """That of a namespace which no queue lists."""
    origins, path = declared(model), below(ROOT, namespace)
    if path in origins.settings and (forbidden(model, namespace, path) or not _is_open(model, path)):
        return _unclaimed(model, path)
    namesake = origins.specs.get(path)
    # Apps in a parent itself would always go before its children's.
    return _unclaimed(model, below(path, namespace)) if namesake and namesake.is_parent else path


def leaf_of(model: Model, namespace: str, path: str) -> str:
    """Where a namespace's apps run, if they are sent to a queue that has children."""
    specs = declared(model).specs
    while path in specs and specs[path].is_parent:
        default = below(path, DEFAULT_QUEUE)
        may_enter = default in specs and not forbidden(model, namespace, default)
        path = default if may_enter else _unclaimed(model, below(path, namespace))
    return path


def _unclaimed(model: Model, path: str) -> str:
    """A namespace's name is no way into a queue of pgsched.yaml. No namespace has an underscore."""
    while path in declared(model).settings:
        path += "_namespace"
    return path


def _is_open(model: Model, path: str) -> bool:
    """Whether a Queue object, queues.yaml or one of its rules offers the queue to any namespace."""
    row = model.all(QueueRow).get(path)
    spec = row.spec if row and row.spec.dynamic else declared(model).specs.get(path)
    return bool(spec and (spec.object_name or spec.listed or spec.dynamic))


class _Homes(Index):
    kinds = (Config,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._known: dict[str, tuple[str, ...]] = {}

    def record_changed(self, old: Any, new: Any) -> None:
        self._known = {}

    def of(self, namespace: str) -> tuple[str, ...]:
        if namespace not in self._known:
            if len(self._known) >= _MOST_NAMESPACES:
                self._known = {}
            self._known[namespace] = listing(self.model.config, namespace)
        return self._known[namespace]
