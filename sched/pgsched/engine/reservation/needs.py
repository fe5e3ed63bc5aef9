"""What a waiting gang or large pod needs all at once, which smaller pods could keep from it for ever."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from math import inf
from typing import NamedTuple

import numpy as np

from pgsched.engine.framework.gangs import smallest_members
from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.subgroups import choices, startable
from pgsched.engine.placement.peers import pod_terms
from pgsched.engine.placement.topology import TopologyRequest, requests_of_role, spans_of, topology_requests
from pgsched.model.apps import App
from pgsched.model.constraints import UNCONSTRAINED
from pgsched.model.nodes import Amounts, Mask, Nodes
from pgsched.model.pods import USUAL_GRACE_S
from pgsched.model.resources import INT64_MAX, PODS, Resources, add, dominant_share
from pgsched.model.shapes import Shape, merged
from pgsched.model.subgroups import MOST_DERIVED_SETS
from pgsched.model.tasks import Status, Task

_LARGE_PART_OF_NODE = 1 / 8
_MOST_CHOICES = 8
_FEW_PARTS, _MOST_LOOKS = 8, 40_000
"""Each shape costs a look at every node, as does each part that may go anywhere. A gang of more gets no reservation."""


class Part(NamedTuple):
    shape: Shape
    size: int
    tasks: Sequence[Task] = ()
    """Empty while a group's pods do not exist."""
    topology: tuple[TopologyRequest, ...] = ()

    @property
    def task(self) -> Task | None:
        """One of them."""
        return self.tasks[0] if self.tasks else None


class Need(NamedTuple):
    app: App
    parts: list[Part]
    """The largest pods first."""
    requests: Resources
    priority: int
    since: float
    pod_uid: str = ""
    """Empty for a gang."""

    @property
    def topology(self) -> list[TopologyRequest]:
        return list(dict.fromkeys(request for part in self.parts for request in part.topology))

    @property
    def by_shape(self) -> list[Part]:
        """Its parts, as they would be without a topology."""
        found: dict[Shape, Part] = {}
        for shape, size, tasks, _ in self.parts:
            before = found.get(shape, Part(shape, 0))
            found[shape] = Part(shape, before.size + size, [*before.tasks, *tasks])
        return list(found.values())

    @property
    def is_interdependent(self) -> bool:
        """Whether a member's node bears on where the others may go, by more than a count of room can show."""
        constraints = [part.shape.constraints for part in self.parts]
        if len(self.parts) > 1:
            return any(map(pod_terms, constraints))
        return self.parts[0].size > 1 and (
            bool(constraints[0].near) or pod_terms(constraints[0]) != constraints[0].apart
        )


def need_of(session: Session, app: App, pod_uid: str = "") -> Need | None:
    """The least that completes its gang or, if it lacks none, the pod that is named or its first large pod."""
    if not (app.exists and app.queue):
        return None
    if not pod_uid and is_gang(app) and app.lacks_room():
        if app.lacks(Status.PENDING, Status.HELD, *app.counting):
            return _before_pods(session, app)
        usual = next(needs := gang_needs(session, app))
        fitting = (each for each in chain([usual], needs) if could_fit(session, each))
        return next(fitting, usual) if app.sets.subgroups else usual
    if pod_uid:
        return need_for(session, app, [app.pending[pod_uid]], pod_uid) if pod_uid in app.pending else None
    for need in gang_needs(session, app) if _first_subgroups(session, app) else ():
        if could_fit(session, need):
            return need
    if not app.pending:
        return _before_pods(session, app) if app.lacks_room() else None
    order = session.hooks.task_key
    batches = session.pending.placeable(app)
    large = [each.first(order) for each in batches if is_large(session, each.key[0])]
    session.pending.trim(app)
    return need_for(session, app, [first := min(large, key=order)], first.uid) if large else None


def is_gang(app: App) -> bool:
    """Even a minimum of one takes a whole subgroup."""
    return app.minimum > 1 or bool(app.sets.subgroups)


def gang_needs(session: Session, app: App) -> Iterator[Need]:
    """The least that completes it, for each of the first choices of subgroups. There is at least one."""
    unfit = _without_hosts(session, app)
    for subgroups in islice(_first_subgroups(session, app) or choices(session, app), _MOST_CHOICES):
        with app.starting(subgroups):
            members = smallest_members(session, app, last=unfit)
        yield need_for(session, app, members)


def _first_subgroups(session: Session, app: App) -> list[tuple[str, ...]]:
    """The choices of a gang that lacks no minimum, and yet has nothing running until one subgroup has room."""
    if not app.sets.subgroups or app.count(Status.HELD, Status.PLACED) or app.lacks_room():
        return []
    return [(each.name,) for each in startable(session, app)]


def next_pod(session: Session, app: App) -> Need | None:
    """Of an app that lacks no gang, whatever the pod's size."""
    firsts = [each.first(session.hooks.task_key) for each in session.pending.placeable(app)]
    session.pending.trim(app)
    if not firsts or (is_gang(app) and app.lacks_room()):
        return None
    return need_for(session, app, [first := min(firsts, key=session.hooks.task_key)], first.uid)


def is_large(session: Session, shape: Shape) -> bool:
    """It could fit, and asks for over an eighth of a node, twice what the average pod does, or particular devices."""
    nodes = session.model.nodes
    if nodes.cached(("contested", shape), lambda: _is_contested(session, shape)):
        return True
    typical = nodes.cached(("typical node", shape), lambda: _typical_node(session, shape))
    pods = nodes.total_used.get(PODS, 0)
    return bool(typical) and any(
        amount > _LARGE_PART_OF_NODE * typical[name] or amount * pods >= 2 * nodes.total_used.get(name, INT64_MAX)
        for name, amount in shape.requests.items()
        if amount > 1
    )


def capacity(nodes: Nodes, requests: Resources) -> Amounts:
    """How many such pods each node would hold if it were empty."""

    def count() -> Amounts:
        slots = np.array([1 << 20 if node and node.ready else 0 for node in nodes.facts], np.int64)
        for name, amount in requests.items():
            slots = np.minimum(slots, nodes.allocatable[name] // amount if amount <= INT64_MAX else 0)
        return slots

    return nodes.cached(("capacity", *requests.items()), count)


def hosts(session: Session, part: Part) -> Mask:
    """The nodes that could hold one of a part, whatever stands there."""
    nodes = session.model.nodes
    if part.task:
        allowed = session.fit.allowed(part.shape)
    else:  # What the pods will tolerate is not known yet.
        allowed = nodes.usable & np.array([not (node and node.cordoned) for node in nodes.facts], np.bool_)
    return allowed & (capacity(nodes, part.shape.requests) > 0)


def length_s(session: Session, need: Need, part: Part) -> float:
    """The longest that a part's pods can stay on their nodes."""
    if part.tasks:
        return max(map(session.component(Maintenance).length_s, part.tasks))
    return ((need.app.group and need.app.group.run_time_s) or inf) + USUAL_GRACE_S


def could_fit(session: Session, need: Need) -> bool:
    """A cheap test, which passes some gangs that cannot fit."""
    nodes, shapes = session.model.nodes, need.by_shape
    roaming = sum(not is_confined(session, part) for part in need.parts)
    if max(len(shapes), roaming) > max(_MOST_LOOKS // max(nodes.size, 1), _FEW_PARTS):
        return False
    return all(amount <= nodes.total.get(name, 0) for name, amount in need.requests.items()) and all(
        capacity(nodes, part.shape.requests)[hosts(session, part)].sum() >= part.size for part in shapes
    )


def is_confined(session: Session, part: Part) -> bool:
    """Whether its pods must be in one domain."""
    return any(span.bound for span in spans_of(session.model, part.topology).values())


def _without_hosts(session: Session, app: App) -> set[Task]:
    """The members that no node could hold, if a gang has others to choose from."""
    batches = session.pending.batches(app).values() if len(app.pending) > app.minimum else ()
    unfit = (
        each for each in batches if not hosts(session, Part(each.key[0], 1, [each.first(session.hooks.task_key)])).any()
    )
    return {task for batch in unfit for task in batch.tasks.values()}


def _is_contested(session: Session, shape: Shape) -> bool:
    if session.hooks.occupied(shape) is None:
        return False
    rows = np.flatnonzero(session.fit.allowed(shape) & (capacity(session.model.nodes, shape.requests) > 0))
    return any(each.slots for row in rows.tolist() for each in session.hooks.footprints(shape, row))


def _typical_node(session: Session, shape: Shape) -> dict[str, float]:
    nodes = session.model.nodes
    mask = session.fit.allowed(shape) & (capacity(nodes, shape.requests) > 0)
    return {name: float(np.median(nodes.allocatable[name][mask])) for name in shape.requests} if mask.any() else {}


def need_for(session: Session, app: App, tasks: list[Task], pod_uid: str = "") -> Need:
    sorts: dict[tuple[Shape, tuple[TopologyRequest, ...]], list[Task]] = {}
    largest = merged({task.shape for task in tasks}, max)
    for task in tasks:
        sorts.setdefault((largest[task.shape], topology_requests(task)), []).append(task)
    parts = [Part(shape, len(alike), alike, topology) for (shape, topology), alike in sorts.items()]
    parts.sort(key=lambda part: -dominant_share(part.shape.requests, session.model.nodes.total))
    requests: Resources = {}
    for part in parts:
        add(requests, part.shape.requests, part.size)
    # A group that waited to be admitted has waited since before its pods were made.
    fresh_group = app.group and app.row.started_at is None and app.group.min_resources
    since = app.row.created_at if fresh_group else max(task.pod.created_at for task in tasks)
    return Need(app, parts, requests, min(task.priority for task in tasks), since, pod_uid)


def even_part(resources: Resources, size: int) -> Resources:
    """The requests of one of so many equal pods that together ask for this much."""
    return {name: -(-amount // size) for name, amount in resources.items() if amount} | {PODS: 1}


def _before_pods(session: Session, app: App) -> Need | None:
    """Operators make no pods until a group is admitted, so its minimum resources are split evenly in their place."""
    group = app.group
    if not (group and group.min_resources) or app.row.started_at is not None:
        return None
    members = max(app.minimum, 1)
    # One member is often a launcher that asks for next to nothing, or a driver that declares its executors' room too.
    for size in filter(None, (members, members - 1, *(members << doublings for doublings in range(1, 9)))):
        each = even_part(group.min_resources, size)
        requests = {name: amount * size for name, amount in each.items()}
        shape = Shape(each, UNCONSTRAINED)
        need = Need(app, _declared_parts(app, shape, size), requests, app.row.priority, app.row.created_at)
        if could_fit(session, need):
            return need if size > 1 or is_large(session, shape) else None
    return None


def _declared_parts(app: App, shape: Shape, size: int) -> list[Part]:
    """So many pods, cut into the subgroups that its group says it will need."""
    whole, parts = requests_of_role(app, ""), []
    for policy in app.group.subgroup_policies if app.group else ():
        for number in range(min(policy.min_subgroups, size // max(policy.size, 1), MOST_DERIVED_SETS)):
            if policy.topology:
                own = TopologyRequest(f"{policy.name}/{number}", policy.topology)
                parts.append(Part(shape, policy.size, topology=(*whole, own)))
                size -= policy.size
    return [each for each in (*parts, Part(shape, size, topology=whole)) if each.size > 0]
