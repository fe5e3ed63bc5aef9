"""Which owners would give up for good if they lost some of the candidates."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pgsched.model.cluster import Model
from pgsched.model.owners import Owner
from pgsched.model.tasks import Task


class Allowance(NamedTuple):
    """An owner, by its UID, fails if it loses more than so many of some pods."""

    owner: str
    pods: int


def at_risk(model: Model, candidates: Iterable[Task]) -> dict[Task, Allowance]:
    """Only those of which there are enough to exceed their allowance."""
    owners, found = model.all(Owner), {}
    for task in candidates if owners else ():
        pod = task.pod
        owner = owners.get(f"{pod.namespace}/{pod.owners[0].id}") if pod.owners and pod.node else None
        if owner and owner.backoff and owner.uid == pod.controller and not owner.outcome:
            found[task] = Allowance(owner.uid, owner.backoff.left(task.member.failures))
    counts = Counter(found.values())
    return {task: allowance for task, allowance in found.items() if counts[allowance] > allowance.pods}
