"""The queue tree, with what each subtree holds and awaits."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pgsched.explain.words import in_order
from pgsched.model.queue_specs import ROOT, QueueSpec, parent_of, tighter
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, add, is_extended
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster


@dataclass
class QueueUse:
    spec: QueueSpec
    ceiling: Resources
    """The most that it could hold: the least of its own and its ancestors' maximums, and the cluster's size."""
    allocated: Resources = field(default_factory=dict)
    pending: Resources = field(default_factory=dict)
    children: list["QueueUse"] = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.spec.path

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def depth(self) -> int:
        return self.path.count(".")

    @property
    def state(self) -> str:
        return "Draining" if self.spec.draining else "Closed" if self.spec.closed else "Open"

    def walk(self) -> Iterator["QueueUse"]:
        """Parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


def tree(connection: Connection) -> QueueUse:
    """The root, whose ceiling is the cluster's size. Pods that no queue has taken are pending in it alone."""
    specs = {spec.path: spec for spec in cluster.queue_specs(connection)}
    uses = {ROOT: QueueUse(specs.get(ROOT, QueueSpec(ROOT)), cluster.capacity(connection))}

    def lineage(path: str) -> list[QueueUse]:
        if path == ROOT or not path.startswith(f"{ROOT}."):
            return [uses[ROOT]]
        above = lineage(parent_of(path))
        if path not in uses:
            spec = specs.get(path, QueueSpec(path))
            uses[path] = QueueUse(spec, tighter(spec.maximum, above[0].ceiling))
            above[0].children.append(uses[path])
        return [uses[path], *above]

    for path in sorted(specs):
        lineage(path)
    for batch in cluster.allocated_by_queue(connection):
        for use in lineage(batch.place):
            add(use.allocated, batch.requests, batch.pods)
    for batch in cluster.pending_by_queue(connection):
        for use in lineage(batch.place):
            add(use.pending, batch.requests, batch.pods)
    return uses[ROOT]


def main_resources(root: QueueUse, most: int = 4) -> list[str]:
    """Those worth a column: cpu, memory, and then devices and whatever is in demand, the asked-for first."""
    asked = root.allocated.keys() | root.pending.keys()
    others = (asked | set(filter(is_extended, root.ceiling))) - {CPU, MEMORY, PODS}
    # Any pod can ask for what no node has, which must not push out what nodes do have.
    ranked = sorted(in_order(others), key=lambda name: (name not in root.ceiling, name not in asked))
    return [CPU, MEMORY, *ranked][:most]
