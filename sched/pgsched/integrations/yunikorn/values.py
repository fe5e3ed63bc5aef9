"""The small languages inside queues.yaml: quantities, durations, ACLs and names."""

import re
from collections.abc import Mapping

from pgsched.integrations.kubernetes import quantity
from pgsched.integrations.yaml_text import Item, quote
from pgsched.model.queue_specs import EVERYONE, Acl
from pgsched.model.resources import CPU, INT64_MAX, Resources

VCORE = "vcore"
USER_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*\$?")
GROUP_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*")

_QUANTITY = re.compile(r"([0-9]{1,30})\s*([a-zA-Z]*)")
_DECIMAL = {suffix: 1000**power for power, suffix in enumerate(("", *"kMGTPE"))}
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_SCALES = _DECIMAL | _BINARY


def count(item: Item) -> int:
    if (value := item.integer()) < 0:
        raise item.error("it may not be negative")
    return value


def texts(item: Item) -> tuple[str, ...]:
    return tuple(entry.text() for entry in item.sequence())


def resources(item: Item, warnings: list[str]) -> Resources:
    entries = item.mapping()
    if CPU in entries:
        if VCORE in entries:
            raise entries[CPU].error("give either vcore or cpu, not both")
        warnings.append(entries[CPU].say("read as vcore, though YuniKorn would not apply it"))
    return {resource_name(name): _quantity(entry, name in (VCORE, CPU)) for name, entry in entries.items()}


def resource_name(written: str) -> str:
    return CPU if written == VCORE else written


def _quantity(item: Item, is_cpu: bool) -> int:
    text = item.text().strip()
    match = _QUANTITY.fullmatch(text)
    if match and is_cpu and match[2] == "m":
        amount = int(match[1])
    elif match and match[2] in _SCALES:
        amount = int(match[1]) * _SCALES[match[2]] * (1000 if is_cpu else 1)
    else:
        examples = "2 or 1500m" if is_cpu else "8, 500M or 1536Mi"
        raise item.error(f"{quote(text)} is not a quantity: write a whole number and a unit, such as {examples}")
    if amount > INT64_MAX:
        raise item.error(f"{quote(text)} is too large")
    return amount


def amount_text(resource: str, amount: int) -> str:
    """As queues.yaml would have it."""
    if resource == CPU:
        return f"{VCORE} {amount}m" if amount % 1000 else f"{VCORE} {amount // 1000}"
    units = _SCALES if amount >= 1_000_000 else {"": 1}
    suffix = max((unit for unit, scale in units.items() if amount % scale == 0), key=units.__getitem__)
    return f"{resource} {amount // units[suffix]}{suffix}"


def require_within(item: Item, amounts: Mapping[str, int], bound: Mapping[str, int], what: str) -> None:
    """A resource that `bound` does not name is not bounded."""
    for name, amount in amounts.items():
        if amount > bound.get(name, amount):
            raise item.error(f"{amount_text(name, amount)} is more than {what}, {amount_text(name, bound[name])}")


def duration_s(text: str) -> float:
    """A positive duration with a unit, such as `90s` or `1h30m`."""
    if not text[-1:].isalpha() or not (seconds := quantity.duration_s(text)):
        raise ValueError(text)
    return seconds


def acl(*items: Item) -> Acl:
    """Everyone whom any of these ACLs admits."""
    users: list[str] = []
    groups: list[str] = []
    for item in items:
        text = item.text()
        fields = text.split()
        if text[:1].isspace():
            fields.insert(0, "")
        if len(fields) > 2 or any(field.endswith(",") for field in fields[:-1]):
            raise item.error(f"{quote(text)} has a space too many: write 'user1,user2 group1,group2'")
        if EVERYONE in fields:
            return Acl((EVERYONE,))
        for names, field in zip((users, groups), fields, strict=False):
            names += [name for name in field.split(",") if name not in ("", EVERYONE)]
    return Acl(tuple(dict.fromkeys(users)), tuple(dict.fromkeys(groups)))
