"""Reads which of Kueue's pod groups a pod is in. No object declares the group: each of its pods gives its size."""

import re

from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.hints import opts_out
from pgsched.model.owners import STATEFUL_SET
from pgsched.model.pods import Member
from pgsched.model.workload import PodSet

NAME = "kueue.x-k8s.io/pod-group-name"
TOTAL_COUNT = "kueue.x-k8s.io/pod-group-total-count"
SERVING = "kueue.x-k8s.io/pod-group-serving"
FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"
ID_PREFIX = "kueue:"
_COUNT = re.compile(r"\+?0*[1-9][0-9]{0,8}")


def member_of(meta: wire.ObjectMeta, member: Member) -> tuple[str, Member] | None:
    """A pod that asks for Volcano's or YuniKorn's queues must not get past their limits by a label."""
    name = meta.annotations.get(NAME) or meta.labels.get(NAME)
    if not name or member.dialect != PLAIN or opts_out(meta.annotations) or _may_come_in_turns(meta):
        return None
    text = meta.annotations.get(TOTAL_COUNT, "")
    if not _COUNT.fullmatch(text):
        invalid = f"{TOTAL_COUNT}: {text[:40]!r} is not a number of pods" if text else f"{TOTAL_COUNT} is missing"
        return ID_PREFIX + name, replace(member, invalid=member.invalid or invalid)
    gang = PodSet(size=int(text), template={"serving": True} if meta.annotations.get(SERVING) == "true" else {})
    return ID_PREFIX + name, replace(member, gang=gang)


def _may_come_in_turns(meta: wire.ObjectMeta) -> bool:
    """Kueue also groups the pods of StatefulSets and LeaderWorkerSets. Only their owner knows when each is made."""
    owner = meta.controller
    return meta.annotations.get(FAST_ADMISSION) == "true" or (owner is not None and owner.kind == STATEFUL_SET)
