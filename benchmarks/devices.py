"""How fast a backlog of pods with ResourceClaims is given devices and bound."""

import uuid
from collections.abc import Iterator

from benchmarks.harness import Bench, fleet
from benchmarks.throughput import drain
from pgsched.sandbox import objects as k
from pgsched.sandbox.components import CLAIM_CONTROLLER, start_controller_manager

_API, _DRIVER, _PER_NODE = "resource.k8s.io/v1", "gpu.nvidia.com", 8
_FINALIZER = "resource.kubernetes.io/delete-protection"
_CLASS_SELECTOR = f"device.driver == '{_DRIVER}' && device.attributes['{_DRIVER}'].type == 'gpu'"
_REQUEST_SELECTOR = f"device.capacity['{_DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
_LIMIT_S = 600


def devices(bench: Bench, nodes: int, pods: int) -> Iterator[k.Json]:
    """Allocate and bind a backlog of pods, each with a claim for one GPU from a template."""
    if pods > nodes * _PER_NODE:
        raise SystemExit(f"error: {nodes} nodes have devices for only {nodes * _PER_NODE} pods")
    request = {"name": "gpu", "exactly": {"deviceClassName": _DRIVER, "selectors": _selectors(_REQUEST_SELECTOR)}}
    template = {"spec": {"devices": {"requests": [request]}}}
    bench.client.create(
        *fleet(nodes),
        *(_slice(f"node-{number}") for number in range(nodes)),
        k.manifest(_API, "DeviceClass", _DRIVER, spec={"selectors": _selectors(_CLASS_SELECTOR)}),
        k.manifest(_API, "ResourceClaimTemplate", "gpu", "default", spec=template),
        *k.pods("pod", pods, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}]),
    )
    _generate_claims(bench)
    figures = drain(bench, nodes, pods)
    _check(bench, pods)
    yield figures


def _generate_claims(bench: Bench) -> None:
    """The controller is stopped afterwards, so that it takes none of the contender's cores."""

    def all_named() -> bool:
        return all("resourceClaimStatuses" in pod["status"] for pod in bench.client.list("Pod"))

    controller = start_controller_manager(bench.sandbox.control_plane, CLAIM_CONTROLLER)
    try:
        controller.wait_until(all_named, "every pod has its claim", _LIMIT_S)
    finally:
        controller.kill()


def _check(bench: Bench, pods: int) -> None:
    claims = {claim["metadata"]["name"]: claim for claim in bench.client.list("ResourceClaim")}
    taken = set()
    for pod in bench.client.list("Pod"):
        claim = claims[pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"]]
        assert _FINALIZER in claim["metadata"].get("finalizers", []), "a claim is not protected"
        assert [each["uid"] for each in claim["status"]["reservedFor"]] == [pod["metadata"]["uid"]]
        (result,) = claim["status"]["allocation"]["devices"]["results"]
        assert result["pool"] == pod["spec"]["nodeName"], "a pod is not on its device's node"
        taken.add((result["pool"], result["device"]))
    assert len(taken) == pods, "a device is in two claims"


def _selectors(expression: str) -> list[k.Json]:
    return [{"cel": {"expression": expression}}]


def _slice(node: str) -> k.Json:
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    gpus = [_gpu(node, minor) for minor in range(_PER_NODE)]
    return k.manifest(
        _API, "ResourceSlice", node, spec={"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": gpus}
    )


def _gpu(node: str, minor: int) -> k.Json:
    strings = {
        "type": "gpu",
        "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{minor}.{node}')}",
        "productName": "NVIDIA H100 80GB HBM3",
        "brand": "Nvidia",
        "architecture": "Hopper",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{minor // 2:x}0",
        "resource.kubernetes.io/pciBusID": f"0000:{minor // 2:x}{minor % 2 + 1}:00.0",
    }
    versions = {"cudaComputeCapability": "9.0.0", "driverVersion": "580.65.6", "cudaDriverVersion": "13.0.0"}
    attributes = {name: {"string": text} for name, text in strings.items()}
    attributes |= {name: {"version": text} for name, text in versions.items()}
    return {"name": f"gpu-{minor}", "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}}
