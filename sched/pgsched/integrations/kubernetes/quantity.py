"""Quantities, durations and truth values, read exactly."""

import re
from collections.abc import Mapping

from pgsched.model import durations
from pgsched.model.caching import bounded_cache
from pgsched.model.quantities import NANO, NUMBER
from pgsched.model.quantities import nanos as nanos
from pgsched.model.resources import CPU, INT64_MAX, Resources

Quantity = str | int | float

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


@bounded_cache
def duration_s(text: str, *, as_go: bool = True) -> float:
    """A duration such as 1h30m, or a number of seconds. Raises ValueError, also for a negative one."""
    text = text.strip().removeprefix("+")
    seconds = durations.seconds(f"{text}s" if re.fullmatch(NUMBER, text) else text, as_go=as_go)
    if seconds is None or seconds > _MAX_DURATION_S:
        raise ValueError(f"{text[:40]!r} is not a duration, such as 90s or 1h30m")
    return float(seconds)


def integer(text: str) -> int:
    """As Go programs read one. Python's `int` would also take 1_0, and digits of other scripts. Raises ValueError."""
    if not re.fullmatch(r"[+-]?[0-9]{1,256}", text.strip()):
        raise ValueError(f"{text[:40]!r} is not a whole number")
    return int(text.strip())


def truth(text: str) -> bool | None:
    """As Go programs read one from a label or a setting. None if it is neither."""
    return _TRUTHS.get(text.strip().lower())
