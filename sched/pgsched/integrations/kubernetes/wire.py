"""The fields of Kubernetes objects that scheduling reads. What is not named here is never decoded."""

import re
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import msgspec

from pgsched.model.lenient_json import decode_leniently

T = TypeVar("T")

Quantities = dict[str, str | int | float]
"""Custom resources may hold numbers where built-in kinds hold strings."""

ABSENT = msgspec.Raw(b"null")


class Wire(msgspec.Struct, rename="camel", gc=False):
    """Its fields are named in snake case here and in camel case in JSON."""


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    """These can hold secrets. Read the ones you know by name, and store no others."""
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def created_at(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Wire):
    metadata: ObjectMeta


class Expression(Wire):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] | None = None


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] | None = None
    match_fields: tuple[Expression, ...] | None = None


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class Requirements(Wire):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Wire):
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = msgspec.field(default="", name="hostIP")


class RestartRule(Wire):
    action: str = ""


class VolumeMount(Wire):
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire):
    name: str = ""
    image: str = ""
    resources: Requirements = msgspec.field(default_factory=Requirements)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()


class Named(Wire):
    name: str = ""


class Disk(Wire):
    """The identifying fields of every kind of volume source that is read."""

    claim_name: str = ""
    pd_name: str = ""
    volume_id: str = msgspec.field(default="", name="volumeID")
    iqn: str = ""
    monitors: tuple[str, ...] | None = None
    pool: str = ""
    image: str = ""
    read_only: bool = False


class Volume(Wire):
    name: str = ""
    persistent_volume_claim: Disk | None = None
    ephemeral: Wire | None = None
    gce_persistent_disk: Disk | None = None
    aws_elastic_block_store: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class PodClaim(Named):
    """In a pod's spec, or in its status."""

    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class PodSpec(Wire):
    scheduler_name: str = ""
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities | None = None
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    node_selector: dict[str, str] | None = None
    # Pods repeat these three, so they are decoded once for each distinct text.
    affinity: msgspec.Raw = ABSENT
    tolerations: msgspec.Raw = ABSENT
    topology_spread_constraints: msgspec.Raw = ABSENT
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    volumes: tuple[Volume, ...] = ()
    restart_policy: str = ""
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None
    image_pull_secrets: tuple[Named, ...] = ()
    host_network: bool = False
    host_users: bool = True
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Wire | None = None


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class Terminated(Wire):
    exit_code: int = 0
    finished_at: datetime | None = None


class ContainerState(Wire):
    running: Wire | None = None
    terminated: Terminated | None = None


class ContainerStatus(Wire):
    name: str = ""
    state: ContainerState | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Wire):
    phase: str = ""
    start_time: datetime | None = None
    qos_class: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requirements | None = None
    allocated_resources: Quantities | None = None
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class FieldManager(Wire):
    subresource: str = ""
    time: datetime | None = None


class ManagedMeta(Wire):
    managed_fields: tuple[FieldManager, ...] = ()


class Managed(Wire):
    """Who wrote to an object, and when. It is seldom needed, so it is decoded apart."""

    metadata: ManagedMeta


_decoder = cache(msgspec.json.Decoder)
_NUL = rb"\u0000"
_ESCAPE = re.compile(rb"\\\\|\\u0000")


def decode(text: bytes | str, kind: type[T]) -> T:
    """Parse JSON, also that inside an annotation. NUL and lone surrogates, which no table can hold, become U+FFFD.

    Raises msgspec.DecodeError, which is a ValueError.
    """
    raw = text.encode() if isinstance(text, str) else text
    if _NUL in raw:
        raw = _ESCAPE.sub(lambda found: rb"\ufffd" if found[0] == _NUL else found[0], raw)
    decoded: T = decode_leniently(_decoder(kind).decode, raw)  # type: ignore[arg-type]
    return decoded


def encode(body: Any) -> bytes:
    return msgspec.json.encode(body)
