"""Quantities, durations and truth values, read exactly."""

import re
from collections.abc import Mapping

from pgsched.model.quantities import MAX_LENGTH, NANO, NUMBER
from pgsched.model.quantities import nanos as nanos
from pgsched.model.resources import CPU, INT64_MAX, Resources

Quantity = str | int | float

_UNITS_S = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"({NUMBER})({'|'.join(_UNITS_S)})")
_MAX_DURATION_S = INT64_MAX / NANO
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def rounded(resource: str, amount_nanos: int) -> int:
    """Up to millicores or whole units, and into the range from 0 to the largest int64."""
    return max(0, min(-(-amount_nanos // (1_000_000 if resource == CPU else NANO)), INT64_MAX))


def amount(resource: str, quantity: Quantity) -> int:
    return rounded(resource, nanos(quantity))


def resources(quantities: Mapping[str, Quantity] | None, *, keep_zeros: bool = False) -> Resources:
    """Raises ValueError. Keep the zeros of a limit, where they differ from no limit."""
    amounts = {name: amount(name, quantity) for name, quantity in (quantities or {}).items()}
    return amounts if keep_zeros else {name: value for name, value in amounts.items() if value}


def duration_s(text: str) -> float:
    """A Go duration such as 1h30m, or a number of seconds. Raises ValueError, also for a negative one."""
    text = text.strip().removeprefix("+")
    if len(text) <= MAX_LENGTH:
        parts = [(text, "s")] if re.fullmatch(NUMBER, text) else _DURATION_PART.findall(text)
        seconds = sum(float(number) * _UNITS_S[unit] for number, unit in parts)
        if parts and "".join(map("".join, parts)) in (text, f"{text}s") and seconds <= _MAX_DURATION_S:
            return seconds
    raise ValueError(f"{text[:40]!r} is not a duration, such as 90s or 1h30m")


def truth(text: str) -> bool | None:
    """As Go programs read one from a label or a setting. None if it is neither."""
    return _TRUTHS.get(text.strip().lower())
