"""Which members of an app are to share one value of a node label, and where they are."""

from collections.abc import Iterable
from typing import NamedTuple

from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.groups import Group
from pgsched.model.nodes import Scores
from pgsched.model.pods import Pod
from pgsched.model.tasks import NodeUsage, QueueUsage, Status, Task
from pgsched.model.workload import Topology


class TopologyRequest(NamedTuple):
    """A pod set that is to share one domain."""

    role: str | None
    """None for the root of the gang."""
    topology: Topology


def topology_requests(task: Task) -> tuple[TopologyRequest, ...]:
    """A group may ask for one zone, and each of its roles for one rack."""
    gang, member = task.app.gang, task.member
    whole = (TopologyRequest(None, gang.topology),) if gang.topology else ()
    if member.topology and member.topology != gang.topology:
        return *whole, TopologyRequest(member.role, member.topology)
    return whole


def by_topology_request(tasks: Iterable[Task]) -> dict[TopologyRequest, list[Task]]:
    found: dict[TopologyRequest, list[Task]] = {}
    for task in tasks:
        for request in topology_requests(task):
            found.setdefault(request, []).append(task)
    return found


class Settled(Index):
    """It follows an app from when it is asked about until no member of a pod set stands. Leaving pods do not count."""

    kinds = (Group, Pod)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.apps: dict[str, dict[TopologyRequest, Tally]] = {}
        self._counted: dict[str, dict[Task, tuple[tuple[TopologyRequest, ...], int]]] = {}

    def members(self, app: App, request: TopologyRequest) -> Scores | None:
        """How many stand in each of `nodes.domains(key)`. None if none stands in any."""
        if not app.count(Status.HELD, Status.PLACED):
            return None
        if app.key not in self.apps:
            self.apps[app.key], self._counted[app.key] = {}, {}
            for task in app.tasks.values():
                self._add(task)
        tally = self.apps[app.key].get(request)
        if not self._counted[app.key]:
            self._forget(app.key)
        counts = tally.by_domain(self.model.nodes, request.topology.key) if tally else None
        return counts if counts is not None and counts.any() else None

    def record_changed(self, old: Group | Pod | None, new: Group | Pod | None) -> None:
        if isinstance(group := old or new, Group):
            self._forget(group.key)
        elif isinstance(old, Pod) and isinstance(new, Pod) and new.app in self.apps and old.member != new.member:
            self._forget(new.app)

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if task.queue_usage:
            self.charge_changed(task, task.queue_usage, sign)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        key = usage.app.key
        if (counted := self._counted.get(key)) is None:
            return
        topology, row = counted.pop(task, ((), 0))
        for request in topology:
            self.apps[key][request].add(row, -1)
        if sign > 0:
            self._add(task)
        if not counted:
            self._forget(key)

    def _add(self, task: Task) -> None:
        if task.node_usage and task.status in (Status.HELD, Status.PLACED) and (topology := topology_requests(task)):
            self._counted[task.app.key][task] = topology, task.node_usage.row
            for request in topology:
                self.apps[task.app.key].setdefault(request, Tally()).add(task.node_usage.row, 1)

    def _forget(self, key: str) -> None:
        self.apps.pop(key, None)
        self._counted.pop(key, None)
