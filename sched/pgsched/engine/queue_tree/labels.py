"""The queue that a pod or its owner names in the label pgsched.io/queue."""

from collections.abc import Iterator

from pgsched.model.cluster import Model
from pgsched.model.owners import Owner, OwnerRef
from pgsched.model.tasks import Task


def labelled_queue(model: Model, task: Task) -> str:
    """The pod's own label goes first, and then the nearest owner's."""
    if task.member.labelled_queue or not task.pod.owners:
        return task.member.labelled_queue
    owners = model.all(Owner)
    return next((owners[key].queue for key in owner_keys(model, task) if key in owners and owners[key].queue), "")


def is_owner_unseen(model: Model, task: Task) -> bool:
    """Pods and their owners come by different watches, so the pod may be first."""
    pod = task.pod
    return bool(pod.owners) and f"{pod.namespace}/{_refs(task)[-1].id}" not in model.all(Owner)


def was_made_by_owner(model: Model, task: Task) -> bool:
    """Whether its owner has been seen, and is not one that came later and has only the name or has adopted it."""
    pod = task.pod
    owner = model.all(Owner).get(f"{pod.namespace}/{_refs(task)[-1].id}") if pod.owners else None
    return owner is not None and owner.created_at <= pod.created_at


def owner_keys(model: Model, task: Task) -> Iterator[str]:
    """Those of a pod's owners, and of their controllers, such as a Job's CronJob."""
    pod = task.pod
    for ref in _refs(task):
        yield (key := f"{pod.namespace}/{ref.id}")
        if (owner := model.all(Owner).get(key)) and owner.controller:
            yield f"{pod.namespace}/{owner.controller.id}"


def _refs(task: Task) -> tuple[OwnerRef, ...]:
    """The nearest first."""
    refs, outer = task.pod.owners, task.member.owner
    return (*refs, outer.ref) if outer and outer.ref not in refs else refs
