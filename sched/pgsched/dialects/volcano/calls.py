"""Writes the status of PodGroups and Queues, and creates the Queue that groups go to by default."""

from typing import Any

from pgsched.dialects.installation import Installation
from pgsched.dialects.kubernetes import wire
from pgsched.dialects.kubernetes.answers import call, judged, path, timestamp
from pgsched.dialects.volcano.objects import API, API_VERSION
from pgsched.dialects.volcano.queues import COUNTED_PHASES
from pgsched.dialects.wording import sentence
from pgsched.model.api import MERGE_PATCH, Call, Request
from pgsched.model.groups import CreateQueue, ReportGroup, ReportQueue
from pgsched.model.resources import CPU, MEMORY, written
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM, Code, Wait

# Gone, or replaced or changed since: the mirror will show it, and the engine will look again.
_OVERTAKEN = (404, 409)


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
            "message": sentence(wait) if wait else "Every member that the gang needs has a node.",
        }
        for kind, transition_id in status.conditions
    ]
    counts = {"running": status.running, "succeeded": status.succeeded, "failed": status.failed}
    patch = {"metadata": {"uid": target.uid}, "status": {"phase": status.phase, "conditions": conditions, **counts}}
    body, address = wire.encode(patch), path("podgroups", target.namespace, target.name, api=API)
    # Volcano's CRD gives PodGroups no status subresource.
    response = yield Request("PATCH", address, body, MERGE_PATCH)
    return judged(response, done=_OVERTAKEN)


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
    metadata = {"uid": effect.target.uid}
    if effect.version:
        status["state"], metadata["resourceVersion"] = effect.status.state, effect.version
    body = wire.encode({"metadata": metadata, "status": status | {"allocated": allocated}})
    response = yield Request("PATCH", path("queues", name=effect.target.name, api=API) + "/status", body, MERGE_PATCH)
    return judged(response, done=_OVERTAKEN)


@call.register
def _create_queue(effect: CreateQueue, installation: Installation) -> Call:
    queue = {
        "apiVersion": API_VERSION,
        "kind": "Queue",
        "metadata": {"name": effect.target.name},
        "spec": {"weight": 1, "reclaimable": True},
    }
    response = yield Request("POST", path("queues", api=API), wire.encode(queue))
    return judged(response, done=_OVERTAKEN)
