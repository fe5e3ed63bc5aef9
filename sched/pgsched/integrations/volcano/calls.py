"""Writes the status of PodGroups and Queues, and creates the Queues that Volcano's scheduler would."""

from typing import Any
from urllib.parse import urlencode

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path, timestamp
from pgsched.integrations.volcano.objects import API, API_VERSION
from pgsched.integrations.volcano.queues import COUNTED_PHASES, FIELD_MANAGER
from pgsched.integrations.volcano.status import (
    SCHEDULED,
    UNSCHEDULABLE,
    CreateQueue,
    ReleaseQueueState,
    ReportGroup,
    ReportQueue,
)
from pgsched.integrations.wording import message
from pgsched.model.api import APPLY_PATCH, DONE, JSON_PATCH, MERGE_PATCH, Call, Request
from pgsched.model.queue_specs import ROOT
from pgsched.model.resources import CPU, MEMORY, written
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM, Code, Wait

# Gone, or replaced or changed since: the mirror will show it, and the engine will look again.
_OVERTAKEN = (404, 409)
# Volcano's controller applies a Queue's state without force, which fails if any other manager owns that field.
_AS_QUEUE_CONTROLLER = "?fieldManager=queue-controller&force=true"


class _Conditions(wire.Wire):
    conditions: tuple[dict[str, Any], ...] | None = None


class _PodGroup(wire.Object):
    status: _Conditions | None = None


class _PodGroups(wire.Wire):
    items: tuple[_PodGroup, ...] = ()


@call.register
def _report_group(effect: ReportGroup, installation: Installation) -> Call:
    target, status, wait = effect.target, effect.status, effect.wait
    conditions = [
        {
            "type": kind,
            "status": "True",
            "transitionID": transition_id,
            "lastTransitionTime": timestamp(effect.since),
            "reason": _reason(wait),
            "message": message(wait, target.namespace) if wait else "Every member that the gang needs has a node.",
        }
        for kind, transition_id in status.conditions
    ]
    counts = {"running": status.running, "succeeded": status.succeeded, "failed": status.failed}

    def patch(version: str, others: list[dict[str, Any]]) -> Request:
        new = {"phase": status.phase, "conditions": others + conditions, **counts}
        body = wire.encode({"metadata": {"uid": target.uid, "resourceVersion": version}, "status": new})
        # Volcano's CRD gives PodGroups no status subresource.
        return Request("PATCH", path("podgroups", target.namespace, target.name, api=API), body, MERGE_PATCH)

    if effect.version and (response := (yield patch(effect.version, []))).status != 409:
        return judged(response, done=(404,))
    # A patch replaces the whole list, so others' conditions are read first. As a list, it takes no further right.
    query = urlencode({"fieldSelector": f"metadata.name={target.name}"})
    response = yield Request("GET", f"{path('podgroups', target.namespace, api=API)}?{query}")
    if not response.ok:
        return judged(response, done=(404,))
    for found in wire.decode(response.body, _PodGroups).items:
        if found.metadata.uid == target.uid:
            present = (found.status and found.status.conditions) or ()
            others = [each for each in present if each.get("type") not in (SCHEDULED, UNSCHEDULABLE)]
            return judged((yield patch(found.metadata.resource_version, others)), done=(404,), again=(409,))
    return DONE


def _reason(wait: Wait | None) -> str:
    if wait is None:
        return "Scheduled"
    if wait.code in LACK_OF_ROOM or wait.code in CONFIGURED_MAXIMUMS:
        return "NotEnoughResources"
    if wait.code is Code.GANG_INCOMPLETE:
        return "NotEnoughPodsOfTask" if wait.subject else "NotEnoughTasks"
    return wait.code.title().replace("_", "")


@call.register
def _report_queue(effect: ReportQueue, installation: Installation) -> Call:
    amounts = {CPU: 0, MEMORY: 0} | effect.status.allocated
    allocated = dict.fromkeys(effect.dropped) | {name: written(name, amount) for name, amount in amounts.items()}
    status: dict[str, Any] = {phase.lower(): effect.status.groups.get(phase, 0) for phase in COUNTED_PHASES}
    name, uid = effect.target.name, effect.target.uid
    address = path("queues", name=name, api=API) + "/status"
    if effect.version:
        metadata = {"name": name, "resourceVersion": effect.version}
        queue = {"apiVersion": API_VERSION, "kind": "Queue", "metadata": metadata}
        body = wire.encode(queue | {"status": {"state": effect.status.state}})
        response = yield Request("PATCH", address + _AS_QUEUE_CONTROLLER, body, APPLY_PATCH)
        if not (response.ok or response.status in _OVERTAKEN):
            return judged(response)
    body = wire.encode({"metadata": {"uid": uid}, "status": status | {"allocated": allocated}})
    response = yield Request("PATCH", address, body, MERGE_PATCH)
    return judged(response, done=_OVERTAKEN)


@call.register
def _release_queue_state(effect: ReleaseQueueState, installation: Installation) -> Call:
    entry = f"/metadata/managedFields/{effect.entry}"
    steps = [
        {"op": "test", "path": f"{entry}/manager", "value": FIELD_MANAGER},
        {"op": "remove", "path": f"{entry}/fieldsV1/f:status/f:state"},
    ]
    # The status subresource ignores changes to managedFields.
    response = yield Request("PATCH", path("queues", name=effect.target.name, api=API), wire.encode(steps), JSON_PATCH)
    return judged(response, done=(*_OVERTAKEN, 422))


@call.register
def _create_queue(effect: CreateQueue, installation: Installation) -> Call:
    queue = {
        "apiVersion": API_VERSION,
        "kind": "Queue",
        "metadata": {"name": effect.target.name},
        "spec": {"weight": 1, "reclaimable": effect.target.name != ROOT},
    }
    response = yield Request("POST", path("queues", api=API), wire.encode(queue))
    return judged(response, done=_OVERTAKEN)
