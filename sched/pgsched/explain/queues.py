"""The queue tree, with what each subtree holds and awaits."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from pgsched.explain.words import in_order
from pgsched.model.queue_specs import ROOT, QueueSpec, lineage, parent_of, tighter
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

    @property
    def is_starved(self) -> bool:
        """Its pods wait while it runs nothing, or has less of what they ask for than it is guaranteed or deserves."""
        due = (*self.spec.guaranteed.items(), *self.spec.deserved.items())
        is_short = any(name in self.pending and self.allocated.get(name, 0) < amount for name, amount in due)
        return self.path != ROOT and bool(self.pending) and (is_short or not self.allocated)

    def walk(self) -> Iterator["QueueUse"]:
        """Parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


def tree(connection: Connection) -> QueueUse:
    """The root, whose ceiling is the cluster's size. Pods that no queue has taken are pending in it alone."""
    specs = {spec.path: spec for spec in cluster.queue_specs(connection)}
    uses = {ROOT: QueueUse(specs.get(ROOT, QueueSpec(ROOT)), cluster.capacity(connection))}

    def up_from(path: str) -> list[QueueUse]:
        if path == ROOT or not path.startswith(f"{ROOT}."):
            return [uses[ROOT]]
        above = up_from(parent_of(path))
        if path not in uses:
            spec = specs.get(path, QueueSpec(path))
            uses[path] = QueueUse(spec, tighter(spec.maximum, above[0].ceiling))
            above[0].children.append(uses[path])
        return [uses[path], *above]

    for path in sorted(specs):
        up_from(path)
    for batch in cluster.allocated_by_queue(connection):
        for use in up_from(batch.place):
            add(use.allocated, batch.requests, batch.pods)
    for batch in cluster.pending_by_queue(connection):
        for use in up_from(batch.place):
            add(use.pending, batch.requests, batch.pods)
    return uses[ROOT]


def notable(root: QueueUse, most: int) -> list[QueueUse]:
    """So many of the busiest and as many of the starved, with their ancestors. Parents first."""
    every = list(root.walk())
    ranked = sorted(every, key=lambda use: (-use.allocated.get(PODS, 0) - use.pending.get(PODS, 0), use.depth))
    starved = [use for use in ranked if use.is_starved]
    shown = {path for use in (*ranked[:most], *starved[:most]) for path in lineage(use.path)}
    return [use for use in every if use.path in shown]


def main_resources(root: QueueUse, most: int = 4, idle: int = 1) -> list[str]:
    return worth_a_column(root.ceiling, root.allocated.keys() | root.pending.keys(), idle)[:most]


def worth_a_column(offered: Resources, asked: Collection[str], idle: int = 1) -> list[str]:
    """cpu, memory, what pods ask for, and the `idle` scarcest devices even if no pod asks for them.

    The scarce go first, because some device plugins offer a thousand on every node of what costs nothing.
    """
    devices = sorted(filter(is_extended, in_order(offered)), key=offered.__getitem__)
    others = {*asked, *devices[:idle]} - {CPU, MEMORY, PODS}
    # Any pod can ask for what no node has, which must not push out what nodes do have.
    ranked = sorted(in_order(others), key=lambda name: (name not in offered, name not in asked, offered.get(name, 0)))
    return [CPU, MEMORY, *ranked]
