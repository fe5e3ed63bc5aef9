"""Reads what it takes to show an app on the network, if there is anything to show."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgsched.model.groups import Group
from pgsched.model.levels import Hierarchy, HyperNode
from pgsched.model.subgroups import DerivedGang
from pgsched.model.workload import Topology
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, gangs, objects

if TYPE_CHECKING:
    from pgsched.explain.network.layout import Layout

_MOST_PODS = 10_000


def layout(connection: Connection, app_key: str) -> Layout | None:
    """For a live app that has several pods on nodes, or that waits whole and asks for a topology."""
    pods = gangs.pods(connection, app_key, _MOST_PODS)
    placed = sum(bool(pod.node) for pod in pods)
    if len(pods) < 2 or placed == 1:
        return None
    asked = [*_of_sets(connection, app_key), *(pod.topology for pod in pods if pod.topology)]
    if not (asked or placed):
        return None
    config = cluster.config(connection)
    described = [*objects.every(connection, Hierarchy), *objects.every(connection, HyperNode)]
    if not (asked or config.topology or described):
        return None
    # NumPy takes longer to load than all else that `why` does.
    from pgsched.explain.network.layout import lay_out
    from pgsched.model.nodes import Node

    nodes = [
        Node(e.node, e.allocatable, labels=e.labels, taints=e.taints, cordoned=e.cordoned, selected=e.selected)
        for e in cluster.nodes(connection, labels=True)
    ]
    used, promised = cluster.requested_by_node(connection, [node.key for node in nodes])
    return lay_out([config, *described, *nodes], (used, promised), pods, list(dict.fromkeys(asked)))


def _of_sets(connection: Connection, app_key: str) -> list[Topology]:
    """The whole gang's comes first."""
    found = objects.get(connection, DerivedGang, app_key) or objects.get(connection, Group, app_key)
    return [each.topology for each in (found.gang, *found.gang.descendants()) if each.topology] if found else []
