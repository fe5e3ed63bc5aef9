"""Gives apps an outcome, the end of their last pod, and their owners. Ended apps get what their placements tell."""

from alembic import op

revision = "0006"
down_revision = "0005"

COLUMNS = {
    "outcome": "How it ended: succeeded, failed, cancelled or unknown. Null while it is live.",
    "finished_at": "When the last of its pods that ran ended. Null while it is live, and if none ran.",
    "owners": "The kind and name of its pods'' controllers and of theirs, such as a Job and its CronJob.",
}

# No Job's verdict is on record, so only pods that agree give one. Placeholders' names begin with tg-.
# A pod that was deleted has the reason of its last phase: `failed` tells nothing, and a server that `succeeded` was
# stopped. A Deployment's ReplicaSet has its name and a hash, which is written with these ten characters.
JUDGE_ENDED_APPS = """
    UPDATE sched.app_history a SET owners = CASE WHEN app ~ '^[a-z0-9]+:.' AND app !~ '^(pod|podgroup):' THEN
        jsonb_build_array(jsonb_build_object('kind', split_part(app, ':', 1), 'name', split_part(app, ':', 2)))
        || CASE WHEN app ~ '^replicaset:.+-[4-9bcdf]{6,10}$' THEN jsonb_build_array(
            jsonb_build_object('kind', 'deployment', 'name', substring(app FROM ':(.+)-'))) ELSE '[]' END END,
    (finished_at, outcome) = (
        SELECT max(at), CASE
            WHEN a.state = 'Failed' THEN 'failed'
            WHEN a.state = 'Killed' OR a.started_at IS NULL THEN 'cancelled'
            WHEN a.app ~ '^(replicaset|statefulset|daemonset):' AND bool_and(reason <> 'failed') THEN 'cancelled'
            WHEN bool_and(reason = 'succeeded') THEN 'succeeded'
            WHEN bool_and(reason IN ('deleted', 'evicted', 'killed')) THEN 'cancelled'
            ELSE 'unknown' END
        FROM sched.placement_history p
        WHERE p.namespace = a.namespace AND p.app = a.app AND p.at BETWEEN a.started_at AND a.at
            AND p.bound_at IS NOT NULL AND NOT starts_with(p.pod, 'tg-')
            AND (p.at > a.started_at OR p.decided_at >= a.started_at))"""

END_IDLE_APPS = """
    UPDATE sched.apps a SET body = body || jsonb_build_object('ends', jsonb_build_object('at', p.at))
    FROM (SELECT key, extract(epoch FROM max(p.at))::float8 AS at FROM sched.apps a
          JOIN sched.placement_history p ON p.namespace = a.namespace AND p.app = a.id AND p.bound_at IS NOT NULL
              AND p.at > to_timestamp((body -> 'started_at')::float8)
          WHERE NOT EXISTS (SELECT FROM sched.tasks t WHERE t.namespace = a.namespace AND t.app = a.key)
          GROUP BY key) p
    WHERE p.key = a.key"""


def _time(field: str) -> str:
    return f"to_timestamp((body -> '{field}')::float8)"


def _text(field: str) -> str:
    return f"""coalesce(body ->> '{field}', '') COLLATE "C" """


VIEW = f"""
    CREATE OR REPLACE VIEW audit.apps (
        namespace, app, app_uid, queue, user_name, dialect, state, priority, created_at, admitted_at, started_at,
        ended_at, failure, wait, pod_group, {", ".join(COLUMNS)}) AS
    SELECT namespace, id, {_text("uid")}, {_text("queue")}, {_text("user")}, body ->> 'dialect',
        state COLLATE "default", coalesce((body -> 'priority')::bigint, 0), {_time("created_at")},
        {_time("admitted_at")}, {_time("started_at")}, NULL::timestamptz, body ->> 'failure', body -> 'wait',
        (SELECT g.body FROM sched.objects g WHERE g.kind = 'Group' AND g.key = a.key),
        NULL::text, NULL::timestamptz, coalesce(body -> 'owners', '[]')
    FROM sched.apps a
    UNION ALL
    SELECT namespace, app, app_uid, queue, user_name, dialect, state, priority, created_at, admitted_at, started_at,
        at, failure, NULL, pod_group, outcome, finished_at, coalesce(owners, '[]')
    FROM sched.app_history"""


def upgrade() -> None:
    for statement in (
        # Every cycle begins with this table, so none is under way when the others change.
        "LOCK sched.leader IN EXCLUSIVE MODE",
        # A leader of the last release, which writes no outcome, goes on until it is replaced.
        """ALTER TABLE sched.app_history ADD outcome text NOT NULL DEFAULT 'unknown', ADD finished_at timestamptz,
               ADD owners jsonb, DISABLE TRIGGER append_only""",
        JUDGE_ENDED_APPS,
        "ALTER TABLE sched.app_history ENABLE TRIGGER append_only",
        # With a pending list, one cycle in thousands would pay for all the others.
        """CREATE INDEX app_history_owners ON sched.app_history USING gin (owners jsonb_path_ops)
           WITH (fastupdate = off)""",
        END_IDLE_APPS,
        VIEW,
        *(f"COMMENT ON COLUMN audit.apps.{column} IS '{text}'" for column, text in COLUMNS.items()),
    ):
        op.get_bind().exec_driver_sql(statement)
