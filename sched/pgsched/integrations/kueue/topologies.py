"""Reads Kueue's Topology objects, each of which lists the levels of a network."""

from dataclasses import replace

import msgspec

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.selectors import is_label_key
from pgsched.model.api import Decoded, Watched
from pgsched.model.levels import MOST_LEVELS, Hierarchy

_VERSIONS = ("v1alpha1", "v1beta1", "v1beta2")
"""The last that is served is read."""


class _Level(wire.Wire):
    node_label: str = ""


class _Spec(wire.Wire):
    levels: tuple[_Level, ...] | None = None


class _Topology(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def watched() -> Watched:
    oldest, *later = (path("topologies", api=f"/apis/kueue.x-k8s.io/{version}") for version in _VERSIONS)
    found = Watched("kueue-topologies", oldest, Hierarchy, decode_topology, optional=True, may_deny=True)
    for address in later:
        found = replace(found, path=address, fallback=found)
    return found


def decode_topology(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Topology)
    labels = dict.fromkeys(each.node_label for each in found.spec.levels or () if is_label_key(each.node_label))
    return found.metadata.name, Hierarchy(found.metadata.name, tuple(labels)[:MOST_LEVELS])
