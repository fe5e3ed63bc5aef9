"""Gives penalties a kind of their own. YuniKorn queues that are over their maximum had the same name."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for statement in (
        # Every cycle begins with this table, so none is under way when the others change.
        "LOCK sched.leader IN EXCLUSIVE MODE",
        "UPDATE sched.objects SET kind = 'OverrunPenalty' WHERE kind = 'Overrun' AND body ? 'penalty_s'",
    ):
        op.get_bind().exec_driver_sql(statement)
