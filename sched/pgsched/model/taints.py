"""Taints of nodes and devices, and tolerations of them."""

import re

from pgsched.model.records import Value

REPELLING_EFFECTS = ("NoSchedule", "NoExecute")
"""A taint with one of these keeps out whatever does not tolerate it."""


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Value, frozen=True):
    key: str = ""
    effect: str = ""
    value: str | None = None
    """None tolerates any value."""
    operator: str = ""
    """`Gt` or `Lt` tolerates the whole numbers above or below `value`."""

    def tolerates(self, taint: Taint) -> bool:
        if self.key not in ("", taint.key) or self.effect not in ("", taint.effect):
            return False
        if not self.operator:
            return self.value in (None, taint.value)
        found, bound = _int64(taint.value), _int64(self.value or "")
        if found is None or bound is None:
            return False
        return found > bound if self.operator == "Gt" else found < bound


def is_tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return any(each.tolerates(taint) for each in tolerations)


def _int64(text: str) -> int | None:
    """Kubernetes compares only numbers without a plus sign or leading zeros."""
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,18}", text) and -(2**63) <= int(text) < 2**63 else None
