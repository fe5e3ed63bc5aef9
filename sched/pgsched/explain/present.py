"""A wait's figures as they are now. Those that are stored are of its last try, and holders have changed since."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from pgsched.explain.words import listed, of_others
from pgsched.model.decisions import QueueRow
from pgsched.model.objects import Quota
from pgsched.model.resources import written
from pgsched.model.waits import NO_MORE_PLACEHOLDERS, Code, Shortage, Wait, shortages
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, line, objects

_SHOWN = 3


def against_limit(connection: Connection, namespace: str, wait: Wait) -> tuple[Shortage, ...] | None:
    """Each of its shortages with the present use and limit, short or not. None if rows alone do not tell."""
    kind, _, holder = wait.holder.partition(" ")
    if wait.code is Code.NAMESPACE_QUOTA and (quota := objects.get(connection, Quota, f"{namespace}/{wait.subject}")):
        return _measured(wait, lambda resource: quota.used.get(resource, 0), quota.hard)
    if wait.code is Code.QUEUE_MAXIMUM and (queue := objects.get(connection, QueueRow, wait.subject)):
        return _measured(wait, lambda name: line.used_in_queue(connection, wait.subject, name), queue.spec.maximum)
    if wait.code is Code.USER_LIMIT and kind in ("user", "namespace"):
        user = holder if kind == "user" else line.ANY_USER
        return _measured(wait, lambda resource: line.used_in_queue(connection, wait.subject, resource, user), {})
    return None


def _measured(wait: Wait, used: Callable[[str], int], limits: dict[str, int]) -> tuple[Shortage, ...]:
    return tuple(
        replace(short, used=used(short.resource), limit=limits.get(short.resource, short.limit))
        for short in wait.shortages
    )


def holders(connection: Connection, namespace: str, wait: Wait, resource: str) -> Iterator[str]:
    """Of what a limit bounds."""
    if wait.code in (Code.QUEUE_MAXIMUM, Code.GUARANTEED_ELSEWHERE):
        if found := line.holders_in_queue(connection, wait.subject, resource, _SHOWN):
            whose = [f"{each.namespace}/{each.name}" if each.namespace else of_others(each.pods) for each in found]
            names = (f"{name} ({written(resource, each.amount)})" for name, each in zip(whose, found, strict=True))
            yield f"The most {resource} in {wait.subject} is now held by {listed(names)}."
    elif wait.code is Code.NAMESPACE_QUOTA:
        if counted := line.holders_in_namespace(connection, namespace, resource, _SHOWN):
            names = (
                f"{'the placeholders of ' * each.placeholders}{each.name} ({written(resource, each.amount)})"
                for each in counted
            )
            yield f"The most {resource} in namespace {namespace} is now requested by {listed(names)}."
        if wait.detail == NO_MORE_PLACEHOLDERS or any(each.placeholders for each in counted):
            yield "A ResourceQuota counts a placeholder as well as the pod that it stands for."


def on_node(connection: Connection, wait: Wait) -> tuple[tuple[Shortage, ...], str] | None:
    """Its shortages against the nearest node, short or not, and who holds the first. None if the node has gone."""
    if not (nodes := cluster.nodes(connection, name=wait.nearest)):
        return None
    pods, first = cluster.residents(connection, wait.nearest), wait.shortages[0].resource
    offered = {short.resource: nodes[0].allocatable.get(short.resource, 0) for short in wait.shortages}
    measured = _measured(wait, lambda resource: sum(pod.requests.get(resource, 0) for pod in pods), offered)
    held = Counter[tuple[str, str]]()
    holding = [(pod, _state(pod)) for pod in pods if pod.requests.get(first)]
    unseen = Counter(state for pod, state in holding if not pod.namespace)
    for pod, state in holding:
        name = f"{pod.namespace}/{pod.app}" if pod.app else f"{pod.namespace}/{pod.pod} of another scheduler"
        held[name if pod.namespace else of_others(unseen[state]), state] += pod.requests[first]
    names = (f"{name} ({written(first, amount)}{state})" for (name, state), amount in held.most_common(_SHOWN))
    could_help = held and all(short.asked <= short.limit for short in measured)
    return measured, f"Its {first} is now held by {listed(names, len(held))}." if could_help else ""


def _state(pod: cluster.Resident) -> str:
    return ", promised" if pod.promised else ", terminating" * pod.terminating


def quota_against_handover(connection: Connection, namespace: str, app_id: str) -> Wait | None:
    """A ResourceQuota that keeps a running gang's next pod from being created. No pod is there to say so."""
    sizes = line.placeholder_requests(connection, namespace, app_id)
    for quota in objects.every(connection, Quota) if sizes else ():
        its_namespace, _, name = quota.key.partition("/")
        for requests in sizes if its_namespace == namespace else ():
            if short := shortages(requests, quota.used, quota.hard):
                return Wait(Code.NAMESPACE_QUOTA, name, "no pod can be created to take a placeholder's room", short)
    return None
