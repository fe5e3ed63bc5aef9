"""Stops the owner of a killed app. The right to change a Job or a Deployment would be the right to run any code."""

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.model.api import Call, Refused, Request
from pgsched.model.effects import StopOwner
from pgsched.model.owners import JOB
from pgsched.model.records import Ref

BATCH, APPS = "/apis/batch/v1", "/apis/apps/v1"


@call.register
def _stop(effect: StopOwner, installation: Installation) -> Call:
    """A namesake is answered 409."""
    target = effect.target
    if its_set := effect.replica_set:
        response = yield Request("GET", path("replicasets", its_set.namespace, its_set.name, api=APPS))
        if not response.ok and response.status != 404:
            return judged(response)
        if not (response.ok and _controls(target, its_set, response.body)):
            return Refused(StopOwner.NOT_ITS)
    if target.kind == JOB:
        # By default a Job's pods would be orphaned.
        options = {"preconditions": {"uid": target.uid}, "propagationPolicy": "Background"}
        request = Request("DELETE", path("jobs", target.namespace, target.name, api=BATCH), wire.encode(options))
    else:
        scale = {
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {"namespace": target.namespace, "name": target.name, "uid": target.uid},
            "spec": {"replicas": 0},
        }
        its = path(f"{target.kind.lower()}s", target.namespace, target.name, api=APPS)
        request = Request("PUT", f"{its}/scale", wire.encode(scale))
    return judged((yield request), done=(404, 409))


def _controls(deployment: Ref, replica_set: Ref, body: bytes) -> bool:
    meta = wire.decode(body, wire.Object).metadata
    return meta.uid == replica_set.uid and meta.controller is not None and meta.controller.uid == deployment.uid
