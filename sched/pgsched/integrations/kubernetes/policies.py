"""Reads namespaces, priority classes, resource quotas and disruption budgets."""

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.integrations.kubernetes.selectors import conditions, label_selector
from pgsched.integrations.registry import installed
from pgsched.model.api import Decoded
from pgsched.model.objects import DisruptionBudget, Namespace, PriorityClass, Quota
from pgsched.model.resources import CPU, MEMORY, PODS, Resources


def decode_namespace(raw: bytes) -> Decoded:
    meta = wire.decode(raw, wire.Object).metadata
    record = Namespace(meta.name, meta.labels)
    for each in installed():
        record = each.namespace(meta, record)
    return meta.name, record


class _PriorityClass(wire.Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


def decode_priority_class(raw: bytes) -> Decoded:
    found = wire.decode(raw, _PriorityClass)
    record = PriorityClass(found.metadata.name, found.value, found.global_default, found.preemption_policy != "Never")
    for each in installed():
        record = each.priority_class(found.metadata, record)
    return record.key, record


class _QuotaSpec(wire.Wire):
    scopes: tuple[str, ...] = ()
    scope_selector: wire.Wire | None = None


class _QuotaStatus(wire.Wire):
    hard: wire.Quantities = {}
    used: wire.Quantities = {}


class _Quota(wire.Object):
    spec: _QuotaSpec = msgspec.field(default_factory=_QuotaSpec)
    status: _QuotaStatus = msgspec.field(default_factory=_QuotaStatus)


def decode_quota(raw: bytes) -> Decoded:
    """One with scopes binds only some of a namespace's pods, so it is left to the API server's admission."""
    found = wire.decode(raw, _Quota)
    if found.spec.scopes or found.spec.scope_selector:
        return found.metadata.key, None
    hard: Resources = {}
    used: Resources = {}
    for name, limit in found.status.hard.items():
        if (resource := _requested(name)) and amount(resource, limit) < hard.get(resource, float("inf")):
            hard[resource], used[resource] = amount(resource, limit), amount(resource, found.status.used.get(name, 0))
    return found.metadata.key, Quota(found.metadata.key, hard, {name: n for name, n in used.items() if n})


def _requested(name: str) -> str:
    """The resource of a pod's requests that a quota's entry limits, if any."""
    if name in (CPU, MEMORY, PODS, "ephemeral-storage") or name.startswith("hugepages-"):
        return name
    return name.removeprefix("requests.") if name.startswith("requests.") and name != "requests.storage" else ""


class _BudgetSpec(wire.Wire):
    selector: wire.LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class _BudgetStatus(wire.Wire):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str | None] = {}


class _Budget(wire.Object):
    spec: _BudgetSpec = msgspec.field(default_factory=_BudgetSpec)
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)


def decode_budget(raw: bytes) -> Decoded:
    found = wire.decode(raw, _Budget)
    meta, status = found.metadata, found.status
    if conditions(found.spec.selector) > limits.CONDITIONS:
        return meta.key, None  # The Eviction API still enforces it.
    return meta.key, DisruptionBudget(
        meta.key,
        meta.namespace,
        label_selector(found.spec.selector),
        # The Eviction API refuses while the status lags the spec.
        allowed=max(status.disruptions_allowed, 0) if status.observed_generation >= meta.generation else 0,
        disrupted=tuple(sorted(status.disrupted_pods)),
        always_allow_unready=found.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    )
