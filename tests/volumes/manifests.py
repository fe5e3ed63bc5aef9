"""Builders for storage objects and Numatopologies."""

from pgsched.sandbox import objects as k

DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
RWO, RWX, RWOP = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"
_STORAGE = "storage.k8s.io/v1"


def with_metadata(obj, **fields):
    obj["metadata"].update(fields)
    return obj


def zoned_nodes(*zones, **fields):
    """Nodes n0, n1, ... in these zones."""
    return [k.node(f"n{i}", labels={k.ZONE: zone} if zone else {}, **fields) for i, zone in enumerate(zones)]


def storage_class(name="disk", provisioner=DRIVER, *, zones=(), mode="WaitForFirstConsumer", **fields):
    if zones:
        fields["allowedTopologies"] = [{"matchLabelExpressions": [{"key": k.ZONE, "values": list(zones)}]}]
    return k.manifest(_STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def claim(name, gib=1, *, of="disk", modes=(RWO,), volume=None, node=None, **spec):
    """With `volume` it is bound, and with `node` it is being provisioned."""
    spec |= {"storageClassName": of, "accessModes": list(modes), "resources": {"requests": {"storage": f"{gib}Gi"}}}
    annotations = {SELECTED_NODE: node} if node else {}
    if volume:
        spec["volumeName"], annotations[BIND_COMPLETED] = volume, "yes"
    return with_metadata(k.manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec), annotations=annotations)


def volume(name, gib=1, *, of="disk", modes=(RWO,), node=None, zones=(), labels=None, claim=None, **spec):
    """A local volume if it has a `node`. Otherwise a CSI volume, unless `csi` is None."""
    source = {"local": {"path": f"/mnt/{name}"}} if node else {"csi": {"driver": DRIVER, "volumeHandle": name}}
    spec = {"storageClassName": of, "accessModes": list(modes), "capacity": {"storage": f"{gib}Gi"}, **source, **spec}
    if node or zones:
        within = {"key": k.HOST if node else k.ZONE, "operator": "In", "values": [node] if node else list(zones)}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [within]}]}}
    if claim:
        spec["claimRef"] = {"namespace": "default", "name": claim}
    found = k.manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": "Available"})
    return with_metadata(found, labels=labels or {})


def bound(name, *, of="disk", modes=(RWO,), **fields):
    """A claim and its volume, of one name."""
    return [claim(name, of=of, modes=modes, volume=name), volume(name, of=of, modes=modes, claim=name, **fields)]


def mounting(name, *claims, cpu="100m", sources=(), **fields):
    """A pod with these claims, and other sources of volumes."""
    listed = [*({"persistentVolumeClaim": {"claimName": each}} for each in claims), *sources]
    return k.pod(name, cpu, volumes=[{"name": f"v{i}", **source} for i, source in enumerate(listed)], **fields)


def csi_node(node, count, driver=DRIVER):
    entry = {"name": driver, "nodeID": node} | ({} if count is None else {"allocatable": {"count": count}})
    return k.manifest(_STORAGE, "CSINode", node, spec={"drivers": [entry]})


def csi_driver(name=DRIVER, tracks_capacity=True):
    return k.manifest(_STORAGE, "CSIDriver", name, spec={"storageCapacity": tracks_capacity})


def capacity(name, gib, zone=None, of="disk", **fields):
    fields |= {"nodeTopology": {"matchLabels": {k.ZONE: zone}}} if zone else {}
    return k.manifest(
        _STORAGE, "CSIStorageCapacity", name, "default", storageClassName=of, capacity=f"{gib}Gi", **fields
    )


def attachment(volume, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return k.manifest(_STORAGE, "VolumeAttachment", f"{volume}-on-{node}", spec=spec)


def numatopology(node, policy="single-numa-node", free="0-7", *, cells=2, size=4, reserved=None, cpus="static", **spec):
    """Cell 0 has CPUs 0 to `size` - 1, and so on."""
    spec |= {
        "policies": {"CPUManagerPolicy": cpus, "TopologyManagerPolicy": policy},
        "numares": {"cpu": {"allocatable": free, "capacity": cells * size}},
        "cpuDetail": {str(i): {"numa": i // size, "socket": i // size, "core": i // 2} for i in range(cells * size)},
        "resReserved": {"cpu": reserved} if reserved else {},
    }
    return k.manifest("nodeinfo.volcano.sh/v1alpha1", "Numatopology", node, spec=spec)


def pinning(name, *cpus, policy="single-numa-node", **fields):
    """A Guaranteed pod with a container for each number of CPUs."""
    amounts = [{"cpu": str(cpu), "memory": "64Mi"} for cpu in cpus]
    containers = [k.container(f"c{i}", resources={"requests": each, "limits": each}) for i, each in enumerate(amounts)]
    annotations = {"volcano.sh/numa-topology-policy": policy} if policy else {}
    return k.pod(name, containers=containers, annotations=annotations, **fields) | {
        "status": {"qosClass": "Guaranteed"}
    }
