"""Changes to queues and their limits."""

from msgspec.structs import replace

from pgsched.explain.advice.changes import Change, switch
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.explain.limits import APPS, origins
from pgsched.explain.words import count, listed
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
    found = origins(lambda kind, key: trials.model.all(kind).get(key), namespace, wait, resource)

    def apply(draft: Draft, steps: int) -> None:
        to = least + (steps - 1) * step
        for origin in origins(draft.find, namespace, wait, resource):
            if origin.amount < to:
                draft.put(origin.raised(to))

    def words(steps: int) -> str:
        to = least + (steps - 1) * step
        where = listed(origin.words for origin in found if origin.amount < to)
        return f"raise {where} to {count(to, 'app') if resource == APPS else f'{written(resource, to)} {resource}'}"

    most = 64 * (len(trials.pods) + trials.rivals + 1)
    return Change((wait.code, wait.subject, wait.detail, resource), apply, words, most) if found else None


def provide_queue(trials: Trials, wait: Wait) -> Change | None:
    name = wait.subject
    if wait.code is Code.QUEUE_MISSING:
        made = QueueObject(name, "", QueueSpec("", object_name=name))
        return switch(f"create the Queue {name}", lambda draft: draft.put(made))
    if wait.code is Code.QUEUE_CLOSED and (closed := trials.model.all(QueueObject).get(name)):
        opened = replace(closed, spec=replace(closed.spec, closed=False))
        return switch(f"open the Queue {name}", lambda draft: draft.put(opened))
    return None
