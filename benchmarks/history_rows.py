"""Makes up history in SQL, in the form in which cycles write it."""

import time
from datetime import UTC, datetime, timedelta

from pgsched.store.connection import Connection, one
from pgsched.store.housekeeping import keep_house
from pgsched.store.partitions import Partitions

PODS_PER_APP = 5
NAMESPACES = 20
_ROWS_PER_POD = 7.11
_DAY_S = 86400

# Apps come at a steady rate. Half of them wait a minute first, they run for up to an hour, and 1 in 100 is evicted.
_PODS = f"""
    CREATE TEMPORARY TABLE made AS
    SELECT *, began + waited AS placed, began + waited + (60 + a * 7919 %% 3540) * interval '1 second' AS ended
    FROM (
        SELECT i, a, i %% {PODS_PER_APP} = 0 AS first, md5(i::text)::uuid::text AS uid,
            'team-' || a %% {NAMESPACES} AS ns,
            'root.team-' || a %% {NAMESPACES} AS queue, 'user-' || a %% 200 AS who, 'job:train-' || a AS app,
            'train-' || a || '-' || left(md5(i::text), 5) AS pod, 'node-' || i * 31 %% %(nodes)s AS node,
            to_timestamp(%(start)s + a * %(gap_s)s) AS began, a / {NAMESPACES} %% 2 * interval '1 minute' AS waited,
            a %% 101 = 0 AS evicted,
            jsonb_build_object('cpu', 1000 * (1 + a %% 8), 'memory', 2147483648 * (1 + a %% 8), 'pods', 1) AS requests
        FROM generate_series(%(first)s::bigint, %(last)s) i, LATERAL (SELECT i / {PODS_PER_APP} AS a) app) pods"""
_POD = "pod_uid, namespace, pod, app"
_REST = """'{"requests":' || replace(requests::text, ' ', '') ||
    ',"constraints":{"tolerations":[{"key":"node.kubernetes'
    '.io/not-ready","effect":"NoExecute"},{"key":"node.kubernetes.io/unreachable","effect":"NoExecute"}],"images":'
    '["registry.example/train:1.0"]},"labels":{"job-name":"train-' || a || '"},"member":{"dialect":"plain"}}'"""
_WAIT = """jsonb_build_object('code', 'no_node', 'nodes', 2000, 'nearest', node,
    'causes', '[{"code": "insufficient", "subject": "cpu", "nodes": 2000}]'::jsonb,
    'shortages', '[{"resource": "cpu", "asked": 4000, "used": 31000, "limit": 32000}]'::jsonb)"""
_INSERTS = {
    f"arrival (at, created_at, {_POD}, rest)": f"began, began, uid, ns, pod, app, ({_REST})::json FROM made",
    f"task (at, cycle_id, {_POD}, states, events)": """at, -i, uid, ns, pod, app, states, events FROM made, LATERAL (
        VALUES (placed, 'New Pending Scheduling Allocated', 'InitTask SubmitTask TaskAllocated'),
            (placed + '50 ms', 'Allocated Bound', 'TaskBound'), (ended, 'Bound Completed', 'CompleteTask')
        ) s (at, states, events)""",
    f"wait (at, since, {_POD}, queue, wait)": f"""placed, began, uid, ns, pod, app, queue, {_WAIT}
        FROM made WHERE began < placed""",
    f"""placement (at, decided_at, bound_at, cycle_id, epoch, score, feasible, {_POD}, queue, user_name, node, requests,
        chosen_by, config_version, reason)""": """ended, placed, placed + '50 ms', -i, 0, 71.5, 120, uid, ns, pod, app,
        queue, who, node, requests, 'score', 'c3e58b8b09e4', CASE WHEN evicted THEN 'evicted' ELSE 'succeeded' END
        FROM made""",
    """preemption (at, cycle_id, victim_priority, preemptor_priority, whole_gang, rule, node, requests, config_version,
        victim_uid, victim_namespace, victim_pod, victim_app, victim_queue, preemptor_uid, preemptor_namespace,
        preemptor_pod, preemptor_app, preemptor_queue)""": """ended - interval '30 s', -i, 0, 100, true, 'preempt',
        node, requests, 'c3e58b8b09e4', uid, ns, pod, app, queue, md5(uid), ns, 'urgent-' || i, 'job:urgent-' || a,
        queue FROM made WHERE evicted""",
    "app_step (at, cycle_id, app_uid, namespace, app, states, events)": """at, -i, uid, ns, app, states, events
        FROM made, LATERAL (
            VALUES (began, 'New Submitted Accepted Running', 'SubmitApplication AcceptApplication RunApplication'),
                (ended, 'Running Completed', 'CompleteApplication')) s (at, states, events) WHERE first""",
    """app (at, created_at, admitted_at, started_at, priority, app_uid, namespace, app, queue, user_name, dialect,
        state, outcome, finished_at, owners)""": """ended, began, began, placed, 0, uid, ns, app, queue, who, 'plain',
        'Completed', 'succeeded', ended, jsonb_build_array(jsonb_build_object('kind', 'Job', 'name', 'train-' || a))
        FROM made WHERE first""",
    """cycle (at, cycle_id, epoch, rows_read, rows_written, placed, evicted, effects, read_ms, decide_ms, write_ms,
        config_version)""": "placed, -i, 0, 5, 10, 1, 0, 2, 1.5, 0.7, 2.1, 'c3e58b8b09e4' FROM made",
}


def fill(connection: Connection, rows: int, days: int, nodes: int) -> int:
    """Write at least this many rows over the days up to now, with their usage totals. Returns how many pods."""
    apps_per_day = -int(-rows / _ROWS_PER_POD // (PODS_PER_APP * days)) + 1
    start, partitions = time.time() - days * _DAY_S - 3700, Partitions(connection)
    per_day = apps_per_day * PODS_PER_APP
    connection.execute("SET synchronous_commit = off; SET jit = off")
    for day in range(days):
        for moment in (start + day * _DAY_S, start + (day + 2) * _DAY_S):
            partitions.cover(moment)
        span = {"first": day * per_day, "last": (day + 1) * per_day - 1}
        connection.execute(_PODS, {"nodes": nodes, "start": start, "gap_s": _DAY_S / apps_per_day, **span})
        for target, source in _INSERTS.items():
            connection.execute(f"INSERT INTO sched.{target.replace(' (', '_history (', 1)} SELECT {source} ORDER BY 1")
        connection.execute("DROP TABLE made")
    connection.execute("VACUUM ANALYZE")
    connection.execute("UPDATE sched.usage_mark SET summed_until = %s", [datetime.fromtimestamp(start, UTC)])
    keep_house(connection, time.time(), timedelta(days + 14))
    return per_day * days


def extent(connection: Connection) -> tuple[int, int]:
    """The rows of history, and its bytes with indexes and usage totals."""
    tables = connection.execute(
        """SELECT relname, pg_total_relation_size(oid) FROM pg_class
           WHERE relnamespace = 'sched'::regnamespace AND relkind = 'r' AND relname ~ '_history|^usage$'"""
    ).fetchall()
    rows = sum(one(connection, f"SELECT count(*) FROM sched.{name}") for name, _ in tables if name != "usage")
    return rows, sum(size for _, size in tables)
