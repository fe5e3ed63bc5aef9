"""Kubernetes' quantities, read exactly."""

import re
from fractions import Fraction

from pgsched.model.caching import bounded_cache
from pgsched.model.resources import INT64_MAX, SIZES

NANO = 10**9
NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
"""It matches any text in one way only. Otherwise a repetition of it would take exponential time to fail."""
MAX_LENGTH = 256
_QUANTITY = re.compile(rf"([+-]?)({NUMBER})(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?")
_FRACTIONS = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)}


@bounded_cache
def nanos(quantity: str | int | float) -> int:
    """Billionths, which is all the precision that Kubernetes keeps, so sums of these are exact. Raises ValueError."""
    text = str(quantity).strip()
    found = _QUANTITY.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if not found:
        raise ValueError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 4Gi")
    sign, number, suffix, exponent = found.groups()
    value = Fraction(number) * NANO
    if suffix:
        value *= SIZES.get(suffix) or _FRACTIONS[suffix]
    elif exponent:
        # Past this, any number is clamped or rounds to one billionth anyway.
        value *= Fraction(10) ** max(-2 * MAX_LENGTH, min(int(exponent), 2 * MAX_LENGTH))
    size = -(-value.numerator // value.denominator)
    # Kubernetes rounds away from zero, and caps only what has a binary suffix.
    if suffix and suffix.endswith("i"):
        size = min(size, INT64_MAX * NANO)
    return -size if sign == "-" else size
