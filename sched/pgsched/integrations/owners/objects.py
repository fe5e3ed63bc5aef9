"""Reads owners. Of a pod template, only the scheduler's name and the annotations that ask for a gang are used."""

from collections.abc import Collection

import msgspec

from pgsched.integrations.kubernetes import hints, owners, wire
from pgsched.integrations.limits import NAME_LENGTH
from pgsched.integrations.owners.backoff import FailurePolicy, backoff
from pgsched.model.api import Decoded
from pgsched.model.owners import CRON_JOB, DEPLOYMENT, JOB, Backoff, Gang, Outcome
from pgsched.model.workload import PodSet

DEFAULT_SCHEDULER = "default-scheduler"
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"

# A Job gets FailureTarget or SuccessCriteriaMet before its last pods are stopped, and neither can be taken back.
_VERDICTS: dict[str, Outcome] = {
    "Complete": "succeeded",
    "SuccessCriteriaMet": "succeeded",
    "Failed": "failed",
    "FailureTarget": "failed",
}
_TROUBLES = ("Failed", "FailureTarget", "ReplicaFailure")


class _Strategy(wire.Wire):
    type: str = "RollingUpdate"


class _Spec(wire.Wire):
    """That of an owner, or of a template in it."""

    scheduler_name: str = DEFAULT_SCHEDULER
    template: "_Template | None" = None
    job_template: "_Template | None" = None
    suspend: bool = False
    replicas: int = 1
    schedule: str = ""
    parallelism: int = 1
    completions: int | None = None
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_management_policy: str = "OrderedReady"
    strategy: _Strategy = msgspec.field(default_factory=_Strategy)

    @property
    def scheduler(self) -> str:
        inner = self.template or self.job_template
        return inner.spec.scheduler if inner else self.scheduler_name


class _TemplateMeta(wire.Wire):
    annotations: dict[str, str] = {}


class _Template(wire.Wire):
    metadata: _TemplateMeta = msgspec.field(default_factory=_TemplateMeta)
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Status(wire.Wire):
    conditions: tuple[wire.Condition, ...] = ()
    succeeded: int = 0
    failed: int = 0
    completed_indexes: str = ""
    failed_indexes: str = ""
    replicas: int = 0
    updated_replicas: int = 0


class _Owner(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def decode_owner(kind: str, scheduler_names: Collection[str], raw: bytes) -> Decoded:
    """Another scheduler's is kept if it may size a gang, as its pods may be redirected. Without names, all are kept."""
    found = wire.decode(raw, _Owner)
    meta, spec, status = found.metadata, found.spec, found.status
    conditions = [each for each in status.conditions if each.status == "True"]
    # One that is being deleted is kept for its verdict. A JobSet that restarts will make it again, in full.
    is_part = kind == JOB and meta.controller and meta.controller.kind != CRON_JOB and not meta.deletion_timestamp
    record = owners.owner(
        kind,
        meta,
        suspended=spec.suspend or not spec.replicas,
        schedule=spec.schedule[:NAME_LENGTH],
        outcome=next((_VERDICTS[each.type] for each in conditions if kind == JOB and each.type in _VERDICTS), None),
        # The message is left out: a refusal can quote the template.
        reason=next((each.reason[:NAME_LENGTH] for each in conditions if each.type in _TROUBLES), ""),
        gang=_gang(kind, found),
        parallelism=_parallelism(found) if is_part else None,
        is_past_first=bool(is_part) and "0" in (status.completed_indexes[:1], status.failed_indexes[:1]),
        backoff=_backoff(found) if kind == JOB else None,
    )
    is_ours = not scheduler_names or spec.scheduler in scheduler_names
    return record.key, record if (is_ours or record.gang or is_part) and not owners.is_leaving(meta, record) else None


def _gang(kind: str, found: _Owner) -> Gang | None:
    spec, status = found.spec, found.status
    if spec.template is None:
        return None
    places = found.metadata.annotations, spec.template.metadata.annotations
    key = next((key for key in (hints.GANG, MIN_MEMBER) if any(key in each for each in places)), None)
    if key is None or hints.opts_out(spec.template.metadata.annotations):
        return None
    surge = 0
    if kind == JOB:
        # A work queue makes no more pods after its first success.
        size, stepwise = _parallelism(found), spec.completions is None and status.succeeded > 0
    elif kind == DEPLOYMENT:
        size, stepwise = spec.replicas, spec.strategy.type != "Recreate" and status.replicas > status.updated_replicas
        surge = max(status.replicas - spec.replicas, 0) if stepwise else 0
    else:
        size, stepwise = spec.replicas, spec.pod_management_policy != "Parallel"
    return owners.sized(Gang(PodSet(size=size), stepwise=stepwise, surge=surge), *places, key=key)


def _backoff(job: _Owner) -> Backoff | None:
    spec = job.spec
    return backoff(spec.backoff_limit, spec.backoff_limit_per_index, spec.pod_failure_policy, job.status.failed)


def _parallelism(job: _Owner) -> int:
    """How many pods it is to have at once, which is fewer when its completions run out."""
    spec, status = job.spec, job.status
    if spec.completions is None:
        return max(spec.parallelism - status.succeeded, 0)
    return max(min(spec.parallelism, spec.completions - status.succeeded - _count(status.failed_indexes)), 0)


def _count(indexes: str) -> int:
    """Of a list such as `1,3-5`."""
    spans = (each.partition("-") for each in indexes.split(",") if each)
    return sum(int(last or first) - int(first) + 1 for first, _, last in spans)
