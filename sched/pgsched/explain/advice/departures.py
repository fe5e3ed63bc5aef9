"""Which running pods an app could wait for."""

from collections.abc import Iterator

from pgsched.engine.reservation.draining import Draining, allowed_nodes, rows_of
from pgsched.engine.reservation.future_room import choose_room
from pgsched.engine.reservation.needs import need_of, next_pod
from pgsched.explain.advice import devices
from pgsched.explain.advice.changes import Change
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.explain.words import count, listed_if_seen
from pgsched.model.pods import Pod
from pgsched.model.resources import dominant_share
from pgsched.model.tasks import Task
from pgsched.model.waits import CONFIGURED_MAXIMUMS, Wait

_NAMED = 8


def pods_ending(trials: Trials, wait: Wait) -> Change | None:
    """Those in the way of the room that is likely to be free soonest come first, and then the largest."""
    session, app = trials.session(), trials.app
    draining = Draining(session)
    running = (task for task in trials.model.tasks.values() if task.exists and task.node_usage and _can_end(task))
    others = [task for task in running if draining.departure(task) and (task.pod.app != app.key or not trials.is_gang)]
    others.sort(key=lambda task: (-dominant_share(task.shape.requests, trials.model.nodes.total), task.pod.name))
    if is_limit := wait.code in CONFIGURED_MAXIMUMS:
        short, first = {each.resource for each in wait.shortages}, 1
        order = [
            task
            for task in others
            if task.pod.member and session.limits.counts_against(wait, task.app)
            if not short or not short.isdisjoint(task.shape.requests)
        ]
    else:
        blockers = list(_blockers(trials, draining))
        nodes = {task.pod.node for task in blockers}
        holders = devices.holders(trials)
        others.sort(key=lambda task: (task not in holders, task.pod.node not in nodes))
        order, first = list(dict.fromkeys((*blockers, *others))), len(blockers) or 1
    pods = [task.pod for task in order]

    def apply(draft: Draft, number: int) -> None:
        for pod in pods[:number]:
            draft.change(Pod, pod.key, phase="Succeeded")

    def words(number: int) -> str:
        names = listed_if_seen([trials.name_of(pod) for pod in pods[:number]], _NAMED)
        are_named = number <= _NAMED and all(map(trials.name_of, pods[:number]))
        where = f", on {count(len({pod.node for pod in pods[:number]}), 'node')}," * (not are_named)
        return f"wait until {names}{where} {'has' if number == 1 else 'have'} ended"

    return Change(("ending", wait.reason if is_limit else None), apply, words, len(pods), first) if pods else None


def _blockers(trials: Trials, draining: Draining) -> Iterator[Task]:
    session = draining.session
    if need := need_of(session, trials.app) or next_pod(session, trials.app):
        allowed = allowed_nodes(session, need, now_too=False)
        for row, kept in (choose_room(draining, need, allowed, rows_of(allowed), ()) or {}).items():
            yield from (each.task for each in next(draining.steps(row, {}, kept))[1] if _can_end(each.task))


def _can_end(task: Task) -> bool:
    """A Deployment's pod is made again at once."""
    pod = task.pod
    return bool(pod.node) and (pod.gone_by is not None or not (pod.member and pod.member.remade))
