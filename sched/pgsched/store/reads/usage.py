"""Use over time: totals in resource-seconds, and series for charts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from pgsched.model.resources import CPU
from pgsched.store.connection import Connection, one

HOUR = timedelta(hours=1)
GROUPS = {"queue": "queue", "namespace": "namespace", "user": "user_name"}

Series = dict[str, list[float]]
"""By queue: the mean level in each step."""


def totals(
    connection: Connection, since: datetime, until: datetime, by: Sequence[str], namespace: str = ""
) -> dict[tuple[str, ...], dict[str, float]]:
    """Resource-seconds by group. Exact, except that an hour whose placements have expired counts whole."""
    mark, first = connection.execute(
        "SELECT summed_until, least(summed_until, (SELECT min(hour) FROM sched.usage)) FROM sched.usage_mark"
    ).fetchone() or (since, since)
    since = max(since, first)
    if since < mark and _has_expired(connection, since):
        since = _hour_of(since)
    if until < mark and _has_expired(connection, until):
        until = _hour_of(until) + HOUR
    # The hours from `start` to `end` come from the totals, and the ragged ends from the placements.
    start = min(since if since == _hour_of(since) else _hour_of(since) + HOUR, until)
    end = max(start, min(_hour_of(until), _hour_of(mark)))
    if since >= mark:
        start = end = since
    columns = ", ".join(f'{GROUPS[name]} COLLATE "C"' for name in by)
    parts = ["sched.usage WHERE hour >= %(start)s AND hour < %(end)s"]
    parts += ["audit.usage_between(%(since)s, %(start)s)"] * (since < start)
    parts += ["audit.usage_between(%(end)s, %(until)s)"] * (end < until)
    rows = connection.execute(
        f"""SELECT {columns}, resource, sum(resource_seconds)::float8
            FROM ({" UNION ALL ".join(f"SELECT * FROM {part}" for part in parts)}) u
            WHERE %(namespace)s IN ('', namespace) GROUP BY {columns}, resource""",
        {"since": since, "start": start, "end": end, "until": until, "namespace": namespace},
    )
    found: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for *group, resource, seconds in rows:
        found[tuple(group)][resource] = seconds
    return dict(found)


def _hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _has_expired(connection: Connection, moment: datetime) -> bool:
    """Whether this moment cuts an hour whose placements no longer add up to its total."""
    hour = _hour_of(moment)
    query = """SELECT (SELECT sum(resource_seconds) FROM sched.usage WHERE hour = %(hour)s) > 1.000001 *
                   (SELECT coalesce(sum(resource_seconds), 0) FROM audit.usage_between(%(hour)s, %(next)s))"""
    return moment != hour and bool(one(connection, query, {"hour": hour, "next": hour + HOUR}))


def held(connection: Connection, resource: str, since: datetime, until: datetime, steps: int) -> Series:
    """How much of a resource bound pods requested. Steps of whole hours come from the totals as far as those reach."""
    step = (until - since) / steps
    summed = 0
    if since == _hour_of(since) and not step % HOUR:
        mark = one(connection, "SELECT summed_until FROM sched.usage_mark") or since
        summed = min(max(0, (mark - since) // step), steps - 1)
    split = since + summed * step
    spans = "SELECT queue, bound_at, released_at, (requests -> %(resource)s)::float8 FROM audit.placements"
    series = _levels(connection, spans, "released_at", split, until, steps - summed, resource=resource)
    series = defaultdict(lambda: [0.0] * steps, {queue: [0.0] * summed + levels for queue, levels in series.items()})
    rows = connection.execute(
        """SELECT queue, floor((date_part('epoch', hour) - %s) / %s)::int, sum(resource_seconds)::float8
           FROM sched.usage WHERE hour >= %s AND hour < %s AND resource = %s GROUP BY 1, 2""",
        [since.timestamp(), step.total_seconds(), since, split, resource],
    )
    for queue, index, seconds in rows.fetchall():
        series[queue][index] = seconds * (1000 if resource == CPU else 1) / step.total_seconds()
    return dict(series)


def waiting(connection: Connection, since: datetime, until: datetime, steps: int) -> Series:
    """How many pods waited."""
    spans = "SELECT queue, started_at, ended_at, 1::float8 FROM audit.waits"
    return _levels(connection, spans, "ended_at", since, until, steps)


def live_apps(connection: Connection, since: datetime, until: datetime, steps: int) -> Series:
    spans = "SELECT queue, created_at, ended_at, 1::float8 FROM audit.apps"
    return _levels(connection, spans, "ended_at", since, until, steps)


def _levels(
    connection: Connection, spans: str, end: str, since: datetime, until: datetime, steps: int, **more: Any
) -> Series:
    """A span raises the level where it begins and lowers it where it ends, so its length costs nothing.

    `spans` selects a queue, a beginning, the column `end` and an amount. `a` and `b` are its ends, counted in steps.
    """
    rows = connection.execute(
        f"""WITH spans AS (
                SELECT queue, amount, (date_part('epoch', began) - %(origin)s) / %(step_s)s AS a,
                    (date_part('epoch', ended) - %(origin)s) / %(step_s)s AS b
                FROM ({spans} WHERE {end} IS NULL UNION ALL {spans} WHERE {end} > %(since)s)
                    s (queue, began, ended, amount)
                OFFSET 0
            ), alike AS (
                SELECT queue, floor(greatest(a, 0)) AS first, floor(b) AS last, sum(amount) AS amount,
                    sum(amount * greatest(a, 0)) AS a, sum(amount * b) AS b
                FROM spans WHERE a IS NOT NULL AND amount IS NOT NULL GROUP BY 1, 2, 3
            )
            SELECT queue, step::int, sum(change), sum(change * (step + 1) - moment)
            FROM alike, LATERAL (VALUES (first, amount, a), (last, -amount, -b)) e (step, change, moment)
            WHERE step < {steps} GROUP BY 1, 2""",
        {"since": since, "origin": since.timestamp(), "step_s": (until - since).total_seconds() / steps, **more},
    )
    changes: defaultdict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for queue, step, whole, within in rows.fetchall():
        changes[queue][step] = whole, within
    series: Series = {}
    for queue, by_step in changes.items():
        level, series[queue] = 0.0, []
        for step in range(steps):
            whole, within = by_step.get(step, (0, 0))
            series[queue].append(max(0, level + within))
            level += whole
    return series
