"""Autoscalers add nodes for every pod that lacks one, so only those that their limits would let run say so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.engine.framework.gangs import missing_members
from pgsched.engine.framework.limits import Cap
from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import QueueRow, TaskRow
from pgsched.model.multimap import Multimap
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import LACK_OF_ROOM, Wait, shortages

BEHIND_OTHERS = "counting the pods that already wait for a node"


_Account = tuple[str, str]
"""A cap's queue and holder."""


class _Counted(NamedTuple):
    app: str
    accounts: list[_Account]
    requests: Resources


class Headroom(Index):
    kinds = (TaskRow, QueueRow)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._lacking: set[str] = set()
        """The tasks that say that they lack a node."""
        self._stale: set[str] = set()
        self._counted: dict[str, _Counted] = {}
        """Those of them that are under a cap."""
        self._wanted: dict[_Account, Resources] = {}
        self._wanting = Multimap[_Account, str, int]()
        """How many of those tasks each app has."""
        self._behind = Multimap[tuple[str, str], str, Wait]()
        """By the limit in the way: the tasks that would say so, and what."""
        self._gang: tuple[App, object, dict[Task, Wait | None]] | None = None
        """The latest gang's verdicts, with the moment for which they hold."""

    def record_changed(self, old: TaskRow | QueueRow | None, new: TaskRow | QueueRow | None) -> None:
        if isinstance(old, QueueRow) or isinstance(new, QueueRow):
            if old and new:
                self._stale |= self._lacking
            return
        if old and old.wait:
            if _is_behind(old.wait):
                self._behind.remove(_line(old.wait), old.key)
            elif old.key in self._lacking:
                self._lacking.remove(old.key)
                self._stale.add(old.key)
        if new and (wait := new.wait):
            if _is_behind(wait):
                self._behind.add(_line(wait), new.key, wait.also[0])
            elif wait.code in LACK_OF_ROOM:
                self._lacking.add(new.key)
                self._stale.add(new.key)

    def reconsidered(self, session: Session, task: Task, wait: Wait) -> Wait:
        """The wait to tell a task."""
        app = task.app
        if wait.code not in LACK_OF_ROOM or not (limits := session.limits.caps(app)):
            return wait
        self._catch_up(session)
        if app.lacks_room() and task.uid in app.pending:
            limit = self._verdicts(session, app, limits)[task]
        else:
            limit = self._in_the_way(app, limits, task.shape.requests, self._asked_by([task]))
        return replace(limit, also=(wait,)) if limit else wait

    def released(self, session: Session) -> Iterator[tuple[Task, Wait]]:
        """The tasks that a limit no longer holds back, in the order in which it did. Tell each before the next."""
        self._catch_up(session)
        for line in list(self._behind):
            while waits := self._behind[line]:
                first = self.model.tasks[next(iter(waits))]
                together = {first.uid: first, **(first.app.pending if first.app.lacks_room() else {})}
                behind = [(task, waits[uid]) for uid, task in together.items() if uid in waits]
                free = [each for each in behind if _line(self.reconsidered(session, *each)) != line]
                if not free:
                    break
                yield from free

    def _verdicts(self, session: Session, app: App, limits: list[Cap]) -> dict[Task, Wait | None]:
        """The members that a gang lacks ask for nodes together or not at all, and its surplus only after them."""
        moment = session.stamp, tuple(app.counts)
        if not (self._gang and self._gang[:2] == (app, moment)):
            members, own = missing_members(session, app), self._asked_by(list(app.pending.values()))
            asked = total_of(task.shape.requests for task in members)
            verdict = self._in_the_way(app, limits, asked, own)
            verdicts: dict[Task, Wait | None] = dict.fromkeys(members, verdict)
            for task in sorted(app.pending.values() - verdicts.keys(), key=session.hooks.task_key):
                add(asked, task.shape.requests)
                verdicts[task] = verdict = verdict or self._in_the_way(app, limits, asked, own)
            self._gang = app, moment, verdicts
        return self._gang[2]

    def _asked_by(self, tasks: Sequence[Task]) -> Resources:
        return total_of(self._counted[task.uid].requests for task in tasks if task.uid in self._counted)

    def _in_the_way(self, app: App, limits: list[Cap], asked: Resources, own: Resources) -> Wait | None:
        """The limit that would be passed if this much more got nodes too. `own` is the part that is counted already."""
        for cap in limits:
            account = cap.queue, cap.holder
            detail = cap.detail(BEHIND_OTHERS)
            used = total_of((cap.used, self._wanted.get(account, {})))
            add(used, own, -1)
            if short := shortages(asked, used, cap.maximum):
                return Wait(cap.code, cap.queue, detail, short)
            if cap.max_apps and app.key not in cap.apps:
                others = len((self._wanting[account].keys() | cap.apps) - {app.key})
                if others >= cap.max_apps:
                    return replace(cap.out_of_apps(others), detail=detail)
        return None

    def _catch_up(self, session: Session) -> None:
        while self._stale:
            uid = self._stale.pop()
            if counted := self._counted.pop(uid, None):
                self._count(counted, -1)
            usage = self.model.tasks[uid].queue_usage if uid in self._lacking else None
            if usage and (accounts := [(cap.queue, cap.holder) for cap in session.limits.caps(usage.app)]):
                self._counted[uid] = counted = _Counted(usage.app.key, accounts, usage.shape.requests)
                self._count(counted, 1)

    def _count(self, counted: _Counted, sign: int) -> None:
        if self._gang and self._gang[0].key != counted.app:
            self._gang = None
        for account in counted.accounts:
            add(self._wanted.setdefault(account, {}), counted.requests, sign)
            if not self._wanted[account]:
                del self._wanted[account]
            if tasks := self._wanting[account].get(counted.app, 0) + sign:
                self._wanting.add(account, counted.app, tasks)
            else:
                self._wanting.remove(account, counted.app)


def _line(wait: Wait) -> tuple[str, str]:
    return wait.subject, wait.detail


def _is_behind(wait: Wait) -> bool:
    return BEHIND_OTHERS in wait.detail and bool(wait.also) and wait.also[0].code in LACK_OF_ROOM
