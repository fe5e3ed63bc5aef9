"""Usage by month, label and the record's own groups, and what it costs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from math import floor

from pgsched.model.budgets import period_of, zone
from pgsched.model.resources import is_bytes
from pgsched.store.connection import Connection
from pgsched.store.reads import usage
from pgsched.store.reads.usage import LABEL, Totals

MONTH = "month"
EXPIRED = "<expired>"
"""In place of a label's value, for use that outlives its pods' history. No label can have it."""
_MONTH = r"(19[7-9][0-9]|2[0-9]{3})-(0[1-9]|1[0-2])"
_ROUNDING = Decimal("1e-6")
"""The part of a total by which the sum of its pods may differ, since each hour is rounded."""


def parse_months(text: str, time_zone: str) -> tuple[datetime, datetime]:
    """From the beginning of the first to the end of the last. Raises ValueError."""
    if not (found := re.fullmatch(rf"{_MONTH}(?:\.\.{_MONTH})?", text.strip())):
        raise ValueError(f"{text[:40]!r} is not a month: write 2026-12, or 2026-10..2026-12")
    numbers = [int(each) for each in found.groups() if each]
    first, last = (datetime(year, month, 15, tzinfo=zone(time_zone)) for year, month in (numbers[:2], numbers[-2:]))
    if first > last:
        raise ValueError("write the earlier month first")
    begins, ends = (period_of(MONTH, time_zone, each.timestamp()) for each in (first, last))
    return datetime.fromtimestamp(begins.begins, UTC), datetime.fromtimestamp(ends.ends, UTC)


def totals(
    connection: Connection, since: datetime, until: datetime, by: Sequence[str], namespace: str, time_zone: str
) -> Totals:
    if MONTH not in by:
        return _totals(connection, since, until, by, namespace)
    found: Totals = {}
    at, others = by.index(MONTH), [name for name in by if name != MONTH]
    for month, *ends in _months(usage.recorded_since(connection, since), until, time_zone):
        # An hour that can no longer be divided goes to one month only.
        start, end = (usage.divisible_at(connection, each) for each in ends)
        for group, seconds in _totals(connection, start, end, others, namespace).items():
            found[*group[:at], month, *group[at:]] = seconds
    return found


def _months(since: datetime, until: datetime, time_zone: str) -> Iterator[tuple[str, datetime, datetime]]:
    while since < until:
        end = datetime.fromtimestamp(period_of(MONTH, time_zone, since.timestamp()).ends, UTC)
        yield f"{since.astimezone(zone(time_zone)):%Y-%m}", since, min(end, until)
        since = end


def _totals(connection: Connection, since: datetime, until: datetime, by: Sequence[str], namespace: str) -> Totals:
    """The hourly totals have no labels, so what the pods that are still on record leave of those has expired."""
    plain = [name for name in by if not name.startswith(LABEL)]
    whole = usage.totals(connection, since, until, plain, namespace)
    if len(plain) == len(by):
        return whole
    found = usage.totals_of_pods(connection, usage.recorded_since(connection, since), until, by, namespace)
    left = {group: dict(seconds) for group, seconds in whole.items()}
    for group, seconds in found.items():
        rest = left.get(tuple(value for name, value in zip(by, group, strict=True) if name in plain), {})
        rest |= {name: rest[name] - seconds[name] for name in rest.keys() & seconds.keys()}
    for group, rest in left.items():
        if expired := {name: its for name, its in rest.items() if its > _ROUNDING * (whole[group][name] + 1000)}:
            values = dict(zip(plain, group, strict=True))
            found[tuple(values.get(name, EXPIRED) for name in by)] = expired
    return found


def parse_price(text: str) -> Decimal:
    """Raises ValueError."""
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", text.strip()):
        raise ValueError(f"{text[:40]!r} is not a price: write a number such as 2.50")
    return Decimal(text)


def cost(seconds: Mapping[str, Decimal], prices: Mapping[str, Decimal]) -> Decimal:
    """A price is for an hour of a core, a GiB or a unit. Only the sum is rounded: to hundredths, and a half up."""
    exact = sum(
        Fraction(seconds.get(name, 0)) * Fraction(price) / 3600 / (2**30 if is_bytes(name) else 1)
        for name, price in prices.items()
    )
    return Decimal(floor(exact * 100 + Fraction(1, 2))).scaleb(-2)
