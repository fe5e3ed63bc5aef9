"""Pods join a PodGroup by `spec.schedulingGroup`. Its Workload is only a template, and is not read."""

from functools import partial

from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN, Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.podgroups.objects import ID_PREFIX, decode_group, is_ours
from pgsched.integrations.podgroups.status import API
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.groups import Group, GroupsUnknown
from pgsched.model.pods import Member

_DENIED = GroupsUnknown(ID_PREFIX, "pgsched lacks the right to list podgroups.scheduling.k8s.io")


class PodGroups(Integration):
    precedence = 30
    """What a pod's spec says goes before its labels and its owner."""

    def watched(self, installation: Installation) -> list[Watched]:
        return [_collection("v1beta1", _collection("v1alpha3", _collection("v1alpha2")))]

    def gang_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        """A pod that asks for Volcano's or YuniKorn's queues must not get past their limits by naming a group."""
        name = pod.spec.scheduling_group and pod.spec.scheduling_group.pod_group_name
        return (ID_PREFIX + name, replace(member, needs_group=True)) if name and member.dialect == PLAIN else None


def _collection(version: str, fallback: Watched | None = None) -> Watched:
    return Watched(
        "podgroups.scheduling.k8s.io",
        path("podgroups", api=f"{API}/{version}"),
        Group,
        partial(decode_group, version),
        is_ours,
        optional=True,
        may_deny=True,
        if_denied=_DENIED,
        fallback=fallback,
    )


INTEGRATION = PodGroups
