"""Numbers requests in the order of asking, and records every command with what came of it."""

from alembic import op

revision = "0009"
down_revision = "0008"

TABLES = """
    -- Every cycle begins with this table, so none is under way when the others change.
    LOCK sched.leader IN EXCLUSIVE MODE;
    ALTER TABLE sched.requests DROP kind, DROP key, ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;

    -- Until now every request was a Kill, which a leader may have taken in and not yet carried out.
    WITH taken AS (DELETE FROM sched.objects WHERE kind = 'Kill' RETURNING body)
    INSERT INTO sched.requests (body) TABLE taken;
    UPDATE sched.requests SET body = jsonb_build_object(
        'command', 'kill', 'namespace', split_part(body ->> 'key', '/', 1),
        'target', substr(body ->> 'key', strpos(body ->> 'key', '/') + 1), 'uid', body -> 'app_uid',
        'by', coalesce(body ->> 'by', ''), 'is_admin', true, 'at', extract(epoch FROM now()));

    CREATE TABLE sched.command_history (
        at timestamptz NOT NULL, id bigint NOT NULL, cycle_id bigint NOT NULL, namespace text COLLATE "C" NOT NULL,
        body jsonb NOT NULL, outcome text NOT NULL, detail text NOT NULL
    ) PARTITION BY RANGE (at);
    CREATE INDEX command_history_at ON sched.command_history (at);
    CREATE INDEX command_history_id ON sched.command_history (id);
    CREATE INDEX command_history_namespace ON sched.command_history (namespace);
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.command_history
    EXECUTE FUNCTION sched.refuse_change()"""

COMMANDS = """
    CREATE VIEW audit.commands AS
    SELECT to_timestamp((body -> 'at')::float8) AS at, body ->> 'command' AS command, namespace,
        coalesce(body ->> 'target', '') AS target, coalesce(body ->> 'by', '') AS requested_by,
        coalesce(body ->> 'reason', '') AS reason, outcome, detail, coalesce(body -> 'arguments', '{}') AS arguments,
        body ? 'is_admin' AS as_admin, body ->> 'uid' AS target_uid, decided_at, id, cycle_id
    FROM (
        SELECT id, coalesce(body ->> 'namespace', '') COLLATE "C", body, 'pending', '', NULL::timestamptz, NULL::bigint
        FROM (SELECT id, body FROM sched.requests
              UNION ALL
              SELECT key::bigint, body FROM sched.objects WHERE kind = 'Request') AS pending
        UNION ALL
        SELECT id, namespace, body, outcome, detail, at, cycle_id FROM sched.command_history
    ) AS commands (id, namespace, body, outcome, detail, decided_at, cycle_id)"""

COMMENTS = {
    "at": "When it was asked for.",
    "command": "hold, release, top, move, kill, drain, ...",
    "namespace": "That of the target. Empty if it has none.",
    "target": "The id of the app, or the node or selector.",
    "requested_by": "Who asked.",
    "reason": "What they gave as the reason.",
    "outcome": "pending, done, unchanged or refused.",
    "detail": "What came of it, in words.",
    "arguments": "The rest of the command, such as the queue of a move.",
    "as_admin": "Whether they asked as an administrator.",
    "target_uid": "The UID of the app.",
    "decided_at": "When the leader gave the outcome. Null while it is pending.",
    "id": "Rises in the order of asking.",
    "cycle_id": "The cycle that gave the outcome.",
}


def upgrade() -> None:
    for statement in (
        TABLES,
        COMMANDS,
        "COMMENT ON VIEW audit.commands IS 'Every command that was sent to the scheduler, and what came of it.'",
        *(f"COMMENT ON COLUMN audit.commands.{column} IS '{text}'" for column, text in COMMENTS.items()),
    ):
        op.get_bind().exec_driver_sql(statement)
