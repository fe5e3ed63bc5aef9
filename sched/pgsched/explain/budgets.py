"""How each budget stands: what is used, how fast, and when it will run out."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cache

import msgspec

from pgsched.model.budgets import (
    Spending,
    Use,
    add_use,
    is_spent,
    local_time,
    period_of,
    unit_of,
    use_below,
    written_use,
)
from pgsched.model.queue_specs import lineage
from pgsched.model.waits import Code, Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import budgets, cluster, objects


class Standing(msgspec.Struct, frozen=True):
    """Of one resource in one queue's budget. `limit` and `used` are amounts times seconds."""

    queue: str
    resource: str
    per: str
    when_spent: str
    limit: int
    used: float
    rate: float
    """The amount that the queue holds or, if that is more, has held on average in this period."""
    is_spent: bool
    runs_out_at: float | None
    """At that rate. None if it lasts until it renews, and in the past if it is spent."""
    renews_at: float
    time_zone: str

    @property
    def use_in_words(self) -> str:
        return written_use(self.resource, self.used, self.limit)

    @property
    def rate_in_words(self) -> str:
        size, prefix = unit_of(self.resource)
        return f"{24 * self.rate / size:,.1f}".removesuffix(".0") + f" {prefix}hours a day"

    @property
    def outlook(self) -> str:
        if self.is_spent:
            return "spent, runs in idle room" if self.when_spent == "idle" else "spent"
        return "lasts" if self.runs_out_at is None else local_time(self.runs_out_at, self.time_zone)

    @property
    def renewal(self) -> str:
        return local_time(self.renews_at, self.time_zone)


def standings(connection: Connection, at: datetime, paths: Collection[str]) -> list[Standing]:
    """Of those among these queues that have budgets, by path."""
    if not (rows := [row for row in objects.every(connection, Spending) if row.key in paths]):
        return []
    now, time_zone, found = at.timestamp(), cluster.config(connection).time_zone, []
    specs = {spec.path: spec for spec in cluster.queue_specs(connection)}

    @cache
    def running(since: float) -> tuple[dict[str, Use], dict[str, Use]]:
        return budgets.running(connection, since, now)

    for row in sorted(rows, key=lambda row: row.key):
        if not (budget := specs[row.key].budget if row.key in specs else None):
            continue
        if row.period.ends <= now:  # No cycle has run since it renewed.
            period = period_of(budget.per, time_zone, now)
            row = Spending(row.key, period, period.begins)
        held, used = (use_below(row.key, each) for each in running(row.since))
        add_use(used, row.ended)
        for name, limit in budget.resources.items():
            its, spent, ends = max(used.get(name, 0), 0), is_spent(budget, used, name), row.period.ends
            rate = max(held.get(name, 0), its / max(now - row.since, 1))
            out_at = row.spent_at.get(name, now) if spent else now + (limit - its) / rate if rate else ends
            figures = limit, its, rate, spent, out_at if out_at < ends else None, ends
            found.append(Standing(row.key, name, budget.per, budget.when_spent, *figures, time_zone))
    return found


def in_the_way(connection: Connection, queue: str, wait: Wait, now: datetime) -> Iterator[str]:
    """What the spent budgets above a waiting app mean for it, with the figures of the present."""
    for each in standings(connection, now, set(lineage(queue))):
        figures = f"{each.queue} has used {each.use_in_words} of {each.resource} in this {each.per}"
        if each.is_spent and each.when_spent == "idle":
            yield (
                f"{figures}. Until its budget renews on {each.renewal}, new pods that ask for {each.resource} run only "
                "in room that nobody else wants, evict nobody and get no reservation."
            )
        elif each.is_spent and wait.code is Code.BUDGET_SPENT:
            yield f"By now {figures}. Its budget is set in pgsched.yaml."
