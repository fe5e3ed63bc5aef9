"""Reads claims, volumes, storage classes and CSI's objects."""

import msgspec

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.integrations.kubernetes.selectors import conditions, label_selector, node_terms
from pgsched.integrations.limits import CONDITIONS, NAME_LENGTH, excess, shortened
from pgsched.model.api import Decoded, Watched
from pgsched.model.constraints import NODE_NAME, NOTHING, Requirement
from pgsched.model.volumes import (
    EBS_DRIVER,
    GCE_DRIVER,
    ZONE_LABELS,
    AttachLimits,
    Attachment,
    CapacityTracking,
    Grade,
    Reach,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeClaim,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_DRIVER_PARAMETER = "csi.storage.k8s.io/csi-driver-name"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_STORAGE_API = "/apis/storage.k8s.io/v1"

# CSI drivers now serve these built-in kinds of volume: the provisioner, the volume's field, and the driver.
_MIGRATED = (
    ("kubernetes.io/aws-ebs", "aws_elastic_block_store", EBS_DRIVER),
    ("kubernetes.io/gce-pd", "gce_persistent_disk", GCE_DRIVER),
    ("kubernetes.io/azure-disk", "azure_disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "portworx_volume", "pxd.portworx.com"),
    ("kubernetes.io/vsphere-volume", "vsphere_volume", "csi.vsphere.vmware.com"),
)


def watched() -> list[Watched]:
    core = (("persistentvolumeclaims", VolumeClaim, decode_claim), ("persistentvolumes", Volume, decode_volume))
    storage = (
        ("storageclasses", StorageClass, decode_class),
        ("csinodes", AttachLimits, decode_csi_node),
        ("csidrivers", CapacityTracking, decode_csi_driver),
        ("csistoragecapacities", StorageCapacity, decode_capacity),
        ("volumeattachments", Attachment, decode_attachment),
    )
    return [
        *(Watched(name, path(name), kind, decode) for name, kind, decode in core),
        *(Watched(name, path(name, api=_STORAGE_API), kind, decode) for name, kind, decode in storage),
    ]


class _Phase(wire.Wire):
    phase: str = ""


class _SharedSpec(wire.Wire):
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    volume_attributes_class_name: str = ""


def _grade(
    meta: wire.ObjectMeta, spec: _SharedSpec, sizes: wire.Quantities, selector: wire.LabelSelector | None = None
) -> Grade:
    return Grade(
        shortened(meta.annotations.get(_BETA_CLASS, spec.storage_class_name), NAME_LENGTH),
        amount("storage", sizes.get("storage", 0)),
        tuple(dict.fromkeys(spec.access_modes)),
        spec.volume_mode == "Block",
        spec.volume_attributes_class_name,
        label_selector(selector) if selector else (),
    )


class _ClaimSpec(_SharedSpec):
    resources: wire.Requirements = msgspec.field(default_factory=wire.Requirements)
    selector: wire.LabelSelector | None = None
    volume_name: str = ""


class _Claim(wire.Object):
    spec: _ClaimSpec = msgspec.field(default_factory=_ClaimSpec)
    status: _Phase = msgspec.field(default_factory=_Phase)


def decode_claim(raw: bytes) -> Decoded:
    claim = wire.decode(raw, _Claim)
    meta, spec = claim.metadata, claim.spec
    bound, controller = bool(spec.volume_name) and _BIND_COMPLETED in meta.annotations, meta.controller
    invalid = excess(("the number of conditions in its selector", conditions(spec.selector), CONDITIONS))
    return meta.key, VolumeClaim(
        meta.key,
        meta.uid,
        _grade(meta, spec, spec.resources.requests, None if invalid else spec.selector),
        shortened(spec.volume_name, NAME_LENGTH),
        bound,
        lost=claim.status.phase == "Lost",
        terminating=meta.deletion_timestamp is not None,
        controller_uid=controller.uid if controller else "",
        selected_node="" if bound else meta.annotations.get(SELECTED_NODE, "")[:254],
        version="" if bound else meta.resource_version,
        invalid="" if bound else invalid,
    )


class _Csi(wire.Wire):
    driver: str = ""
    volume_handle: str = ""


class _Affinity(wire.Wire):
    required: wire.NodeSelector | None = None


class _VolumeSpec(_SharedSpec):
    capacity: wire.Quantities = {}
    claim_ref: wire.ObjectMeta | None = None
    node_affinity: _Affinity | None = None
    csi: _Csi | None = None
    aws_elastic_block_store: wire.Disk | None = None
    gce_persistent_disk: wire.Disk | None = None
    azure_disk: wire.Disk | None = None
    cinder: wire.Disk | None = None
    portworx_volume: wire.Disk | None = None
    vsphere_volume: wire.Disk | None = None


class _Volume(wire.Object):
    spec: _VolumeSpec = msgspec.field(default_factory=_VolumeSpec)
    status: _Phase = msgspec.field(default_factory=_Phase)


def decode_volume(raw: bytes) -> Decoded:
    volume = wire.decode(raw, _Volume)
    meta, spec = volume.metadata, volume.spec
    claim = spec.claim_ref
    return meta.name, Volume(
        meta.name,
        _grade(meta, spec, spec.capacity),
        _reach(spec.node_affinity.required) if spec.node_affinity else None,
        _zones(meta.labels) if meta.labels else (),
        {} if claim else meta.labels,
        *_attached_as(meta.name, spec),
        claim=f"{claim.namespace}/{claim.name}" if claim else "",
        claim_uid=claim.uid if claim else "",
        available=volume.status.phase == "Available",
        terminating=meta.deletion_timestamp is not None,
        version="" if claim and claim.uid else meta.resource_version,
    )


def _reach(selector: wire.NodeSelector | None) -> Reach:
    """Kubernetes tests a volume's terms against a node's labels alone, and passes over their fields."""
    terms = node_terms(selector)
    return terms and tuple(tuple(each for each in term if each.key != NODE_NAME) for term in terms)


def _zones(labels: dict[str, str]) -> tuple[Requirement, ...]:
    listed = ((key, tuple(labels.get(key, "").split("__"))) for key in ZONE_LABELS)
    return tuple(Requirement(key, "In", values) for key, values in listed if all(values))


def _attached_as(name: str, spec: _VolumeSpec) -> tuple[str, str]:
    if spec.csi:
        return spec.csi.driver, spec.csi.volume_handle
    for _, field, driver in _MIGRATED:
        if disk := getattr(spec, field):
            return driver, disk.volume_id or disk.pd_name or name
    return "", ""


class _TopologyTerm(wire.Wire):
    match_label_expressions: tuple[wire.Expression, ...] = ()


class _Class(wire.Object):
    provisioner: str = ""
    parameters: dict[str, str] = {}
    """These can hold secrets."""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_TopologyTerm, ...] = ()


def decode_class(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Class)
    provisioner = "" if found.provisioner == _NO_PROVISIONER else found.provisioner
    driver = next((driver for built_in, _, driver in _MIGRATED if built_in == provisioner), provisioner)
    terms = tuple(
        tuple(Requirement(each.key, "In", each.values or ()) for each in term.match_label_expressions) or NOTHING
        for term in found.allowed_topologies
    )
    return found.metadata.name, StorageClass(
        found.metadata.name,
        provisioner,
        found.parameters.get(_DRIVER_PARAMETER, driver),
        found.volume_binding_mode == "WaitForFirstConsumer",
        terms or None,
    )


class _Count(wire.Wire):
    count: int | None = None


class _NodeDriver(wire.Named):
    allocatable: _Count = msgspec.field(default_factory=_Count)


class _CsiNodeSpec(wire.Wire):
    drivers: tuple[_NodeDriver, ...] | None = None


class _CsiNode(wire.Object):
    spec: _CsiNodeSpec = msgspec.field(default_factory=_CsiNodeSpec)


def decode_csi_node(raw: bytes) -> Decoded:
    found = wire.decode(raw, _CsiNode)
    name, drivers = found.metadata.name, found.spec.drivers or ()
    limits = {each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None}
    return name, AttachLimits(name, limits) if limits else None


class _CsiDriverSpec(wire.Wire):
    storage_capacity: bool = False


class _CsiDriver(wire.Object):
    spec: _CsiDriverSpec = msgspec.field(default_factory=_CsiDriverSpec)


def decode_csi_driver(raw: bytes) -> Decoded:
    found = wire.decode(raw, _CsiDriver)
    return found.metadata.name, CapacityTracking(found.metadata.name) if found.spec.storage_capacity else None


class _Capacity(wire.Object):
    storage_class_name: str = ""
    node_topology: wire.LabelSelector | None = None
    capacity: str = "0"
    maximum_volume_size: str = ""


def decode_capacity(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Capacity)
    key, largest = found.metadata.key, amount("storage", found.maximum_volume_size or found.capacity)
    return key, StorageCapacity(key, found.storage_class_name, label_selector(found.node_topology), largest)


class _Source(wire.Wire):
    persistent_volume_name: str = ""


class _AttachmentSpec(wire.Wire):
    attacher: str = ""
    node_name: str = ""
    source: _Source = msgspec.field(default_factory=_Source)


class _Attachment(wire.Object):
    spec: _AttachmentSpec = msgspec.field(default_factory=_AttachmentSpec)


def decode_attachment(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Attachment)
    name, spec, volume = found.metadata.name, found.spec, found.spec.source.persistent_volume_name
    return name, Attachment(name, spec.node_name, spec.attacher, volume) if volume else None
