"""The stable schema `audit`: views and functions over live state and history."""

from alembic import op

revision = "0002"
down_revision = "0001"

USUAL = {
    "at": "When it was decided, by the leader's clock.",
    "namespace": "The Kubernetes namespace.",
    "pod": "The pod's name. A name can be used again; pod_uid cannot.",
    "pod_uid": "The pod's UID.",
    "app": "The app's id, which is unique among the live apps of its namespace.",
    "app_uid": "Tells apart the apps that have used one id: the UID of the app's PodGroup or first pod.",
    "queue": "The queue's dotted path from root. Empty until a queue takes the app.",
    "user_name": "The user that the app runs as. Empty if it names none.",
    "node": "The node's name.",
    "requests": "Effective requests by resource: millicores of cpu, bytes of memory, units of the rest.",
    "cycle_id": "The cycle that decided it: see audit.cycles.",
    "epoch": "The leadership under which it was decided: see audit.leaders.",
    "config_version": "The configuration that the decision used: see audit.configurations.",
    "created_at": "When Kubernetes created it.",
    "step": "The order, from 1, of the transitions that it made in one cycle.",
    "event": "The event of the state machine.",
    "from_state": "The state before the event.",
    "to_state": "The state after the event.",
    "allocatable": "What the node offers to pods, in the units of requests.",
    "labels": "Its labels.",
    "taints": "The node's taints that matter to scheduling.",
    "ready": "Whether the node's Ready condition is true.",
    "cordoned": "Whether the node is marked unschedulable.",
    "selected": "False for a node outside --node-selector.",
}


def upgrade() -> None:
    _run("CREATE SCHEMA IF NOT EXISTS audit")
    _comment("SCHEMA audit", "What pgsched decided and why. These views and functions are a stable interface.")
    for create in (_placements, _preemptions, _waits, _transitions, _workload, _cluster, _scheduler, _usage):
        create()


def _run(statement: str) -> None:
    op.get_bind().exec_driver_sql(statement)


def _comment(target: str, text: str) -> None:
    quoted = text.replace("'", "''")
    _run(f"COMMENT ON {target} IS '{quoted}'")


def _view(view: str, about: str, columns: str, query: str, /, **comments: str) -> None:
    _run(f"CREATE VIEW audit.{view} ({', '.join(columns.split())}) AS {query}")
    _comment(f"VIEW audit.{view}", about)
    for column in columns.split():
        _comment(f"COLUMN audit.{view}.{column}", (USUAL | comments)[column])


def _time(field: str, body: str = "body") -> str:
    return f"to_timestamp(({body} -> '{field}')::float8)"


def _text(field: str, body: str = "body") -> str:
    return f"""coalesce({body} ->> '{field}', '') COLLATE "C" """


def _placements() -> None:
    _view(
        "placements",
        "Every hold that a pod has or had on a node.",
        """namespace pod pod_uid app queue node decided_at bound_at released_at release_reason cycle_id epoch
        user_name requests chosen_by score feasible_nodes config_version""",
        f"""SELECT namespace, pod, key, {_text("app")}, {_text("queue")}, node, {_time("decided_at")},
                {_time("bound_at")}, NULL::timestamptz, NULL::text, (body -> 'cycle_id')::bigint,
                (body -> 'epoch')::bigint, {_text("user")}, body -> 'requests', body -> 'choice' ->> 'by',
                (body -> 'choice' -> 'score')::float8, (body -> 'choice' -> 'feasible')::integer,
                coalesce(body ->> 'config_version', '')
            FROM sched.allocations
            UNION ALL
            SELECT namespace, pod, pod_uid, app, queue, node, decided_at, bound_at, at, reason, cycle_id, epoch,
                user_name, requests, chosen_by, score, feasible, config_version
            FROM sched.placement_history""",
        decided_at="When the node was chosen, and its room taken.",
        bound_at="When the pod was seen bound. Null if it is not yet, or never was.",
        released_at="When the room was given back. Null while it is held.",
        release_reason="succeeded, failed, deleted, evicted, killed, refused, expired, withdrawn or superseded.",
        chosen_by="Why this node: score, preempt, reclaim, placeholder, adopted (found there), or a plugin's name.",
        score="The node's score, which no feasible node exceeded. Null unless nodes were scored.",
        feasible_nodes="How many nodes had room and passed every filter.",
    )
    _run(
        """CREATE OR REPLACE FUNCTION audit.cluster_at(moment timestamptz) RETURNS SETOF audit.placements
           LANGUAGE sql STABLE PARALLEL SAFE AS $$
               SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at IS NULL
               UNION ALL
               SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at > moment
           $$"""
    )
    _comment("FUNCTION audit.cluster_at", "What ran where at a moment: the placements then bound and not released.")


def _preemptions() -> None:
    parts = {
        "pod": "name",
        "namespace": "namespace",
        "uid": "UID",
        "app": "app",
        "queue": "queue",
        "priority": "priority",
    }
    sides = {f"victim_{part}": f"The evicted pod's {what}." for part, what in parts.items()} | {
        f"preemptor_{part}": f"The {what} of the pod that gains. Null if none does, as in a shuffle."
        for part, what in parts.items()
    }
    columns = ["at", "node", *sides, "rule", "whole_gang", "requests", "cycle_id", "config_version"]
    _view(
        "preemptions",
        "Every eviction that was decided. One that did not happen after all has a reprieve.",
        " ".join([*columns, "reprieved_at", "reprieve"]),
        f"""SELECT {", ".join(f"p.{column}" for column in columns)}, r.at, r.answer
            FROM sched.preemption_history p
            LEFT JOIN sched.reprieve_history r ON r.victim_uid = p.victim_uid AND r.evicted_at = p.at""",
        rule="The action or plugin that evicted: preempt, reclaim, shuffle, ...",
        whole_gang="Whether the victim went because its gang was taken whole.",
        reprieved_at="When the eviction was called off. Null if it stands.",
        reprieve="Why it was called off, such as the API server's refusal.",
        **sides,
    )


def _waits() -> None:
    def reason(wait: str) -> str:
        return f"{wait} ->> 'code', {wait} ->> 'subject', {wait} ->> 'detail', {wait}"

    _view(
        "waits",
        "Every stretch of time for which a pod waited for one reason.",
        "namespace pod pod_uid app queue started_at ended_at reason subject detail figures",
        f"""SELECT t.namespace, t.name, t.key, a.id, {_text("queue", "a.body")}, {_time("wait_since", "t.body")},
                NULL::timestamptz, {reason("t.body -> 'wait'")}
            FROM sched.tasks t LEFT JOIN sched.apps a ON a.key = t.app WHERE t.body ? 'wait'
            UNION ALL
            SELECT namespace, pod, pod_uid, app, queue, since, at, {reason("wait")} FROM sched.wait_history""",
        started_at="When this reason began.",
        ended_at="When it ended. Null while the pod still waits for it.",
        reason="The reason's code, such as no_node, gang_no_room or queue_maximum.",
        subject="What the reason is about: the queue, claim, role or node, by its code.",
        detail="Text that belongs to the reason, such as the API server's answer.",
        figures="The whole reason as last measured: shortages, the nodes that each cause rules out, the nearest miss.",
    )


def _transitions() -> None:
    steps = "unnest(string_to_array(events, ' ')) WITH ORDINALITY AS s (event, step)"
    step = "step::int, event, split_part(states, ' ', step::int), split_part(states, ' ', step::int + 1), cycle_id"
    _view(
        "task_transitions",
        "Every step of every pod through the task state machine. Order by cycle_id and step.",
        "at namespace pod pod_uid app step event from_state to_state cycle_id",
        f"SELECT at, namespace, pod, pod_uid, app, {step} FROM sched.task_history, {steps}",
    )
    _view(
        "app_transitions",
        "Every step of every app through its state machine. Order by cycle_id and step.",
        "at namespace app app_uid step event from_state to_state cycle_id",
        f"SELECT at, namespace, app, app_uid, {step} FROM sched.app_step_history, {steps}",
    )


def _workload() -> None:
    _view(
        "apps",
        "Every app, live or ended.",
        """namespace app app_uid queue user_name dialect state priority created_at admitted_at started_at ended_at
        failure wait pod_group""",
        f"""SELECT namespace, id, {_text("uid")}, {_text("queue")}, {_text("user")}, body ->> 'dialect',
                state COLLATE "default", coalesce((body -> 'priority')::bigint, 0), {_time("created_at")},
                {_time("admitted_at")}, {_time("started_at")}, NULL::timestamptz, body ->> 'failure', body -> 'wait',
                (SELECT g.body FROM sched.objects g WHERE g.kind = 'Group' AND g.key = a.key)
            FROM sched.apps a
            UNION ALL
            SELECT namespace, app, app_uid, queue, user_name, dialect, state, priority, created_at, admitted_at,
                started_at, at, failure, NULL, pod_group
            FROM sched.app_history""",
        dialect="What it was written for: plain, volcano or yunikorn.",
        state="Its present or last state.",
        priority="Its PodGroup's priority or, without one, its first pod's.",
        admitted_at="When its queue admitted it.",
        started_at="When it first had room.",
        ended_at="When it ended. Null while it is live.",
        failure="Why it failed, if it did.",
        wait="What holds up a live app as a whole, in the form of audit.waits.figures.",
        pod_group="What scheduling keeps of its PodGroup, if it has one.",
    )
    _view(
        "pods",
        "The live pods that pgsched schedules.",
        "namespace pod pod_uid app queue user_name state node priority requests created_at wait waiting_since",
        f"""SELECT t.namespace, t.name, t.key, a.id, {_text("queue", "a.body")}, {_text("user", "a.body")}, t.state,
                h.node, coalesce((p.body -> 'priority')::bigint, 0), p.body -> 'requests',
                {_time("created_at", "t.body")}, t.body -> 'wait', {_time("wait_since", "t.body")}
            FROM sched.tasks t
            LEFT JOIN sched.apps a ON a.key = t.app
            LEFT JOIN sched.pods p ON p.key = t.key
            LEFT JOIN sched.allocations h ON h.key = t.key""",
        state="Its state in the task state machine.",
        node="The node on which it has room. Null if it has none.",
        priority="The pod's priority.",
        wait="Why it waits, in the form of audit.waits.figures. Null if it does not.",
        waiting_since="When that reason began.",
    )
    _view(
        "arrivals",
        "Every pod that pgsched schedules, as it was first seen.",
        "at namespace pod pod_uid app created_at requests record",
        """SELECT at, namespace, pod, pod_uid, app, created_at, (rest -> 'requests')::jsonb,
               rest::jsonb || jsonb_build_object(
                   'key', pod_uid, 'namespace', namespace, 'name', pod, 'app', namespace || '/' || app,
                   'created_at', extract(epoch FROM created_at))
           FROM sched.arrival_history""",
        at="When pgsched first saw it.",
        record="All that scheduling keeps of the pod, which is enough to replay it.",
    )


def _cluster() -> None:
    columns = "allocatable labels taints ready cordoned selected"
    node = """body -> 'allocatable', coalesce(body -> 'labels', '{}'), coalesce(body -> 'taints', '[]'),
        NOT body ? 'ready', body ? 'cordoned', NOT body ? 'selected'"""
    _view("nodes", "The nodes that exist now.", f"node {columns}", f"SELECT key, {node} FROM sched.nodes")
    _view(
        "node_changes",
        "Each node as it was after each change.",
        f"at node deleted {columns} record cycle_id",
        f"SELECT at, node, body IS NULL, {node}, body, cycle_id FROM sched.node_history",
        at="When pgsched saw the change.",
        deleted="Whether the change is the node's deletion.",
        record="All that scheduling keeps of the node, except its images. Null for a deletion.",
    )
    _view(
        "queues",
        "The queues that exist now.",
        "queue weight guaranteed deserved maximum settings",
        """SELECT key, coalesce((spec -> 'weight')::bigint, 1), spec -> 'guaranteed', spec -> 'deserved',
               spec -> 'maximum', spec
           FROM (SELECT key, body -> 'spec' AS spec FROM sched.queues) q""",
        queue="The queue's dotted path from root.",
        weight="Its weight among its siblings.",
        guaranteed="What it is guaranteed, in the units of requests. Null if nothing.",
        deserved="What it may reclaim up to. Null if that is not configured.",
        maximum="What it may not exceed. A resource that is missing is not capped.",
        settings="All its settings that differ from the defaults.",
    )


def _scheduler() -> None:
    columns = (
        "cycle_id at epoch placed evicted effects rows_read rows_written read_ms decide_ms write_ms config_version"
    )
    _view(
        "cycles",
        "Every cycle that decided something.",
        columns,
        f"SELECT {', '.join(columns.split())} FROM sched.cycle_history",
        cycle_id="The cycle's number. Numbers rise, with gaps.",
        placed="How many pods it gave room.",
        evicted="How many pods it evicted.",
        effects="How many calls to the API server it asked for.",
        rows_read="How many changes of the cluster it took in.",
        rows_written="How many rows of live state its plan wrote or deleted.",
        read_ms="Milliseconds spent storing those changes and bringing the model up to date.",
        decide_ms="Milliseconds spent in the engine.",
        write_ms="Milliseconds spent writing the plan, without the commit.",
    )
    _view(
        "leaders",
        "Every leadership.",
        "epoch instance version started_at cause ended_at last_seen_at",
        """SELECT epoch, instance, version, at, cause, lead(at) OVER later,
               coalesce(lead(previous_seen_at) OVER later, (SELECT renewed_at FROM sched.lease))
           FROM sched.leader_history WINDOW later AS (ORDER BY epoch)""",
        epoch="The leadership's number.",
        instance="The replica: its host name and process id.",
        version="Its version of pgsched.",
        started_at="When it took over.",
        cause="Why it could: first, or the last leader's lease was released, disconnected or expired.",
        ended_at="When the next leader took over. Null for the latest.",
        last_seen_at="Its last heartbeat.",
    )
    _view(
        "configurations",
        "The configuration in force after each change. An invalid edit adds a row with the same version and an error.",
        "version started_at ended_at sources record cycle_id",
        """SELECT version, at, lead(at) OVER (ORDER BY cycle_id), coalesce(body -> 'sources', '{}'), body, cycle_id
           FROM sched.config_history""",
        version="A digest of what was in force.",
        started_at="When it came into force.",
        ended_at="When the next row replaced it. Null for the present one.",
        sources="By dialect: the texts that were last valid, the error in the present ones, and warnings.",
        record="The whole configuration as the engine reads it.",
    )
    _view(
        "repairs",
        "Every difference that the leader's self-check found and repaired.",
        "at kind name difference cycle_id",
        "SELECT at, kind, name, difference, cycle_id FROM sched.repair_history",
        kind="The kind of row that was wrong.",
        name="Which one.",
        difference="What was wrong with it.",
    )


def _usage() -> None:
    _run(
        """CREATE OR REPLACE FUNCTION audit.usage_between(since timestamptz, until timestamptz)
           RETURNS TABLE (
               hour timestamptz, queue text, namespace text, user_name text, resource text, resource_seconds numeric)
           LANGUAGE sql STABLE PARALLEL SAFE AS $$
               WITH spans AS (
                   SELECT queue, namespace, user_name, requests, greatest(bound_at, since) AS began,
                       least(coalesce(released_at, now()), until) AS ended, count(*) AS pods
                   FROM (SELECT * FROM audit.placements WHERE released_at IS NULL AND bound_at < until
                         UNION ALL
                         SELECT * FROM audit.placements WHERE released_at > since AND bound_at < until) p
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
    )
    _comment("FUNCTION audit.usage_between", "audit.usage cut exactly at two moments, as far as placements are kept.")
    _view(
        "usage",
        "What bound pods requested, by hour, from this database's first day until now. It outlives other history.",
        "hour queue namespace user_name resource resource_seconds",
        """SELECT hour, queue, namespace, user_name, resource, resource_seconds FROM sched.usage
           UNION ALL
           SELECT hour, queue COLLATE "C", namespace COLLATE "C", user_name COLLATE "C", resource COLLATE "C",
               resource_seconds
           FROM audit.usage_between((SELECT summed_until FROM sched.usage_mark), now())""",
        hour="The start of the hour.",
        resource="cpu, memory, pods, nvidia.com/gpu, ...",
        resource_seconds="The amount times the seconds for which it was held: core-seconds, byte-seconds, and so on.",
    )
