"""Gangs whose room is held by placeholder pods until their own pods arrive.

A gang's placeholders are placed all at once or not at all, like any gang, so two gangs never each hold half the room.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S
from pgsched.engine.framework.quotas import blocking_quota
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.termination import delete_pod, fail_app
from pgsched.engine.framework.transitions import move_app, move_task, update_app
from pgsched.engine.framework.waits import tell
from pgsched.engine.plugin import Plugin
from pgsched.integrations.yunikorn.handover import Placeholders, announce, hand_over
from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.integrations.yunikorn.task_groups import MOST_PLACEHOLDERS
from pgsched.model.apps import App
from pgsched.model.cluster import QUOTA
from pgsched.model.decisions import AppRow
from pgsched.model.effects import DeletePod, Notice, Refusal, effect_key
from pgsched.model.queues import Queue
from pgsched.model.records import Ref
from pgsched.model.resources import PODS, Resources, add, total_of, written
from pgsched.model.states import AppEvent, AppState, TaskEvent, TaskState
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import NO_PLACEHOLDER, Code, Wait, shortages
from pgsched.model.workload import PodSet

DEFAULT_TIMEOUT_S = 15 * 60
TIMED_OUT = "ResourceReservationTimeout"
_CREATE_AGAIN_S = 10


class PlaceholderGangs(Plugin):
    ALWAYS = True

    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self.placeholders = self.model.index(Placeholders)
        self._create_after: dict[str, float] = {}
        """By an app's UID: when to ask again for missing placeholders. Asking too soon is harmless."""

    def job_acceptable(self, row: AppRow, queue: Queue) -> Wait | None:
        why = row.gang and _never_fits(row.gang, queue)
        return Wait(Code.QUEUE_REFUSED, queue.path, why) if why else None

    def job_valid(self, app: App) -> Wait | None:
        """While the API server refuses some placeholders, that is what the others wait for."""
        if app.row.state is not AppState.RESERVING or not app.lacks(Status.PENDING, Status.HELD, Status.PLACED):
            return None
        waits = (task.row.wait for task in _own_pods(app) if task.row and task.row.wait)
        refusal = next((wait for wait in waits if wait.detail.startswith(NO_PLACEHOLDER)), None)
        return refusal and (blocking_quota(self.session, app) or replace(refusal, also=()))

    def advance(self, app: App) -> None:
        row = app.row
        if row.wait and row.wait.code is Code.INVALID:
            self._report_malformed(app, row.wait)
        if not (row.gang or app in self.placeholders.by_app) or self.model.rules(row.dialect).on_hold:
            return
        self._delete_ended(app)
        wanted = app.live > len(self.placeholders.live(app))
        if not (row.gang and wanted):
            self._release(app)
        elif row.controls and row.controls.wait and not app.count(Status.PLACED) and row.state is not AppState.RUNNING:
            self._release(app)
            update_app(self.session, app, deadline=None)
        elif row.state is AppState.ACCEPTED:
            self._begin(app, row.gang)
        elif row.state is AppState.RESERVING:
            self._reserve(app, row.gang)
        elif row.state is AppState.RUNNING:
            self._keep(app)
        elif app.queue:
            self._release(app)
        if row.state is AppState.RESUMING and not self.placeholders.live(app):
            move_app(self.session, app, AppEvent.TASK_COMPLETED, AppEvent.RUN, gang=None)

    def open(self) -> None:
        """Pods take over their placeholders before any action can give them, or that room, to someone else."""
        session = self.session
        for app in list(self.placeholders.by_app):
            if not (app.exists and app.row.state is AppState.RUNNING):
                continue
            if app.pending and app in session.woken:
                session.serve(app, hand_over)
            if app.row.deadline is not None and app.row.deadline <= session.now:
                session.guard(self._expire_unused, app)

    def refused(self, refusal: Refusal) -> None:
        """The gang goes on waiting, and says why, until its deadline settles the matter."""
        app = self.model.apps.get(refusal.app)
        if refusal.effect == CreatePlaceholder.__name__ and app and app.exists and app.row.state is AppState.RESERVING:
            note = f"{NO_PLACEHOLDER}: {refusal.answer.replace(refusal.target.name, '...')}"
            quota = blocking_quota(self.session, app)
            wait = Wait(Code.PLACEHOLDERS, app.row.id, note, also=(quota,) if quota else ())
            for task in _own_pods(app):
                if task.row and task.row.wait != wait and not task.allocation:
                    tell(self.session, task, wait)
                    self.session.wake(app)
                    announce(self.session, app, "PlaceholderCreateFailed", f"keeps trying, but {note}", warning=True)

    def _begin(self, app: App, gang: PodSet) -> None:
        session, own = self.session, _own_pods(app)
        timeout_s = gang.timeout_s or DEFAULT_TIMEOUT_S
        if any(task.allocation for task in own):
            move_app(session, app, AppEvent.RUN, deadline=session.now + timeout_s)
        elif all(task.pod.gated for task in own):
            return
        elif wait := session.limits.refusal(app, {}) or self._spent_budget(app, own):
            for task in own:
                tell(session, task, wait)
            for each in (wait, *wait.also):
                session.revisit_on((QUOTA, each.subject), app)
        else:
            # A chosen timeout runs from the first pod's creation, unless the gang has been kept from trying.
            was_held = app.row.admitted_at != session.now
            start = app.row.created_at if gang.timeout_s and not was_held else session.now
            move_app(session, app, AppEvent.RESERVE, deadline=start + timeout_s)
            if start + timeout_s > session.now:
                announce(session, app, "CreatingPlaceholders", "creating placeholders")

    def _spent_budget(self, app: App, own: list[Task]) -> Wait | None:
        """A gang that began now would time out before the budget is renewed."""
        sizes = [group.requests for group in app.row.gang.children] if app.row.gang else []
        wait = self.session.hooks.allocatable(app, total_of((*sizes, *(task.shape.requests for task in own))))
        return wait if wait and wait.code is Code.BUDGET_SPENT else None

    def _reserve(self, app: App, gang: PodSet) -> None:
        session, deadline = self.session, app.row.deadline
        if deadline is None:  # It has been held, and that time does not count.
            deadline = session.now + (gang.timeout_s or DEFAULT_TIMEOUT_S)
            update_app(session, app, deadline=deadline)
        self._submit_placeholders(app)
        lacking = Counter({group.name: group.size for group in gang.children})
        kept = []
        for task in sorted(self.placeholders.live(app), key=lambda task: not task.allocation):
            if task.status is Status.LEAVING or task.pod.gone_by or (task.row and task.row.state is TaskState.KILLING):
                continue
            if lacking[task.member.role]:
                lacking[task.member.role] -= 1
                kept.append(task)
            else:
                delete_pod(session, task)
        if not lacking.total() and all(task.status is Status.PLACED for task in kept):
            if all(task.pod.node for task in kept):
                self._stop_creating(app)
                move_app(session, app, AppEvent.UPDATE_RESERVATION, AppEvent.RUN)
                announce(session, app, "PlaceholderAllocated", "placeholders have been allocated")
                announce(session, app, "GangReservationComplete", "has all its placeholders, so its pods may start")
        elif deadline <= session.now:
            self._time_out(app, gang, [task for task in kept if task.status is Status.PLACED])
        else:
            session.wake_at(deadline, app)
            if lacking.total():
                self._create(app, gang, lacking)

    def _submit_placeholders(self, app: App) -> None:
        """The app's own pods wait behind them."""
        for task in list(app.tasks.values()):
            if not (task.is_live and task.row and task.row.state is TaskState.PENDING):
                continue
            if task.member.synthetic:
                move_task(self.session, task, TaskEvent.SUBMIT)
            elif task.pod.gone_by is None and not (task.row.wait and task.row.wait.code is Code.PLACEHOLDERS):
                tell(self.session, task, Wait(Code.PLACEHOLDERS, app.row.id))

    def _create(self, app: App, gang: PodSet, lacking: Counter[str]) -> None:
        session = self.session
        if self._create_after.get(app.row.uid, 0) <= session.now:
            self._create_after = {uid: at for uid, at in self._create_after.items() if at > session.now}
            self._create_after[app.row.uid] = session.now + _CREATE_AGAIN_S
            own = _own_pods(app)
            if all(task.pod.ref != app.row.originator for task in own):
                # Kubernetes would collect placeholders whose owner has gone.
                update_app(session, app, originator=min(own, key=session.hooks.task_key).pod.ref)
            row, settings = app.row, self.model.config.synthetic_pods
            assert row.originator
            taken = {task.pod.name for task in self.placeholders.by_app.get(app, ())}
            for group in gang.children:
                free = (target for target in _targets(row, group) if target.name not in taken)
                for target in islice(free, lacking[group.name]):
                    session.emit(
                        CreatePlaceholder(target, app.key, row.queue, row.originator, group, gang.template, settings)
                    )
        session.wake_at(self._create_after[app.row.uid], app)

    def _stop_creating(self, app: App) -> None:
        for group in app.row.gang.children if app.row.gang else ():
            for target in _targets(app.row, group):
                self.session.withdraw(effect_key(CreatePlaceholder, target))

    def _time_out(self, app: App, gang: PodSet, placed: list[Task]) -> None:
        session, wait = self.session, app.row.wait
        text = (
            f"{len(placed)} of {app.minimum} placeholders were placed within {gang.timeout_s or DEFAULT_TIMEOUT_S:g} s"
        )
        if wait and wait.code is Code.GANG_NO_ROOM:
            text += f"; there was room for {wait.have}"
        announce(session, app, "PlaceholderTimeOut", f"placeholder has been timed out: {text}", warning=True)
        if gang.hard and any(task.member.remade for task in _own_pods(app)):
            self._go_on_waiting(app, placed, text)
        elif gang.hard:
            fail_app(session, app, TIMED_OUT, text)
        else:
            move_app(session, app, AppEvent.RESUME)
            announce(session, app, "GangSchedulingFailed", "resuming as non-gang application (Soft)", warning=True)

    def _go_on_waiting(self, app: App, placed: list[Task], why: str) -> None:
        """Failing its pods would only bring new ones. It gives back the room that it has, and tries again."""
        session = self.session
        for task in placed:
            delete_pod(session, task)
        for task in _own_pods(app):
            tell(session, task, Wait(Code.PLACEHOLDERS, app.row.id, why))
        update_app(session, app, deadline=session.now + DEFAULT_TIMEOUT_S)
        session.touch(app.key)

    def _keep(self, app: App) -> None:
        """A running app keeps its bound placeholders until its deadline."""
        deadline = app.row.deadline
        for task in self.placeholders.live(app):
            if deadline is None or not task.pod.node:
                delete_pod(self.session, task)
        if deadline is not None and not self.placeholders.live(app):
            update_app(self.session, app, deadline=None)
        elif deadline is not None:
            self.session.wake_at(deadline, app)

    def _expire_unused(self, app: App) -> None:
        session = self.session
        unused = [task for task in self.placeholders.live(app) if task.status is Status.PLACED]
        for task in unused:
            delete_pod(session, task)
        move_app(session, app, AppEvent.RELEASE, deadline=None)
        session.app_alarms.cancel(app.key)
        session.touch(app.key)
        if unused and app.row.originator:
            note = f"placeholder has been timed out: no pod came for {len(unused)} of them"
            announce(session, app, "PlaceholderTimeOut", note, warning=True)
            # What YuniKorn called it before 1.5.
            session.emit(
                Notice(app.row.originator, "Placeholder timed out", f"Application {app.row.id} {note}", warning=True)
            )

    def _release(self, app: App) -> None:
        for task in self.placeholders.live(app):
            delete_pod(self.session, task)
        if app.row.deadline is not None and app.row.state is not AppState.RUNNING:
            self._stop_creating(app)
            if app.row.state is not AppState.RESERVING:
                update_app(self.session, app, deadline=None)

    def _delete_ended(self, app: App) -> None:
        """One that a kubelet stopped holds no room, but still has its name."""
        for task in self.placeholders.by_app.get(app, ()):
            if task.pod.ended and task.pod.gone_by is None:
                self.session.emit(DeletePod(task.pod.ref, self.session.now + EFFECT_LIFE_S, ""))

    def _report_malformed(self, app: App, wait: Wait) -> None:
        first = app.tasks.get(app.row.originator.uid) if app.row.originator else None
        if first and first.member.role and first.row and first.row.wait_since == self.session.now:
            announce(self.session, app, "TaskGroupsError", f"waits: {wait.detail}", warning=True)


def _own_pods(app: App) -> list[Task]:
    return [task for task in app.tasks.values() if task.is_live and not task.member.synthetic]


def _targets(row: AppRow, group: PodSet) -> Iterator[Ref]:
    """The names follow from the app, so a create that is repeated makes no twin."""
    stem = re.sub("[^a-z0-9]", "-", f"tg-{row.id[:28]}-{group.name[:20]}".lower())
    for number in range(group.size):
        digest = hashlib.sha256(f"{row.uid}/{number}/{group.name}".encode()).digest()
        yield Ref("Pod", row.namespace, f"{stem}-{base64.b32encode(digest[:10]).decode()[:10].lower()}")


def _never_fits(gang: PodSet, leaf: Queue) -> str:
    total: Resources = {}
    for group in gang.children:
        add(total, group.requests, group.size)
    if total[PODS] > MOST_PLACEHOLDERS:
        return f"its task groups ask for {total[PODS]} placeholders, and an app may have at most {MOST_PLACEHOLDERS}"
    if leaf.spec.app_order != "fifo":
        return f"queue {leaf.path} sorts its apps by {leaf.spec.app_order} share, and a gang needs fifo"
    for queue in leaf.lineage:
        if short := shortages(total, {}, queue.spec.maximum):
            figures = (
                f"{each.resource} {written(each.resource, each.asked)} of {written(each.resource, each.limit)}"
                for each in short
            )
            return f"its task groups need more than the maximum of queue {queue.path}: {', '.join(figures)}"
    return ""


PLUGIN = PlaceholderGangs
