"""One log of changed keys replaces each row's revision and the tombstones.

No index of a live table then covers a value that changes. Given room on its page, a row is rewritten without
touching any index, which halves the cost of an update.
"""

from alembic import op

revision = "0003"
down_revision = "0002"

REWRITTEN = {
    "pods": "key body",
    "apps": "key body namespace id state",
    "tasks": "key body namespace name app state",
    "allocations": "key body namespace pod node",
}
OTHERS = ("nodes", "queues", "objects")


def upgrade() -> None:
    for statement in (
        # Every cycle begins with this table, so none is under way when the others change.
        "LOCK sched.leader IN EXCLUSIVE MODE",
        "UPDATE sched.leader SET horizon = revision",
        "DROP TABLE sched.tombstones",
        "CREATE TABLE sched.changes (revision bigint PRIMARY KEY, keys json NOT NULL)",
        # The keys are mostly UIDs, which do not compress.
        "ALTER TABLE sched.changes ALTER keys SET STORAGE EXTERNAL",
        *(f"ALTER TABLE sched.{table} DROP revision, SET (fillfactor = 45)" for table in REWRITTEN),
        *(f"ALTER TABLE sched.{table} DROP revision" for table in OTHERS),
        # These tables turn over so fast that they are analysed every minute. A sample of 3,000 rows will do.
        *(
            f"ALTER TABLE sched.{table} " + ", ".join(f"ALTER {column} SET STATISTICS 10" for column in columns.split())
            for table, columns in REWRITTEN.items()
        ),
    ):
        op.get_bind().exec_driver_sql(statement)
