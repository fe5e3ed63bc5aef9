"""Starts the binding of a claim that waited for its first consumer.

Each write names the version that the engine saw, so a repeated or overtaken one changes nothing.
"""

from typing import Any

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.kubernetes.volumes import SELECTED_NODE
from pgsched.model.api import MERGE_PATCH, Call, Request
from pgsched.model.volumes import ClaimVolume, SelectNode

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


@call.register
def _claim_volume(effect: ClaimVolume, installation: Installation) -> Call:
    claim = effect.claim
    ref = {"apiVersion": "v1", "kind": claim.kind, "namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    # The annotation lets the controller free the volume again if the claim ends up with another.
    annotations = {} if effect.set_aside else {_BOUND_BY_CONTROLLER: "yes"}
    return _patch(path("persistentvolumes", name=effect.target.name), effect.version, annotations, {"claimRef": ref})


@call.register
def _select_node(effect: SelectNode, installation: Installation) -> Call:
    address = path("persistentvolumeclaims", effect.target.namespace, effect.target.name)
    return _patch(address, effect.version, {SELECTED_NODE: effect.node}, {})


def _patch(address: str, version: str, annotations: dict[str, str], spec: dict[str, Any]) -> Call:
    patch = {"metadata": {"resourceVersion": version, "annotations": annotations}, "spec": spec}
    response = yield Request("PATCH", address, wire.encode(patch), MERGE_PATCH)
    # If it is gone or has changed, the mirror will show whether that was this write's doing.
    return judged(response, done=(404, 409))
