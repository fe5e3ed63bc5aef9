"""What a pod says in Volcano's annotations and labels."""

from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import duration_s, integer, truth
from pgsched.integrations.yaml_text import quote
from pgsched.model.pods import Member, Strategy

GROUP = "scheduling.k8s.io/group-name"
GROUP_ALIAS = "scheduling.volcano.sh/group-name"
QUEUE = "scheduling.volcano.sh/queue-name"
ROLE = "volcano.sh/task-spec"
TASK_PRIORITY = "volcano.sh/task-priority"
PREEMPTABLE = "volcano.sh/preemptable"
COOLDOWN = "volcano.sh/cooldown-time"
STRATEGY = "volcano.sh/resource-strategy-scoring-type"
STRATEGY_WEIGHTS = "volcano.sh/resource-strategy-weight"

_PACKS = {"MostAllocated": True, "LeastAllocated": False}
_ResourceName = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]{1,317}$")]
_WEIGHTS = msgspec.json.Decoder(
    Annotated[dict[_ResourceName, Annotated[int, msgspec.Meta(ge=0, lt=2**31)]], msgspec.Meta(max_length=64)]
)


def group_name(meta: wire.ObjectMeta) -> str:
    return (meta.annotations.get(GROUP) or meta.annotations.get(GROUP_ALIAS, "")).strip()


def member(pod: wire.Pod, base: Member) -> tuple[str, Member]:
    """The id of the pod's app, if it names a group, and its part in it."""
    meta, group = pod.metadata, group_name(pod.metadata)
    fields: dict[str, Any] = {"needs_group": bool(group), "role": setting(meta, ROLE)}
    fields["queue"] = meta.annotations.get(QUEUE, "").strip()
    if priority := meta.annotations.get(TASK_PRIORITY):
        try:
            fields["task_priority"] = max(-(2**31), min(integer(priority), 2**31 - 1))
        except ValueError:
            fields["warnings"] = (*base.warnings, f"{TASK_PRIORITY}: {quote(priority)} is not a whole number")
    return group, replace(base, **fields)


def protected(meta: wire.ObjectMeta, member: Member) -> Member:
    """With the protections from eviction that the pod asks for."""
    if text := setting(meta, PREEMPTABLE):
        member = replace(member, preemptable=bool(truth(text)))
        if truth(text) is None:
            warning = f"{PREEMPTABLE}: {quote(text)} is neither true nor false, and is taken as false"
            member = replace(member, warnings=(*member.warnings, warning))
    if text := setting(meta, COOLDOWN):
        try:
            member = replace(member, cooldown_s=duration_s(text))
        except ValueError as error:
            member = replace(member, warnings=(*member.warnings, f"{COOLDOWN}: {error}"))
    return member


def with_strategies(meta: wire.ObjectMeta, member: Member) -> Member:
    """With the scoring that the pod asks of resource-strategy-fit."""
    if not (kind := meta.annotations.get(STRATEGY)):
        return member
    if kind not in _PACKS:
        warning = f"{STRATEGY}: {quote(kind)} is neither MostAllocated nor LeastAllocated"
        return replace(member, warnings=(*member.warnings, warning))
    text = meta.annotations.get(STRATEGY_WEIGHTS, "")
    try:
        weights = sorted(_WEIGHTS.decode(text).items())
    except msgspec.DecodeError:
        warning = f"{STRATEGY_WEIGHTS}: {quote(text)} is not a JSON object of up to 64 resources and whole weights"
        return replace(member, warnings=(*member.warnings, warning))
    return replace(member, strategies=tuple((name, Strategy(_PACKS[kind], weight)) for name, weight in weights))


def setting(meta: wire.ObjectMeta, key: str) -> str:
    """The annotation or, without it, the label."""
    return (meta.annotations.get(key) or meta.labels.get(key, "")).strip()
