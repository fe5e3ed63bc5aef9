"""Nodes, with what stands on them."""

import re
from datetime import datetime
from typing import NamedTuple

from pgsched.explain.lookup import Unknown, nearest
from pgsched.explain.queues import worth_a_column
from pgsched.explain.words import moment
from pgsched.model.resources import Resources, dominant_share, total_of
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, drains
from pgsched.store.reads.cluster import Node
from pgsched.store.reads.viewing import viewer_of

STATES = ("ready", "not ready", "cordoned", "not selected", "reserved", "tainted", "draining", "in maintenance")
_AS_KUBECTL_SAYS = {"schedulingdisabled": "cordoned", "unschedulable": "cordoned"}


class Deleted(Unknown):
    def __init__(self, name: str, at: datetime) -> None:
        super().__init__(f"there is no node {name}: it was deleted at {moment(at)}")
        self.at = at


class NodeUse(NamedTuple):
    node: Node
    used: Resources
    promised: Resources
    """To pods that may not bind yet. During a preemption, that is room which the victims still use."""
    reserved_for: str
    """The key of the app that it is being drained for, or `OTHER_TENANTS`."""
    drain_in_s: float | None = None
    """How long until its first drain begins. Not positive once one has."""

    @property
    def is_draining(self) -> bool:
        return self.drain_in_s is not None and self.drain_in_s > 0

    @property
    def in_maintenance(self) -> bool:
        return self.drain_in_s is not None and self.drain_in_s <= 0

    @property
    def status(self) -> str:
        node = self.node
        notes = ",SchedulingDisabled" * node.cordoned + ",NotSelected" * (not node.selected)
        notes += ",Draining" * self.is_draining + ",Maintenance" * self.in_maintenance
        return ("Ready" if node.ready else "NotReady") + notes + ",Reserved" * bool(self.reserved_for)

    @property
    def states(self) -> list[str]:
        node = self.node
        holds = node.ready, not node.ready, node.cordoned, not node.selected, self.reserved_for, node.taints
        return [
            state for state, is_so in zip(STATES, (*holds, self.is_draining, self.in_maintenance), strict=True) if is_so
        ]

    def free(self, resource: str) -> int:
        return self.node.allocatable.get(resource, 0) - self.used.get(resource, 0)

    @property
    def is_usable(self) -> bool:
        return self.node.ready and self.node.selected and not (self.node.cordoned or self.in_maintenance)

    def share(self, resource: str = "") -> float | None:
        """Of a resource or, without one, of the most used. None if the node does not offer it."""
        if not resource:
            return dominant_share(self.used, self.node.allocatable)
        offered = self.node.allocatable.get(resource)
        return self.used.get(resource, 0) / offered if offered else None


def uses(connection: Connection, name: str = "", labels: bool = False, limit: int | None = None) -> list[NodeUse]:
    """The first so many or, given a name, that one. Raises Unknown."""
    planned, now = drains.current(connection)
    nodes = cluster.nodes(connection, name=name, labels=labels or any(each.selector for each in planned), limit=limit)
    if name and not nodes:
        if at := cluster.node_deleted_at(connection, name):
            raise Deleted(name, at)
        raise Unknown(f"there is no node {name}", nearest(name, (node.node for node in cluster.nodes(connection))))
    used, promised = cluster.requested_by_node(connection, [node.node for node in nodes])
    reserved = cluster.reservations(connection)
    if not viewer_of(connection).sees_all:
        used = {node.node: cluster.only(node.allocatable, used.get(node.node, {})) for node in nodes}
    return [
        NodeUse(
            node,
            used.get(node.node, {}),
            promised.get(node.node, {}),
            reserved.get(node.node, ""),
            next((each.at - now for each in planned if each.covers(node.node, node.labels)), None),
        )
        for node in nodes
    ]


def main_resources(connection: Connection, every: list[NodeUse]) -> list[str]:
    """Those worth a column, of what these nodes offer."""
    offered = total_of(use.node.allocatable for use in every)
    asked = {name for use in every for name in use.used}
    asked.update(name for batch in cluster.pending_by_queue(connection) for name in batch.requests)
    return worth_a_column(offered, asked & offered.keys())


def matching(every: list[NodeUse], text: str) -> list[NodeUse]:
    """By a state however it is spelt, by a resource that they offer, or by a part of their name."""
    spellings = {state.replace(" ", ""): state for state in STATES} | _AS_KUBECTL_SAYS
    if state := spellings.get(re.sub("[ _-]", "", text.lower())):
        return [use for use in every if state in use.states or use.node.node == text]
    return [use for use in every if text.lower() in use.node.node or use.node.allocatable.get(text)]


def ordered(every: list[NodeUse], resource: str, by_free: bool) -> list[NodeUse]:
    """The fullest first, or those with the most free. Nodes that lack the resource are last."""
    return sorted(
        every,
        key=lambda use: (use.share(resource) is None, -(use.free(resource) if by_free else use.share(resource) or 0)),
    )
