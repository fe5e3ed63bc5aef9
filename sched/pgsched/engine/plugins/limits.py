"""Enforces what is configured for queues in every dialect: maximums, numbers of apps, and user and group limits."""

from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.engine.limits.usage import Account, Usage
from pgsched.engine.plugin import Plugin
from pgsched.engine.queue_tree.assignment import barred
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.groups import Group, QueueObject
from pgsched.model.resources import Resources
from pgsched.model.waits import Code, Wait, shortages


class Limits(Plugin):
    ALWAYS = True

    def job_valid(self, app: App) -> Wait | None:
        if wait := barred(self.model, app):
            self.session.retry_on(QueueObject, (Group, app.key))
            return wait
        return too_many_apps(self.model, app)

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        assert app.queue
        waits, counts_apps, has_limits = [], False, False
        for queue in app.queue.lineage:
            spec = queue.spec
            counts_apps, has_limits = counts_apps or bool(spec.max_apps), has_limits or bool(spec.limits)
            if spec.maximum and (short := shortages(requests, queue.allocated, spec.maximum)):
                waits.append(Wait(Code.QUEUE_MAXIMUM, queue.path, shortages=short))
        if has_limits:
            usage = self.model.index(Usage)
            for account, limit in usage.limits(app.row):
                if short := shortages(requests, usage.resources(account), limit.maximum):
                    waits.append(Wait(Code.USER_LIMIT, account.path, account.holder, short))
        if counts_apps or has_limits:
            # Another app may have taken the last place since this one was found valid.
            waits[:0] = _full_accounts(self.model, app)
        return _together(waits)


def too_many_apps(model: Model, app: App) -> Wait | None:
    """Why an app that has no room yet may not start."""
    for queue in app.queue.lineage if app.queue else ():
        if queue.spec.max_apps or queue.spec.limits:
            return _together(list(_full_accounts(model, app)))
    return None


def _full_accounts(model: Model, app: App) -> Iterator[Wait]:
    assert app.queue
    usage = model.index(Usage)
    if app.key in usage.apps(Account(app.queue.path)):
        return
    for queue in app.queue.lineage:
        if 0 < queue.spec.max_apps <= (running := len(usage.apps(Account(queue.path)))):
            yield Wait(Code.QUEUE_MAX_APPS, queue.path, have=running, need=queue.spec.max_apps)
    for account, limit in usage.limits(app.row):
        if 0 < limit.max_apps <= (running := len(usage.apps(account))):
            yield Wait(Code.USER_LIMIT, account.path, account.holder, have=running, need=limit.max_apps)


def _together(waits: list[Wait]) -> Wait | None:
    return replace(waits[0], also=tuple(waits[1:])) if waits else None


PLUGIN = Limits
