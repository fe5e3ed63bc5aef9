"""The events with which YuniKorn follows a pod's life, and a node's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import AppRow, TaskRow
from pgsched.model.effects import Notice
from pgsched.model.history import Release, Transitions
from pgsched.model.nodes import Node
from pgsched.model.records import Ref
from pgsched.model.states import TaskEvent
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM

_STEPS: dict[str, tuple[tuple[str, str, bool], ...]] = {
    TaskEvent.SUBMIT: (("Scheduling", "{pod} is queued and waiting for allocation", False),),
    TaskEvent.BIND: (("PodBindSuccessful", "Pod {pod} is successfully bound to node {node}", False),),
    TaskEvent.COMPLETE: (("TaskCompleted", "Task {pod} is completed", False),),
    TaskEvent.REJECT: (("TaskRejected", "Task {pod} is rejected by the scheduler", True),),
    TaskEvent.FAIL: (
        ("TaskFailed", "Task {pod} is failed", False),
        ("ApplicationFailed", "Application {app.id} scheduling failed, reason: {app.failure}", True),
    ),
}
"""Reason, note, and whether it is a warning."""


class NodeNews(Index):
    kinds = (Node,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.untold: dict[Ref, bool] = {}
        """Whether each node came or went."""

    def record_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new) and (node := old or new):
            self.untold[Ref("Node", "", node.key, node.uid)] = new is not None


class Announce(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.dialects = {name for name, rules in self.model.config.rules.items() if rules.announce}
        self.nodes = self.model.index(NodeNews)
        # Unless pgsched stands in for YuniKorn, a node is no news to anyone.
        self.tells_of_nodes = any(each.name == "nodesort" for tier in self.model.config.tiers for each in tier)

    def close(self) -> None:
        session = self.session
        for node, came in self.nodes.untold.items() if self.tells_of_nodes else ():
            reason, what = ("NodeAccepted", "accepted by") if came else ("NodeDeleted", "deleted from")
            session.emit(Notice(node, reason, f"Node {node.name} is {what} the scheduler", reason))
        self.nodes.untold.clear()
        if not self.dialects:
            return
        # An app that has just retired still has its last row.
        rows = (getattr(app, "row", None) for app in session.changed_apps.values())
        apps = {row.key: row for row in rows if row and row.dialect in self.dialects}
        for entry in session.logged() if apps else ():
            if type(entry) is Transitions and entry.of == "task":
                if app := apps.get(f"{entry.namespace}/{entry.app}"):
                    self._steps(entry, app)
            elif type(entry) is Release and f"{entry.allocation.namespace}/{entry.allocation.app}" in apps:
                self._failed_binding(entry)
        if apps or any(each.app.row.dialect in self.dialects for each in session.attempts.values()):
            self._new_waits()

    def _steps(self, entry: Transitions, app: AppRow) -> None:
        task = self.model.tasks.get(entry.uid)
        # A placeholder's steps are told for its gang as a whole, and a pod that has gone has no readers.
        if task and task.exists and not task.member.synthetic:
            for reason, note, warning in (step for event in entry.events for step in _STEPS.get(event, ())):
                text = note.format(pod=f"{entry.namespace}/{entry.name}", node=task.pod.node, app=app)
                self.session.emit(Notice(task.pod.ref, reason, text, reason, warning))

    def _failed_binding(self, entry: Release) -> None:
        held = entry.allocation
        if entry.reason == "refused":
            reason, note = "PodBindFailure", f"The pod could not be bound to node {held.node}"
        elif entry.reason == "expired" and held.promise and held.promise.volumes:
            reason, note = "PodVolumesBindFailure", f"The pod's volumes were not bound in time on node {held.node}"
        else:
            return
        self.session.emit(Notice(Ref("Pod", held.namespace, held.pod, held.key), reason, note, reason, True))

    def _new_waits(self) -> None:
        for kind, uid in self.session.written():
            task = self.model.tasks.get(uid) if kind is TaskRow else None
            if not (task and task.row and task.row.wait and task.row.wait_since == self.session.now):
                continue
            code = task.row.wait.code
            if task.member.dialect in self.dialects and code in LACK_OF_ROOM | CONFIGURED_MAXIMUMS:
                lacks = "room" if code in LACK_OF_ROOM else "quota"
                note = f"Task {task.row.namespace}/{task.row.name} is waiting for {lacks}"
                if not task.member.synthetic:
                    self.session.emit(Notice(task.pod.ref, "PodUnschedulable", note, "PodUnschedulable"))


PLUGIN = Announce
