"""The annotations that declare a gang."""

import re
from typing import Annotated, Any

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import quantity, wire
from pgsched.integrations.yaml_text import quote, unknown
from pgsched.integrations.yunikorn.names import GANG_OPTIONS, TASK_GROUPS
from pgsched.model.caching import bounded_cache
from pgsched.model.resources import INT64_MAX, PODS
from pgsched.model.workload import PodSet

_TIMEOUT, _STYLE = "placeholderTimeoutInSeconds", "gangSchedulingStyle"

MOST_PLACEHOLDERS = 10_000


class _Group(wire.Wire):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    min_member: Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
    min_resource: wire.Quantities
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    node_selector: dict[str, str] | None = None
    tolerations: list[dict[str, Any]] | None = None
    affinity: dict[str, Any] | None = None
    topology_spread_constraints: list[dict[str, Any]] | None = None


# YuniKorn matches these keys whatever their case.
_KEYS = {field.encode_name.lower(): field.encode_name for field in msgspec.structs.fields(_Group)}


@bounded_cache
def read_groups(text: str) -> tuple[tuple[PodSet, ...], tuple[str, ...]]:
    """The groups, and warnings. Raises ValueError, which names the field."""
    try:
        entries = wire.decode(text, list[dict[str, Any]])
    except ValueError as error:
        raise ValueError(f"{TASK_GROUPS} is not a JSON list of task groups: {error}") from None
    groups: dict[str, PodSet] = {}
    warnings = []
    for number, entry in enumerate(entries):
        where = f"{TASK_GROUPS}[{number}]"
        strays = [unknown("key", key, _KEYS.values()) for key in entry if key.lower() not in _KEYS][:3]
        try:
            group = _group({_KEYS.get(key.lower(), key): value for key, value in entry.items()})
            if group.name in groups:
                raise ValueError(f"name: there are two groups named {quote(group.name)}")
        except ValueError as error:
            raise ValueError("; ".join((f"{where}: {error}", *strays))) from None
        groups[group.name] = group
        warnings += [f"{where}: {stray}" for stray in strays]
    return tuple(groups.values()), tuple(warnings[:10])


def _group(entry: dict[str, Any]) -> PodSet:
    given = msgspec.convert(entry, _Group)
    if reason := limits.resource_excess("minResource", list(given.min_resource)):
        raise ValueError(reason)
    _check_passed_on([given.tolerations, given.affinity, given.topology_spread_constraints], 0)
    for name, amount in given.min_resource.items():
        try:
            if name == PODS:
                raise ValueError("minMember gives the number of pods")
            if quantity.nanos(amount) < 0:
                raise ValueError("it may not be negative")
        except ValueError as error:
            raise ValueError(f"minResource {quote(name)}: {error}") from None
    amounts = {name: str(amount).strip() for name, amount in given.min_resource.items() if name}
    template = {key: value for key, value in msgspec.to_builtins(given).items() if value}
    del template["name"], template["minMember"]
    requests = quantity.resources(amounts) | {PODS: 1}
    return PodSet(given.name, given.min_member, requests, template | {"minResource": amounts})


def _check_passed_on(value: object, level: int) -> None:
    """What goes into a placeholder unread must come out of the database as it went in."""
    if level > limits.TEMPLATE_LEVELS:
        raise ValueError(f"a value is nested more than {limits.TEMPLATE_LEVELS} levels deep")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_passed_on(each, level + 1)
    elif isinstance(value, int | float) and abs(value) > (INT64_MAX if isinstance(value, int) else 2**53):
        raise ValueError("a number does not fit a 64-bit integer")


def read_options(text: str) -> tuple[int, bool, tuple[str, ...]]:
    """The timeout in seconds (0 for the default), whether the gang fails at it, and warnings."""
    timeout_s, hard, warnings = 0, False, []
    for option in text.split():
        key, _, value = option.partition("=")
        if key == _TIMEOUT and re.fullmatch(r"[+-]?[0-9]{1,10}", value):
            timeout_s = max(int(value), 0)
        elif key == _STYLE and value in ("Soft", "Hard"):
            hard = value == "Hard"
        else:
            warnings.append(
                f"{GANG_OPTIONS}: {quote(option)} is ignored: write {_TIMEOUT}=60 or {_STYLE}=Hard (or Soft)"
            )
    return timeout_s, hard, tuple(warnings[:3])
