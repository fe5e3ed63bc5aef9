"""The in-memory model. Rows are the only way in, whether they come from the database or from the engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

from msgspec.structs import force_setattr

from pgsched.model.apps import App
from pgsched.model.config import ACTIVE, DEFAULT_CONFIG, DEFAULT_RULES, Config, Rules
from pgsched.model.decisions import Allocation, AppRow, QueueRow, TaskRow
from pgsched.model.groups import Group
from pgsched.model.nodes import Node, Nodes
from pgsched.model.pods import ENDED_PHASES, Pod
from pgsched.model.queue_specs import ROOT, QueueSpec
from pgsched.model.queues import Queue
from pgsched.model.records import Changes, Record, RecordId
from pgsched.model.shapes import Shapes
from pgsched.model.tasks import HAS_ROOM, IDLE, STANDING, Charge, Stand, Status, Task

R = TypeVar("R", bound=Record)
Kept = TypeVar("Kept", bound="Index")

Topic = Hashable
"""Something that waiting apps can be woken by. A changed row signals its class and its `(class, key)`."""

ROOM = "room"
"""`(ROOM, row)` is signalled when a pod stops taking room on a node."""
QUOTA = "quota"
"""`(QUOTA, path)` is signalled when a queue's subtree uses less."""
PRIORITY = "priority"
"""`(PRIORITY, path, priority)` is signalled when a task gets room in a queue where none of its priority has any."""


class Index:
    """Derived state that the model keeps up to date for whoever asks for it. It is first told all that there is."""

    kinds: ClassVar[tuple[type[Record], ...]] = ()
    """The kinds that `record_changed` is called for."""
    statuses: ClassVar[Collection[Status]] = tuple(Status)
    """Those of the charges that `charge_changed` is called for."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def record_changed(self, old: Any, new: Any) -> None:
        """A row was added (`old` is None), changed, or deleted (`new` is None)."""

    def stand_changed(self, task: Task, stand: Stand, sign: int) -> None:
        """A task began (1) or ceased (-1) to stand on a node. Read `stand`: the task may have moved on."""

    def charge_changed(self, task: Task, charge: Charge, sign: int) -> None:
        """A task began (1) or ceased (-1) to count so for its app. Read `charge`: the task may have moved on."""


class Model:
    def __init__(self) -> None:
        self.nodes = Nodes()
        self.tasks: dict[str, Task] = {}
        self.apps: dict[str, App] = {}
        self.root = Queue(ROOT, None)
        self.queues: dict[str, Queue] = {ROOT: self.root}
        self.config = DEFAULT_CONFIG
        self.held: dict[str, Task] = {}
        """Tasks whose allocation waits to bind."""
        self.unseen: dict[RecordId, Record | None] = {}
        """Rows read since the last cycle, each with what it was before."""
        self.signals: dict[Topic, None] = {}
        """Topics raised since the last look, in order, so that an undo can take back the latest."""
        self._records: defaultdict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._shapes = Shapes()
        self._indexes: dict[type[Index], Any] = {}
        self._by_kind: defaultdict[type[Record], list[Index]] = defaultdict(list)
        self._by_stand: list[Index] = []
        self._by_status: list[list[Index]] = [[] for _ in Status]

    def all(self, kind: type[R]) -> dict[str, R]:
        """The rows of one kind by key, live. Do not modify it."""
        return self._records[kind]

    def records(self) -> Iterator[Record]:
        for rows in self._records.values():
            yield from rows.values()

    def rules(self, dialect: str) -> Rules:
        return self.config.rules.get(dialect, DEFAULT_RULES)

    def signal(self, topic: Topic) -> None:
        self.signals[topic] = None

    def unsignal(self, keep: int) -> None:
        """Take back all signals but the first `keep`."""
        while len(self.signals) > keep:
            self.signals.popitem()

    def index(self, kind: type[Kept]) -> Kept:
        """The model's one index of this class, built on first use."""
        index: Kept | None = self._indexes.get(kind)
        if index is None:
            index = self._indexes[kind] = kind(self)
            for record_kind in kind.kinds:
                self._by_kind[record_kind].append(index)
                for record in self._records[record_kind].values():
                    index.record_changed(None, record)
            if kind.stand_changed is not Index.stand_changed:
                self._by_stand.append(index)
                for task in self.tasks.values():
                    if task.stand:
                        index.stand_changed(task, task.stand, 1)
            if kind.charge_changed is not Index.charge_changed:
                for status in kind.statuses:
                    self._by_status[status].append(index)
                for task in self.tasks.values():
                    if task.charge and task.charge.status in kind.statuses:
                        index.charge_changed(task, task.charge, 1)
        return index

    def apply(self, changes: Changes) -> None:
        """Take in rows from the database, in any order. The next cycle will look at them."""
        unseen = self.unseen
        for record in changes.puts:
            kind = type(record)
            unseen.setdefault((kind, record.key), self.write(kind, record.key, record))
        for record_id in changes.drops:
            # A row that came and went unseen leaves nothing behind, so a standby's memory stays bounded.
            if unseen.setdefault(record_id, self.write(*record_id, None)) is None:
                del unseen[record_id]

    def write(self, kind: type[R], key: str, new: R | None) -> R | None:
        """Put or delete one row, and return the one that it replaces."""
        rows = self._records[kind]
        old: R | None = rows.get(key)
        if new is not None:
            rows[key] = new
        elif old is not None:
            del rows[key]
        else:
            return None
        if follow := _FOLLOWERS.get(kind):
            follow(self, key, old, new)
        for index in self._by_kind.get(kind, ()):
            index.record_changed(old, new)
        return old

    def lift(self, task: Task, lifted: bool) -> None:
        """Pretend that a task has gone, or stop pretending."""
        task.lifted = lifted
        self._refresh(task)

    def _task(self, uid: str) -> Task:
        return self.tasks.get(uid) or self.tasks.setdefault(uid, Task(uid))

    def _app(self, key: str) -> App:
        return self.apps.get(key) or self.apps.setdefault(key, App(key))

    def _queue(self, path: str) -> Queue:
        queue = self.queues.get(path)
        if queue is None:
            parent = self._queue(path.rpartition(".")[0] or ROOT)
            queue = self.queues[path] = parent.children[path] = Queue(path, parent)
        return queue

    def _follow_pod(self, uid: str, old: Pod | None, pod: Pod | None) -> None:
        task = self._task(uid)
        if pod:
            if not (old and old.requests == pod.requests and old.constraints == pod.constraints):
                task.shape = self._shapes.of(pod)
            # Equal values, shared: most of a pod's memory is in these two.
            force_setattr(pod, "requests", task.shape.requests)
            force_setattr(pod, "constraints", task.shape.constraints)
            task.pod = pod
        task.exists = pod is not None
        self._refresh(task)

    def _follow_task_row(self, uid: str, old: TaskRow | None, row: TaskRow | None) -> None:
        task = self._task(uid)
        task.row = row
        if not task.charge:
            self._refresh(task)
        elif not (old and row) or task.charge.status is not task.due_status():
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

    def _follow_app_row(self, key: str, old: AppRow | None, row: AppRow | None) -> None:
        app = self._app(key)
        app.exists = row is not None
        if row:
            app.row = row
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
        app.group = group
        self._forget_if_empty(app)

    def _follow_queue_row(self, path: str, _: QueueRow | None, row: QueueRow | None) -> None:
        queue = self._queue(path)
        queue.exists = row is not None
        queue.spec = row.spec if row else QueueSpec(path)
        self._prune(queue)

    def _follow_node(self, name: str, _: Node | None, node: Node | None) -> None:
        self.nodes.set(name, node)

    def _follow_config(self, *_: object) -> None:
        self.config = self.all(Config).get(ACTIVE, DEFAULT_CONFIG)

    def _refresh(self, task: Task) -> None:
        """Make every total agree with the task's rows."""
        if task.stand or task.allocation or (task.exists and task.pod.node):
            self._restand(task)
        self._recharge(task)
        if not (task.exists or task.row or task.allocation):
            del self.tasks[task.uid]

    def _restand(self, task: Task) -> None:
        old, new, nodes, allocation = task.stand, None, self.nodes, task.allocation
        stands = task.exists and not task.lifted and (pod := task.pod).phase not in ENDED_PHASES
        if stands and (node := pod.node or (allocation.node if allocation else "")):
            promise, terminating = allocation.promise if allocation else None, pod.gone_by is not None
            new = Stand(nodes.row(node), task.shape, pod.namespace, pod.labels, pod.claims, promise, terminating)
        if old == new:
            return
        if old:
            task.stand = None
            for index in self._by_stand:
                index.stand_changed(task, old, -1)
            nodes.occupy(old.row, task, old.shape.requests, -1)
            self.signals[ROOM, old.row] = None
        if new:
            task.stand = new
            nodes.occupy(new.row, task, new.shape.requests, 1)
            for index in self._by_stand:
                index.stand_changed(task, new, 1)
        if old:
            nodes.free_if_unused(old.row)

    def _recharge(self, task: Task) -> None:
        old, new = task.charge, None
        if task.exists and (pod := task.pod).app:
            app = old.app if old and old.app.key == pod.app else self._app(pod.app)
            status, role = task.due_status(), pod.member.role if pod.member else ""
            # A new pod counts for no queue yet, so it need not be charged again when its app gets one.
            if app.exists and (task.row or status is not IDLE):
                row = app.row
                priority = row.priority if row.needs_group else pod.priority
                new = Charge(app, app.queue, status, task.shape, role, priority, row.user, row.user_groups)
            else:
                new = Charge(app, None, status, task.shape, role, pod.priority, "", ())
        if old == new:
            return
        task.charge = new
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
            if new.queue and new.status in STANDING and new.priority not in new.queue.priorities:
                self.signals[PRIORITY, new.queue.path, new.priority] = None
            self._account(task, new, 1)

    def _account(self, task: Task, charge: Charge, sign: int) -> None:
        charge.app.account(task, charge, sign)
        if charge.queue:
            charge.queue.account(charge, sign)
        for index in self._by_status[charge.status]:
            index.charge_changed(task, charge, sign)

    def _forget_if_empty(self, app: App) -> None:
        if not (app.exists or app.group or app.tasks):
            self.apps.pop(app.key, None)

    def _prune(self, queue: Queue) -> None:
        while queue.parent and not (queue.exists or queue.apps or queue.children):
            del self.queues[queue.path], queue.parent.children[queue.path]
            queue = queue.parent


_billing = attrgetter("queue", "priority", "needs_group", "user", "user_groups")
"""The parts of an app's row that its tasks' charges depend on."""
_footing = attrgetter("node", "promise", "held_until")
"""The parts of an allocation that its task's stand and charge depend on."""


def _holds_the_same(old: Charge, new: Charge) -> bool:
    return new.status in HAS_ROOM and new.queue is old.queue and new.shape is old.shape


_FOLLOWERS: dict[type[Record], Any] = {
    Pod: Model._follow_pod,
    TaskRow: Model._follow_task_row,
    Allocation: Model._follow_allocation,
    AppRow: Model._follow_app_row,
    Group: Model._follow_group,
    QueueRow: Model._follow_queue_row,
    Node: Model._follow_node,
    Config: Model._follow_config,
}
