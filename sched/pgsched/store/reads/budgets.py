"""What queues have spent, from the record of usage. Figures are amounts times seconds."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from sqlalchemy import Double, Numeric, cast, func, select, true

from pgsched.model.budgets import Period, Spending, Use, add_use, use_below
from pgsched.model.resources import CPU
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import rows, scalar, usage
from pgsched.store.reads.expressions import entries
from pgsched.store.reads.viewing import unfiltered


def count(connection: Connection, periods: Mapping[str, Period]) -> list[Spending]:
    """The first rows of these queues' budgets. Needs an open transaction, in which the database's time stands still."""
    now, counted = scalar(connection, select(func.now())).timestamp(), []
    for period in dict.fromkeys(periods.values()):
        since = usage.recorded_since(connection, datetime.fromtimestamp(period.begins, UTC)).timestamp()
        ended = used(connection, period.begins, period.ends)
        for queue, use in running(connection, since, min(now, period.ends))[1].items():
            add_use(ended.setdefault(queue, {}), use, -1)
        counted += [
            Spending(path, period, since, use_below(path, ended)) for path in periods if periods[path] == period
        ]
    return counted


def used(connection: Connection, since: float, until: float) -> dict[str, Use]:
    """By queue."""
    totals = usage.totals(connection, datetime.fromtimestamp(since, UTC), datetime.fromtimestamp(until, UTC), ["queue"])
    return {
        queue: {name: float(seconds) * (1000 if name == CPU else 1) for name, seconds in its.items()}
        for (queue,), its in totals.items()
    }


@unfiltered
def running(connection: Connection, since: float, until: float) -> tuple[dict[str, Use], dict[str, Use]]:
    """By queue: what bound pods hold, and what they have used in this time at their present size."""
    body = tables.allocations.c.body
    sized_at = cast(func.coalesce(body["resized_at"], body["bound_at"]), Double)
    seconds = func.greatest(until - func.greatest(sized_at, since), 0)
    pod = select(body["queue"].astext.label("queue"), body["requests"].label("requests"), seconds.label("seconds"))
    each = pod.where(body.has_key("bound_at")).subquery().c
    sums = func.count().label("pods"), func.sum(each.seconds).label("seconds")
    alike = select(each.queue, each.requests, *sums).group_by(each.queue, each.requests).subquery()
    request = entries(alike.c.requests)
    amount = cast(cast(request.c.value, Numeric), Double)
    query = select(alike.c.queue, request.c.key, func.sum(amount * alike.c.pods), func.sum(amount * alike.c.seconds))
    query = query.join_from(alike, request, true()).group_by(alike.c.queue, request.c.key)
    held, use = defaultdict[str, Use](dict), defaultdict[str, Use](dict)
    for queue, resource, holds, has_used in rows(connection, query):
        held[queue or ""][resource], use[queue or ""][resource] = holds, has_used
    return held, use
