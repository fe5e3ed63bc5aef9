"""Creates placeholder pods."""

from typing import Any

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.kubernetes.selectors import is_label_key
from pgsched.integrations.registry import installed
from pgsched.integrations.yunikorn import names
from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.model.api import Call, Refused, Request

IMAGE = "registry.k8s.io/pause:3.7"

_NODE_CONSTRAINTS = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
_FORBIDDEN, _ALREADY_EXISTS = 403, 409


@call.register
def _create_placeholder(effect: CreatePlaceholder, installation: Installation) -> Call:
    response = yield Request("POST", path("pods", effect.target.namespace), wire.encode(placeholder_pod(effect)))
    # A ResourceQuota's own write conflict has the same status, and creates nothing.
    if response.status == _ALREADY_EXISTS and not response.message.endswith("already exists"):
        return judged(response, again=(_ALREADY_EXISTS,))
    if response.status == _FORBIDDEN and 'cannot create resource "pods"' in response.message:
        return Refused("pgsched's account may not create pods here. The chart grants that with placeholders=true")
    return judged(response, done=(_ALREADY_EXISTS,))


def placeholder_pod(effect: CreatePlaceholder) -> dict[str, Any]:
    own, settings = effect.group.template, effect.settings
    shared: dict[str, Any] = effect.template
    container = {
        "name": "pause",
        "image": settings.get("image", IMAGE),
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": own["minResource"], "limits": own["minResource"]},
        "securityContext": {
            "privileged": False,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    ids = {key: int(text) for key, text in settings.items() if key != "image"}
    spec = {
        **shared["spec"],
        **{key: own[key] for key in _NODE_CONSTRAINTS if key in own},
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **ids},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _metadata(effect, shared["annotations"]), "spec": spec}


def _metadata(effect: CreatePlaceholder, copied: dict[str, str]) -> dict[str, Any]:
    # pgsched creates the pod with its own rights, so a task group may not have it name a user, or join another app.
    withheld = {mark for each in installed() for mark in each.marks}
    labels, annotations = (
        {key: text for key, text in effect.group.template.get(part, {}).items() if key not in withheld}
        for part in ("labels", "annotations")
    )
    annotations = copied | annotations | {names.PLACEHOLDER: "true", names.TASK_GROUP_NAME: effect.group.name}
    for key, text in ((names.APP_ID, effect.app.partition("/")[2]), (names.QUEUE, effect.queue)):
        fits_a_label = "/" not in text and is_label_key(text)
        (labels if fits_a_label else annotations)[key] = text
    owner = {"apiVersion": "v1", "kind": "Pod", "name": effect.owner.name, "uid": effect.owner.uid}
    return {
        "name": effect.target.name,
        "namespace": effect.target.namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [owner | {"controller": False, "blockOwnerDeletion": True}],
    }
