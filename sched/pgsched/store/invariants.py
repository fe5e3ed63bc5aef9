"""What holds between tables once a cycle has seen their rows. Constraints cover what holds within a row."""

from typing import NamedTuple

from pgsched.store import feed
from pgsched.store.connection import Connection


class Difference(NamedTuple):
    kind: str
    name: str
    what: str


NO_TASK = "it asks for pgsched, but has no task"

_PODS = f"""
    SELECT coalesce(t.namespace || '/' || t.name, (p.body ->> 'namespace') || '/' || (p.body ->> 'name')), CASE
        WHEN p.key IS NULL THEN 'it has a task, but the pod is gone'
        WHEN p.body ->> 'phase' IN ('Succeeded', 'Failed') THEN
            CASE WHEN a.key IS NOT NULL THEN 'it has ended, but still holds room on ' || a.node END
        WHEN t.key IS NULL THEN
            CASE WHEN p.body ? 'member' AND NOT p.body ? 'gone_by' THEN '{NO_TASK}' END
        WHEN NOT EXISTS (SELECT FROM sched.apps WHERE key = t.app) THEN 'its app ' || t.app || ' has no row'
        WHEN p.body ? 'node' AND a.key IS NULL THEN 'it runs on ' || (p.body ->> 'node') || ' without an allocation'
        WHEN p.body ->> 'node' <> a.node THEN 'it runs on ' || (p.body ->> 'node') || ' but holds room on ' || a.node
        WHEN a.key IS NULL AND t.state IN ('Allocated', 'Bound', 'Evicting')
            THEN 'its task is ' || t.state || ' without an allocation'
        WHEN a.key IS NOT NULL AND t.state IN ('New', 'Pending', 'Scheduling')
            THEN 'its task is ' || t.state || ' but holds room on ' || a.node
        WHEN t.state = 'Allocated' AND NOT (p.body ?| '{{node,gone_by}}' OR a.body ? 'held_until')
            AND NOT EXISTS (SELECT FROM sched.outbox WHERE key = 'Bind/' || t.key)
            THEN 'it holds room on ' || a.node || ', but no binding is on its way'
        END
    FROM sched.pods p FULL JOIN sched.tasks t ON t.key = p.key LEFT JOIN sched.allocations a ON a.key = t.key"""

_APPS = """
    SELECT key, 'its queue ' || (body ->> 'queue') || ' has no row' FROM sched.apps a
    WHERE body ? 'queue' AND NOT EXISTS (SELECT FROM sched.queues WHERE key = a.body ->> 'queue')"""


def violations(connection: Connection) -> list[Difference]:
    with feed.snapshot(connection):
        return [
            Difference(kind, *row)
            for kind, query in (("Pod", _PODS), ("App", _APPS))
            for row in connection.execute(f"SELECT * FROM ({query}) AS found (name, what) WHERE what IS NOT NULL")
        ]
