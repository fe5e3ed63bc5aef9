"""Pods join a PodGroup by a label. The group only sizes their gang, and its own controller writes its status."""

import msgspec
from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.installation import PLAIN, Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.hints import hints
from pgsched.integrations.kubernetes.quantity import resources
from pgsched.integrations.registry import Integration
from pgsched.model.api import Decoded, Watched
from pgsched.model.groups import Group
from pgsched.model.pods import Member

LABEL = "scheduling.x-k8s.io/pod-group"
_API = "/apis/scheduling.x-k8s.io/v1alpha1"
_ID_PREFIX = "podgroup:"
"""Keeps its apps apart from those of a Volcano PodGroup of the same name."""


class _Spec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Quantities | None = None


class _PodGroup(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def decode_group(raw: bytes) -> Decoded:
    found = wire.decode(raw, _PodGroup)
    meta, hinted = found.metadata, hints(found.metadata.annotations)
    key = f"{meta.namespace}/{_ID_PREFIX}{meta.name}"
    try:
        min_resources, invalid = resources(found.spec.min_resources or {}), hinted.invalid
    except ValueError as error:
        min_resources, invalid = {}, f"spec.minResources: {error}"
    if excess := limits.resource_excess("spec.minResources", list(min_resources)):
        min_resources, invalid = {}, excess
    return key, Group(
        key,
        meta.uid,
        meta.namespace,
        meta.name,
        meta.created_at,
        PLAIN,
        min_member=max(found.spec.min_member, 1),
        min_resources=min_resources,
        run_time_s=hinted.run_time_s,
        topology=hinted.topology,
        invalid=invalid,
        described_by_pods=True,
    )


class Coscheduling(Integration):
    marks = (LABEL,)

    def watched(self, installation: Installation) -> list[Watched]:
        return [Watched("coscheduling", path("podgroups", api=_API), Group, decode_group, _is_ours, optional=True)]

    def gang_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        """A pod that asks for Volcano's or YuniKorn's queues must not get past their limits by a label."""
        name = pod.metadata.labels.get(LABEL)
        return (_ID_PREFIX + name, replace(member, needs_group=True)) if name and member.dialect == PLAIN else None


def _is_ours(key: str) -> bool:
    return key.partition("/")[2].startswith(_ID_PREFIX)


INTEGRATION = Coscheduling
