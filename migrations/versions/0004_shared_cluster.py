"""Makes the next leader list the cluster, since pods and nodes have gained fields that their stored rows lack.

A gang whose placeholders are now too large to make goes back to the start, where its pod is judged again.
"""

from alembic import op

revision = "0004"
down_revision = "0003"

RESUBMIT_LARGE_GANGS = """
    WITH resubmitted AS (
        UPDATE sched.apps SET body = body - '{gang,queue,admitted_at,deadline}'::text[] || '{"state": "Submitted"}'
        WHERE state IN ('Accepted', 'Reserving') AND octet_length(body #>> '{gang,template}') * (
            SELECT sum((each -> 'size')::bigint) FROM jsonb_array_elements(body #> '{gang,groups}') AS each
        ) > 16 * 2 ^ 20
        RETURNING key)
    DELETE FROM sched.outbox WHERE kind = 'CreatePlaceholder' AND body ->> 'app' IN (TABLE resubmitted)"""


def upgrade() -> None:
    for statement in (
        # Every cycle begins with this table, so none is under way when the others change.
        "LOCK sched.leader IN EXCLUSIVE MODE",
        "DELETE FROM sched.checkpoints",
        RESUBMIT_LARGE_GANGS,
    ):
        op.get_bind().exec_driver_sql(statement)
