"""Nodes, with what stands on them."""

from typing import NamedTuple

from pgsched.explain.lookup import Unknown, nearest
from pgsched.model.resources import Resources, dominant_share
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster
from pgsched.store.reads.cluster import Node


class NodeUse(NamedTuple):
    node: Node
    used: Resources
    reserved_for: str
    """The key of the app that it is being drained for."""

    @property
    def status(self) -> str:
        node = self.node
        notes = ",SchedulingDisabled" * node.cordoned + ",NotSelected" * (not node.selected)
        return ("Ready" if node.ready else "NotReady") + notes + ",Reserved" * bool(self.reserved_for)

    @property
    def is_usable(self) -> bool:
        return self.node.ready and self.node.selected and not self.node.cordoned

    def share(self, resource: str = "") -> float | None:
        """Of a resource or, without one, of the most used. None if the node does not offer it."""
        if not resource:
            return dominant_share(self.used, self.node.allocatable)
        offered = self.node.allocatable.get(resource)
        return self.used.get(resource, 0) / offered if offered else None


def uses(connection: Connection, name: str = "", labels: bool = False, limit: int | None = None) -> list[NodeUse]:
    """The first so many or, given a name, that one. Raises Unknown."""
    nodes = cluster.nodes(connection, name=name, labels=labels, limit=limit)
    if name and not nodes:
        raise Unknown(f"there is no node {name}", nearest(name, (node.node for node in cluster.nodes(connection))))
    used, reserved = cluster.used_by_node(connection, [node.node for node in nodes]), cluster.reservations(connection)
    return [NodeUse(node, used.get(node.node, {}), reserved.get(node.node, "")) for node in nodes]
