"""Evicts a pod, and takes it back if the eviction does not happen."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from pgsched.engine.framework.allocations import EFFECT_LIFE_S, LEAVING_SLACK_S
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_task
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Allocation
from pgsched.model.effects import DOUBT_S, Evict, effect_key
from pgsched.model.history import Preemption, Reprieve
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.states import TaskEvent
from pgsched.model.tasks import Task

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 5, 300


class Evictions(Index):
    kinds = (Allocation,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.victims: set[str] = set()
        """The UIDs of those that still have their room."""

    def record_changed(self, old: Any, new: Any) -> None:
        (self.victims.add if new and new.evicted_at is not None else self.victims.discard)((new or old).key)


def evict(session: Session, victim: Task, rule: str, gainer: Task | None = None, whole_gang: bool = False) -> None:
    """For a bound task. It keeps its room until its pod has gone."""
    allocation, pod, app, now = victim.allocation, victim.pod, victim.app.row, session.now
    assert allocation
    session.put(replace(allocation, evicted_at=now, evicted_by=rule, evicted_for=gainer.app.key if gainer else ""))
    move_task(session, victim, TaskEvent.EVICT)
    entry = Preemption(
        rule, allocation.node, victim.uid, pod.namespace, pod.name, app.id, app.queue, victim.priority, pod.requests,
        whole_gang,
    )  # fmt: skip
    note = f"Evicted from node {allocation.node} ({rule})"
    if gainer:
        its = gainer.app.row
        entry = replace(
            entry, preemptor_uid=gainer.uid, preemptor_namespace=its.namespace, preemptor_pod=gainer.pod.name,
            preemptor_app=its.id, preemptor_queue=its.queue, preemptor_priority=gainer.priority,
        )  # fmt: skip
        is_neighbour = its.namespace == pod.namespace
        # The event is read in the victim's namespace, where other tenants' names do not belong.
        note += f" for pod {gainer.pod.name}" if is_neighbour else " for a pod of another namespace"
    session.log(entry)
    session.emit(Evict(pod.ref, now + EFFECT_LIFE_S, note))
    session.task_alarms.at(victim.uid, now + EFFECT_LIFE_S + LEAVING_SLACK_S)
    session.changed_apps[app.key] = victim.app
    session.plan.evicted += 1


def call_off(session: Session, allocation: Allocation, pod: Ref, answer: str) -> Allocation:
    """Returns the victim's allocation without the eviction. The caller stores it."""
    session.withdraw(effect_key(Evict, pod))
    session.log(Reprieve(pod.uid, allocation.evicted_at or session.now, answer))
    return replace(allocation, evicted_at=None, evicted_for="")


def confirm(session: Session, victim: Task, held: Allocation, pod: Pod) -> Allocation:
    """For a pod with the Eviction API's mark: one that was called off may have landed. The caller stores the result."""
    if held.evicted_at or not pod.deleted_before_end:
        return held
    if held.in_doubt_until is None or held.in_doubt_until < (pod.deleted_at or session.now):
        return held
    who = pod.key, pod.namespace, pod.name, held.app, held.queue, victim.priority if victim.exists else pod.priority
    session.log(Preemption(held.evicted_by, held.node, *who, pod.requests))
    return replace(held, evicted_at=session.now, in_doubt_until=None)


def reprieve(session: Session, victim: Task, answer: str, was_refused: bool = False) -> None:
    """It is left alone for a while, so that the next search looks elsewhere."""
    allocation, row = victim.allocation, victim.row
    assert allocation and row
    if allocation.evicted_by and not was_refused:
        allocation = replace(allocation, in_doubt_until=session.now + DOUBT_S)
    session.put(call_off(session, allocation, victim.pod.ref, answer))
    pause = min(_FIRST_PAUSE_S * 2 ** min(row.refusals, 16), _LONGEST_PAUSE_S)
    move_task(session, victim, TaskEvent.REPRIEVE, refusals=row.refusals + 1, retry_at=session.now + pause)
    session.model.signal((Pod, victim.uid))
    session.touch(victim.app.key)
