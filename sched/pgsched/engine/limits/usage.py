"""What queues, and the users and groups with limits in them, have running."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from pgsched.model.cluster import QUOTA, Index, Model
from pgsched.model.decisions import AppRow, QueueRow
from pgsched.model.queue_specs import EVERYONE, Limit, lineage
from pgsched.model.resources import Resources, add
from pgsched.model.states import AppState
from pgsched.model.tasks import HAS_ROOM, QueueUsage, Task

_STARTING = (AppState.RESERVING, AppState.RESUMING)


class Account(NamedTuple):
    path: str
    holder: str = ""
    """`user NAME`, `group NAME` or `namespace NAME`. Empty for the queue's whole subtree."""


class Usage(Index):
    """An app runs while a pod of it has room, or while it is a gang that is reserving some."""

    kinds = (QueueRow, AppRow)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._resources: dict[Account, Resources] = {}
        self._apps: dict[Account, Counter[str]] = {}
        self._stale = True
        """The limits changed, and with them the accounts that each pod counts in."""

    def resources(self, account: Account) -> Resources:
        self._refresh()
        return self._resources.get(account, {})

    def apps(self, account: Account) -> Collection[str]:
        self._refresh()
        return self._apps.get(account, ())

    def limits(self, row: AppRow) -> list[tuple[Account, Limit]]:
        return self._limits(row.queue, row.user, row.user_groups)

    def record_changed(self, old: Any, new: Any) -> None:
        if isinstance(old or new, QueueRow):
            self._stale |= _accounts_of(old) != _accounts_of(new)
        elif not self._stale:
            for row, sign in ((new, 1), (old, -1)):
                if row and row.state in _STARTING:
                    self._count(row.key, row.queue, row.user, row.user_groups, {}, sign)
            if old and old.state in _STARTING and not (new and new.state in _STARTING):
                for path in lineage(old.queue):
                    self.model.signal((QUOTA, path))

    def charge_changed(self, task: Task, usage: QueueUsage, sign: int) -> None:
        if not self._stale and usage.queue and usage.status in HAS_ROOM:
            self._count(usage.app.key, usage.queue.path, usage.user, usage.user_groups, usage.shape.requests, sign)

    def _refresh(self) -> None:
        if self._stale:
            self._resources, self._apps, self._stale = {}, {}, False
            for row in self.model.all(AppRow).values():
                self.record_changed(None, row)
            for task in self.model.tasks.values():
                if task.queue_usage:
                    self.charge_changed(task, task.queue_usage, 1)

    def _count(self, app: str, path: str, user: str, groups: tuple[str, ...], requests: Resources, sign: int) -> None:
        limited = [account for account, _ in self._limits(path, user, groups)]
        for account in limited:
            add(self._resources.setdefault(account, {}), requests, sign)
        for account in (*map(Account, lineage(path)), *limited):
            apps = self._apps.get(account) or self._apps.setdefault(account, Counter())
            apps[app] += sign
            if not apps[app]:
                del apps[app]
                if not apps:
                    del self._apps[account]
                    self._resources.pop(account, None)

    def _limits(self, path: str, user: str, groups: tuple[str, ...]) -> list[tuple[Account, Limit]]:
        """An app counts against one of its user's groups: the first with a limit, from its own queue upwards."""
        rows = self.model.all(QueueRow)
        found, group = [], None
        for step in lineage(path) if user else ():  # Volcano's apps have no user.
            limits = rows[step].spec.limits if step in rows else ()
            if not limits:
                continue
            # A configuration lists `*` last, so a name's own limit is met first.
            if own := next((each for each in limits if user in each.users or EVERYONE in each.users), None):
                found.append((Account(step, f"user {user}"), own))
            if pooled := next((each for each in limits if not (each.users or each.groups)), None):
                found.append(
                    (Account(step, f"namespace {rows[step].spec.namespace or step.rpartition('.')[2]}"), pooled)
                )
            if groups and group is None:
                group = next((name for each in limits for name in each.groups if name in (*groups, EVERYONE)), None)
            if shared := next((each for each in limits if group in each.groups), None):
                found.append((Account(step, f"group {group}"), shared))
        return found


def _accounts_of(row: QueueRow | None) -> object:
    """The parts of a queue that its accounts go by."""
    return (row.spec.limits, row.spec.namespace) if row and row.spec.limits else None
