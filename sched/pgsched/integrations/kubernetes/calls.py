"""Binds, evicts, deletes and fails pods, and says why they wait."""

from collections.abc import Generator
from typing import Any

from pgsched.integrations import wording
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import protobuf, wire
from pgsched.integrations.kubernetes.answers import call, judged, path, timestamp
from pgsched.integrations.registry import gate_lifter, installed
from pgsched.model.api import DONE, STRATEGIC_PATCH, Call, Done, Outcome, Refused, Request, Response, Retry
from pgsched.model.effects import Bind, DeletePod, Destructive, Evict, FailPod, Notice, ReportWait
from pgsched.model.pods import ENDED_PHASES
from pgsched.model.records import Ref
from pgsched.model.waits import Code

_HOLDING_A_NODE = (Code.VICTIMS_LEAVING, Code.GANG_HELD, Code.VOLUMES_BINDING, Code.DEVICES_BINDING)
_MAX_MESSAGE = 4096


def _path(pod: Ref) -> str:
    return path("pods", pod.namespace, pod.name)


def read_pod(target: Ref) -> Generator[Request, Response, wire.Pod | Outcome]:
    """The pod as it is now. Done if it is gone, even with a namesake in its place; else why it cannot be read."""
    response = yield Request("GET", _path(target))
    if not response.ok:
        return judged(response, done=(404,))
    pod = wire.decode(response.body, wire.Pod)
    return pod if pod.metadata.uid == target.uid else DONE


def _binding(effect: Bind) -> Request:
    target = effect.target
    if effect.handover is None:
        return Request("POST", f"{_path(target)}/binding", protobuf.binding(target, effect.node), protobuf.TYPE)
    annotations = {key: text for each in installed() for key, text in each.bind_annotations(effect).items()}
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": target.name, "uid": target.uid, "annotations": annotations},
        "target": {"kind": "Node", "name": effect.node},
    }
    return Request("POST", f"{_path(target)}/binding", wire.encode(binding))


@call.register
def _bind(effect: Bind, installation: Installation) -> Call:
    target = effect.target
    response = yield _binding(effect)
    if not response.ok:
        # Even a binding to the node that the pod is already on is answered 409.
        pod = yield from read_pod(target)
        if isinstance(pod, Done):
            return Refused("the pod is gone", final=True)
        if not isinstance(pod, wire.Pod):
            return judged(response, again=(409,))
        if (lift := gate_lifter(pod)) and not pod.metadata.deletion_timestamp:
            lifted = yield lift
            return (yield from _bind(effect, installation)) if lifted.ok else judged(lifted, again=(409,))
        if not pod.spec.node_name:
            return Refused(response.message, final=True) if pod.metadata.deletion_timestamp else judged(response)
        if pod.spec.node_name != effect.node:
            return Refused(f"the pod is already bound to {pod.spec.node_name}", final=True)
    note = f"Successfully assigned {target.namespace}/{target.name} to {effect.node}"
    return Done((Notice(target, "Scheduled", note, "Binding", once=True),))


@call.register
def _evict(effect: Evict, installation: Installation) -> Call:
    target = effect.target
    # The server spends a disruption budget before it checks the UID, so a namesake must be ruled out first.
    pod = yield from read_pod(target)
    if isinstance(pod, Refused | Retry):
        return pod
    if isinstance(pod, wire.Pod) and not pod.metadata.deletion_timestamp:
        if pod.status.phase in ENDED_PHASES:  # It holds no room, and to delete it would lose its logs.
            return DONE
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": target.name},
            "deleteOptions": {"preconditions": {"uid": target.uid}},
        }
        response = yield Request("POST", f"{_path(target)}/eviction", wire.encode(eviction))
        if response.status == 429 and response.retry_after_s:
            return Retry(response.message)
        if response.status == 500 and "more than one PodDisruptionBudget" in response.message:
            return Refused(response.message, final=True)
        if not (response.ok or response.status == 404):
            return judged(response, again=(409,))
    return _announced(effect, "Preempted", "Preempting")


@call.register
def _delete(effect: DeletePod, installation: Installation) -> Call:
    response = yield Request("DELETE", _path(effect.target), wire.encode({"preconditions": {"uid": effect.target.uid}}))
    is_over = response.ok or response.status in (404, 409)
    return _announced(effect, "Killing", "Deleting") if is_over else judged(response)


@call.register
def _fail(effect: FailPod, installation: Installation) -> Call:
    pod = yield from read_pod(effect.target)
    if not isinstance(pod, wire.Pod):
        return pod
    if not _waits(pod):
        return DONE
    status = {"phase": "Failed", "reason": effect.reason, "message": effect.note[:_MAX_MESSAGE]}
    response = yield _status_patch(effect.target, pod.metadata.resource_version, status)
    return judged(response, done=(404,), again=(409,))


@call.register
def _report_wait(effect: ReportWait, installation: Installation) -> Call:
    target, wait = effect.target, effect.wait
    message = wording.message(wait, target.namespace)[:_MAX_MESSAGE]
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": wording.reason(wait),
        "message": message,
        "lastTransitionTime": timestamp(effect.since),
    }
    # Autoscalers add no node for a pod that is nominated to one.
    status = {"conditions": [condition], "nominatedNodeName": wait.subject if wait.code in _HOLDING_A_NODE else None}
    response = (yield _status_patch(target, effect.version, status)) if effect.version else None
    if response is None or response.status in (409, 422):
        pod = yield from read_pod(target)
        if not isinstance(pod, wire.Pod):
            return pod
        if not _waits(pod):
            return DONE
        if (lift := gate_lifter(pod)) and condition["reason"] == "Unschedulable":
            lifted = yield lift
            if not lifted.ok:
                return judged(lifted, done=(404,), again=(409,))
            pod = wire.decode(lifted.body, wire.Pod)
        elif lift:
            condition["reason"] = "SchedulingGated"
        response = yield _status_patch(target, pod.metadata.resource_version, status)
    if response.ok and wait.code not in wording.ROUTINE:
        return Done((Notice(target, "FailedScheduling", message, warning=True),))
    return judged(response, done=(404,), again=(409,))


def _waits(pod: wire.Pod) -> bool:
    return not pod.spec.node_name and pod.status.phase not in ENDED_PHASES


def _status_patch(target: Ref, version: str, status: dict[str, Any]) -> Request:
    """Without the version, the server would accept it for a pod that has since been bound, or for a namesake."""
    patch = {"metadata": {"resourceVersion": version}, "status": status}
    return Request("PATCH", f"{_path(target)}/status", wire.encode(patch), STRATEGIC_PATCH)


def _announced(effect: Destructive, reason: str, action: str) -> Done:
    """Also for a pod that has gone, since that may be the work of an attempt whose outcome was lost."""
    return Done((Notice(effect.target, reason, effect.note, action, once=True),)) if effect.note else DONE
