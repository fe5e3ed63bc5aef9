"""Durations such as 1h30m, read exactly. Each reader adds its own bounds and its own message."""

import re
from fractions import Fraction

from pgsched.model.quantities import MAX_LENGTH, NUMBER

LONGEST_S = 100 * 365 * 86400
"""For one that is added to a time, which must then still have a date."""
_GO_UNITS_S: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**9),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs"), Fraction(1, 10**6)),
    "ms": Fraction(1, 1000),
    "s": 1,
    "m": 60,
    "h": 3600,
}
_UNITS_S = _GO_UNITS_S | {"d": 86400, "w": 604800}
_PART = re.compile(rf"({NUMBER}) *({'|'.join(_UNITS_S)}) *")
_WHOLE = re.compile(f"(?:{_PART.pattern})+")


def seconds(text: str, *, as_go: bool = False) -> Fraction | None:
    """None unless every number has a unit. Go, and so Volcano and YuniKorn, knows no days, weeks or spaces."""
    text = text.strip()
    if len(text) > MAX_LENGTH or not _WHOLE.fullmatch(text):
        return None
    parts = _PART.findall(text)
    if as_go and (" " in text or any(unit not in _GO_UNITS_S for _, unit in parts)):
        return None
    return sum((Fraction(number) * _UNITS_S[unit] for number, unit in parts), Fraction())
