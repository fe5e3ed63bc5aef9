"""What runs beside pgsched in a real cluster: Kubernetes' controllers and kube-scheduler."""

import contextlib

import yaml

from pgsched.sandbox import objects as k
from pgsched.sandbox.components import CLAIM_CONTROLLER, start_controller_manager, start_kube_scheduler
from pgsched.sandbox.process import write_private

_KINDS = "job", "deployment", "replicaset", "statefulset", "daemonset", "garbage-collector", "pod-garbage-collector"
_CONTROLLERS = ",".join([CLAIM_CONTROLLER, *(f"{kind}-controller" for kind in _KINDS)])
_USER = "controllers"
_ADMISSION = "admissionregistration.k8s.io/v1"


@contextlib.contextmanager
def running(plane):
    """Gives their processes."""
    plane.client.create(*_placeholders_are_spared())
    settings = yaml.safe_load(plane.kubeconfig.read_text())
    settings["users"][0]["user"] |= {"as": _USER, "as-groups": ["system:masters"]}
    kubeconfig = write_private(plane.folder / f"{_USER}.kubeconfig", yaml.safe_dump(settings))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback((scheduler := start_kube_scheduler(plane)).kill)
        cleanup.callback((manager := start_controller_manager(plane, _CONTROLLERS, kubeconfig)).kill)
        yield scheduler, manager


def _placeholders_are_spared():
    """The garbage collector would hide those that pgsched leaves behind. They alone are owned by a pod."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": _USER, "expression": f"request.userInfo.username == '{_USER}'"}],
        "validations": [{"expression": "oldObject.metadata.?ownerReferences.orValue([]).all(o, o.kind != 'Pod')"}],
    }
    binding = {"policyName": "placeholders", "validationActions": ["Deny"]}
    yield k.manifest(_ADMISSION, "ValidatingAdmissionPolicy", "placeholders", spec=policy)
    yield k.manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", "placeholders", spec=binding)
