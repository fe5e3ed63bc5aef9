"""Waiting pods that cannot be stored or scheduled as they are. A stand-in takes the place of each, and says why."""

import traceback
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import Allocation, AppRow, QueueRow, TaskRow
from pgsched.model.effects import Bind, Effect
from pgsched.model.history import (
    AppEnd,
    AppWaitEnd,
    Arrival,
    NodeChange,
    Preemption,
    Release,
    Reprieve,
    Resize,
    Transitions,
    WaitEnd,
)
from pgsched.model.pods import Pod, stand_in
from pgsched.model.records import Changes, Record
from pgsched.model.replacements import Replacement
from pgsched.model.reservations import Reservation
from pgsched.model.subgroups import DerivedGang, DerivedRole
from pgsched.model.tasks import Task


class _Pair(NamedTuple):
    original: Pod
    stand_in: Pod


class SetAside:
    def __init__(self) -> None:
        self._pods: dict[str, _Pair] = {}

    def __bool__(self) -> bool:
        return bool(self._pods)

    def add(self, tasks: Iterable[Task], reason: str, cycle_id: int) -> list[Pod]:
        """Returns the pods that this sets aside. One whose room has been committed is left to start."""
        added = []
        for task in tasks:
            is_placed = task.allocation is not None and task.allocation.cycle_id != cycle_id
            if task.exists and _waits(task.pod) and not is_placed and task.uid not in self._pods:
                self._pods[task.uid] = _pair(task.pod, reason)
                added.append(task.pod)
        return added

    def screen(self, changes: Changes, model: Model) -> Changes:
        """The changes, with stand-ins for these pods. A pod that has gone, ended or been bound is itself again."""
        if not self._pods:
            return changes
        puts = []
        for put in changes.puts:
            if isinstance(put, Pod) and (pair := self._pods.pop(put.key, None)) and _waits(put):
                assert pair.stand_in.member
                self._pods[put.key] = _pair(put, pair.stand_in.member.set_aside)
            else:
                puts.append(put)
        for kind, key in changes.drops:
            if kind is Pod:
                self._pods.pop(key, None)
        stored = model.all(Pod)
        puts += [pair.stand_in for uid, pair in self._pods.items() if stored.get(uid) != pair.stand_in]
        return Changes(puts, changes.drops)

    def release(self) -> list[Pod]:
        """The pods as they really are, for another try."""
        pairs, self._pods = self._pods, {}
        return [pair.original for pair in pairs.values()]


def _waits(pod: Pod) -> bool:
    return pod.member is not None and not (pod.node or pod.ended)


def _pair(pod: Pod, reason: str) -> _Pair:
    """In an app of its own, since its app may be what is at fault."""
    return _Pair(pod, replace(stand_in(pod, reason), app=f"{pod.namespace}/set-aside:{pod.name}"))


def tasks_behind(item: object, model: Model) -> Iterator[Task]:
    """Those that must not start if this row, effect or entry of history cannot be stored."""
    uid, apps = "", list[App | None]()
    match item:
        case Pod(key=uid) | TaskRow(key=uid) | Allocation(key=uid) | DerivedRole(key=uid):
            pass
        case Bind():
            uid = item.target.uid
        case Transitions(of="task"):
            uid = item.uid
        case Transitions():
            apps = [model.apps.get(f"{item.namespace}/{item.app}")]
        case (
            AppRow(key=key)
            | Replacement(key=key)
            | Reservation(key=key)
            | DerivedGang(key=key)
            | CreatePlaceholder(app=key)
        ):
            apps = [model.apps.get(key)]
        case QueueRow() if queue := model.queues.get(item.key):
            apps = list(queue.apps.values())
    if task := model.tasks.get(uid):
        yield task
    for app in filter(None, apps):
        yield from app.tasks.values()


def tasks_at_hand(error: BaseException) -> list[Task]:
    """Those of the innermost call that was given a task or an app when the engine raised."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        given = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]]
        if tasks := [each for each in given if isinstance(each, Task)]:
            return tasks
        if apps := [each for each in given if isinstance(each, App)]:
            return [task for app in apps for task in app.tasks.values()]
    return []


def name_of(item: object) -> str:
    """The name of the object that a row, effect or entry of history is about."""
    match item:
        case Pod() | TaskRow() | Transitions():
            return f"{item.namespace}/{item.name}"
        case Allocation() | WaitEnd():
            return f"{item.namespace}/{item.pod}"
        case AppWaitEnd():
            return f"{item.namespace}/{item.app}"
        case Arrival(pod=inner) | Release(allocation=inner) | Resize(allocation=inner) | AppEnd(app=inner):
            return name_of(inner)
        case Effect():
            return f"{item.target.namespace}/{item.target.name}".lstrip("/")
        case Preemption():
            return f"{item.victim_namespace}/{item.victim_pod}"
        case Record(key=name) | NodeChange(name=name) | Reprieve(victim_uid=name):
            return name
    return ""
