"""A RayCluster's head and workers are a gang. A RayJob copies its labels and annotations to its cluster.

The Job that submits a RayJob's work is made once the cluster is ready, and is an app of its own.
"""

from collections.abc import Collection
from functools import partial

import msgspec
from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import operators, owners, wire
from pgsched.integrations.kubernetes.operators import Role, Template
from pgsched.integrations.limits import NAME_LENGTH
from pgsched.integrations.registry import Integration
from pgsched.model.api import Decoded, Watched
from pgsched.model.owners import Outcome
from pgsched.model.pods import Member

CLUSTER, JOB = "RayCluster", "RayJob"
_API = "/apis/ray.io/v1"
_HEAD = "head"
_OUTCOMES: dict[str, Outcome] = {"SUCCEEDED": "succeeded", "FAILED": "failed", "STOPPED": "cancelled"}


class _Head(wire.Wire):
    template: Template = msgspec.field(default_factory=Template)


class _Workers(_Head):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False

    def size(self, autoscales: bool) -> int:
        """The autoscaler runs in the head, and the replicas that it adds are of use one by one."""
        if self.suspend:
            return 0
        replicas = self.min_replicas if autoscales else max(self.min_replicas, min(self.replicas, self.max_replicas))
        return replicas * self.num_of_hosts

    def role(self, autoscales: bool) -> Role:
        hosts = self.num_of_hosts
        return Role(self.group_name, self.size(autoscales), self.template, replica_size=hosts, whole_replicas=hosts > 1)


class _ClusterSpec(wire.Wire):
    head_group_spec: _Head = msgspec.field(default_factory=_Head)
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    suspend: bool = False


class _Cluster(wire.Object):
    spec: _ClusterSpec = msgspec.field(default_factory=_ClusterSpec)


class _JobSpec(wire.Wire):
    suspend: bool = False


class _JobStatus(wire.Wire):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""

    @property
    def outcome(self) -> Outcome | None:
        """Ray's own status is not the last word while KubeRay may still try again."""
        if self.job_deployment_status == "Complete":
            return _OUTCOMES.get(self.job_status, "unknown")
        return "failed" if self.job_deployment_status in ("Failed", "ValidationFailed") else None


class _Job(wire.Object):
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)
    status: _JobStatus = msgspec.field(default_factory=_JobStatus)


def decode_cluster(scheduler_names: Collection[str], raw: bytes) -> Decoded:
    found = wire.decode(raw, _Cluster)
    meta, spec = found.metadata, found.spec
    roles = [Role(_HEAD, 1, spec.head_group_spec.template)] + [
        each.role(spec.enable_in_tree_autoscaling) for each in spec.worker_group_specs
    ]
    return operators.decoded(CLUSTER, meta, gang=operators.gang(meta, roles, scheduler_names), suspended=spec.suspend)


def decode_job(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Job)
    outcome, reason = found.status.outcome, found.status.reason[:NAME_LENGTH]
    return operators.decoded(
        JOB, found.metadata, suspended=found.spec.suspend, completes=True, outcome=outcome, reason=reason
    )


class Ray(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        return [
            owners.collection(CLUSTER, _API, partial(decode_cluster, installation.scheduler_names)),
            owners.collection(JOB, _API, decode_job),
        ]

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        if not (cluster := operators.controller(pod.metadata, "ray.io", CLUSTER)):
            return None
        owner, labels = operators.gang_owner(CLUSTER, cluster.name, cluster.uid), pod.metadata.labels
        if labels.get("ray.io/node-type") == _HEAD:
            return owner.ref.id, replace(member, owner=owner, role=_HEAD, rank=0)
        replica = operators.index(labels, "ray.io/worker-group-replica-index")
        rank = None if replica is None else operators.index(labels, "ray.io/replica-host-index") or 0
        role = labels.get("ray.io/group", "")
        return owner.ref.id, replace(member, owner=owner, role=role, rank=rank, replica=replica or 0)


INTEGRATION = Ray
