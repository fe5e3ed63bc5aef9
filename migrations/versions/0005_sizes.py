"""Keeps each size of a pod with its own period, and says which ends are estimates."""

from alembic import op

revision = "0005"
down_revision = "0004"

NAME = 'text COLLATE "C" NOT NULL'
NAMES = ["namespace", "pod", "pod_uid", "app", "queue", "user_name", "node"]

TABLES = f"""
    -- Every cycle begins with this table, so none is under way when the others change.
    LOCK sched.leader IN EXCLUSIVE MODE;
    ALTER TABLE sched.lease ADD pods_seen_at timestamptz;
    UPDATE sched.lease SET pods_seen_at = renewed_at;
    ALTER TABLE sched.placement_history ADD resized_at timestamptz, ADD estimated boolean NOT NULL DEFAULT false;
    CREATE INDEX placement_history_estimated ON sched.placement_history (at) WHERE estimated;

    CREATE TABLE sched.size_history (
        at timestamptz NOT NULL, since timestamptz NOT NULL, {", ".join(f"{name} {NAME}" for name in NAMES)},
        requests jsonb NOT NULL
    ) PARTITION BY RANGE (at);
    CREATE INDEX size_history_at ON sched.size_history (at);
    CREATE INDEX size_history_pod ON sched.size_history (namespace, pod);
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.size_history EXECUTE FUNCTION sched.refuse_change()"""

VIEWS = f"""
    CREATE OR REPLACE VIEW audit.placements (
        namespace, pod, pod_uid, app, queue, node, decided_at, bound_at, released_at, release_reason, cycle_id, epoch,
        user_name, requests, chosen_by, score, feasible_nodes, config_version, resized_at, estimated) AS
    SELECT namespace, pod, key, coalesce(body ->> 'app', '') COLLATE "C", coalesce(body ->> 'queue', '') COLLATE "C",
        node, to_timestamp((body -> 'decided_at')::float8), to_timestamp((body -> 'bound_at')::float8),
        NULL::timestamptz, NULL::text, (body -> 'cycle_id')::bigint, (body -> 'epoch')::bigint,
        coalesce(body ->> 'user', '') COLLATE "C", body -> 'requests', body -> 'choice' ->> 'by',
        (body -> 'choice' -> 'score')::float8, (body -> 'choice' -> 'feasible')::integer,
        coalesce(body ->> 'config_version', ''), to_timestamp((body -> 'resized_at')::float8), false
    FROM sched.allocations
    UNION ALL
    SELECT namespace, pod, pod_uid, app, queue, node, decided_at, bound_at, at, reason, cycle_id, epoch,
        user_name, requests, chosen_by, score, feasible, config_version, resized_at, estimated
    FROM sched.placement_history;

    CREATE VIEW audit.sizes AS
    SELECT {", ".join(NAMES)}, requests, coalesce(resized_at, bound_at) AS started_at, released_at AS ended_at,
        estimated
    FROM audit.placements WHERE bound_at IS NOT NULL
    UNION ALL
    SELECT {", ".join(NAMES)}, requests, since, at, false FROM sched.size_history"""

FUNCTIONS = """
    CREATE OR REPLACE FUNCTION audit.cluster_at(moment timestamptz) RETURNS SETOF audit.placements
    LANGUAGE sql STABLE PARALLEL SAFE AS $$
        SELECT p.namespace, p.pod, p.pod_uid, coalesce(s.app, p.app), coalesce(s.queue, p.queue), p.node, decided_at,
            bound_at, released_at, release_reason, cycle_id, epoch, p.user_name, coalesce(s.requests, p.requests),
            chosen_by, score, feasible_nodes, config_version, resized_at, estimated
        FROM (SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at IS NULL
              UNION ALL
              SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at > moment) p
        LEFT JOIN LATERAL (
            SELECT app, queue, requests FROM audit.sizes
            WHERE p.resized_at > moment AND (namespace, pod, pod_uid) = (p.namespace, p.pod, p.pod_uid)
                AND started_at <= moment AND ended_at > moment
            LIMIT 1
        ) s ON true
    $$;

    CREATE OR REPLACE FUNCTION audit.usage_between(since timestamptz, until timestamptz)
    RETURNS TABLE (
        hour timestamptz, queue text, namespace text, user_name text, resource text, resource_seconds numeric)
    LANGUAGE sql STABLE PARALLEL SAFE AS $$
        WITH spans AS (
            SELECT queue, namespace, user_name, requests, greatest(started_at, since) AS began,
                least(coalesce(ended_at, now()), until) AS ended, count(*) AS pods
            FROM (SELECT * FROM audit.sizes WHERE ended_at IS NULL AND started_at < until
                  UNION ALL
                  SELECT * FROM audit.sizes WHERE ended_at > since AND started_at < until) p
            GROUP BY 1, 2, 3, 4, 5, 6
        ), hours AS (
            SELECT hour, queue, namespace, user_name, requests,
                sum(pods * extract(epoch FROM least(ended, hour + '1 hour') - greatest(began, hour))) AS seconds
            FROM spans, generate_series(date_trunc('hour', began, 'UTC'), ended, interval '1 hour') AS hour
            WHERE began < ended AND hour < ended
            GROUP BY 1, 2, 3, 4, 5
        )
        SELECT hour, queue, namespace, user_name, key,
            round(sum(seconds * value::numeric / CASE key WHEN 'cpu' THEN 1000 ELSE 1 END), 6)
        FROM hours, jsonb_each(requests)
        GROUP BY 1, 2, 3, 4, 5
    $$"""

ESTIMATED = "Whether the cluster had no time for the end, which is then the last moment that the pod was known to run."
COMMENTS = {
    "COLUMN audit.placements.released_at": "When the pod ended, or its room was given back. Null while it is held.",
    "COLUMN audit.placements.resized_at": "When its requests, app or queue last changed, if ever: see audit.sizes.",
    "COLUMN audit.placements.estimated": ESTIMATED,
    "FUNCTION audit.cluster_at": "What ran where at a moment, with the requests, app and queue that it then had.",
    "VIEW audit.sizes": "Every period for which a bound pod had one size, app and queue. Usage is the sum of these.",
    "COLUMN audit.sizes.namespace": "The Kubernetes namespace.",
    "COLUMN audit.sizes.pod": "The name of the pod. A name can be used again; pod_uid cannot.",
    "COLUMN audit.sizes.pod_uid": "The UID of the pod.",
    "COLUMN audit.sizes.app": "The id of its app.",
    "COLUMN audit.sizes.queue": "The dotted path of its queue. Empty until a queue takes the app.",
    "COLUMN audit.sizes.user_name": "The user that the app runs as. Empty if it names none.",
    "COLUMN audit.sizes.node": "The name of its node.",
    "COLUMN audit.sizes.requests": "Effective requests: millicores of cpu, bytes of memory, units of the rest.",
    "COLUMN audit.sizes.started_at": "When the pod was bound, or the period before ended.",
    "COLUMN audit.sizes.ended_at": "When the pod changed or ended. Null for its present size.",
    "COLUMN audit.sizes.estimated": ESTIMATED,
}


def upgrade() -> None:
    comments = (f"COMMENT ON {target} IS '{text}'" for target, text in COMMENTS.items())
    for statement in (TABLES, VIEWS, FUNCTIONS, *comments):
        op.get_bind().exec_driver_sql(statement)
