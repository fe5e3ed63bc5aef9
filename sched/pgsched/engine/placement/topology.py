"""Which members of an app are to share a domain of the network, at which levels, and where they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pgsched.engine.placement.filters.tally import Tally
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.network import Network
from pgsched.model.nodes import Scores
from pgsched.model.pods import Pod
from pgsched.model.tasks import NodeUsage, QueueUsage, Status, Task
from pgsched.model.workload import PodSet, Topology

ANYWHERE = ""
"""In place of a level: the one above all others, which has one domain."""


class TopologyRequest(NamedTuple):
    """A pod set that is to share one domain."""

    role: str | None
    """None for the root of the gang."""
    topology: Topology


class Span(NamedTuple):
    """The levels at which a pod set may have its domain."""

    hierarchy: tuple[str, ...]
    """Widest first."""
    key: str
    """The level that it asks for."""
    bound: str
    """The widest that will do."""

    @property
    def down_to_key(self) -> tuple[str, ...]:
        return self.hierarchy[: self.hierarchy.index(self.key) + 1]

    @property
    def outwards(self) -> tuple[str, ...]:
        """From its key to its bound."""
        levels = *reversed(self.down_to_key), ANYWHERE
        return levels[: levels.index(self.bound) + 1]

    def fixed_at(self, level: str) -> Span:
        return Span(self.hierarchy, level, level)


Spans = Mapping[TopologyRequest, Span]


def requests_of_role(app: App, role: str) -> tuple[TopologyRequest, ...]:
    """The outermost first: a gang may ask for one block, and each of its subgroups for one rack."""
    found = [TopologyRequest(None, app.gang.topology)] if app.gang.topology else []
    for name in reversed(app.sets_of(role)):
        if topology := app.sets.by_name[name].topology:
            found.append(TopologyRequest(name, topology))
    return tuple(found)


def topology_requests(task: Task) -> tuple[TopologyRequest, ...]:
    """Those of its pod sets, and then its own."""
    member = task.member
    found = requests_of_role(task.app, member.role)
    if member.topology and all(member.topology != each.topology for each in found):
        return *found, TopologyRequest(member.role, member.topology)
    return found


def spans_of(model: Model, requests: Iterable[TopologyRequest]) -> dict[TopologyRequest, Span]:
    """Without those that ask nothing of this network."""
    known: dict[Topology, Span | None] = model.nodes.cached(Span, dict)
    found = {}
    for request in requests:
        if (topology := request.topology) not in known:
            known[topology] = _span(model.index(Network), topology)
        if span := known[topology]:
            found[request] = span
    return found


def _span(network: Network, asked: Topology) -> Span | None:
    if (topology := network.resolve(asked)) is None:
        return None
    return Span(network.levels(topology.key), topology.key, topology.key if topology.required else topology.within)


def widenings(spans: Spans) -> Iterator[Spans]:
    """Each pod set fixed at the level that it asks for, then one further out, until only what is required is left."""
    for step in range(max((len(span.outwards) for span in spans.values()), default=1)):
        levels = {request: span.outwards[: step + 1][-1] for request, span in spans.items()}
        yield {request: spans[request].fixed_at(level) for request, level in levels.items() if level != ANYWHERE}


class _Standing(NamedTuple):
    gang: PodSet
    """The tree by which they were counted."""
    tallies: dict[TopologyRequest | None, Tally]
    held: dict[TopologyRequest, Tally]
    """The part of those that has yet to bind."""
    counted: dict[Task, tuple[list[Tally], int]]


class Settled(Index):
    """It follows an app from when it is asked about until no member of a pod set stands. Leaving pods do not count."""

    kinds = (Pod,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.apps: dict[str, _Standing] = {}

    def members(self, app: App, request: TopologyRequest | None, level: str = ANYWHERE) -> Scores | None:
        """How many of a pod set, or of all the app's, stand on each node. None if none has a domain at this level."""
        if not app.count(Status.HELD, Status.PLACED):
            return None
        standing = self.apps.get(app.key)
        if standing is None or standing.gang is not app.gang:
            standing = self.apps[app.key] = _Standing(app.gang, {}, {}, {})
            for task in app.tasks.values():
                _add(standing, task)
            if not standing.counted:
                del self.apps[app.key]
        if not ((tally := standing.tallies.get(request)) and tally.counts):
            return None
        if level != ANYWHERE and not any(map(self.model.nodes.domains(level)[0].item, tally.counts)):
            return None
        return tally.by_row(self.model.nodes)

    def deciding(self, app: App, request: TopologyRequest, level: str) -> Scores | None:
        """The `members` that fix a set's domain. Held ones can still be placed anew, so bound ones go first."""
        members = self.members(app, request, level)
        if members is None or not ((held := self.apps[app.key].held.get(request)) and held.counts):
            return members
        bound = members - held.by_row(self.model.nodes)
        return bound if self.model.nodes.domains(level)[0][bound > 0].any() else members

    def record_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and new.app in self.apps and old.member != new.member:
            del self.apps[new.app]

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if task.queue_usage:
            self.charge_changed(task, task.queue_usage, sign)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if (standing := self.apps.get(usage.app.key)) is None:
            return
        tallies, row = standing.counted.pop(task, ((), 0))
        for tally in tallies:
            tally.add(row, -1)
        if sign > 0:
            _add(standing, task)
        if not standing.counted:
            del self.apps[usage.app.key]


def _add(standing: _Standing, task: Task) -> None:
    if task.node_usage and task.status in (Status.HELD, Status.PLACED) and (requests := topology_requests(task)):
        tallies = [standing.tallies.setdefault(request, Tally()) for request in (None, *requests)]
        if task.status is Status.HELD:
            tallies += [standing.held.setdefault(request, Tally()) for request in requests]
        standing.counted[task] = tallies, task.node_usage.row
        for tally in tallies:
            tally.add(task.node_usage.row, 1)
