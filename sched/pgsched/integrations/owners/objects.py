"""Reads owners. Of a pod template, only the scheduler's name is decoded."""

from collections.abc import Collection

import msgspec

from pgsched.integrations.kubernetes import hints, wire
from pgsched.integrations.kubernetes.members import owner_ref
from pgsched.integrations.limits import NAME_LENGTH
from pgsched.model.api import Decoded
from pgsched.model.owners import JOB, Outcome, Owner, OwnerRef

DEFAULT_SCHEDULER = "default-scheduler"

# A Job gets FailureTarget or SuccessCriteriaMet before its last pods are stopped, and neither can be taken back.
_VERDICTS: dict[str, Outcome] = {
    "Complete": "succeeded",
    "SuccessCriteriaMet": "succeeded",
    "Failed": "failed",
    "FailureTarget": "failed",
}
_TROUBLES = ("Failed", "FailureTarget", "ReplicaFailure")


class _Spec(wire.Wire):
    """That of an owner, or of a template in it."""

    scheduler_name: str = DEFAULT_SCHEDULER
    template: "_Template | None" = None
    job_template: "_Template | None" = None
    suspend: bool = False
    replicas: int = 1
    schedule: str = ""

    @property
    def scheduler(self) -> str:
        inner = self.template or self.job_template
        return inner.spec.scheduler if inner else self.scheduler_name


class _Template(wire.Wire):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Status(wire.Wire):
    conditions: tuple[wire.Condition, ...] = ()


class _Owner(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_owner(kind: str, scheduler_names: Collection[str], raw: bytes) -> Decoded:
    """Without names, as under --shadow, every scheduler's is kept."""
    found = wire.decode(raw, _Owner)
    meta, spec = found.metadata, found.spec
    key = f"{meta.namespace}/{OwnerRef(kind, meta.name).id}"
    if scheduler_names and spec.scheduler not in scheduler_names:
        return key, None
    conditions = [each for each in found.status.conditions if each.status == "True"]
    outcome = next((_VERDICTS[each.type] for each in conditions if kind == JOB and each.type in _VERDICTS), None)
    if meta.deletion_timestamp and not outcome:
        return key, None
    return key, Owner(
        key,
        meta.uid,
        meta.namespace,
        kind,
        meta.name,
        meta.created_at,
        controller=owner_ref(meta.controller.kind, meta.controller.name) if meta.controller else None,
        suspended=spec.suspend or not spec.replicas,
        schedule=spec.schedule[:NAME_LENGTH],
        outcome=outcome,
        # The message is left out: a refusal can quote the template.
        reason=next((each.reason[:NAME_LENGTH] for each in conditions if each.type in _TROUBLES), ""),
        queue=meta.labels.get(hints.QUEUE, ""),
    )
