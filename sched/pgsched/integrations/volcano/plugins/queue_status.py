"""Writes the state, use and counts of groups of each Queue object when they change. Creates `root` and `default`."""

from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.integrations.installation import VOLCANO
from pgsched.integrations.volcano.plugins.groups import RESEND_S, PodGroupOwnership
from pgsched.integrations.volcano.status import (
    CreateQueue,
    QueueStatus,
    ReleaseQueueState,
    ReportQueue,
    group_status,
    queue_status,
)
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import QueueRow
from pgsched.model.declared_queues import declared
from pgsched.model.effects import Notice
from pgsched.model.groups import DEFAULT_QUEUE, Group, QueueObject
from pgsched.model.objects import Namespace
from pgsched.model.queue_specs import ROOT
from pgsched.model.queues import Queue
from pgsched.model.records import Ref
from pgsched.model.tasks import HAS_ROOM, QueueUsage, Task
from pgsched.model.waits import Code, Wait

_PAUSE_S = 1
"""A busy queue's use changes in every cycle. It is written no more often than this."""


class Activity(Index):
    """Groups are counted as Volcano's controller counts them, by what their objects say, so the two agree."""

    kinds = (Group, QueueObject, QueueRow)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.phases: dict[str, Counter[str]] = {}
        self.queues: dict[str, Queue] = {}
        """By the name of their object."""
        self.changed_names: set[str] = set()
        self.changed_queues: set[Queue] = set()
        self._counted: dict[str, tuple[str, str]] = {}

    def record_changed(self, old: Any, new: Any) -> None:
        if isinstance(old or new, QueueObject):
            self.changed_names.add((old or new).key)
        elif isinstance(old or new, QueueRow):
            self._queue_changed(old, new)
        else:
            self._group_changed(old, new)

    def _queue_changed(self, old: QueueRow | None, new: QueueRow | None) -> None:
        if old and (known := self.queues.get(old.spec.object_name)) and known.path == old.key:
            del self.queues[old.spec.object_name]
        if new and new.spec.object_name and not new.spec.draining:
            self.queues[new.spec.object_name] = self.model.queues[new.key]
            self.changed_names.add(new.spec.object_name)

    def _group_changed(self, old: Group | None, new: Group | None) -> None:
        if old and old.dialect == VOLCANO:
            self._count(*self._counted.pop(old.key), -1)
        if new and new.dialect == VOLCANO:
            namespace = self.model.all(Namespace).get(new.namespace)
            name = new.queue or (namespace and namespace.default_queue) or DEFAULT_QUEUE
            self._counted[new.key] = name, group_status(new).phase
            self._count(*self._counted[new.key], 1)

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if usage.queue and usage.status in HAS_ROOM:
            self.changed_queues.add(usage.queue)

    def _count(self, name: str, phase: str, sign: int) -> None:
        self.changed_names.add(name)
        phases = self.phases.setdefault(name, Counter())
        phases[phase] += sign
        if not phases.total():
            del self.phases[name]


class OwnedStates(Index):
    """The Queues whose state Volcano's controller cannot change, because pgsched owns that field."""

    kinds = (QueueObject,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.release_at: dict[str, float] = {}

    def record_changed(self, old: Any, new: Any) -> None:
        before, after = (each and queue_status(each).state_owner for each in (old, new))
        if after is None:
            self.release_at.pop((old or new).key, None)
        elif before != after:
            self.release_at[new.key] = -inf


class QueueStatuses(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._sent: dict[str, tuple[ReportQueue, float]] = {}
        self._unsettled: set[str] = set(self.model.all(QueueObject))
        self._flaws: dict[str, str] = {}
        self._checked: object = None
        self._created: dict[str, tuple[bool, float]] = {}
        """The last attempt to create each Queue: whether Volcano's kinds were known to be served, and when."""

    def close(self) -> None:
        model, objects = self.model, self.model.all(QueueObject)
        self._release_states()
        if model.index(PodGroupOwnership).rivals:
            self._hold_back()
            return
        for name in (ROOT, DEFAULT_QUEUE):
            if name in objects:
                self._created.pop(name, None)
            else:
                self._create(name, served=bool(objects or (model.all(Group) and model.index(Activity).phases)))
        self._warn_of_flaws()
        if objects or self._unsettled:
            activity = model.index(Activity)
            names = self._unsettled | activity.changed_names
            names.update(each.spec.object_name for queue in activity.changed_queues for each in queue.lineage)
            activity.changed_names.clear()
            activity.changed_queues.clear()
            self._unsettled = {name for name in sorted(names) if not self._settle(name, activity)}

    def _release_states(self) -> None:
        session, release_at = self.session, self.model.index(OwnedStates).release_at
        for name, due in release_at.items():
            found = self.model.all(QueueObject)[name]
            if due <= session.now and (owner := queue_status(found).state_owner) is not None:
                session.emit(ReleaseQueueState(Ref("Queue", "", name, found.uid), owner))
                release_at[name] = session.now + RESEND_S
            session.wake_at(release_at[name])

    def _hold_back(self) -> None:
        for report, _ in self._sent.values():
            self.session.withdraw(report.key)
        self._sent.clear()

    def _warn_of_flaws(self) -> None:
        """Its pods say so too, but a queue that is in a loop or malformed may have none yet."""
        places = declared(self.model).objects
        if places is self._checked:
            return
        objects, before = self.model.all(QueueObject), self._flaws
        self._checked, self._flaws = places, {}
        in_tree = {spec.object_name for spec in declared(self.model).specs.values()}
        for name, found in objects.items():
            wait = places[name]
            # A parent takes no jobs either, and that is no flaw.
            if isinstance(wait, Wait) and wait.code is Code.QUEUE_REFUSED and (found.invalid or name not in in_tree):
                self._flaws[found.uid] = wait.detail
                if before.get(found.uid) != wait.detail:
                    target = Ref("Queue", "", name, found.uid)
                    self.session.emit(Notice(target, "QueueInvalid", f"It takes no jobs: {wait.detail}", warning=True))

    def _create(self, name: str, served: bool) -> None:
        """Without the CRD it fails quietly, so it is tried once, and again when some object shows that there is one."""
        now, last = self.session.now, self._created.get(name)
        if last is None or (served and (not last[0] or last[1] + RESEND_S <= now)):
            self.session.emit(CreateQueue(Ref("Queue", "", name)))
            self._created[name] = served, now

    def _settle(self, name: str, activity: Activity) -> bool:
        """Returns whether the object says what it should, or is gone."""
        session, found = self.session, self.model.all(QueueObject).get(name)
        last, sent_at = self._sent.get(name, (None, -inf))
        if found is None or (report := self._report(found, activity)).status == queue_status(found):
            if last and sent_at + _PAUSE_S > session.now and found:
                return False  # Only so that the pause is remembered.
            self._sent.pop(name, None)
            return True
        due = sent_at + (RESEND_S if report == last else _PAUSE_S)
        if due <= session.now:
            session.emit(report)
            self._sent[name], due = (report, session.now), session.now + RESEND_S
        session.wake_at(due)
        return False

    def _report(self, found: QueueObject, activity: Activity) -> ReportQueue:
        name, before = found.key, queue_status(found)
        queue, phases = activity.queues.get(name), activity.phases.get(name, Counter())
        allocated = dict(queue.staying) if queue else {}
        state = "Closed" if before.state == "Closing" and not phases else before.state or "Open"
        groups = {phase: count for phase, count in phases.items() if phase and count}
        status = QueueStatus(state, allocated, groups, before.state_owner)
        dropped = tuple(sorted(before.allocated.keys() - allocated.keys()))
        version = found.version if state != before.state else ""
        return ReportQueue(Ref("Queue", "", name, found.uid), status, dropped, version)


PLUGIN = QueueStatuses
