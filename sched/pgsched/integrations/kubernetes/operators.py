"""What the kinds share that are gangs by their nature, and make their pods from several templates."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.installation import PLAIN
from pgsched.integrations.kubernetes import hints, owners, wire
from pgsched.integrations.kubernetes.hints import whole_number
from pgsched.integrations.kubernetes.members import owner_ref
from pgsched.integrations.registry import installed
from pgsched.model.api import Decoded
from pgsched.model.owners import Gang, GangOwner, Outcome
from pgsched.model.pods import Member
from pgsched.model.workload import PodSet


class Template(wire.Wire):
    metadata: wire.ObjectMeta = msgspec.field(default_factory=wire.ObjectMeta)
    spec: wire.PodSpec = msgspec.field(default_factory=wire.PodSpec)


class Status(wire.Wire):
    conditions: tuple[wire.Condition, ...] = ()

    def verdict(self, success: str) -> dict[str, Any]:
        """The fields of an `Owner` that ends with this condition, or with Failed."""
        outcomes: dict[str, Outcome] = {success: "succeeded", "Failed": "failed"}
        for each in self.conditions:
            if each.status == "True" and each.type in outcomes:
                reason = each.reason[: limits.NAME_LENGTH] if each.type != success else ""
                return {"completes": True, "outcome": outcomes[each.type], "reason": reason}
        return {"completes": True}


class Role(NamedTuple):
    """The pods that are sure to be made from a template at about the same time."""

    name: str
    size: int
    template: Template
    stage: int = 0
    jobs: tuple[str, ...] = ()
    replica_size: int = 0
    leaders: str = ""
    whole_replicas: bool = False


def gang(
    meta: wire.ObjectMeta, roles: Sequence[Role], scheduler_names: Collection[str], minimum: int = 0
) -> Gang | None:
    """If no template names our scheduler, a webhook may redirect them all. Else others' pods would never come."""
    if excess := limits.excess(
        ("the number of its pod sets", len(roles), limits.ROLES),
        ("the length of a pod set's name", max((len(each.name) for each in roles), default=0), limits.NAME_LENGTH),
    ):
        return owners.sized(Gang(PodSet(invalid=excess)), meta.annotations)
    ours = [each for each in roles if each.template.spec.scheduler_name in scheduler_names] or roles
    members = [each for each in ours if not _stays_out(each.template)]
    sizes = dict.fromkeys((each.name for each in roles), 0)
    for each in members:
        sizes[each.name] += max(each.size, 0)
    whole = Gang(
        PodSet(children=tuple(PodSet(name, size) for name, size in sizes.items())),
        max(minimum, 0),
        stages={each.name: each.stage for each in roles if each.stage},
        jobs={each.name: each.jobs for each in members if each.jobs},
        leaders={each.name: each.leaders for each in members if each.leaders},
        replica_sizes={each.name: each.replica_size for each in roles if each.replica_size},
        whole_replicas=tuple(each.name for each in members if each.whole_replicas),
    )
    return owners.sized(whole, meta.annotations, *(each.template.metadata.annotations for each in members))


def _stays_out(template: Template) -> bool:
    """Whether its pods opt out, or join a PodGroup."""
    pod, member = wire.Pod(template.metadata, template.spec), Member(PLAIN)
    return hints.opts_out(pod.metadata.annotations) or any(
        each.group_of(pod.metadata) or each.gang_of(pod, member) for each in installed()
    )


def decoded(kind: str, meta: wire.ObjectMeta, **fields: Any) -> Decoded:
    record = owners.owner(kind, meta, **fields)
    return record.key, None if owners.is_leaving(meta, record) else record


def controller(meta: wire.ObjectMeta, api_group: str, kind: str) -> wire.OwnerReference | None:
    """A pod's, if it is of this kind. Other APIs have kinds of the same names."""
    found = meta.controller
    return found if found and found.kind == kind and found.api_version.startswith(f"{api_group}/") else None


def gang_owner(kind: str, name: str, uid: str = "") -> GangOwner:
    return GangOwner(owner_ref(kind, name), limits.shortened(uid, limits.UID_LENGTH))


def index(marks: Mapping[str, str], key: str) -> int | None:
    """The number in a label or an annotation, if it has one."""
    return whole_number(marks.get(key))
