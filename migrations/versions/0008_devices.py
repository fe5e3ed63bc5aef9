"""Records which devices each pod held, and counts what claims and slices add to pods and nodes."""

from alembic import op

revision = "0008"
down_revision = "0007"

NAME = 'text COLLATE "C"'
NAMES = ["namespace", "pod", "pod_uid", "app", "queue", "user_name", "node"]

TABLES = f"""
    -- Every cycle begins with this table, so none is under way when the others change.
    LOCK sched.leader IN EXCLUSIVE MODE;
    CREATE TABLE sched.device_history (
        at timestamptz NOT NULL, since timestamptz NOT NULL, {", ".join(f"{name} {NAME} NOT NULL" for name in NAMES)},
        driver {NAME} NOT NULL, pool {NAME}, device {NAME} NOT NULL, uuid {NAME}, claim {NAME}, request {NAME},
        share jsonb, admin_access boolean NOT NULL, estimated boolean NOT NULL
    ) PARTITION BY RANGE (at);
    CREATE INDEX device_history_at ON sched.device_history (at);
    CREATE INDEX device_history_pod ON sched.device_history (namespace, pod);
    CREATE INDEX device_history_node ON sched.device_history (node);
    CREATE INDEX device_history_uuid ON sched.device_history (uuid);
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.device_history EXECUTE FUNCTION sched.refuse_change()"""

FUNCTIONS = """
    CREATE FUNCTION sched.devices_of(promise jsonb) RETURNS TABLE (
        driver text, pool text, device text, uuid text, claim text, request text, share jsonb, admin_access boolean)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
        SELECT d ->> 'driver', d ->> 'pool', d ->> 'device', nullif(c -> 'uuids' ->> (place::int - 1), ''),
            split_part(c ->> 'claim', '/', 2), d ->> 'request',
            (SELECT coalesce(jsonb_object_agg(pair ->> 0, trim_scale((pair -> 1)::numeric * 0.001)), '{}')
             FROM jsonb_array_elements(d -> 'consumed') AS pair HAVING d ? 'consumed'),
            d ? 'admin_access'
        FROM jsonb_array_elements(promise -> 'claims') AS c,
            jsonb_array_elements(c -> 'devices') WITH ORDINALITY AS devices (d, place)
        UNION ALL
        SELECT 'volcano.sh/vgpu', NULL, card ->> 'uuid', card ->> 'uuid', NULL, NULL,
            jsonb_build_object('vgpu-memory', card -> 'memory_mib', 'vgpu-cores', card -> 'cores'), false
        FROM jsonb_array_elements(promise -> 'cards') AS card
    $$;

    -- Null if there is nothing to add. A sum that is not positive is left out.
    CREATE FUNCTION sched.plus(amounts jsonb, extra jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
        SELECT jsonb_strip_nulls(amounts || jsonb_object_agg(
            key, nullif(greatest(coalesce((amounts -> key)::numeric, 0) + value::numeric, 0), 0)))
        FROM jsonb_each(extra)
    $$"""


def _text(field: str, body: str = "body") -> str:
    return f"""coalesce({body} ->> '{field}', '') COLLATE "C" """


def _user(body: str) -> str:
    return f"""coalesce({body} ->> 'user', 'nobody') COLLATE "C" """


def _extra(kind: str, row: str, value: str, otherwise: str) -> str:
    """The first test is made once for a whole query, so a cluster without such rows looks none up."""
    rows = f"FROM sched.objects e WHERE e.kind = '{kind}'"
    found = f"(SELECT {value} {rows} AND e.key = {row}.key)"
    return f"coalesce(CASE WHEN EXISTS (SELECT {rows}) THEN {found} END, {otherwise})"


def _with_extra(kind: str, row: str, field: str) -> str:
    own = f"{row}.body -> '{field}'"
    return _extra(kind, row, f"sched.plus({own}, e.body -> '{field}')", own)


VIEWS = f"""
    CREATE VIEW audit.devices AS
    SELECT {", ".join(NAMES)}, driver, pool, device, uuid, claim, request, share, admin_access,
        since AS started_at, at AS ended_at, estimated
    FROM sched.device_history
    UNION ALL
    SELECT namespace, pod, key, {_text("app")}, {_text("queue")}, {_user("body")}, node, driver COLLATE "C",
        pool COLLATE "C", device COLLATE "C", uuid COLLATE "C", claim COLLATE "C", request COLLATE "C", share,
        admin_access, to_timestamp((body -> 'bound_at')::float8), NULL::timestamptz, false
    FROM sched.allocations, sched.devices_of(body -> 'promise') WHERE body ?& '{{bound_at,promise}}';

    CREATE OR REPLACE VIEW audit.pods (
        namespace, pod, pod_uid, app, queue, user_name, state, node, priority, requests, created_at, wait,
        waiting_since) AS
    SELECT t.namespace, t.name, t.key, a.id, {_text("queue", "a.body")}, {_user("a.body")}, t.state, h.node,
        coalesce((p.body -> 'priority')::bigint, 0), {_with_extra("ExtraRequests", "p", "requests")},
        to_timestamp((t.body -> 'created_at')::float8), t.body -> 'wait', to_timestamp((t.body -> 'wait_since')::float8)
    FROM sched.tasks t
    LEFT JOIN sched.apps a ON a.key = t.app
    LEFT JOIN sched.pods p ON p.key = t.key
    LEFT JOIN sched.allocations h ON h.key = t.key;

    CREATE OR REPLACE VIEW audit.nodes (
        node, allocatable, labels, taints, ready, cordoned, selected, counted_elsewhere) AS
    SELECT key, {_with_extra("ExtraAllocatable", "n", "allocatable")}, coalesce(body -> 'labels', '{{}}'),
        coalesce(body -> 'taints', '[]'), NOT body ? 'ready', body ? 'cordoned', NOT body ? 'selected',
        {_extra("ExtraAllocatable", "n", "e.body -> 'counted_elsewhere'", "'{}'")}
    FROM sched.nodes n"""

DEVICES = {
    "namespace": "The Kubernetes namespace.",
    "pod": "The name of the pod. A name can be used again; pod_uid cannot.",
    "pod_uid": "The UID of the pod.",
    "app": "The id of its app.",
    "queue": "The dotted path of its queue.",
    "user_name": "The user that the app runs as, or nobody if it names none.",
    "node": "The name of the node on which the pod ran.",
    "driver": "The DRA driver, or volcano.sh/vgpu.",
    "pool": "The pool of that driver. Null for vGPU.",
    "device": "The name of the device in its pool. For vGPU, the UUID of the card.",
    "uuid": "Its attribute uuid, or the UUID of the card. Null if it has none.",
    "claim": "The name of the ResourceClaim. Null for vGPU.",
    "request": "The request of that claim: main, or main/sub for an alternative. Null for vGPU.",
    "share": "What the pod took of each capacity of a shared device, as it was asked for. Null for a whole device.",
    "admin_access": "Whether it had administrative access, which keeps the device from nobody.",
    "started_at": "When the pod was bound.",
    "ended_at": "When the pod ended. Null while it holds the device.",
    "estimated": "Whether the cluster had no time for the end, which is then when the pod was last known to run.",
}
COMMENTS = {
    "VIEW audit.devices": "Every device, or share of one, that a bound pod has or had.",
    **{f"COLUMN audit.devices.{column}": text for column, text in DEVICES.items()},
    "COLUMN audit.nodes.counted_elsewhere": "The part of allocatable that a sum over nodes has from another node.",
}


def upgrade() -> None:
    comments = (f"COMMENT ON {target} IS '{text}'" for target, text in COMMENTS.items())
    for statement in (TABLES, FUNCTIONS, VIEWS, *comments):
        op.get_bind().exec_driver_sql(statement)
