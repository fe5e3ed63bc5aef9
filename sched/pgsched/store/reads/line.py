"""Who stands in a waiting app's way in its queue: those ahead of it, and those that hold the room."""

from pgsched.model.decisions import AppRow
from pgsched.store.connection import Connection
from pgsched.store.reads import WAITS, Row, below, fetch


class Holder(Row, frozen=True):
    """What one app holds."""

    namespace: str
    name: str
    amount: int


def ahead(connection: Connection, app: AppRow, limit: int) -> tuple[int, list[AppRow]]:
    """How many apps of its queue have waiting pods and come before it, and the first few of them.

    The order is the one that the engine last published or, for an app that is not in it, priority and then age.
    """
    query = f"""
        WITH published AS (
            SELECT e.key COLLATE "C", (e.value -> 'place')::int AS place
            FROM sched.objects o, jsonb_each(o.body -> 'estimates') e WHERE o.kind = 'Outlook' AND o.key = %(queue)s
        ), line AS (
            SELECT key, body, row_number() OVER (
                ORDER BY CASE WHEN %(key)s IN (SELECT key FROM published) THEN place END,
                    -coalesce((body -> 'priority')::bigint, 0), (body -> 'created_at')::float8, key) AS number
            FROM sched.apps LEFT JOIN published USING (key)
            WHERE body ->> 'queue' = %(queue)s
                AND key IN (SELECT app FROM sched.tasks t WHERE {WAITS} UNION SELECT %(key)s)
        ), own AS (SELECT number FROM line WHERE key = %(key)s)
        SELECT own.number - 1 AS total, body FROM line, own WHERE line.number < own.number
        ORDER BY line.number LIMIT %(limit)s"""
    found = fetch(connection, _Ahead, query, limit=limit, queue=app.queue, key=app.key)
    return (found[0].total if found else 0), [each.body for each in found]


class _Ahead(Row, frozen=True):
    total: int
    body: AppRow


def holders_in_queue(connection: Connection, queue: str, resource: str, limit: int) -> list[Holder]:
    """The apps below a queue that hold the most of a resource."""
    query = f"""SELECT namespace, body ->> 'app' AS name, sum((body -> 'requests' -> %(resource)s)::bigint) AS amount
                FROM sched.allocations WHERE {below("(body ->> 'queue')")} AND body -> 'requests' ? %(resource)s
                GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT %(limit)s"""
    return fetch(connection, Holder, query, queue=queue, resource=resource, limit=limit)
