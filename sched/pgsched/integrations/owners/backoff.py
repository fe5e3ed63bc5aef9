"""What evicting its pods does to a Job."""

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.hints import whole_number
from pgsched.model.owners import Backoff

INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"

_STOPPED = frozenset({137, 143})
"""The exit codes of a container that SIGKILL or SIGTERM ends."""


class _ExitCodes(wire.Wire):
    operator: str = "In"
    values: frozenset[int] = frozenset()


class _PodCondition(wire.Wire):
    type: str = ""
    status: str = "True"


class _Rule(wire.Wire):
    action: str = ""
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[_PodCondition, ...] | None = None


class FailurePolicy(wire.Wire):
    rules: tuple[_Rule, ...] = ()


def backoff(limit: int, per_index: int | None, policy: FailurePolicy | None, failed: int) -> Backoff | None:
    """None if the Job ignores evictions."""
    action = _action(policy) if policy else "Count"
    if action == "Ignore":
        return None
    return Backoff(limit, failed, per_index, at_once=action != "Count")


def _action(policy: FailurePolicy) -> str:
    """The first rule that matches decides. One that ignores must be sure to, since the exit code is not known."""
    for rule in policy.rules:
        if _PodCondition("DisruptionTarget") in (rule.on_pod_conditions or ()):
            return rule.action
        if codes := rule.on_exit_codes:
            matched = _STOPPED & codes.values if codes.operator == "In" else _STOPPED - codes.values
            if matched == _STOPPED or (matched and rule.action != "Ignore"):
                return rule.action
    return "Count"


def index_failures(meta: wire.ObjectMeta) -> int:
    return whole_number(meta.annotations.get(INDEX_FAILURES)) or 0
