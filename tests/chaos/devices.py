"""The workload's devices, claims and templates."""

from urllib.parse import urlencode

from chaos.ledger import JOB_LABEL, REFUSED, SHARED, STANDING, TEMPLATE
from pgsched.sandbox import objects as k

PER_NODE = 2
DRIVER = "gpu.example.com"
_RESOURCE, _ADMISSION = "resource.k8s.io/v1", "admissionregistration.k8s.io/v1"
_STANDING_CLAIMS = 2
_REFUSED_LABEL = "chaos/refused"


def setting(nodes):
    yield from offers(nodes)
    yield from (claim(f"{STANDING}-{index}") for index in range(_STANDING_CLAIMS))
    yield from _refusing_policy()


def offers(nodes):
    devices = [{"name": f"gpu-{index}"} for index in range(PER_NODE)]
    for node in nodes:
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}
        yield k.manifest(_RESOURCE, "ResourceSlice", node, spec=spec)
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    yield k.manifest(_RESOURCE, "DeviceClass", "gpu", spec={"selectors": [selector]})


def _refusing_policy():
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["resourceclaims/status"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {_REFUSED_LABEL: "true"}}},
        "validations": [{"expression": "!has(object.status.allocation)"}],
    }
    binding = {"policyName": REFUSED, "validationActions": ["Deny"]}
    yield k.manifest(_ADMISSION, "ValidatingAdmissionPolicy", REFUSED, spec=policy)
    yield k.manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", REFUSED, spec=binding)


def claim(name, count=1, labels=None):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": count}}]}}
    made = k.manifest(_RESOURCE, "ResourceClaim", name, "default", spec=spec)
    made["metadata"]["labels"] = labels or {}
    return made


def objects_of(job):
    labels = {JOB_LABEL: job.name}
    if job.claim in (TEMPLATE, REFUSED):
        spec = {"metadata": {"labels": labels}, "spec": claim("", job.devices)["spec"]}
        template = k.manifest(_RESOURCE, "ResourceClaimTemplate", job.name, "default", spec=spec)
        template["metadata"]["labels"] = labels
        yield template
    if job.claim in (SHARED, REFUSED):
        yield claim(
            f"{job.name}-{job.claim}", job.devices, labels | {_REFUSED_LABEL: str(job.claim == REFUSED).lower()}
        )


def entries_of(job, index):
    """For `spec.resourceClaims`."""
    if job.claim == STANDING:
        number = int(job.name.rpartition("-")[2]) % _STANDING_CLAIMS
        return [{"name": "gpu", "resourceClaimName": f"{STANDING}-{number}"}]
    if job.claim == SHARED or (job.claim == REFUSED and index == job.size - 1):
        return [{"name": "gpu", "resourceClaimName": f"{job.name}-{job.claim}"}]
    return [{"name": "gpu", "resourceClaimTemplateName": job.name}] if job.claim else []


def allow(client, job):
    client.patch("ResourceClaim", f"{job.name}-{REFUSED}", {"metadata": {"labels": {_REFUSED_LABEL: None}}})


def remove(client, job):
    for kind in ("ResourceClaimTemplate", "ResourceClaim"):
        client.request("DELETE", f"{client.path(kind)}?{urlencode({'labelSelector': f'{JOB_LABEL}={job.name}'})}")
