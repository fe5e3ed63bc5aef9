"""Binds one pod at a time to a node.

The kubelet does not tell a device plugin which pod it asks about, so the plugin guesses among those that it has yet to
take. With two of them, each could get the other's cards. Whose turn it is follows from allocations and pods alone, so
a new leader knows it too.
"""

from pgsched.engine.allocators.vgpu.holdings import Holdings, shares_of
from pgsched.engine.framework.session import Session
from pgsched.model.cluster import ROOM, Model
from pgsched.model.effects import Bind
from pgsched.model.pods import Pod
from pgsched.model.tasks import Status, Task
from pgsched.model.vgpu import Handover
from pgsched.model.waits import Code, Wait

TIMEOUT_S = 60


def hand_over(session: Session, task: Task) -> Bind | Wait:
    model, usage = session.model, task.node_usage
    assert usage
    node = model.nodes.names[usage.row]
    for other in model.nodes.tasks[usage.row].values():
        if (until := _turn_ends_at(other, session.now)) > session.now:
            session.revisit_on((Pod, other.uid), task.app)
            session.revisit_on((ROOM, usage.row), task.app)
            session.wake_at(until, task.app)
            return Wait(Code.DEVICES_BINDING, node, "its vGPU device plugin has taken the pod before this one")
    return Bind(task.pod.ref, node, handover_of(model, task, session.now))


def handover_of(model: Model, task: Task, now: float) -> Handover | None:
    """What a placed task's binding must carry."""
    if not (task.allocation and (needs := task.shape.constraints.cards)):
        return None
    shares, untaken = shares_of(task), model.index(Holdings).untaken[task.allocation.node]
    to_take = tuple(share for share in shares if needs.requests[share.container].handed_over)
    # The kubelet will never ask about these, so a pod that came after one of them would get its cards.
    left = [pod for pod in untaken.values() if pod.phase != "Pending" or pod.gone_by]
    turn = min([int(now), *(max((pod.handover_turn or 0) - 1, 0) for pod in left)])
    return Handover(shares, to_take, int(now), turn)


def _turn_ends_at(task: Task, now: float) -> float:
    pod, allocation = task.pod, task.allocation
    if not pod.node:
        # A binding that is on its way ends by landing or being refused.
        return now + TIMEOUT_S if task.status is not Status.HELD and shares_of(task) else 0
    if pod.handover_turn is None:
        return 0
    return ((allocation and allocation.bound_at) or pod.started_at or pod.created_at) + TIMEOUT_S
