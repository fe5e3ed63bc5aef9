"""The queues that queues.yaml, Queue objects and pgsched.yaml declare.

Origins that name the same path share the queue, under the tighter limit and the larger guarantee.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from pgsched.model.cluster import Index, Model
from pgsched.model.config import Config
from pgsched.model.extras import ResourceAlias
from pgsched.model.groups import DEFAULT_QUEUE, QueueObject
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import MAX_DEPTH, ROOT, QueueSettings, QueueSpec, below, larger, parent_of, tighter
from pgsched.model.waits import Code, Wait


class Declared(Index):
    kinds = (Config, QueueObject, Namespace, ResourceAlias)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.stale = True
        self.synced = False
        """Whether the queue rows reflect it."""
        self.specs: dict[str, QueueSpec] = {}
        self.objects: dict[str, str | Wait] = {}
        """By a Queue object's name: its path, or why it takes no apps."""
        self.flaws: dict[str, str] = {}
        """By path: what is wrong with its Queue object."""
        self.settings: dict[str, QueueSettings] = {}
        self.by_name: dict[str, list[str]] = {}
        """The paths that end in a name, such as `speech` or `research.speech`."""

    def record_changed(self, old: Any, new: Any) -> None:
        if _shaping(old) != _shaping(new):
            self.stale, self.synced = True, False

    def refresh(self) -> None:
        self.stale = False
        self.specs = {ROOT: QueueSpec(ROOT)} | {spec.path: spec for spec in self.model.config.queues}
        self.objects = {DEFAULT_QUEUE: below(ROOT, DEFAULT_QUEUE)}
        self.flaws = {}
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
            self.specs[path] = with_object(self.specs.get(path), objects[name].spec, path, name in parents)
            if objects[name].invalid and path != ROOT:
                self.flaws[path] = f"Queue {name}: {objects[name].invalid}"
            flaws = [f"Queue {found.key}: {found.invalid}" for found in chain if found.invalid]
            if name in parents:
                flaws.append("it has child queues, and apps run only in leaves")
            self.objects[name] = Wait(Code.QUEUE_REFUSED, name, flaws[0]) if flaws else path
        self.settings = {each.path: each for each in self.model.config.queue_settings}
        for path, given in self.settings.items():
            self.specs[path] = with_settings(self.specs.get(path) or QueueSpec(path), given)
        for path in {ROOT, *map(parent_of, self.settings)}:
            self.specs[path] = replace(self.specs[path], is_parent=True)
        self.by_name = {}
        for path in sorted(self.specs.keys() - {ROOT}):
            steps = path.split(".")
            for name in {".".join(steps[i:]) for i in range(len(steps))} | {self.specs[path].object_name} - {""}:
                self.by_name.setdefault(name, []).append(path)


def declared(model: Model) -> Declared:
    index = model.index(Declared)
    if index.stale:
        index.refresh()
    return index


def _shaping(record: Config | QueueObject | Namespace | ResourceAlias | None) -> object:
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


def with_object(listed: QueueSpec | None, given: QueueSpec, path: str, is_parent: bool) -> QueueSpec:
    if path == ROOT:
        # An earlier scheduler may have written the cluster's size into these, and nothing keeps it up to date.
        # It is made with `reclaimable: false`, which protects none of the queues below it.
        given = replace(given, maximum={}, guaranteed={}, deserved={}, reclaimable=True)
    if listed is None:
        return replace(given, path=path, is_parent=is_parent)
    fields = ("object_name", "created_at", "closed", "weight", "priority", "deserved", "reclaimable", "node_groups")
    return replace(
        listed,
        maximum=tighter(listed.maximum, given.maximum),
        guaranteed=larger(listed.guaranteed, given.guaranteed),
        hierarchy=given.hierarchy,
        **{field: getattr(given, field) for field in fields},
    )


def with_settings(spec: QueueSpec, given: QueueSettings) -> QueueSpec:
    return replace(
        spec,
        in_settings=True,
        weight=spec.weight if given.weight is None else given.weight,
        priority=spec.priority if given.priority is None else given.priority,
        guaranteed=larger(spec.guaranteed, given.guaranteed),
        maximum=tighter(spec.maximum, given.maximum),
        max_apps=min(filter(None, (spec.max_apps, given.max_apps)), default=0),
        min_run_time_s=given.min_run_time_s,
        budget=given.budget,
    )
