"""Each group of a LeaderWorkerSet, a leader and its workers, is an app and a gang of its own."""

from collections.abc import Collection
from functools import partial

import msgspec
from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import operators, owners, wire
from pgsched.integrations.kubernetes.operators import Role, Template
from pgsched.integrations.registry import Integration
from pgsched.model.api import Decoded, Watched
from pgsched.model.owners import STATEFUL_SET
from pgsched.model.pods import Member

KIND = "LeaderWorkerSet"
_PREFIX = "leaderworkerset.sigs.k8s.io/"
_LEADER, _WORKER = "leader", "worker"


class _Group(wire.Wire):
    size: int = 1
    leader_template: Template | None = None
    worker_template: Template = msgspec.field(default_factory=Template)


class _Spec(wire.Wire):
    replicas: int = 1
    startup_policy: str = ""
    leader_worker_template: _Group = msgspec.field(default_factory=_Group)


class _LeaderWorkerSet(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def decode_set(scheduler_names: Collection[str], raw: bytes) -> Decoded:
    found = wire.decode(raw, _LeaderWorkerSet)
    meta, spec, group = found.metadata, found.spec, found.spec.leader_worker_template
    # Under exclusive placement, workers are made with a selector for their leader's domain.
    workers_follow = spec.startup_policy == "LeaderReady" or f"{_PREFIX}exclusive-topology" in meta.annotations
    roles = (
        Role(_LEADER, 1, group.leader_template or group.worker_template),
        Role(_WORKER, group.size - 1, group.worker_template, stage=int(workers_follow)),
    )
    return operators.decoded(KIND, meta, gang=operators.gang(meta, roles, scheduler_names), suspended=not spec.replicas)


class LeaderWorkerSets(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        decode = partial(decode_set, installation.scheduler_names)
        return [owners.collection(KIND, "/apis/leaderworkerset.x-k8s.io/v1", decode)]

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        meta, labels = pod.metadata, pod.metadata.labels
        if not ((name := labels.get(f"{_PREFIX}name")) and operators.controller(meta, "apps", STATEFUL_SET)):
            return None
        group, place = (operators.index(labels, f"{_PREFIX}{each}-index") for each in ("group", "worker"))
        if group is None or place is None:
            return None
        owner = operators.gang_owner(KIND, name)
        # In a rolling update, a group that is made again keeps the size of its own revision.
        if size := operators.index(meta.annotations, f"{_PREFIX}size"):
            owner = replace(owner, sizes=((_WORKER, size - 1),))
        role, rank = (_WORKER, place - 1) if place else (_LEADER, 0)
        return f"{owner.ref.id}-{group}", replace(member, owner=owner, role=role, rank=rank)


INTEGRATION = LeaderWorkerSets
