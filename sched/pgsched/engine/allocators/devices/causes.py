"""Why a node cannot serve some claims."""

from typing import NamedTuple

NO_MATCH = "device_no_match"
TOO_FEW = "device_too_few"
TOO_MANY = "device_too_many"
POOL = "device_pool"
TAINTED = "device_tainted"
TAKEN = "device_taken"
CAPACITY = "device_capacity"
COUNTER = "device_counter"
CONSTRAINT = "device_constraint"
TOO_LONG = "device_search"

CAUSES = (NO_MATCH, TOO_FEW, TOO_MANY, POOL, TAINTED, TAKEN, CAPACITY, COUNTER, CONSTRAINT, TOO_LONG)
"""Of several that apply, the last is given: it is the one that came nearest to an allocation."""


class Refusal(NamedTuple):
    cause: str
    claim: int
    """Its position among the specs."""
    request: str
    attribute: str = ""
    """That of the constraint, if one is the cause."""


def nearest(refusals: list[Refusal]) -> Refusal:
    return max(refusals, key=lambda refusal: CAUSES.index(refusal.cause))
