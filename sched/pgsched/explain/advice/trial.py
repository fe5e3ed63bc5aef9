"""Runs the engine on a copy of the state with some rows changed, and puts the copy back as it was."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, TypeVar, cast

from msgspec.structs import replace

from pgsched.engine.allocators.devices.writes import ClaimWrites
from pgsched.engine.cycle import Engine
from pgsched.engine.framework.headroom import BEHIND_OTHERS
from pgsched.engine.framework.obstacles import task_obstacle
from pgsched.engine.framework.session import Session
from pgsched.explain.advice.expected import expected_pods
from pgsched.integrations.plugins import registry
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import AppRow, Stamp, TaskRow
from pgsched.model.devices import DeviceClass
from pgsched.model.extras import ExtraRequests
from pgsched.model.groups import Group
from pgsched.model.history import Preemption
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Changes, Record, RecordId
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import Task
from pgsched.model.viewers import Viewer
from pgsched.model.waits import Code, Wait

R = TypeVar("R", bound=Record)

MOST_RIVALS = 1000
"""If more pods of other apps wait, they are all left out, since every trial would have to try them."""
_MOST_CYCLES, _MOST_STAGES = 50, 16
_TASKS_PER_STEP = 10
"""A new engine's first look at a pod costs far less than placing it."""


class OutOfSteps(Exception):
    pass


class Outcome(NamedTuple):
    starts: bool
    wait: Wait | None
    """What is in the way, if it does not."""
    victims: list[Preemption]
    """Those that it would evict."""
    rivals_placed: int
    """How many pods of other apps get room too."""
    after_s: float


class Draft:
    """The state with some rows changed."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.rows: dict[RecordId, Record] = {}

    def stages(self) -> list[list[Record]]:
        """Nodes come, and pods end, one after the other. All else is changed before."""
        gradual: list[Record] = [
            each for each in self.rows.values() if isinstance(each, Node) or (isinstance(each, Pod) and each.ended)
        ]
        size = max(-(-len(gradual) // _MOST_STAGES), 1)
        keys = {(type(each), each.key) for each in gradual}
        first = [record for key, record in self.rows.items() if key not in keys]
        return [first, *(gradual[at : at + size] for at in range(0, len(gradual), size))]

    def find(self, kind: type[R], key: str) -> R | None:
        return cast(R | None, self.rows.get((kind, key))) or self._model.all(kind).get(key)

    def get(self, kind: type[R], key: str) -> R:
        found = self.find(kind, key)
        assert found
        return found

    def put(self, record: Record) -> None:
        self.rows[type(record), record.key] = record

    def change(self, kind: type[R], key: str, **fields: object) -> None:
        self.put(replace(self.get(kind, key), **fields))

    def change_member(self, uid: str, **fields: object) -> None:
        member = self.get(Pod, uid).member
        assert member
        self.change(Pod, uid, member=replace(member, **fields))


class Trials:
    """For one app or, if its gang is complete and `pod_uid` names one, for one of its pods."""

    def __init__(
        self, viewer: Viewer, records: Iterable[Record], app_key: str, pod_uid: str, now: float, steps: float
    ) -> None:
        self.viewer = viewer
        """The model holds every tenant's rows, so whatever is worded from it must ask what they see."""
        self.model, self.now, self._steps_left, self._floor = Model(), now, steps, 0.0
        self.model.apply(Changes.of(records))
        self._key, self._cycles = app_key, count(1)
        self._admitted_at = self.app.row.admitted_at
        self.is_gang = self.app.lacks_room() is not None
        self.pods = [task.pod for task in self.app.tasks.values() if _waits(task)]
        """All of the app's that have no room. Advice changes them alike."""
        session = self.session()
        ready = [task.pod for task in self.app.pending.values() if not task_obstacle(session, task)]
        self._wanted = [pod.key for pod in ready or self.pods if pod_uid in ("", pod.key)]
        self.expected = [] if self.app.live else expected_pods(session, self.app)
        """For a group whose operator makes no pods until it is admitted."""
        rivals = [task for task in self.model.tasks.values() if _waits(task) and task.pod.app != app_key]
        self.rivals, self.left_out = (len(rivals), 0) if len(rivals) <= MOST_RIVALS else (0, len(rivals))
        self.model.apply(Changes(self._untold(), _rows_of(rivals) if self.left_out else []))
        self._rival_uids = [] if self.left_out else [task.uid for task in rivals]
        self._rows = {(type(record), record.key): record for record in self.model.records()}

    @property
    def app(self) -> App:
        return self.model.apps[self._key]

    def name_of(self, pod: Pod) -> str:
        """Empty for another tenant's."""
        return f"{pod.namespace}/{pod.name}" if self.viewer.sees(pod.namespace, pod.created_at) else ""

    def session(self) -> Session:
        """For looking at the state as it is, with the configured plugins."""
        session = Session(self.model, registry())
        session.begin(self.now, Stamp(next(self._cycles), 0))
        session.configure()
        return session

    def allot(self, part: float) -> None:
        """The next trials may use this part of the steps that are left."""
        self._floor = max(self._steps_left * (1 - part), 0)

    def run(self, draft: Draft, patience_s: float = 0) -> Outcome:
        """Time stands still, unless there is patience for the engine's own timers.

        Others may take the room while it comes bit by bit, or a larger gang when it comes at once. Neither must happen.
        """
        outcome = self._run([list(draft.rows.values())], patience_s)
        if outcome.starts and self.rivals and len(stages := draft.stages()) > 2:
            return self._run(stages, patience_s)
        return outcome

    def _run(self, stages: list[list[Record]], patience_s: float) -> Outcome:
        if self._steps_left <= self._floor:
            raise OutOfSteps
        model, written, now = self.model, set[RecordId](), self.now
        engine, victims = Engine(model, registry()), list[Preemption]()
        for at, stage in enumerate([*stages, list[Record](self.expected)]):
            if at == len(stages) and not (stage and self._is_admitted()):
                break
            model.apply(Changes(stage))
            written.update((type(record), record.key) for record in stage)
            for _ in range(_MOST_CYCLES):
                plan = engine.cycle(now, Stamp(next(self._cycles), 0))
                written.update(((type(record), record.key) for record in plan.changes.puts), plan.changes.drops)
                victims += (each for each in plan.history if isinstance(each, Preemption) and self._gains(each))
                if self._has_started() or plan.due_at is None or plan.due_at > self.now + patience_s:
                    break
                now = max(now, plan.due_at)
        placed = sum(self._has_room(uid) for uid in self._rival_uids)
        outcome = Outcome(self._has_started(), self._wait(), victims, placed, now - self.now)
        self._steps_left -= engine.session.budget.spent + len(model.tasks) / _TASKS_PER_STEP + len(written)
        kept = [self._rows[each] for each in written if each in self._rows]
        model.apply(Changes(kept, [each for each in written if each not in self._rows]))
        if model.all(DeviceClass):
            model.index(ClaimWrites).start_afresh()  # The next trial must not wait for this one's writes.
        return outcome

    def _is_admitted(self) -> bool:
        app = self.model.apps.get(self._key)
        return bool(app and app.exists and app.queue and app.row.admitted_at is not None)

    def _has_room(self, uid: str) -> bool:
        return uid in self.model.tasks and self.model.tasks[uid].allocation is not None

    def _has_started(self) -> bool:
        if not self._is_admitted():
            return False
        if self.is_gang and self.pods:  # One that has timed out has no minimum.
            return self.app.minimum > 0 and self.app.lacks_room() is None
        wanted = [*self._wanted, *(pod.key for pod in self.expected)]
        return all(map(self._has_room, wanted)) and bool(wanted or self.app.row.admitted_at != self._admitted_at)

    def _gains(self, entry: Preemption) -> bool:
        return f"{entry.preemptor_namespace}/{entry.preemptor_app}" == self._key

    def _wait(self) -> Wait | None:
        app, tasks = self.model.apps.get(self._key), self.model.tasks
        uids = [pod.key for pod in (*self.pods, *self.expected)] if self.is_gang else self._wanted
        waiting = [tasks[uid] for uid in uids if uid in tasks]
        waits = [app.row.wait] if app and app.exists else []
        waits += (task.row.wait for task in waiting if task.row and not task.allocation)
        wait = next((each for each in waits if each and each.code is not Code.PLACEHOLDERS), None)
        return wait.also[0] if wait and wait.also and BEHIND_OTHERS in wait.detail else wait

    def _untold(self) -> list[Record]:
        """The app's rows without their waits, whose figures the engine would be in no hurry to renew."""
        rows = (task.row for task in self.app.tasks.values() if _waits(task) and task.row and not task.row.refusals)
        untold: list[Record] = [replace(row, wait=None) for row in rows]
        return [*untold, replace(self.app.row, wait=None)] if self.app.queue else untold


def _waits(task: Task) -> bool:
    return task.is_live and not (task.pod.node or task.allocation or task.pod.gone_by)


def _rows_of(tasks: list[Task]) -> list[RecordId]:
    """With the apps of which nothing would be left."""
    apps = {task.app for task in tasks if not task.app.allocated}
    rows: list[RecordId] = [(kind, task.uid) for task in tasks for kind in (Pod, TaskRow, ExtraRequests, DerivedRole)]
    return rows + [(kind, app.key) for app in apps for kind in (AppRow, Group, DerivedGang)]
