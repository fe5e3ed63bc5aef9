"""A queue's `properties`: which a child inherits, and what they set."""

from collections.abc import Callable, Mapping
from typing import Any

from pgsched.integrations.kubernetes.quantity import integer
from pgsched.integrations.yaml_text import Item, quote, unknown
from pgsched.integrations.yunikorn.values import duration_s


def _choice(**meanings: object) -> Callable[[str], object]:
    return lambda text: meanings[text.lower()]


def _offset(text: str) -> int:
    if not -(2**31) <= (offset := integer(text)) < 2**31:
        raise ValueError(text)
    return offset


_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "application.sort.policy": ("app_order", _choice(fifo="fifo", fair="fair", stateaware="fifo")),
    "application.sort.priority": ("by_priority", _choice(enabled=True, disabled=False)),
    "priority.policy": ("priority_fence", _choice(default=False, fence=True)),
    "priority.offset": ("priority_offset", _offset),
    "preemption.policy": ("preemption", _choice(default="default", fence="fence", disabled="disabled")),
    "preemption.delay": ("preemption_delay_s", duration_s),
    "quota.preemption.delay": ("quota_preemption_delay_s", lambda text: 0 if text in ("0", "0s") else duration_s(text)),
}
# These ration YuniKorn's retries. pgsched retries only when something that an app waits for has changed.
_NEEDLESS = ("application.unschedasks.backoff", "application.unschedasks.backoff.delay")


def read_properties(item: Item, parent: Mapping[str, str], warnings: list[str]) -> dict[str, Any]:
    """The fields of a QueueSpec that follow from a queue's properties and its parent's."""
    own = item.mapping()
    properties = _inherited(parent) | {key: entry.text().strip() for key, entry in own.items()}
    fields: dict[str, Any] = {"properties": properties}
    for key, text in properties.items():
        if key in _FIELDS:
            field, parse = _FIELDS[key]
            try:
                fields[field] = parse(text)
            except (KeyError, ValueError):
                if key in own:
                    warnings.append(own[key].say(f"{quote(text)} is not valid, so the default applies"))
        elif key in own and key not in _NEEDLESS:
            warnings.append(own[key].say(unknown("property", key, _FIELDS)))
    return fields


def _inherited(properties: Mapping[str, str]) -> dict[str, str]:
    """Offsets and fences belong to one level of the tree."""
    return {
        key: text
        for key, text in properties.items()
        if key not in ("priority.policy", "priority.offset")
        and (key != "preemption.policy" or text.lower() == "disabled")
    }
