"""Makes the next leader list the cluster, since pods and nodes have gained fields that their stored rows lack."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for statement in (
        # Every cycle begins with this table, so none is under way when the others change.
        "LOCK sched.leader IN EXCLUSIVE MODE",
        "DELETE FROM sched.checkpoints",
    ):
        op.get_bind().exec_driver_sql(statement)
