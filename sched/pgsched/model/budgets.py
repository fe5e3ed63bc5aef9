"""What queues have spent of their budgets. Figures are amounts times seconds."""

from collections.abc import Mapping
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pgsched.model.config import Config
from pgsched.model.queue_specs import Budget
from pgsched.model.records import Record, Value
from pgsched.model.resources import CPU, Resources, is_bytes

Use = dict[str, float]
"""By resource."""


class Period(Value, frozen=True):
    begins: float
    ends: float


class Spending(Record, frozen=True):
    """Of a queue's subtree in one period, by path. The allocations of bound pods add the rest, as they do to usage."""

    period: Period
    since: float
    """The period's beginning or, if that is later, the record's."""
    ended: Use = {}
    """By the pods, and the sizes of pods, that have ended."""
    spent_at: dict[str, float] = {}
    """Since when each resource has been spent."""
    runs_idle: bool = False
    """Pods that ask for those may still run in idle room."""


class Span(NamedTuple):
    """A time for which a bound pod had one size and queue."""

    queue: str
    requests: Resources
    began: float
    ended: float

    def add_to(self, use: Use, since: float) -> None:
        if (seconds := self.ended - max(self.began, since)) > 0:
            add_use(use, self.requests, seconds)


def add_use(use: Use, more: Mapping[str, float], times: float = 1) -> None:
    for name, amount in more.items():
        use[name] = use.get(name, 0) + amount * times


def is_spent(budget: Budget, use: Use, resource: str) -> bool:
    """One that was used up exactly has no crumb left from rounding."""
    return use.get(resource, 0) >= budget.resources[resource] * (1 - 1e-9)


def use_below(path: str, by_queue: Mapping[str, Use]) -> Use:
    """Of a queue's subtree."""
    use: Use = {}
    for queue, its in by_queue.items():
        if f"{queue}.".startswith(f"{path}."):
            add_use(use, its)
    return use


def zone(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)


def period_of(per: str, time_zone: str, now: float) -> Period:
    """The calendar's day, week or month. A day on which the clocks change is shorter or longer."""
    local = zone(time_zone)
    first = datetime.fromtimestamp(now, local).date()
    if per == "month":
        first = first.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    else:
        first -= timedelta(days=first.weekday() if per == "week" else 0)
        following = first + timedelta(days=7 if per == "week" else 1)
    return Period(*(datetime.combine(day, time(), local).timestamp() for day in (first, following)))


def budgets_of(config: Config) -> dict[str, Budget]:
    """By path."""
    return {each.path: each.budget for each in config.queue_settings if each.budget}


def uncounted(config: Config, rows: Mapping[str, Spending], now: float) -> dict[str, Period]:
    """The budgets that have no row for their present period. Whoever has the record makes those before a cycle."""
    periods = {path: period_of(budget.per, config.time_zone, now) for path, budget in budgets_of(config).items()}
    return {path: period for path, period in periods.items() if path not in rows or rows[path].period != period}


def local_time(at: float, time_zone: str) -> str:
    return f"{datetime.fromtimestamp(at, zone(time_zone)):%Y-%m-%d %H:%M %Z}"


def unit_of(resource: str) -> tuple[int, str]:
    """The amount that people count in, and what they put before `hours`."""
    return (1000, "core-") if resource == CPU else (2**30, "GiB-") if is_bytes(resource) else (1, "")


def written_use(resource: str, *figures: float) -> str:
    """`120 of 10,000 core-hours`. It is in seconds if the last figure is less than an hour."""
    size, prefix = unit_of(resource)
    seconds, unit = (1, "seconds") if 0 < figures[-1] < 3600 * size else (3600, "hours")
    numbers = (f"{figure / size / seconds:,.1f}".removesuffix(".0") for figure in figures)
    return f"{' of '.join(numbers)} {prefix}{unit}"
