"""Writes the conditions of the PodGroups that have pods of ours, when they change."""

from collections.abc import Mapping
from typing import Any

from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Plugin
from pgsched.integrations import wording
from pgsched.integrations.podgroups.objects import is_ours
from pgsched.integrations.podgroups.status import (
    DISRUPTION_TARGET,
    INITIALLY_SCHEDULED,
    MESSAGE_LENGTH,
    Condition,
    GroupStatus,
    ReportGroupCondition,
    group_status,
)
from pgsched.model.apps import App
from pgsched.model.groups import Group
from pgsched.model.records import Ref
from pgsched.model.tasks import HELD, LEAVING, PLACED
from pgsched.model.waits import Code, Wait

RESEND_S = 60
"""A condition that has not shown in its object by then is written again."""
_ERRORS = frozenset({Code.INVALID, Code.UNSUPPORTED, Code.PLUGIN_FAILED, Code.BIND_REFUSED})


class GroupConditions(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._sent: dict[str, dict[tuple[str, Condition], float]] = {}
        """By app: when each condition that has not shown yet was sent, with the group's version then."""

    def close(self) -> None:
        groups = self.model.all(Group)
        if len(self._sent) > 2 * len(groups):  # One that is deleted with its last pods is not among the changed apps.
            self._sent = {key: sent for key, sent in self._sent.items() if key in groups}
        for key in filter(is_ours, self.session.changed_apps if groups else ()):
            sent = self._sent.pop(key, {})
            if (app := self.model.apps.get(key)) and app.group:
                self._report(app, app.group, sent)

    def _report(self, app: App, group: Group, sent: Mapping[tuple[str, Condition], float]) -> None:
        session, status = self.session, group_status(group)
        target = Ref("PodGroup", group.namespace, group.name, group.uid)
        for condition in filter(None, (_scheduled(app, status), _disrupted(app, status))):
            shown = status.condition(condition.type)
            if condition == shown:
                continue
            sent_at = sent.get((group.version, condition))
            if sent_at is None or sent_at + RESEND_S <= session.now:
                sent_at = since = session.now
                if shown and shown.holds == condition.holds:
                    since = status.since.get(condition.type, since)
                version = "" if condition.holds else group.version
                session.emit(
                    ReportGroupCondition(target, status.api_version, condition, since, status.generation, version)
                )
            self._sent.setdefault(app.key, {})[group.version, condition] = sent_at
            session.report_at(sent_at + RESEND_S, app.key)


def _is_placed(app: App) -> bool:
    return app.count(*app.counting) > 0 and app.lacks(*app.counting) is None


def _scheduled(app: App, status: GroupStatus) -> Condition | None:
    """None leaves it as it is."""
    kind = status.scheduled_type
    shown = status.condition(kind)
    if shown and shown.holds and (kind == INITIALLY_SCHEDULED or _is_placed(app)):
        return None
    if _is_placed(app):
        return Condition(kind, True, "Scheduled", "Every pod that the group needs has a node.")
    if (wait := _wait(app)) is None:
        return None
    reason = "SchedulerError" if wait.code in _ERRORS else "Unschedulable"
    return Condition(kind, False, reason, wording.message(wait, app.row.namespace)[:MESSAGE_LENGTH])


def _wait(app: App) -> Wait | None:
    """The pods of a group that is no gang have their own reasons."""
    if not app.exists or app.counts[HELD]:
        return None
    first = next(iter(app.pending.values()), None)
    return app.row.wait or (first.row.wait if first and first.row else None)


def _disrupted(app: App, status: GroupStatus) -> Condition | None:
    """A group that loses only some of its pods is not about to end."""
    if app.counts[PLACED]:
        shown = status.condition(DISRUPTION_TARGET)
        is_over = shown and shown.holds and shown.reason == "PreemptionByScheduler" and _is_placed(app)
        return Condition(DISRUPTION_TARGET, False, "Scheduled", "The group has its nodes again.") if is_over else None
    allocations = (task.allocation for task in app.tasks.values()) if app.counts[LEAVING] else ()
    if any(each and each.evicted_at is not None for each in allocations):
        return Condition(DISRUPTION_TARGET, True, "PreemptionByScheduler", "Its pods are evicted to make room.")
    return None


PLUGIN = GroupConditions
