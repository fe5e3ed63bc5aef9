"""The limits on what a tenant can put into one object, and what is kept of a pod that is past one."""

import hashlib

import msgspec
from msgspec.structs import replace

from pgsched.model.constraints import Constraints
from pgsched.model.pods import Member, Pod, stand_in
from pgsched.model.workload import PodSet

NAME_LENGTH = 253
KIND_LENGTH = 63
UID_LENGTH = 36
APP_ID_LENGTH = 320
"""Enough for a kind, a colon and a name."""
USER_LENGTH = 512
QUEUE_LENGTH = 2200
"""Past the longest path that a tree can have."""
USER_GROUPS = 1000
RESOURCE_NAMES = 32
RESOURCE_NAME_LENGTH = 317
"""As in a pod, where the API server sees to it."""
CONDITIONS = 1000
PLACEMENT_BYTES = 128 * 2**10
HOST_PORTS = 1000
VOLUMES = 1000
RESOURCE_CLAIMS = 100
CLAIM_BYTES = 128 * 2**10
POD_BYTES = 256 * 2**10
ROLES = 1000
SUBGROUP_POLICIES = 100
SUBGROUP_KEYS = 8
PATTERNS = 100
PATTERN_LENGTH = 1000
TEMPLATE_LEVELS = 16
PLACEHOLDER_BYTES = 16 * 2**20

_encode = msgspec.json.Encoder().encode


def excess(*measures: tuple[str, int, int]) -> str:
    """Names the first that is past its limit, if any is. Each is what is measured, its size, and the limit."""
    for what, size, limit in measures:
        if size > limit:
            return f"{what} is {size:,}, and the limit is {limit:,}"
    return ""


def resource_excess(field: str, names: list[str]) -> str:
    return excess(
        (f"the number of resources in {field}", len(names), RESOURCE_NAMES),
        (f"the length of a name in {field}", max(map(len, names), default=0), RESOURCE_NAME_LENGTH),
    )


def shortened(text: str, limit: int) -> str:
    """A text past the limit is cut there and given its digest, so it equals no other, and none within the limit."""
    return text if len(text) <= limit else f"{text[:limit]}~{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def within_limits(pod: Pod, reason: str) -> Pod:
    """A pod that is past a limit waits or, if it has a node, keeps its room. `reason` names one that is known to be."""
    member = pod.member
    reason = reason or (member and _member_excess(member)) or pod_excess(pod)
    if not reason:
        return pod
    needs, (namespace, _, app_id) = pod.constraints, pod.app.partition("/")
    pod = replace(
        pod,
        app=pod.app and f"{namespace}/{shortened(app_id, APP_ID_LENGTH)}",
        member=member and _trimmed(member, reason, is_bound=bool(pod.node)),
        constraints=Constraints(
            apart=needs.apart, ports=needs.ports, disks=needs.disks, exclusive_cpus=needs.exclusive_cpus
        ),
    )
    if pod.node or (member and not _room_excess(pod)):
        return pod
    # Labels and annotations can change while a binding is on its way, so its requests stay if they can.
    bare = stand_in(pod, reason)
    return bare if len(pod.requests) - 1 > RESOURCE_NAMES else replace(bare, requests=pod.requests)


def _member_excess(member: Member) -> str:
    if member.set_aside or not (member.user or member.queue or member.role):
        return member.set_aside
    return excess(
        ("the length of its user's name", len(member.user), USER_LENGTH),
        ("the number of its user's groups", len(member.user_groups), USER_GROUPS),
        ("the length of a group's name", max(map(len, member.user_groups), default=0), USER_LENGTH),
        ("the length of its queue's name", len(member.queue), QUEUE_LENGTH),
        ("the length of its role's name", len(member.role), NAME_LENGTH),
    )


def pod_excess(pod: Pod) -> str:
    id_length = len(pod.app) - len(pod.namespace) - 1
    return excess(("the length of its app's id", id_length, APP_ID_LENGTH)) or _room_excess(pod)


def _room_excess(pod: Pod) -> str:
    needs = pod.constraints
    return excess(
        ("the number of resources that it asks for", len(pod.requests) - 1, RESOURCE_NAMES),
        ("the number of its host ports", len(needs.ports), HOST_PORTS),
        ("the number of its claims", len(pod.claims), VOLUMES),
        ("the number of its resource claims", len(pod.resource_claims), RESOURCE_CLAIMS),
        ("the number of its disks", len(needs.disks), VOLUMES),
        ("the size in bytes of what scheduling reads of it", len(_encode(pod)), POD_BYTES),
    )


def _trimmed(member: Member, reason: str, is_bound: bool) -> Member:
    return replace(
        member,
        user=shortened(member.user, USER_LENGTH),
        user_groups=tuple(group for group in member.user_groups if len(group) <= USER_LENGTH)[:USER_GROUPS],
        queue=shortened(member.queue, QUEUE_LENGTH),
        role=shortened(member.role, NAME_LENGTH),
        gang=member.gang and PodSet(invalid=reason),
        set_aside="" if is_bound else reason,
        warnings=(reason,) if is_bound else (),
    )
