"""The private schema: live state, coordination and history."""

from alembic import op

revision = "0001"
down_revision = None

NAME = 'text COLLATE "C" NOT NULL'


def upgrade() -> None:
    for statement in (*_records(), *_coordination(), *_history()):
        op.get_bind().exec_driver_sql(statement)


def _records() -> list[str]:
    """A record is its `body`. The other columns are for constraints, indexes and people."""

    def table(name: str, *extras: str, key: str = "key") -> str:
        return f"""
            CREATE TABLE sched.{name} (
                revision bigint NOT NULL, key {NAME}, body jsonb NOT NULL,
                {"".join(f"{extra}, " for extra in extras)} PRIMARY KEY ({key})
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX {name}_revision ON sched.{name} (revision)"""

    def fields(*names: str) -> list[str]:
        return [f"{name} {NAME} GENERATED ALWAYS AS (body ->> '{name}') STORED" for name in names]

    return [
        table("pods", "CONSTRAINT pod_has_requests CHECK (body ? 'requests')"),
        table("nodes", "CONSTRAINT node_has_allocatable CHECK (body ? 'allocatable')"),
        table("queues", "CONSTRAINT queue_is_under_root CHECK (key = 'root' OR starts_with(key, 'root.'))"),
        table("objects", f"kind {NAME}", key="kind, key"),
        table(
            "apps",
            *fields("namespace", "id", "state"),
            "CONSTRAINT app_is_keyed_by_namespace CHECK (key = namespace || '/' || id)",
            """CONSTRAINT app_state CHECK (state = ANY ('{New,Submitted,Recovering,Accepted,Reserving,Resuming,
                Running,Rejected,Failing,Killing,Completed,Failed,Killed}'))""",
        ),
        table(
            "tasks",
            *fields("namespace", "name", "app", "state"),
            "CONSTRAINT task_is_in_its_apps_namespace CHECK (starts_with(app, namespace || '/'))",
            """CONSTRAINT task_state CHECK (state = ANY ('{New,Pending,Scheduling,Allocated,Bound,Evicting,
                Rejected,Killing,Completed,Failed,Killed}'))""",
        ),
        # The primary key is the task's, so no task can have two.
        table(
            "allocations",
            *fields("namespace", "pod", "node"),
            "CONSTRAINT allocation_has_a_task FOREIGN KEY (key) REFERENCES sched.tasks",
            "CONSTRAINT allocation_has_a_node CHECK (node <> '')",
            "CONSTRAINT bound_is_not_held CHECK (NOT body ?& '{bound_at,held_until}')",
        ),
        "CREATE INDEX apps_name ON sched.apps (namespace, id)",
        "CREATE INDEX tasks_name ON sched.tasks (namespace, name)",
        "CREATE INDEX allocations_name ON sched.allocations (namespace, pod)",
        f"CREATE TABLE sched.tombstones (revision bigint NOT NULL, kind {NAME}, key {NAME})",
        "CREATE INDEX tombstones_revision ON sched.tombstones (revision)",
    ]


def _coordination() -> list[str]:
    only = "only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)"
    return [
        f"""CREATE TABLE sched.leader (
            {only}, epoch bigint NOT NULL, holder text NOT NULL, revision bigint NOT NULL, horizon bigint NOT NULL,
            previous_holder text NOT NULL, first_revision bigint NOT NULL,
            CONSTRAINT horizon_is_past CHECK (horizon <= revision))""",
        # Apart from the leader's row, so that a long cycle does not hold up its own heartbeat.
        f"""CREATE TABLE sched.lease (
            {only}, holder text NOT NULL, state text NOT NULL, renewed_at timestamptz NOT NULL,
            watching text[] NOT NULL, waiting_for text NOT NULL, installation jsonb NOT NULL,
            CONSTRAINT lease_state CHECK (state IN ('held', 'released', 'expired')))""",
        f"CREATE TABLE sched.checkpoints (name {NAME} PRIMARY KEY, version text NOT NULL, scope text NOT NULL)",
        f"""CREATE TABLE sched.outbox (
            revision bigint NOT NULL, place integer NOT NULL, key {NAME} PRIMARY KEY, kind text NOT NULL,
            body jsonb NOT NULL,
            CONSTRAINT harm_names_a_uid CHECK (
                kind NOT IN ('Bind', 'Evict', 'DeletePod', 'FailPod') OR body -> 'target' ? 'uid'),
            CONSTRAINT harm_expires CHECK (kind NOT IN ('Evict', 'DeletePod', 'FailPod') OR body ? 'expires_at')
        ) WITH (autovacuum_vacuum_scale_factor = 0.05)""",
        f"CREATE TABLE sched.requests (kind {NAME}, key {NAME}, body jsonb NOT NULL, PRIMARY KEY (kind, key))",
    ]


def _history() -> list[str]:
    def table(name: str, columns: str, weekly: bool = True, **indexes: str) -> str:
        table = f"{name}_history"
        return ";".join(
            [
                f"CREATE TABLE sched.{table} (at timestamptz NOT NULL, {columns}) {'PARTITION BY RANGE (at)' * weekly}",
                *(f"CREATE INDEX {table}_{by} ON sched.{table} ({on})" for by, on in {"at": "at", **indexes}.items()),
                f"""CREATE TRIGGER append_only BEFORE UPDATE {"OR DELETE" * weekly} ON sched.{table}
                    EXECUTE FUNCTION sched.refuse_change()""",
            ]
        )

    cycle = "cycle_id bigint NOT NULL"
    pod = f"pod_uid {NAME}, namespace {NAME}, pod {NAME}, app {NAME}"
    steps = "states text NOT NULL, events text NOT NULL"
    by_pod, by_app = "namespace, pod", "namespace, app"
    return [
        """CREATE FUNCTION sched.refuse_change() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE EXCEPTION 'history is append-only'; END $$""",
        table(
            "placement",
            f"""decided_at timestamptz NOT NULL, bound_at timestamptz, {cycle}, epoch bigint NOT NULL,
            score double precision, feasible integer, {pod}, queue {NAME}, user_name {NAME}, node {NAME},
            requests jsonb NOT NULL, chosen_by text NOT NULL, config_version text NOT NULL, reason text NOT NULL""",
            pod=by_pod,
            app=by_app,
            bound="bound_at",
        ),
        table("task", f"{cycle}, {pod}, {steps}", pod=by_pod),
        table("app_step", f"{cycle}, app_uid {NAME}, namespace {NAME}, app {NAME}, {steps}", app=by_app),
        table("wait", f"since timestamptz NOT NULL, {pod}, queue {NAME}, wait jsonb NOT NULL", pod=by_pod, app=by_app),
        table("arrival", f"created_at timestamptz NOT NULL, {pod}, rest json NOT NULL", pod=by_pod, app=by_app),
        table(
            "preemption",
            f"""{cycle}, victim_priority bigint NOT NULL, preemptor_priority bigint, whole_gang boolean NOT NULL,
            rule text NOT NULL, node {NAME}, requests jsonb NOT NULL, config_version text NOT NULL,
            victim_uid {NAME}, victim_namespace {NAME}, victim_pod {NAME}, victim_app {NAME}, victim_queue {NAME},
            preemptor_uid text COLLATE "C", preemptor_namespace text COLLATE "C", preemptor_pod text COLLATE "C",
            preemptor_app text COLLATE "C", preemptor_queue text COLLATE "C" """,
            victim="victim_namespace, victim_pod",
            preemptor="preemptor_namespace, preemptor_pod",
        ),
        table(
            "reprieve", f"evicted_at timestamptz NOT NULL, victim_uid {NAME}, answer text NOT NULL", victim="victim_uid"
        ),
        table(
            "app",
            f"""created_at timestamptz NOT NULL, admitted_at timestamptz, started_at timestamptz,
            priority bigint NOT NULL, app_uid {NAME}, namespace {NAME}, app {NAME}, queue {NAME}, user_name {NAME},
            dialect text NOT NULL, state text NOT NULL, failure text, pod_group jsonb""",
            app=by_app,
        ),
        table("node", f"{cycle}, node {NAME}, body jsonb", node="node, at"),
        table(
            "cycle",
            f"""{cycle}, epoch bigint NOT NULL, rows_read integer NOT NULL, rows_written integer NOT NULL,
            placed integer NOT NULL, evicted integer NOT NULL, effects integer NOT NULL, read_ms real NOT NULL,
            decide_ms real NOT NULL, write_ms real NOT NULL, config_version text NOT NULL""",
            id="cycle_id",
        ),
        table("repair", f"{cycle}, kind text NOT NULL, name text NOT NULL, difference text NOT NULL"),
        table("config", f"{cycle}, version text NOT NULL, body jsonb NOT NULL", weekly=False),
        table(
            "leader",
            """epoch bigint PRIMARY KEY, instance text NOT NULL, version text NOT NULL, cause text NOT NULL,
            previous_seen_at timestamptz""",
            weekly=False,
        ),
        f"""CREATE TABLE sched.usage (
            hour timestamptz NOT NULL, queue {NAME}, namespace {NAME}, user_name {NAME}, resource {NAME},
            resource_seconds numeric NOT NULL)""",
        "CREATE INDEX usage_hour ON sched.usage (hour)",
        """CREATE TABLE sched.usage_mark (
            only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), summed_until timestamptz NOT NULL)""",
        "INSERT INTO sched.usage_mark VALUES (true, now())",
    ]
