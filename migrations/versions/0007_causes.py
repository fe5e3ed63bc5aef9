"""Records the waits of groups that have no pods, and the queue that an app asked for. Names the anonymous user once."""

from alembic import op

revision = "0007"
down_revision = "0006"

NAME = 'text COLLATE "C" NOT NULL'

TABLES = f"""
    -- Every cycle begins with this table, so none is under way when the others change.
    LOCK sched.leader IN EXCLUSIVE MODE;
    ALTER TABLE sched.app_history ADD asked_queue text, ADD passed_over text;

    CREATE TABLE sched.app_wait_history (
        at timestamptz NOT NULL, since timestamptz NOT NULL, app_uid {NAME}, namespace {NAME}, app {NAME}, queue {NAME},
        wait jsonb NOT NULL
    ) PARTITION BY RANGE (at);
    CREATE INDEX app_wait_history_at ON sched.app_wait_history (at);
    CREATE INDEX app_wait_history_app ON sched.app_wait_history (namespace, app);
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.app_wait_history
    EXECUTE FUNCTION sched.refuse_change()"""

APP_WAITS = """
    CREATE VIEW audit.app_waits AS
    SELECT namespace, app, app_uid, queue, started_at, ended_at, figures ->> 'code' AS reason,
        coalesce(figures ->> 'subject', '') AS subject, coalesce(figures ->> 'detail', '') AS detail, figures
    FROM (
        SELECT namespace, id, (body ->> 'uid') COLLATE "C", coalesce(body ->> 'queue', '') COLLATE "C",
            to_timestamp((body -> 'wait_since')::float8), NULL::timestamptz, body -> 'wait'
        FROM sched.apps WHERE body ? 'wait_since'
        UNION ALL
        SELECT namespace, app, app_uid, queue, since, at, wait FROM sched.app_wait_history
    ) AS waits (namespace, app, app_uid, queue, started_at, ended_at, figures)"""

COMMENTS = {
    "namespace": "The Kubernetes namespace.",
    "app": "The id of the app.",
    "app_uid": "The UID of its PodGroup.",
    "queue": "The dotted path of its queue. Empty until a queue takes the app.",
    "started_at": "When this reason began.",
    "ended_at": "When it ended, or pods came: audit.waits goes on from there. Null while it lasts.",
    "reason": "The code of the reason, such as cluster_full, queue_maximum or queue_missing.",
    "subject": "What the reason is about, such as the queue.",
    "detail": "Text that belongs to the reason.",
    "figures": "The whole reason, in the form of audit.waits.figures.",
}

MERGE_USAGE = """
    WITH old AS (DELETE FROM sched.usage WHERE user_name IN ('', 'nobody') RETURNING *)
    INSERT INTO sched.usage (hour, queue, namespace, user_name, resource, resource_seconds)
    SELECT hour, queue, namespace, 'nobody', resource, sum(resource_seconds) FROM old
    GROUP BY hour, queue, namespace, resource"""

WITH_USERS = ("placements", "sizes", "apps", "pods")
USER = "The user that the app runs as, or nobody if it names none."


def upgrade() -> None:
    for statement in (
        TABLES,
        APP_WAITS,
        "COMMENT ON VIEW audit.app_waits IS 'Every period for which a group without pods waited for one reason.'",
        *(f"COMMENT ON COLUMN audit.app_waits.{column} IS '{text}'" for column, text in COMMENTS.items()),
        MERGE_USAGE,
        *map(_naming_nobody, WITH_USERS),
        *(f"COMMENT ON COLUMN audit.{view}.user_name IS '{USER}'" for view in (*WITH_USERS, "usage")),
    ):
        op.get_bind().exec_driver_sql(statement)


def _naming_nobody(view: str) -> str:
    """The view as it is, but for that column. So old history need not be rewritten."""
    query = f"SELECT attname FROM pg_attribute WHERE attrelid = 'audit.{view}'::regclass ORDER BY attnum"
    columns = list(op.get_bind().exec_driver_sql(query).scalars())
    definition = op.get_bind().exec_driver_sql(f"SELECT rtrim(pg_get_viewdef('audit.{view}'), ';')").scalar_one()
    user = "coalesce(nullif(user_name, ''), 'nobody') AS user_name"
    return f"""CREATE OR REPLACE VIEW audit.{view} AS
               SELECT {", ".join(user if name == "user_name" else name for name in columns)}
               FROM ({definition}) AS found ({", ".join(columns)})"""
