"""The ResourceQuotas of each namespace, and the one that keeps a gang from being complete."""

from collections.abc import Iterator

from pgsched.engine.framework.session import Session
from pgsched.model.apps import App
from pgsched.model.cluster import Index, Model
from pgsched.model.objects import Quota
from pgsched.model.resources import Resources, add
from pgsched.model.tasks import Status
from pgsched.model.waits import NO_MORE_PLACEHOLDERS, NO_MORE_PODS, Code, Wait, shortages


class Quotas(Index):
    kinds = (Quota,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.by_namespace: dict[str, dict[str, Quota]] = {}

    def record_changed(self, old: Quota | None, new: Quota | None) -> None:
        if old:
            namespace, _, name = old.key.partition("/")
            del self.by_namespace[namespace][name]
            if not self.by_namespace[namespace]:
                del self.by_namespace[namespace]
        if new:
            namespace, _, name = new.key.partition("/")
            self.by_namespace.setdefault(namespace, {})[name] = new


def blocking_quota(session: Session, app: App) -> Wait | None:
    """One that has no room for a pod that the gang lacks. Its shortages are for all that it lacks."""
    quotas = session.model.index(Quotas).by_namespace.get(app.row.namespace)
    if not quotas or not (missing := list(_missing(app))):
        return None
    total: Resources = {}
    for requests, count in missing:
        add(total, requests, count)
    for name, quota in sorted(quotas.items()):
        session.retry_on((Quota, quota.key))
        # A quota counts a pod before pgsched sees it, so too little room for all of them would prove nothing.
        if any(shortages(requests, quota.used, quota.hard) for requests, _ in missing):
            detail = NO_MORE_PODS if app.group or app.owner_gang else NO_MORE_PLACEHOLDERS
            return Wait(Code.NAMESPACE_QUOTA, name, detail, shortages(total, quota.used, quota.hard))
    return None


def _missing(app: App) -> Iterator[tuple[Resources, int]]:
    """The requests and number of the members that do not exist. Undeclared ones count as the least of those that do."""
    having = Status.PENDING, Status.HELD, *app.counting
    if declared := [each for each in app.gang.children if each.requests]:
        for each in declared:
            if (count := each.size - app.count(*having, role=each.name)) > 0:
                yield each.requests, count
    elif (shapes := {task.shape for task in app.pending.values()}) and (short := app.lacks(*having)):
        names = next(iter(shapes)).requests
        least = {name: min(shape.requests.get(name, 0) for shape in shapes) for name in names}
        yield least, short[2] - short[1]
