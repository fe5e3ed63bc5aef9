"""Writes the phase, counts and conditions of the groups that are pgsched's, when they change."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.integrations.installation import VOLCANO
from pgsched.integrations.volcano.status import (
    SCHEDULED,
    UNSCHEDULABLE,
    GroupPhase,
    GroupStatus,
    ReportGroup,
    group_status,
)
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.effects import effect_key
from pgsched.model.groups import Group
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.tasks import Status
from pgsched.model.waits import Code, Wait

RESEND_S = 60
"""A status that has not shown in its object by then is written again."""


class PodGroupOwnership(Index):
    """The class is also the topic that is signalled when another scheduler of groups comes or goes."""

    kinds = (Pod,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.running: Counter[str] = Counter()
        """By the key of their group."""
        self.rivals: dict[str, str] = {}
        """The pods that run another scheduler of groups: `namespace/name` by UID."""

    def record_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not ((old and (old.rival or old.phase == "Running")) or (new and (new.rival or new.phase == "Running"))):
            return
        had_rivals = bool(self.rivals)
        if old:
            self.rivals.pop(old.key, None)
        if new and new.rival and not new.ended:
            self.rivals[new.key] = f"{new.namespace}/{new.name}"
        for pod, sign in ((new, 1), (old, -1)):
            if pod and pod.phase == "Running" and pod.member and pod.member.needs_group:
                self.running[pod.app] += sign
                if not self.running[pod.app]:
                    del self.running[pod.app]
        if had_rivals != bool(self.rivals):
            self.model.signal(PodGroupOwnership)

    def is_ours(self, app: App) -> bool:
        """A group names no scheduler, so its pods decide. One without any is left to a rival."""
        return not app.count(Status.FOREIGN) if app.tasks else not self.rivals


class Groups(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._sent: dict[str, tuple[Ref, GroupStatus, float]] = {}

    def job_valid(self, app: App) -> Wait | None:
        if app.tasks or app.row.admitted_at is not None or app.row.dialect != VOLCANO:
            return None
        if not (rivals := self.model.index(PodGroupOwnership).rivals):
            return None
        self.session.retry_on(PodGroupOwnership)
        why = f"it runs in pod {min(rivals.values())}, so groups without pods are left to it"
        return Wait(Code.OTHER_SCHEDULER, "Volcano's scheduler", why)

    def close(self) -> None:
        groups = self.model.all(Group)
        if len(self._sent) > 2 * len(groups):  # One that is deleted with its last pods is not among the changed apps.
            self._sent = {key: sent for key, sent in self._sent.items() if key in groups}
        if groups:
            ownership = self.model.index(PodGroupOwnership)
            for key in self.session.changed_apps:
                self._report(key, ownership)

    def _report(self, key: str, ownership: PodGroupOwnership) -> None:
        session, app = self.session, self.model.apps.get(key)
        sent = self._sent.pop(key, None)
        if app and app.group and app.group.dialect != VOLCANO:
            return
        if not (app and app.group and ownership.is_ours(app)):
            if sent:
                session.withdraw(effect_key(ReportGroup, sent[0]))
            if app and app.group and not app.tasks:
                session.revisit_on(PodGroupOwnership, app)
            return
        group = app.group
        if group.finished and not app.live:
            return  # Its pods may since have been cleaned up.
        status, wait = _status(app, ownership.running[key])
        target = Ref("PodGroup", group.namespace, group.name, group.uid)
        if status == group_status(group):
            if sent and sent[1] != status:
                session.withdraw(effect_key(ReportGroup, sent[0]))
            return
        if sent is None or sent[:2] != (target, status) or sent[2] + RESEND_S <= session.now:
            started_at = app.row.started_at if app.exists and not wait else None
            session.emit(ReportGroup(target, status, started_at or session.now, wait, group.version))
            sent = target, status, session.now
        self._sent[key] = sent
        session.report_at(sent[2] + RESEND_S, key)


def _status(app: App, running: int) -> tuple[GroupStatus, Wait | None]:
    phase, wait = _phase(app, running), app.row.wait if app.exists else None
    conditions: tuple[tuple[str, str], ...] = ()
    if phase in ("Running", "Completed"):
        conditions, wait = ((SCHEDULED, "scheduled"),), None
    elif phase == "Unknown" and wait is None and (lack := app.lacks(Status.PENDING, Status.HELD, *app.counting)):
        wait = Wait(Code.GANG_INCOMPLETE, lack[0], have=lack[1], need=lack[2])
    if wait:
        said = repr((wait.gist, wait.have, wait.need)).encode()
        conditions = ((UNSCHEDULABLE, hashlib.sha256(said).hexdigest()[:16]),)
    succeeded = app.count(Status.SUCCEEDED, Status.DISCOUNTED)
    return GroupStatus(phase, running, succeeded, app.count(Status.FAILED), conditions), wait


def _phase(app: App, running: int) -> GroupPhase:
    assert app.group
    if not app.live and app.count(Status.SUCCEEDED) >= max(app.group.min_member, 1):
        return "Completed"
    if not app.exists or app.row.admitted_at is None:
        return "Pending"
    if app.count(*app.counting) and app.lacks(*app.counting) is None:
        return "Running"
    return "Unknown" if running and app.count(Status.PLACED) else "Inqueue"


PLUGIN = Groups
