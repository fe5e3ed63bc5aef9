"""A TrainJob's gang is that of its JobSet, which gets none of the TrainJob's own labels and annotations."""

import msgspec

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import hints, operators, owners, wire
from pgsched.integrations.kubernetes.operators import Status
from pgsched.integrations.registry import Integration
from pgsched.model.api import Decoded, Watched
from pgsched.model.owners import Gang
from pgsched.model.workload import NO_GANG

KIND = "TrainJob"


class _Spec(wire.Wire):
    suspend: bool = False


class _TrainJob(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: Status = msgspec.field(default_factory=Status)


def decode_job(raw: bytes) -> Decoded:
    found = wire.decode(raw, _TrainJob)
    meta = found.metadata
    return operators.decoded(
        KIND,
        meta,
        gang=owners.sized(Gang(NO_GANG), meta.annotations),
        overrides=hints.GANG in meta.annotations,
        suspended=found.spec.suspend,
        **found.status.verdict("Complete"),
    )


class Trainer(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        return [owners.collection(KIND, "/apis/trainer.kubeflow.org/v1alpha1", decode_job)]


INTEGRATION = Trainer
