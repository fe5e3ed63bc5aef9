"""The tasks, apps, queues and nodes that rows imply, with their totals kept in step as each row changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from operator import attrgetter
from typing import Any

from msgspec.structs import force_setattr, replace

from pgsched.model.apps import App
from pgsched.model.decisions import Allocation, AppRow, AssumedGone, QueueRow, TaskRow
from pgsched.model.extras import ExtraAllocatable, ExtraRequests, ResourceAlias
from pgsched.model.groups import Group
from pgsched.model.nodes import Node, Nodes
from pgsched.model.owners import Owner
from pgsched.model.pods import ENDED_PHASES, Member, Pod
from pgsched.model.queue_specs import ROOT, QueueSpec, parent_of
from pgsched.model.queues import Queue
from pgsched.model.records import Record
from pgsched.model.resources import total_of
from pgsched.model.shapes import Shapes
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import DISCOUNTED, HAS_ROOM, IDLE, STANDING, SUCCEEDED, NodeUsage, QueueUsage, Status, Task

Topic = Hashable
"""Something that waiting apps can be woken by. A changed row signals its class and its `(class, key)`."""

ROOM = "room"
"""`(ROOM, row)` is signalled when a pod stops taking room on a node."""
ANY_ROOM = "any room"
"""Is signalled with it."""
QUOTA = "quota"
"""`(QUOTA, path)` is signalled when a queue's subtree uses less."""
PRIORITY = "priority"
"""`(PRIORITY, path, priority)` is signalled when a task gets room in a queue."""

_LARGE_SHAPE_BYTES, _MOST_DEPARTED_BYTES = 4096, 2**20


class TaskListener:
    """The part of an `Index` that follows tasks."""

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        """A task began (1) or ceased (-1) to stand on a node. Read `usage`: the task may have moved on."""

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        """A task began (1) or ceased (-1) to count so for its app. Read `usage`: the task may have moved on."""

    def drop_caches(self) -> None:
        """Large pods have gone. Forget what may have been kept only for them."""


class Totals:
    """The part of `Model` that follows from its rows. It is a base class so that reaching it costs nothing."""

    def __init__(self) -> None:
        self.nodes = Nodes()
        self.tasks: dict[str, Task] = {}
        self.apps: dict[str, App] = {}
        self.root = Queue(ROOT, None)
        self.queues: dict[str, Queue] = {ROOT: self.root}
        self.held: dict[str, Task] = {}
        """Tasks whose allocation waits to bind."""
        self.signals: dict[Topic, None] = {}
        """Topics raised since the last look. They are only added to, so that an undo can take off the last."""
        self._records: defaultdict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._shapes = Shapes()
        self._departed_bytes = 0
        self._indexes: dict[type[TaskListener], Any] = {}
        self._by_stand: list[TaskListener] = []
        self._by_status: list[list[TaskListener]] = [[] for _ in Status]

    def signal(self, topic: Topic) -> None:
        self.signals[topic] = None

    def _task(self, uid: str) -> Task:
        return self.tasks.get(uid) or self.tasks.setdefault(uid, Task(uid))

    def _app(self, key: str) -> App:
        return self.apps.get(key) or self.apps.setdefault(key, App(key))

    def _queue(self, path: str) -> Queue:
        queue = self.queues.get(path)
        if queue is None:
            parent = self._queue(parent_of(path) or ROOT)
            queue = self.queues[path] = parent.children[path] = Queue(path, parent)
        return queue

    def _follow_pod(self, uid: str, old: Pod | None, pod: Pod | None) -> None:
        task = self._task(uid)
        old, pod = task.pod if old else None, pod and self.with_extras(pod)
        if pod and (derived := self._records[DerivedRole].get(uid)):
            pod = derived.added_to(pod)
        if old and task.shape.size > _LARGE_SHAPE_BYTES and not (pod and old.constraints == pod.constraints):
            self._departed(task.shape.size)
        if pod:
            if not (old and old.requests == pod.requests and old.constraints == pod.constraints):
                task.shape = self._shapes.of(pod)
            # Equal values, shared: most of a pod's memory is in these two.
            force_setattr(pod, "requests", task.shape.requests)
            force_setattr(pod, "constraints", task.shape.constraints)
            task.pod = pod
            if pod.member:
                task.member = pod.member
        task.exists = pod is not None
        task.is_live = pod is not None and pod.member is not None and pod.phase not in ENDED_PHASES
        self._refresh(task)

    def with_extras(self, pod: Pod) -> Pod:
        if pod.member and pod.member.replica:
            pod = replace(pod, member=self._ranked(pod.namespace, pod.member))
        extra: ExtraRequests | None = self._records[ExtraRequests].get(pod.key)
        return extra.added_to(pod) if extra else pod

    def _follow_extra_requests(self, uid: str, *_: object) -> None:
        if pod := self._records[Pod].get(uid):
            self._follow_pod(uid, pod, pod)

    def _ranked(self, namespace: str, member: Member) -> Member:
        """Across all its set's replicas, whose size only its owner knows."""
        owner: Owner | None = self._records[Owner].get(member.owner.key(namespace)) if member.owner else None
        size = _replica_sizes(owner).get(member.role)
        rank = None if size is None or member.rank is None else member.replica * size + member.rank
        return replace(member, rank=rank)

    def _follow_owner(self, key: str, old: Owner | None, new: Owner | None) -> None:
        if _replica_sizes(old) != _replica_sizes(new) and (app := self.apps.get(key)):
            for uid in list(app.tasks):
                self._follow_extra_requests(uid)

    def _departed(self, size: int) -> None:
        """Caches are bounded by their number of entries, which is too little of a bound for large shapes."""
        self._departed_bytes += size
        if self._departed_bytes > _MOST_DEPARTED_BYTES:
            self._departed_bytes = 0
            self.nodes.outdate()
            for index in self._indexes.values():
                index.drop_caches()

    def _follow_task_row(self, uid: str, old: TaskRow | None, row: TaskRow | None) -> None:
        task = self._task(uid)
        task.row = row
        if not task.queue_usage:
            self._refresh(task)
        elif not (old and row) or task.queue_usage.status is not task.due_status():
            self._recharge(task)

    def _follow_allocation(self, uid: str, old: Allocation | None, new: Allocation | None) -> None:
        task = self._task(uid)
        task.allocation = new
        if new and new.held_until is not None:
            self.held[uid] = task
        elif old:
            self.held.pop(uid, None)
        if not (old and new and _footing(old) == _footing(new)):
            self._refresh(task)

    def _follow_assumption(self, uid: str, _: AssumedGone | None, new: AssumedGone | None) -> None:
        task = self._task(uid)
        task.assumed_gone = new is not None
        self._refresh(task)

    def _follow_app_row(self, key: str, old: AppRow | None, row: AppRow | None) -> None:
        app = self._app(key)
        app.exists = row is not None
        if row:
            app.row = row
        if (old and old.gang) or (row and row.gang) or (old and old.owner_gang) is not (row and row.owner_gang):
            app.follow_gang()
        if old and row and _billing(old) == _billing(row):
            return
        old_queue, app.queue = app.queue, self._queue(row.queue) if row and row.queue else None
        if old_queue:
            del old_queue.apps[key]
        if app.queue:
            app.queue.apps[key] = app
        for task in tuple(app.tasks.values()):
            if task.row or task.status is not IDLE:
                self._recharge(task)
        if old_queue:
            self._prune(old_queue)
        if row is None:
            self._forget_if_empty(app)

    def _follow_group(self, key: str, _: Group | None, group: Group | None) -> None:
        app = self._app(key)
        app.group = group and self._without_aliases(group)
        app.follow_gang()
        self._forget_if_empty(app)

    def _follow_derived_gang(self, key: str, _: DerivedGang | None, row: DerivedGang | None) -> None:
        app = self._app(key)
        app.derived = row.gang if row else None
        app.follow_gang()
        self._forget_if_empty(app)

    def _without_aliases(self, group: Group) -> Group:
        """Its minimum resources, under the names by which its pods will count."""
        aliases, asked = self._records[ResourceAlias], group.min_resources
        if not any(name in aliases for name in asked):
            return group
        renamed = ({aliases[name].resource if name in aliases else name: amount} for name, amount in asked.items())
        return replace(group, min_resources=total_of(renamed))

    def groups_naming(self, resource: str) -> list[Group]:
        return [group for group in self._records[Group].values() if resource in group.min_resources]

    def _follow_alias(self, alias: str, *_: object) -> None:
        for group in self.groups_naming(alias):
            self._follow_group(group.key, group, group)

    def _follow_queue_row(self, path: str, _: QueueRow | None, row: QueueRow | None) -> None:
        queue = self._queue(path)
        queue.exists = row is not None
        queue.spec = row.spec if row else QueueSpec(path)
        self._prune(queue)

    def _follow_node(self, name: str, _: Node | None, node: Node | None) -> None:
        extra: ExtraAllocatable | None = self._records[ExtraAllocatable].get(name)
        self.nodes.set(name, extra.added_to(node) if extra and node else node)

    def _follow_extra_allocatable(self, name: str, *_: object) -> None:
        if node := self._records[Node].get(name):
            self._follow_node(name, node, node)
            self.signals[Node] = self.signals[Node, name] = None

    def _refresh(self, task: Task) -> None:
        """Make every total agree with the task's rows."""
        if task.node_usage or task.allocation or (task.exists and task.pod.node):
            self._restand(task)
        self._recharge(task)
        if not (task.exists or task.row or task.allocation):
            del self.tasks[task.uid]

    def _restand(self, task: Task) -> None:
        old, new, nodes, allocation = task.node_usage, None, self.nodes, task.allocation
        on_nodes = task.exists and not task.assumed_gone and (pod := task.pod).phase not in ENDED_PHASES
        if on_nodes and (node := pod.node or (allocation.node if allocation else "")):
            promise, terminating = allocation.promise if allocation else None, pod.gone_by is not None
            new = NodeUsage(nodes.row(node), task.shape, pod.namespace, pod.labels, pod.claims, promise, terminating)
        if old == new:
            return
        if old:
            task.node_usage = None
            for index in self._by_stand:
                index.stand_changed(task, old, -1)
            nodes.occupy(old.row, task, old.shape.requests, -1)
            self.signals[ROOM, old.row] = self.signals[ANY_ROOM] = None
        if new:
            task.node_usage = new
            nodes.occupy(new.row, task, new.shape.requests, 1)
            for index in self._by_stand:
                index.stand_changed(task, new, 1)
        if old:
            nodes.free_if_unused(old.row)

    def _recharge(self, task: Task) -> None:
        old, new = task.queue_usage, None
        if task.exists and (pod := task.pod).app:
            app = old.app if old and old.app.key == pod.app else self._app(pod.app)
            status, role = task.due_status(), pod.member.role if pod.member else ""
            if status is SUCCEEDED and app.discounts(pod):
                status = DISCOUNTED
            # A new pod counts for no queue yet, so it need not be charged again when its app gets one.
            if app.exists and (task.row or status is not IDLE):
                row = app.row
                priority = row.priority if row.needs_group else pod.priority
                new = QueueUsage(app, app.queue, status, task.shape, role, priority, row.user, row.user_groups)
            else:
                new = QueueUsage(app, None, status, task.shape, role, pod.priority, "", ())
        if old == new:
            return
        task.queue_usage = new
        moves = not (old and new and old.app is new.app)
        if old:
            self._account(task, old, -1)
            if old.queue and old.status in HAS_ROOM and not (new and _holds_the_same(old, new)):
                for ancestor in old.queue.lineage:
                    self.signals[QUOTA, ancestor.path] = None
            if moves:
                del old.app.tasks[task.uid]
                self._forget_if_empty(old.app)
        if new:
            if moves:
                task.app = new.app
                new.app.tasks[task.uid] = task
            if new.queue and new.status in STANDING:
                self.signals[PRIORITY, new.queue.path, new.priority] = None
            self._account(task, new, 1)

    def _account(self, task: Task, usage: QueueUsage, sign: int) -> None:
        usage.app.account(task, usage, sign)
        if usage.queue:
            usage.queue.account(usage, sign)
        for index in self._by_status[usage.status]:
            index.charge_changed(task, usage, sign)

    def _forget_if_empty(self, app: App) -> None:
        if not (app.exists or app.group or app.tasks or app.derived):
            self.apps.pop(app.key, None)

    def _prune(self, queue: Queue) -> None:
        while queue.parent and not (queue.exists or queue.apps or queue.children):
            del self.queues[queue.path], queue.parent.children[queue.path]
            queue = queue.parent


_billing = attrgetter("queue", "priority", "needs_group", "user", "user_groups", "run_owners", "earlier_until")
"""The parts of an app's row that its tasks' charges depend on."""
_footing = attrgetter("node", "promise", "held_until")
"""The parts of an allocation that its task's usage depends on."""


def _holds_the_same(old: QueueUsage, new: QueueUsage) -> bool:
    return new.status in HAS_ROOM and new.queue is old.queue and new.shape is old.shape


def _replica_sizes(owner: Owner | None) -> dict[str, int]:
    return owner.gang.replica_sizes if owner and owner.gang else {}
