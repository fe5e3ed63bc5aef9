"""Changes to queues and their limits."""

from math import ceil

from msgspec.structs import replace

from pgsched.engine.limits.budgets import Meter
from pgsched.explain.advice.changes import Change, change_settings, switch
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.explain.limits import APPS, origins
from pgsched.explain.words import count, listed
from pgsched.model.budgets import Spending, budgets_of, unit_of, written_use
from pgsched.model.config import ACTIVE, Config
from pgsched.model.groups import QueueObject
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.resources import written
from pgsched.model.waits import CONFIGURED_MAXIMUMS, Code, Wait


def raise_limit(trials: Trials, wait: Wait) -> Change | None:
    """By what the app lacks, and further in steps of what it asks for, since others may be ahead of it."""
    if wait.code not in CONFIGURED_MAXIMUMS:
        return None
    short, namespace = next(iter(wait.shortages), None), trials.app.row.namespace
    resource, least, step = (
        (short.resource, short.used + short.asked, short.asked) if short else (APPS, wait.have + 1, 1)
    )
    found = origins(lambda kind, key: trials.model.all(kind).get(key), trials.viewer, namespace, wait, resource)

    def apply(draft: Draft, steps: int) -> None:
        to = least + (steps - 1) * step
        for origin in origins(draft.find, trials.viewer, namespace, wait, resource):
            if origin.amount < to:
                draft.put(origin.raised(to))

    def words(steps: int) -> str:
        to = least + (steps - 1) * step
        where = listed(origin.words for origin in found if origin.amount < to)
        return f"raise {where} to {count(to, 'app') if resource == APPS else f'{written(resource, to)} {resource}'}"

    most = 64 * (len(trials.pods) + trials.rivals + 1)
    return Change((wait.code, wait.subject, wait.detail, resource), apply, words, most) if found else None


def raise_budget(trials: Trials, wait: Wait) -> Change | None:
    """Any more than is used would start it, so it names enough for its declared run times, or else for an hour."""
    row = trials.model.all(Spending).get(wait.subject)
    if wait.code is not Code.BUDGET_SPENT or row is None:
        return None
    resource, tasks = wait.shortages[0].resource, [trials.model.tasks[pod.key] for pod in trials.pods]
    needed = sum(task.shape.requests.get(resource, 0) * (task.run_time_s or 3600) for task in tasks)
    used = trials.model.index(Meter).used(row, trials.now).get(resource, 0)
    hour = 3600 * unit_of(resource)[0]
    to = hour * ceil((used + (needed or 3600 * wait.shortages[0].asked)) / hour)

    def apply(draft: Draft) -> None:
        budget = budgets_of(draft.get(Config, ACTIVE))[row.key]
        change_settings(draft, row.key, budget=replace(budget, resources=budget.resources | {resource: to}))

    return switch(f"raise the budget of {row.key} for {resource} to {written_use(resource, to)}", apply)


def provide_queue(trials: Trials, wait: Wait) -> Change | None:
    name = wait.subject
    if wait.code is Code.QUEUE_MISSING:
        made = QueueObject(name, "", QueueSpec("", object_name=name))
        return switch(f"create the Queue {name}", lambda draft: draft.put(made))
    if wait.code is Code.QUEUE_CLOSED and (closed := trials.model.all(QueueObject).get(name)):
        opened = replace(closed, spec=replace(closed.spec, closed=False))
        return switch(f"open the Queue {name}", lambda draft: draft.put(opened))
    return None
