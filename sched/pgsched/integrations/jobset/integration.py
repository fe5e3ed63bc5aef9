"""The pods of all a JobSet's Jobs are one gang, with a pod set for each replicated job."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import operators, owners, wire
from pgsched.integrations.kubernetes.operators import Role, Status, Template
from pgsched.integrations.registry import Integration
from pgsched.model.api import Decoded, Watched
from pgsched.model.owners import JOB
from pgsched.model.pods import Member

KIND = "JobSet"
_PREFIX = "jobset.sigs.k8s.io/"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_LEADERS = ".leaders"
"""Ends the name of their pod set. That of a replicated job has no dot."""


class _JobSpec(wire.Wire):
    parallelism: int = 1
    completions: int | None = None
    template: Template = msgspec.field(default_factory=Template)


class _JobTemplate(wire.Wire):
    metadata: wire.ObjectMeta = msgspec.field(default_factory=wire.ObjectMeta)
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)


class _Dependency(wire.Named):
    status: str = ""


class _ReplicatedJob(wire.Named):
    replicas: int = 1
    template: _JobTemplate = msgspec.field(default_factory=_JobTemplate)
    depends_on: tuple[_Dependency, ...] = ()


class _StartupPolicy(wire.Wire):
    startup_policy_order: str = ""


class _Spec(wire.Wire):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = msgspec.field(default_factory=_StartupPolicy)
    suspend: bool = False


class _JobSet(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: Status = msgspec.field(default_factory=Status)


def decode_job_set(scheduler_names: Collection[str], raw: bytes) -> Decoded:
    found = wire.decode(raw, _JobSet)
    gang = operators.gang(found.metadata, list(_roles(found)), scheduler_names)
    verdict = found.status.verdict("Completed")
    return operators.decoded(KIND, found.metadata, gang=gang, suspended=found.spec.suspend, **verdict)


def _roles(job_set: _JobSet) -> Iterator[Role]:
    """Replicated jobs with the same dependencies are made together. Each stage is followed by one for its followers."""
    meta, spec = job_set.metadata, job_set.spec
    in_order = spec.startup_policy.startup_policy_order == "InOrder"
    follows_jobs = sum(max(each.replicas, 0) for each in spec.replicated_jobs) <= limits.ROLES
    stages: dict[frozenset[tuple[str, str]], int] = {}
    for place, each in enumerate(spec.replicated_jobs):
        awaited = frozenset((other.name, other.status) for other in each.depends_on)
        stage = 2 * (place if in_order else stages.setdefault(awaited, len(stages)))
        job, replicas = each.template.spec, max(each.replicas, 0)
        size = job.parallelism if job.completions is None else min(job.parallelism, job.completions)
        jobs = tuple(f"{meta.name}-{each.name}-{index}" for index in range(replicas)) if follows_jobs else ()
        role = Role(each.name, replicas * size, job.template, stage, jobs, replica_size=job.completions or size)
        if size > 0 and _has_leaders(_pod_annotations(meta, each.template)):
            leaders = each.name + _LEADERS
            yield role._replace(name=leaders, size=replicas, replica_size=1)
            yield role._replace(
                size=role.size - replicas, stage=stage + 1, replica_size=role.replica_size - 1, leaders=leaders
            )
        else:
            yield role


def _pod_annotations(meta: wire.ObjectMeta, job: _JobTemplate) -> dict[str, str]:
    """Those about exclusive placement, which the controller copies from the JobSet and the Job."""
    found = dict(job.spec.template.metadata.annotations)
    for each in meta.annotations, job.metadata.annotations:
        if _EXCLUSIVE in each:
            found |= {key: each[key] for key in (_EXCLUSIVE, _BY_NODE_SELECTOR) if key in each}
    return found


def _has_leaders(annotations: Mapping[str, str]) -> bool:
    """Whether JobSet's webhook refuses a Job's other pods until its first has a node."""
    return _EXCLUSIVE in annotations and _BY_NODE_SELECTOR not in annotations


class JobSets(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        decode = partial(decode_job_set, installation.scheduler_names)
        return [owners.collection(KIND, "/apis/jobset.x-k8s.io/v1alpha2", decode)]

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        meta, labels = pod.metadata, pod.metadata.labels
        if not ((name := labels.get(f"{_PREFIX}jobset-name")) and operators.controller(meta, "batch", JOB)):
            return None
        role, rank = (
            labels.get(f"{_PREFIX}replicatedjob-name", ""),
            operators.index(meta.annotations, _COMPLETION_INDEX),
        )
        if rank is not None and _has_leaders(meta.annotations):
            role, rank = (role, rank - 1) if rank else (role + _LEADERS, 0)
        owner = operators.gang_owner(KIND, name, labels.get(f"{_PREFIX}jobset-uid", ""))
        replica = operators.index(labels, f"{_PREFIX}job-index") or 0
        return owner.ref.id, replace(member, owner=owner, role=role, rank=rank, replica=replica)


INTEGRATION = JobSets
