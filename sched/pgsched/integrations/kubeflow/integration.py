"""A PyTorchJob's master and workers are a gang, and so are an MPIJob's launcher and workers."""

from functools import partial

from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubeflow import objects
from pgsched.integrations.kubeflow.objects import LAUNCHER, MPI_JOB, PYTORCH_JOB, WORKER
from pgsched.integrations.kubernetes import operators, owners, wire
from pgsched.integrations.kubernetes.hints import whole_number
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.owners import JOB
from pgsched.model.pods import Member

_GROUP = "kubeflow.org"
_MPI_VERSION = f"{_GROUP}/v2beta1"
"""The training operator's MPIJob, of v1, is another kind with the same name."""
_PREFIX = "training.kubeflow.org/"


class Kubeflow(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        names = installation.scheduler_names
        return [
            owners.collection(PYTORCH_JOB, f"/apis/{_GROUP}/v1", partial(objects.decode_pytorch_job, names)),
            owners.collection(MPI_JOB, f"/apis/{_MPI_VERSION}", partial(objects.decode_mpi_job, names)),
        ]

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        meta, labels = pod.metadata, pod.metadata.labels
        if not (name := labels.get(f"{_PREFIX}job-name")):
            return None
        if job := operators.controller(meta, _GROUP, PYTORCH_JOB):
            owner = operators.gang_owner(PYTORCH_JOB, job.name, job.uid)
            role, rank = labels.get(f"{_PREFIX}replica-type", ""), operators.index(labels, f"{_PREFIX}replica-index")
        elif (job := operators.controller(meta, _GROUP, MPI_JOB)) and job.api_version == _MPI_VERSION:
            owner = operators.gang_owner(MPI_JOB, job.name, job.uid)
            # The label of its index counts from 1 if the launcher works too.
            role, rank = WORKER, whole_number(meta.name.rpartition("-")[2])
        elif labels.get(f"{_PREFIX}job-role") == LAUNCHER and operators.controller(meta, "batch", JOB):
            owner, role, rank = operators.gang_owner(MPI_JOB, name), LAUNCHER, 0
        else:
            return None
        return owner.ref.id, replace(member, owner=owner, role=role, rank=rank)


INTEGRATION = Kubeflow
