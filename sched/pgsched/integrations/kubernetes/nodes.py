"""Reads nodes."""

import msgspec

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import resources
from pgsched.integrations.registry import installed
from pgsched.model.api import Decoded
from pgsched.model.caching import shared
from pgsched.model.constraints import Selector, matches
from pgsched.model.nodes import Node
from pgsched.model.taints import Taint


class _Spec(wire.Wire):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _Image(wire.Wire):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class _Condition(wire.Wire):
    type: str = ""
    status: str = ""


class _Status(wire.Wire):
    allocatable: wire.Quantities = {}
    conditions: tuple[_Condition, ...] = ()
    images: tuple[_Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class _Node(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_node(selector: Selector, raw: bytes) -> Decoded:
    node = wire.decode(raw, _Node)
    meta, status = node.metadata, node.status
    record = Node(
        meta.name,
        resources(status.allocatable),
        meta.uid,
        meta.labels,
        node.spec.taints,
        cordoned=node.spec.unschedulable,
        ready=all(each.status == "True" for each in status.conditions if each.type == "Ready"),
        selected=matches(selector, meta.labels),
        images={shared(name): max(image.size_bytes, 0) for image in status.images for name in image.names or ()},
        features=status.declared_features,
    )
    for each in installed():
        record = each.node(meta, record)
    return meta.name, record
