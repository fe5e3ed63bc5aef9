"""DRA's objects as JSON. Extra keyword arguments are in Kubernetes' spelling."""

from pgsched.sandbox import objects as k

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def opaque(parameters, *requests):
    return {"opaque": {"driver": DRIVER, "parameters": parameters}} | ({"requests": list(requests)} if requests else {})


def device_class(name="gpu", **spec):
    """It selects the devices whose `type` is its name."""
    selectors = cel(f"device.attributes['{DRIVER}'].type == '{name}'")
    return k.manifest(API, "DeviceClass", name, spec={"selectors": selectors, **spec})


def device(name, **fields):
    """Its `type` is its name, up to the last dash."""
    return {"name": name, "attributes": {"type": {"string": name.rpartition("-")[0]}}, **fields}


def resource_slice(node, *devices, **spec):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "pool": pool, "nodeName": node, "devices": list(devices), **spec}
    return k.manifest(API, "ResourceSlice", node, spec=spec)


def request(of="gpu", name="main", **exactly):
    return {"name": name, "exactly": {"deviceClassName": of, **exactly}}


def claim(name, *requests, namespace="default", **devices):
    spec = {"devices": {"requests": list(requests or [request()]), **devices}}
    return k.manifest(API, "ResourceClaim", name, namespace, spec=spec)


def template(name, *requests):
    return k.manifest(API, "ResourceClaimTemplate", name, "default", spec={"spec": claim(name, *requests)["spec"]})


def taint_rule(name, effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "broken", "effect": effect}}
    return k.manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", name, spec=spec)


def result(device, pool="n", **fields):
    return {"request": "main", "driver": DRIVER, "pool": pool, "device": device, **fields}


def using(name, claim="", *, template="", **options):
    """A pod. Its claim has its name, unless another or a template is given."""
    source = {"resourceClaimTemplateName": template} if template else {"resourceClaimName": claim or name}
    return k.pod(name, "10m", resourceClaims=[{"name": "device", **source}], **options)
