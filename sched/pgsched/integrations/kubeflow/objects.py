"""Reads PyTorchJobs and MPIJobs. Their operators set most defaults in memory, so the objects lack them."""

from collections.abc import Collection, Sequence

import msgspec

from pgsched.integrations.kubernetes import operators, wire
from pgsched.integrations.kubernetes.operators import Role, Status, Template
from pgsched.model.api import Decoded

PYTORCH_JOB, MPI_JOB = "PyTorchJob", "MPIJob"
MASTER, LAUNCHER, WORKER = "master", "launcher", "worker"


class _Replicas(wire.Wire):
    replicas: int | None = None
    template: Template = msgspec.field(default_factory=Template)

    def count(self, default: int) -> int:
        return default if self.replicas is None else self.replicas


class _SchedulingPolicy(wire.Wire):
    min_available: int = 0


class _RunPolicy(wire.Wire):
    suspend: bool = False
    scheduling_policy: _SchedulingPolicy = msgspec.field(default_factory=_SchedulingPolicy)


class _ElasticPolicy(wire.Wire):
    min_replicas: int = 0
    max_replicas: int = 0


class _Spec(wire.Wire):
    run_policy: _RunPolicy = msgspec.field(default_factory=_RunPolicy)
    pytorch_replica_specs: dict[str, _Replicas] = {}
    elastic_policy: _ElasticPolicy = msgspec.field(default_factory=_ElasticPolicy)
    mpi_replica_specs: dict[str, _Replicas] = {}
    launcher_creation_policy: str = ""


class _Job(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: Status = msgspec.field(default_factory=Status)


def decode_pytorch_job(scheduler_names: Collection[str], raw: bytes) -> Decoded:
    found = wire.decode(raw, _Job)
    spec = found.spec
    specs = {name.lower(): each for name, each in spec.pytorch_replica_specs.items()}
    sizes = {name: specs[name].count(1) for name in (MASTER, WORKER) if name in specs}
    fewest_nodes = spec.elastic_policy.min_replicas or spec.elastic_policy.max_replicas
    if fewest_nodes and WORKER in sizes and not spec.run_policy.scheduling_policy.min_available:
        sizes[WORKER] = min(sizes[WORKER], fewest_nodes - sizes.get(MASTER, 0))
    roles = [Role(name, size, specs[name].template) for name, size in sizes.items()]
    return _decoded(PYTORCH_JOB, found, roles, scheduler_names)


def decode_mpi_job(scheduler_names: Collection[str], raw: bytes) -> Decoded:
    found = wire.decode(raw, _Job)
    specs, roles = found.spec.mpi_replica_specs, []
    if launcher := specs.get("Launcher"):
        stage = int(found.spec.launcher_creation_policy == "WaitForWorkersReady")
        roles.append(Role(LAUNCHER, 1, launcher.template, stage, jobs=(f"{found.metadata.name}-{LAUNCHER}",)))
    if workers := specs.get("Worker"):
        roles.append(Role(WORKER, workers.count(0), workers.template))
    return _decoded(MPI_JOB, found, roles, scheduler_names)


def _decoded(kind: str, job: _Job, roles: Sequence[Role], scheduler_names: Collection[str]) -> Decoded:
    meta, policy = job.metadata, job.spec.run_policy
    gang = operators.gang(meta, roles, scheduler_names, policy.scheduling_policy.min_available)
    return operators.decoded(kind, meta, gang=gang, suspended=policy.suspend, **job.status.verdict("Succeeded"))
