"""The hourly totals of usage, which outlive the placements that they were summed from."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from pgsched.model.history import Entry, Release
from pgsched.model.queue_specs import ANONYMOUS
from pgsched.store.connection import Connection, one
from pgsched.store.records import to_json

_SETTLED = timedelta(minutes=10)
"""How long after an hour's end no cycle that began within it can still commit."""

_TAKE_BACK = """
    UPDATE sched.usage u SET resource_seconds = greatest(u.resource_seconds - excess.seconds, 0)
    FROM (
        SELECT hour, e ->> 0 AS queue, e ->> 1 AS namespace, e ->> 2 AS user_name, key AS resource,
            round(sum(extract(epoch FROM hour + '1 hour' - greatest(hour, ended))
                * amount::numeric / CASE key WHEN 'cpu' THEN 1000 ELSE 1 END), 6) AS seconds
        FROM sched.usage_mark, jsonb_array_elements(%s::jsonb) AS e, to_timestamp((e ->> 4)::float8) AS ended,
            generate_series(date_trunc('hour', ended, 'UTC'), summed_until - interval '1 hour', '1 hour') AS hour,
            jsonb_each(e -> 3) AS request (key, amount)
        GROUP BY 1, 2, 3, 4, 5
    ) excess
    WHERE (u.hour, u.queue, u.namespace, u.user_name, u.resource)
        = (excess.hour, excess.queue, excess.namespace, excess.user_name, excess.resource)"""


def add_hours(connection: Connection, present: datetime) -> None:
    """Add the whole hours that have settled. Those in which pods were not watched wait for the news."""
    with connection.transaction():
        connection.execute("INSERT INTO sched.usage_mark VALUES (true, now()) ON CONFLICT DO NOTHING")
        since: datetime = one(connection, "SELECT summed_until FROM sched.usage_mark FOR UPDATE")
        known = min(present, one(connection, "SELECT pods_seen_at FROM sched.lease") or present)
        until = (known - _SETTLED).astimezone(UTC).replace(minute=0, second=0, microsecond=0)
        if until > since:
            connection.execute("INSERT INTO sched.usage SELECT * FROM audit.usage_between(%s, %s)", [since, until])
            connection.execute("UPDATE sched.usage_mark SET summed_until = %s", [until])


def take_back(connection: Connection, now: float, entries: Iterable[Entry]) -> None:
    """A node that was cut off can report an end in an hour that was summed with its pod still running."""
    recent = now - _SETTLED.total_seconds() / 2
    late = [
        (held.queue, held.namespace, held.user or ANONYMOUS, held.requests, each.ended_at)
        for each in entries
        if type(each) is Release and (each.ended_at or now) < recent and (held := each.allocation).bound_at is not None
    ]
    if late:
        connection.execute("SELECT FROM sched.usage_mark FOR SHARE")
        connection.execute(_TAKE_BACK, [to_json(late)])
