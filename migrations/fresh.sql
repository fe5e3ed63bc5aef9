-- Made from versions/ by `make schema`. Do not edit.
CREATE TABLE sched.alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE sched.pods (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                CONSTRAINT pod_has_requests CHECK (body ? 'requests'),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX pods_revision ON sched.pods (revision);
CREATE TABLE sched.nodes (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                CONSTRAINT node_has_allocatable CHECK (body ? 'allocatable'),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX nodes_revision ON sched.nodes (revision);
CREATE TABLE sched.queues (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                CONSTRAINT queue_is_under_root CHECK (key = 'root' OR starts_with(key, 'root.')),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX queues_revision ON sched.queues (revision);
CREATE TABLE sched.objects (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                kind text COLLATE "C" NOT NULL,  PRIMARY KEY (kind, key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX objects_revision ON sched.objects (revision);
CREATE TABLE sched.apps (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                namespace text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'namespace') STORED, id text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'id') STORED, state text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'state') STORED, CONSTRAINT app_is_keyed_by_namespace CHECK (key = namespace || '/' || id), CONSTRAINT app_state CHECK (state = ANY ('{New,Submitted,Recovering,Accepted,Reserving,Resuming,
                Running,Rejected,Failing,Killing,Completed,Failed,Killed}')),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX apps_revision ON sched.apps (revision);
CREATE TABLE sched.tasks (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                namespace text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'namespace') STORED, name text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'name') STORED, app text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'app') STORED, state text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'state') STORED, CONSTRAINT task_is_in_its_apps_namespace CHECK (starts_with(app, namespace || '/')), CONSTRAINT task_state CHECK (state = ANY ('{New,Pending,Scheduling,Allocated,Bound,Evicting,
                Rejected,Killing,Completed,Failed,Killed}')),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX tasks_revision ON sched.tasks (revision);
CREATE TABLE sched.allocations (
                revision bigint NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL,
                namespace text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'namespace') STORED, pod text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'pod') STORED, node text COLLATE "C" NOT NULL GENERATED ALWAYS AS (body ->> 'node') STORED, CONSTRAINT allocation_has_a_task FOREIGN KEY (key) REFERENCES sched.tasks, CONSTRAINT allocation_has_a_node CHECK (node <> ''), CONSTRAINT bound_is_not_held CHECK (NOT body ?& '{bound_at,held_until}'),  PRIMARY KEY (key)
            ) WITH (autovacuum_vacuum_scale_factor = 0.05);
            CREATE INDEX allocations_revision ON sched.allocations (revision);
CREATE INDEX apps_name ON sched.apps (namespace, id);
CREATE INDEX tasks_name ON sched.tasks (namespace, name);
CREATE INDEX allocations_name ON sched.allocations (namespace, pod);
CREATE TABLE sched.tombstones (revision bigint NOT NULL, kind text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL);
CREATE INDEX tombstones_revision ON sched.tombstones (revision);
CREATE TABLE sched.leader (
            only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), epoch bigint NOT NULL, holder text NOT NULL, revision bigint NOT NULL, horizon bigint NOT NULL,
            previous_holder text NOT NULL, first_revision bigint NOT NULL,
            CONSTRAINT horizon_is_past CHECK (horizon <= revision));
CREATE TABLE sched.lease (
            only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), holder text NOT NULL, state text NOT NULL, renewed_at timestamptz NOT NULL,
            watching text[] NOT NULL, waiting_for text NOT NULL, installation jsonb NOT NULL,
            CONSTRAINT lease_state CHECK (state IN ('held', 'released', 'expired')));
CREATE TABLE sched.checkpoints (name text COLLATE "C" NOT NULL PRIMARY KEY, version text NOT NULL, scope text NOT NULL);
CREATE TABLE sched.outbox (
            revision bigint NOT NULL, place integer NOT NULL, key text COLLATE "C" NOT NULL PRIMARY KEY, kind text NOT NULL,
            body jsonb NOT NULL,
            CONSTRAINT harm_names_a_uid CHECK (
                kind NOT IN ('Bind', 'Evict', 'DeletePod', 'FailPod') OR body -> 'target' ? 'uid'),
            CONSTRAINT harm_expires CHECK (kind NOT IN ('Evict', 'DeletePod', 'FailPod') OR body ? 'expires_at')
        ) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE TABLE sched.requests (kind text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL, body jsonb NOT NULL, PRIMARY KEY (kind, key));
CREATE FUNCTION sched.refuse_change() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE EXCEPTION 'history is append-only'; END $$;
CREATE TABLE sched.placement_history (at timestamptz NOT NULL, decided_at timestamptz NOT NULL, bound_at timestamptz, cycle_id bigint NOT NULL, epoch bigint NOT NULL,
            score double precision, feasible integer, pod_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, pod text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, queue text COLLATE "C" NOT NULL, user_name text COLLATE "C" NOT NULL, node text COLLATE "C" NOT NULL,
            requests jsonb NOT NULL, chosen_by text NOT NULL, config_version text NOT NULL, reason text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX placement_history_at ON sched.placement_history (at);CREATE INDEX placement_history_pod ON sched.placement_history (namespace, pod);CREATE INDEX placement_history_app ON sched.placement_history (namespace, app);CREATE INDEX placement_history_bound ON sched.placement_history (bound_at);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.placement_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.task_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, pod_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, pod text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, states text NOT NULL, events text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX task_history_at ON sched.task_history (at);CREATE INDEX task_history_pod ON sched.task_history (namespace, pod);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.task_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.app_step_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, app_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, states text NOT NULL, events text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX app_step_history_at ON sched.app_step_history (at);CREATE INDEX app_step_history_app ON sched.app_step_history (namespace, app);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.app_step_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.wait_history (at timestamptz NOT NULL, since timestamptz NOT NULL, pod_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, pod text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, queue text COLLATE "C" NOT NULL, wait jsonb NOT NULL) PARTITION BY RANGE (at);CREATE INDEX wait_history_at ON sched.wait_history (at);CREATE INDEX wait_history_pod ON sched.wait_history (namespace, pod);CREATE INDEX wait_history_app ON sched.wait_history (namespace, app);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.wait_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.arrival_history (at timestamptz NOT NULL, created_at timestamptz NOT NULL, pod_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, pod text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, rest json NOT NULL) PARTITION BY RANGE (at);CREATE INDEX arrival_history_at ON sched.arrival_history (at);CREATE INDEX arrival_history_pod ON sched.arrival_history (namespace, pod);CREATE INDEX arrival_history_app ON sched.arrival_history (namespace, app);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.arrival_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.preemption_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, victim_priority bigint NOT NULL, preemptor_priority bigint, whole_gang boolean NOT NULL,
            rule text NOT NULL, node text COLLATE "C" NOT NULL, requests jsonb NOT NULL, config_version text NOT NULL,
            victim_uid text COLLATE "C" NOT NULL, victim_namespace text COLLATE "C" NOT NULL, victim_pod text COLLATE "C" NOT NULL, victim_app text COLLATE "C" NOT NULL, victim_queue text COLLATE "C" NOT NULL,
            preemptor_uid text COLLATE "C", preemptor_namespace text COLLATE "C", preemptor_pod text COLLATE "C",
            preemptor_app text COLLATE "C", preemptor_queue text COLLATE "C" ) PARTITION BY RANGE (at);CREATE INDEX preemption_history_at ON sched.preemption_history (at);CREATE INDEX preemption_history_victim ON sched.preemption_history (victim_namespace, victim_pod);CREATE INDEX preemption_history_preemptor ON sched.preemption_history (preemptor_namespace, preemptor_pod);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.preemption_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.reprieve_history (at timestamptz NOT NULL, evicted_at timestamptz NOT NULL, victim_uid text COLLATE "C" NOT NULL, answer text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX reprieve_history_at ON sched.reprieve_history (at);CREATE INDEX reprieve_history_victim ON sched.reprieve_history (victim_uid);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.reprieve_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.app_history (at timestamptz NOT NULL, created_at timestamptz NOT NULL, admitted_at timestamptz, started_at timestamptz,
            priority bigint NOT NULL, app_uid text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, app text COLLATE "C" NOT NULL, queue text COLLATE "C" NOT NULL, user_name text COLLATE "C" NOT NULL,
            dialect text NOT NULL, state text NOT NULL, failure text, pod_group jsonb) PARTITION BY RANGE (at);CREATE INDEX app_history_at ON sched.app_history (at);CREATE INDEX app_history_app ON sched.app_history (namespace, app);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.app_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.node_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, node text COLLATE "C" NOT NULL, body jsonb) PARTITION BY RANGE (at);CREATE INDEX node_history_at ON sched.node_history (at);CREATE INDEX node_history_node ON sched.node_history (node, at);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.node_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.cycle_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, epoch bigint NOT NULL, rows_read integer NOT NULL, rows_written integer NOT NULL,
            placed integer NOT NULL, evicted integer NOT NULL, effects integer NOT NULL, read_ms real NOT NULL,
            decide_ms real NOT NULL, write_ms real NOT NULL, config_version text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX cycle_history_at ON sched.cycle_history (at);CREATE INDEX cycle_history_id ON sched.cycle_history (cycle_id);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.cycle_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.repair_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, kind text NOT NULL, name text NOT NULL, difference text NOT NULL) PARTITION BY RANGE (at);CREATE INDEX repair_history_at ON sched.repair_history (at);CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON sched.repair_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.config_history (at timestamptz NOT NULL, cycle_id bigint NOT NULL, version text NOT NULL, body jsonb NOT NULL) ;CREATE INDEX config_history_at ON sched.config_history (at);CREATE TRIGGER append_only BEFORE UPDATE  ON sched.config_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.leader_history (at timestamptz NOT NULL, epoch bigint PRIMARY KEY, instance text NOT NULL, version text NOT NULL, cause text NOT NULL,
            previous_seen_at timestamptz) ;CREATE INDEX leader_history_at ON sched.leader_history (at);CREATE TRIGGER append_only BEFORE UPDATE  ON sched.leader_history
                    EXECUTE FUNCTION sched.refuse_change();
CREATE TABLE sched.usage (
            hour timestamptz NOT NULL, queue text COLLATE "C" NOT NULL, namespace text COLLATE "C" NOT NULL, user_name text COLLATE "C" NOT NULL, resource text COLLATE "C" NOT NULL,
            resource_seconds numeric NOT NULL);
CREATE INDEX usage_hour ON sched.usage (hour);
CREATE TABLE sched.usage_mark (
            only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), summed_until timestamptz NOT NULL);
INSERT INTO sched.usage_mark VALUES (true, now());
INSERT INTO sched.alembic_version (version_num) VALUES ('0001') RETURNING sched.alembic_version.version_num;
CREATE SCHEMA IF NOT EXISTS audit;
COMMENT ON SCHEMA audit IS 'What pgsched decided and why. These views and functions are a stable interface.';
CREATE VIEW audit.placements (namespace, pod, pod_uid, app, queue, node, decided_at, bound_at, released_at, release_reason, cycle_id, epoch, user_name, requests, chosen_by, score, feasible_nodes, config_version) AS SELECT namespace, pod, key, coalesce(body ->> 'app', '') COLLATE "C" , coalesce(body ->> 'queue', '') COLLATE "C" , node, to_timestamp((body -> 'decided_at')::float8),
                to_timestamp((body -> 'bound_at')::float8), NULL::timestamptz, NULL::text, (body -> 'cycle_id')::bigint,
                (body -> 'epoch')::bigint, coalesce(body ->> 'user', '') COLLATE "C" , body -> 'requests', body -> 'choice' ->> 'by',
                (body -> 'choice' -> 'score')::float8, (body -> 'choice' -> 'feasible')::integer,
                coalesce(body ->> 'config_version', '')
            FROM sched.allocations
            UNION ALL
            SELECT namespace, pod, pod_uid, app, queue, node, decided_at, bound_at, at, reason, cycle_id, epoch,
                user_name, requests, chosen_by, score, feasible, config_version
            FROM sched.placement_history;
COMMENT ON VIEW audit.placements IS 'Every hold that a pod has or had on a node.';
COMMENT ON COLUMN audit.placements.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.placements.pod IS 'The pod''s name. A name can be used again; pod_uid cannot.';
COMMENT ON COLUMN audit.placements.pod_uid IS 'The pod''s UID.';
COMMENT ON COLUMN audit.placements.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.placements.queue IS 'The queue''s dotted path from root. Empty until a queue takes the app.';
COMMENT ON COLUMN audit.placements.node IS 'The node''s name.';
COMMENT ON COLUMN audit.placements.decided_at IS 'When the node was chosen, and its room taken.';
COMMENT ON COLUMN audit.placements.bound_at IS 'When the pod was seen bound. Null if it is not yet, or never was.';
COMMENT ON COLUMN audit.placements.released_at IS 'When the room was given back. Null while it is held.';
COMMENT ON COLUMN audit.placements.release_reason IS 'succeeded, failed, deleted, evicted, killed, refused, expired, withdrawn or superseded.';
COMMENT ON COLUMN audit.placements.cycle_id IS 'The cycle that decided it: see audit.cycles.';
COMMENT ON COLUMN audit.placements.epoch IS 'The leadership under which it was decided: see audit.leaders.';
COMMENT ON COLUMN audit.placements.user_name IS 'The user that the app runs as. Empty if it names none.';
COMMENT ON COLUMN audit.placements.requests IS 'Effective requests by resource: millicores of cpu, bytes of memory, units of the rest.';
COMMENT ON COLUMN audit.placements.chosen_by IS 'Why this node: score, preempt, reclaim, placeholder, adopted (found there), or a plugin''s name.';
COMMENT ON COLUMN audit.placements.score IS 'The node''s score, which no feasible node exceeded. Null unless nodes were scored.';
COMMENT ON COLUMN audit.placements.feasible_nodes IS 'How many nodes had room and passed every filter.';
COMMENT ON COLUMN audit.placements.config_version IS 'The configuration that the decision used: see audit.configurations.';
CREATE OR REPLACE FUNCTION audit.cluster_at(moment timestamptz) RETURNS SETOF audit.placements
           LANGUAGE sql STABLE PARALLEL SAFE AS $$
               SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at IS NULL
               UNION ALL
               SELECT * FROM audit.placements WHERE bound_at <= moment AND released_at > moment
           $$;
COMMENT ON FUNCTION audit.cluster_at IS 'What ran where at a moment: the placements then bound and not released.';
CREATE VIEW audit.preemptions (at, node, victim_pod, victim_namespace, victim_uid, victim_app, victim_queue, victim_priority, preemptor_pod, preemptor_namespace, preemptor_uid, preemptor_app, preemptor_queue, preemptor_priority, rule, whole_gang, requests, cycle_id, config_version, reprieved_at, reprieve) AS SELECT p.at, p.node, p.victim_pod, p.victim_namespace, p.victim_uid, p.victim_app, p.victim_queue, p.victim_priority, p.preemptor_pod, p.preemptor_namespace, p.preemptor_uid, p.preemptor_app, p.preemptor_queue, p.preemptor_priority, p.rule, p.whole_gang, p.requests, p.cycle_id, p.config_version, r.at, r.answer
            FROM sched.preemption_history p
            LEFT JOIN sched.reprieve_history r ON r.victim_uid = p.victim_uid AND r.evicted_at = p.at;
COMMENT ON VIEW audit.preemptions IS 'Every eviction that was decided. One that did not happen after all has a reprieve.';
COMMENT ON COLUMN audit.preemptions.at IS 'When it was decided, by the leader''s clock.';
COMMENT ON COLUMN audit.preemptions.node IS 'The node''s name.';
COMMENT ON COLUMN audit.preemptions.victim_pod IS 'The evicted pod''s name.';
COMMENT ON COLUMN audit.preemptions.victim_namespace IS 'The evicted pod''s namespace.';
COMMENT ON COLUMN audit.preemptions.victim_uid IS 'The evicted pod''s UID.';
COMMENT ON COLUMN audit.preemptions.victim_app IS 'The evicted pod''s app.';
COMMENT ON COLUMN audit.preemptions.victim_queue IS 'The evicted pod''s queue.';
COMMENT ON COLUMN audit.preemptions.victim_priority IS 'The evicted pod''s priority.';
COMMENT ON COLUMN audit.preemptions.preemptor_pod IS 'The name of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.preemptor_namespace IS 'The namespace of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.preemptor_uid IS 'The UID of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.preemptor_app IS 'The app of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.preemptor_queue IS 'The queue of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.preemptor_priority IS 'The priority of the pod that gains. Null if none does, as in a shuffle.';
COMMENT ON COLUMN audit.preemptions.rule IS 'The action or plugin that evicted: preempt, reclaim, shuffle, ...';
COMMENT ON COLUMN audit.preemptions.whole_gang IS 'Whether the victim went because its gang was taken whole.';
COMMENT ON COLUMN audit.preemptions.requests IS 'Effective requests by resource: millicores of cpu, bytes of memory, units of the rest.';
COMMENT ON COLUMN audit.preemptions.cycle_id IS 'The cycle that decided it: see audit.cycles.';
COMMENT ON COLUMN audit.preemptions.config_version IS 'The configuration that the decision used: see audit.configurations.';
COMMENT ON COLUMN audit.preemptions.reprieved_at IS 'When the eviction was called off. Null if it stands.';
COMMENT ON COLUMN audit.preemptions.reprieve IS 'Why it was called off, such as the API server''s refusal.';
CREATE VIEW audit.waits (namespace, pod, pod_uid, app, queue, started_at, ended_at, reason, subject, detail, figures) AS SELECT t.namespace, t.name, t.key, a.id, coalesce(a.body ->> 'queue', '') COLLATE "C" , to_timestamp((t.body -> 'wait_since')::float8),
                NULL::timestamptz, t.body -> 'wait' ->> 'code', t.body -> 'wait' ->> 'subject', t.body -> 'wait' ->> 'detail', t.body -> 'wait'
            FROM sched.tasks t LEFT JOIN sched.apps a ON a.key = t.app WHERE t.body ? 'wait'
            UNION ALL
            SELECT namespace, pod, pod_uid, app, queue, since, at, wait ->> 'code', wait ->> 'subject', wait ->> 'detail', wait FROM sched.wait_history;
COMMENT ON VIEW audit.waits IS 'Every stretch of time for which a pod waited for one reason.';
COMMENT ON COLUMN audit.waits.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.waits.pod IS 'The pod''s name. A name can be used again; pod_uid cannot.';
COMMENT ON COLUMN audit.waits.pod_uid IS 'The pod''s UID.';
COMMENT ON COLUMN audit.waits.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.waits.queue IS 'The queue''s dotted path from root. Empty until a queue takes the app.';
COMMENT ON COLUMN audit.waits.started_at IS 'When this reason began.';
COMMENT ON COLUMN audit.waits.ended_at IS 'When it ended. Null while the pod still waits for it.';
COMMENT ON COLUMN audit.waits.reason IS 'The reason''s code, such as no_node, gang_no_room or queue_maximum.';
COMMENT ON COLUMN audit.waits.subject IS 'What the reason is about: the queue, claim, role or node, by its code.';
COMMENT ON COLUMN audit.waits.detail IS 'Text that belongs to the reason, such as the API server''s answer.';
COMMENT ON COLUMN audit.waits.figures IS 'The whole reason as last measured: shortages, the nodes that each cause rules out, the nearest miss.';
CREATE VIEW audit.task_transitions (at, namespace, pod, pod_uid, app, step, event, from_state, to_state, cycle_id) AS SELECT at, namespace, pod, pod_uid, app, step::int, event, split_part(states, ' ', step::int), split_part(states, ' ', step::int + 1), cycle_id FROM sched.task_history, unnest(string_to_array(events, ' ')) WITH ORDINALITY AS s (event, step);
COMMENT ON VIEW audit.task_transitions IS 'Every step of every pod through the task state machine. Order by cycle_id and step.';
COMMENT ON COLUMN audit.task_transitions.at IS 'When it was decided, by the leader''s clock.';
COMMENT ON COLUMN audit.task_transitions.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.task_transitions.pod IS 'The pod''s name. A name can be used again; pod_uid cannot.';
COMMENT ON COLUMN audit.task_transitions.pod_uid IS 'The pod''s UID.';
COMMENT ON COLUMN audit.task_transitions.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.task_transitions.step IS 'The order, from 1, of the transitions that it made in one cycle.';
COMMENT ON COLUMN audit.task_transitions.event IS 'The event of the state machine.';
COMMENT ON COLUMN audit.task_transitions.from_state IS 'The state before the event.';
COMMENT ON COLUMN audit.task_transitions.to_state IS 'The state after the event.';
COMMENT ON COLUMN audit.task_transitions.cycle_id IS 'The cycle that decided it: see audit.cycles.';
CREATE VIEW audit.app_transitions (at, namespace, app, app_uid, step, event, from_state, to_state, cycle_id) AS SELECT at, namespace, app, app_uid, step::int, event, split_part(states, ' ', step::int), split_part(states, ' ', step::int + 1), cycle_id FROM sched.app_step_history, unnest(string_to_array(events, ' ')) WITH ORDINALITY AS s (event, step);
COMMENT ON VIEW audit.app_transitions IS 'Every step of every app through its state machine. Order by cycle_id and step.';
COMMENT ON COLUMN audit.app_transitions.at IS 'When it was decided, by the leader''s clock.';
COMMENT ON COLUMN audit.app_transitions.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.app_transitions.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.app_transitions.app_uid IS 'Tells apart the apps that have used one id: the UID of the app''s PodGroup or first pod.';
COMMENT ON COLUMN audit.app_transitions.step IS 'The order, from 1, of the transitions that it made in one cycle.';
COMMENT ON COLUMN audit.app_transitions.event IS 'The event of the state machine.';
COMMENT ON COLUMN audit.app_transitions.from_state IS 'The state before the event.';
COMMENT ON COLUMN audit.app_transitions.to_state IS 'The state after the event.';
COMMENT ON COLUMN audit.app_transitions.cycle_id IS 'The cycle that decided it: see audit.cycles.';
CREATE VIEW audit.apps (namespace, app, app_uid, queue, user_name, dialect, state, priority, created_at, admitted_at, started_at, ended_at, failure, wait, pod_group) AS SELECT namespace, id, coalesce(body ->> 'uid', '') COLLATE "C" , coalesce(body ->> 'queue', '') COLLATE "C" , coalesce(body ->> 'user', '') COLLATE "C" , body ->> 'dialect',
                state COLLATE "default", coalesce((body -> 'priority')::bigint, 0), to_timestamp((body -> 'created_at')::float8),
                to_timestamp((body -> 'admitted_at')::float8), to_timestamp((body -> 'started_at')::float8), NULL::timestamptz, body ->> 'failure', body -> 'wait',
                (SELECT g.body FROM sched.objects g WHERE g.kind = 'Group' AND g.key = a.key)
            FROM sched.apps a
            UNION ALL
            SELECT namespace, app, app_uid, queue, user_name, dialect, state, priority, created_at, admitted_at,
                started_at, at, failure, NULL, pod_group
            FROM sched.app_history;
COMMENT ON VIEW audit.apps IS 'Every app, live or ended.';
COMMENT ON COLUMN audit.apps.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.apps.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.apps.app_uid IS 'Tells apart the apps that have used one id: the UID of the app''s PodGroup or first pod.';
COMMENT ON COLUMN audit.apps.queue IS 'The queue''s dotted path from root. Empty until a queue takes the app.';
COMMENT ON COLUMN audit.apps.user_name IS 'The user that the app runs as. Empty if it names none.';
COMMENT ON COLUMN audit.apps.dialect IS 'What it was written for: plain, volcano or yunikorn.';
COMMENT ON COLUMN audit.apps.state IS 'Its present or last state.';
COMMENT ON COLUMN audit.apps.priority IS 'Its PodGroup''s priority or, without one, its first pod''s.';
COMMENT ON COLUMN audit.apps.created_at IS 'When Kubernetes created it.';
COMMENT ON COLUMN audit.apps.admitted_at IS 'When its queue admitted it.';
COMMENT ON COLUMN audit.apps.started_at IS 'When it first had room.';
COMMENT ON COLUMN audit.apps.ended_at IS 'When it ended. Null while it is live.';
COMMENT ON COLUMN audit.apps.failure IS 'Why it failed, if it did.';
COMMENT ON COLUMN audit.apps.wait IS 'What holds up a live app as a whole, in the form of audit.waits.figures.';
COMMENT ON COLUMN audit.apps.pod_group IS 'What scheduling keeps of its PodGroup, if it has one.';
CREATE VIEW audit.pods (namespace, pod, pod_uid, app, queue, user_name, state, node, priority, requests, created_at, wait, waiting_since) AS SELECT t.namespace, t.name, t.key, a.id, coalesce(a.body ->> 'queue', '') COLLATE "C" , coalesce(a.body ->> 'user', '') COLLATE "C" , t.state,
                h.node, coalesce((p.body -> 'priority')::bigint, 0), p.body -> 'requests',
                to_timestamp((t.body -> 'created_at')::float8), t.body -> 'wait', to_timestamp((t.body -> 'wait_since')::float8)
            FROM sched.tasks t
            LEFT JOIN sched.apps a ON a.key = t.app
            LEFT JOIN sched.pods p ON p.key = t.key
            LEFT JOIN sched.allocations h ON h.key = t.key;
COMMENT ON VIEW audit.pods IS 'The live pods that pgsched schedules.';
COMMENT ON COLUMN audit.pods.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.pods.pod IS 'The pod''s name. A name can be used again; pod_uid cannot.';
COMMENT ON COLUMN audit.pods.pod_uid IS 'The pod''s UID.';
COMMENT ON COLUMN audit.pods.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.pods.queue IS 'The queue''s dotted path from root. Empty until a queue takes the app.';
COMMENT ON COLUMN audit.pods.user_name IS 'The user that the app runs as. Empty if it names none.';
COMMENT ON COLUMN audit.pods.state IS 'Its state in the task state machine.';
COMMENT ON COLUMN audit.pods.node IS 'The node on which it has room. Null if it has none.';
COMMENT ON COLUMN audit.pods.priority IS 'The pod''s priority.';
COMMENT ON COLUMN audit.pods.requests IS 'Effective requests by resource: millicores of cpu, bytes of memory, units of the rest.';
COMMENT ON COLUMN audit.pods.created_at IS 'When Kubernetes created it.';
COMMENT ON COLUMN audit.pods.wait IS 'Why it waits, in the form of audit.waits.figures. Null if it does not.';
COMMENT ON COLUMN audit.pods.waiting_since IS 'When that reason began.';
CREATE VIEW audit.arrivals (at, namespace, pod, pod_uid, app, created_at, requests, record) AS SELECT at, namespace, pod, pod_uid, app, created_at, (rest -> 'requests')::jsonb,
               rest::jsonb || jsonb_build_object(
                   'key', pod_uid, 'namespace', namespace, 'name', pod, 'app', namespace || '/' || app,
                   'created_at', extract(epoch FROM created_at))
           FROM sched.arrival_history;
COMMENT ON VIEW audit.arrivals IS 'Every pod that pgsched schedules, as it was first seen.';
COMMENT ON COLUMN audit.arrivals.at IS 'When pgsched first saw it.';
COMMENT ON COLUMN audit.arrivals.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.arrivals.pod IS 'The pod''s name. A name can be used again; pod_uid cannot.';
COMMENT ON COLUMN audit.arrivals.pod_uid IS 'The pod''s UID.';
COMMENT ON COLUMN audit.arrivals.app IS 'The app''s id, which is unique among the live apps of its namespace.';
COMMENT ON COLUMN audit.arrivals.created_at IS 'When Kubernetes created it.';
COMMENT ON COLUMN audit.arrivals.requests IS 'Effective requests by resource: millicores of cpu, bytes of memory, units of the rest.';
COMMENT ON COLUMN audit.arrivals.record IS 'All that scheduling keeps of the pod, which is enough to replay it.';
CREATE VIEW audit.nodes (node, allocatable, labels, taints, ready, cordoned, selected) AS SELECT key, body -> 'allocatable', coalesce(body -> 'labels', '{}'), coalesce(body -> 'taints', '[]'),
        NOT body ? 'ready', body ? 'cordoned', NOT body ? 'selected' FROM sched.nodes;
COMMENT ON VIEW audit.nodes IS 'The nodes that exist now.';
COMMENT ON COLUMN audit.nodes.node IS 'The node''s name.';
COMMENT ON COLUMN audit.nodes.allocatable IS 'What the node offers to pods, in the units of requests.';
COMMENT ON COLUMN audit.nodes.labels IS 'Its labels.';
COMMENT ON COLUMN audit.nodes.taints IS 'The node''s taints that matter to scheduling.';
COMMENT ON COLUMN audit.nodes.ready IS 'Whether the node''s Ready condition is true.';
COMMENT ON COLUMN audit.nodes.cordoned IS 'Whether the node is marked unschedulable.';
COMMENT ON COLUMN audit.nodes.selected IS 'False for a node outside --node-selector.';
CREATE VIEW audit.node_changes (at, node, deleted, allocatable, labels, taints, ready, cordoned, selected, record, cycle_id) AS SELECT at, node, body IS NULL, body -> 'allocatable', coalesce(body -> 'labels', '{}'), coalesce(body -> 'taints', '[]'),
        NOT body ? 'ready', body ? 'cordoned', NOT body ? 'selected', body, cycle_id FROM sched.node_history;
COMMENT ON VIEW audit.node_changes IS 'Each node as it was after each change.';
COMMENT ON COLUMN audit.node_changes.at IS 'When pgsched saw the change.';
COMMENT ON COLUMN audit.node_changes.node IS 'The node''s name.';
COMMENT ON COLUMN audit.node_changes.deleted IS 'Whether the change is the node''s deletion.';
COMMENT ON COLUMN audit.node_changes.allocatable IS 'What the node offers to pods, in the units of requests.';
COMMENT ON COLUMN audit.node_changes.labels IS 'Its labels.';
COMMENT ON COLUMN audit.node_changes.taints IS 'The node''s taints that matter to scheduling.';
COMMENT ON COLUMN audit.node_changes.ready IS 'Whether the node''s Ready condition is true.';
COMMENT ON COLUMN audit.node_changes.cordoned IS 'Whether the node is marked unschedulable.';
COMMENT ON COLUMN audit.node_changes.selected IS 'False for a node outside --node-selector.';
COMMENT ON COLUMN audit.node_changes.record IS 'All that scheduling keeps of the node, except its images. Null for a deletion.';
COMMENT ON COLUMN audit.node_changes.cycle_id IS 'The cycle that decided it: see audit.cycles.';
CREATE VIEW audit.queues (queue, weight, guaranteed, deserved, maximum, settings) AS SELECT key, coalesce((spec -> 'weight')::bigint, 1), spec -> 'guaranteed', spec -> 'deserved',
               spec -> 'maximum', spec
           FROM (SELECT key, body -> 'spec' AS spec FROM sched.queues) q;
COMMENT ON VIEW audit.queues IS 'The queues that exist now.';
COMMENT ON COLUMN audit.queues.queue IS 'The queue''s dotted path from root.';
COMMENT ON COLUMN audit.queues.weight IS 'Its weight among its siblings.';
COMMENT ON COLUMN audit.queues.guaranteed IS 'What it is guaranteed, in the units of requests. Null if nothing.';
COMMENT ON COLUMN audit.queues.deserved IS 'What it may reclaim up to. Null if that is not configured.';
COMMENT ON COLUMN audit.queues.maximum IS 'What it may not exceed. A resource that is missing is not capped.';
COMMENT ON COLUMN audit.queues.settings IS 'All its settings that differ from the defaults.';
CREATE VIEW audit.cycles (cycle_id, at, epoch, placed, evicted, effects, rows_read, rows_written, read_ms, decide_ms, write_ms, config_version) AS SELECT cycle_id, at, epoch, placed, evicted, effects, rows_read, rows_written, read_ms, decide_ms, write_ms, config_version FROM sched.cycle_history;
COMMENT ON VIEW audit.cycles IS 'Every cycle that decided something.';
COMMENT ON COLUMN audit.cycles.cycle_id IS 'The cycle''s number. Numbers rise, with gaps.';
COMMENT ON COLUMN audit.cycles.at IS 'When it was decided, by the leader''s clock.';
COMMENT ON COLUMN audit.cycles.epoch IS 'The leadership under which it was decided: see audit.leaders.';
COMMENT ON COLUMN audit.cycles.placed IS 'How many pods it gave room.';
COMMENT ON COLUMN audit.cycles.evicted IS 'How many pods it evicted.';
COMMENT ON COLUMN audit.cycles.effects IS 'How many calls to the API server it asked for.';
COMMENT ON COLUMN audit.cycles.rows_read IS 'How many changes of the cluster it took in.';
COMMENT ON COLUMN audit.cycles.rows_written IS 'How many rows of live state its plan wrote or deleted.';
COMMENT ON COLUMN audit.cycles.read_ms IS 'Milliseconds spent storing those changes and bringing the model up to date.';
COMMENT ON COLUMN audit.cycles.decide_ms IS 'Milliseconds spent in the engine.';
COMMENT ON COLUMN audit.cycles.write_ms IS 'Milliseconds spent writing the plan, without the commit.';
COMMENT ON COLUMN audit.cycles.config_version IS 'The configuration that the decision used: see audit.configurations.';
CREATE VIEW audit.leaders (epoch, instance, version, started_at, cause, ended_at, last_seen_at) AS SELECT epoch, instance, version, at, cause, lead(at) OVER later,
               coalesce(lead(previous_seen_at) OVER later, (SELECT renewed_at FROM sched.lease))
           FROM sched.leader_history WINDOW later AS (ORDER BY epoch);
COMMENT ON VIEW audit.leaders IS 'Every leadership.';
COMMENT ON COLUMN audit.leaders.epoch IS 'The leadership''s number.';
COMMENT ON COLUMN audit.leaders.instance IS 'The replica: its host name and process id.';
COMMENT ON COLUMN audit.leaders.version IS 'Its version of pgsched.';
COMMENT ON COLUMN audit.leaders.started_at IS 'When it took over.';
COMMENT ON COLUMN audit.leaders.cause IS 'Why it could: first, or the last leader''s lease was released, disconnected or expired.';
COMMENT ON COLUMN audit.leaders.ended_at IS 'When the next leader took over. Null for the latest.';
COMMENT ON COLUMN audit.leaders.last_seen_at IS 'Its last heartbeat.';
CREATE VIEW audit.configurations (version, started_at, ended_at, sources, record, cycle_id) AS SELECT version, at, lead(at) OVER (ORDER BY cycle_id), coalesce(body -> 'sources', '{}'), body, cycle_id
           FROM sched.config_history;
COMMENT ON VIEW audit.configurations IS 'The configuration in force after each change. An invalid edit adds a row with the same version and an error.';
COMMENT ON COLUMN audit.configurations.version IS 'A digest of what was in force.';
COMMENT ON COLUMN audit.configurations.started_at IS 'When it came into force.';
COMMENT ON COLUMN audit.configurations.ended_at IS 'When the next row replaced it. Null for the present one.';
COMMENT ON COLUMN audit.configurations.sources IS 'By dialect: the texts that were last valid, the error in the present ones, and warnings.';
COMMENT ON COLUMN audit.configurations.record IS 'The whole configuration as the engine reads it.';
COMMENT ON COLUMN audit.configurations.cycle_id IS 'The cycle that decided it: see audit.cycles.';
CREATE VIEW audit.repairs (at, kind, name, difference, cycle_id) AS SELECT at, kind, name, difference, cycle_id FROM sched.repair_history;
COMMENT ON VIEW audit.repairs IS 'Every difference that the leader''s self-check found and repaired.';
COMMENT ON COLUMN audit.repairs.at IS 'When it was decided, by the leader''s clock.';
COMMENT ON COLUMN audit.repairs.kind IS 'The kind of row that was wrong.';
COMMENT ON COLUMN audit.repairs.name IS 'Which one.';
COMMENT ON COLUMN audit.repairs.difference IS 'What was wrong with it.';
COMMENT ON COLUMN audit.repairs.cycle_id IS 'The cycle that decided it: see audit.cycles.';
CREATE OR REPLACE FUNCTION audit.usage_between(since timestamptz, until timestamptz)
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
           $$;
COMMENT ON FUNCTION audit.usage_between IS 'audit.usage cut exactly at two moments, as far as placements are kept.';
CREATE VIEW audit.usage (hour, queue, namespace, user_name, resource, resource_seconds) AS SELECT hour, queue, namespace, user_name, resource, resource_seconds FROM sched.usage
           UNION ALL
           SELECT hour, queue COLLATE "C", namespace COLLATE "C", user_name COLLATE "C", resource COLLATE "C",
               resource_seconds
           FROM audit.usage_between((SELECT summed_until FROM sched.usage_mark), now());
COMMENT ON VIEW audit.usage IS 'What bound pods requested, by hour, from this database''s first day until now. It outlives other history.';
COMMENT ON COLUMN audit.usage.hour IS 'The start of the hour.';
COMMENT ON COLUMN audit.usage.queue IS 'The queue''s dotted path from root. Empty until a queue takes the app.';
COMMENT ON COLUMN audit.usage.namespace IS 'The Kubernetes namespace.';
COMMENT ON COLUMN audit.usage.user_name IS 'The user that the app runs as. Empty if it names none.';
COMMENT ON COLUMN audit.usage.resource IS 'cpu, memory, pods, nvidia.com/gpu, ...';
COMMENT ON COLUMN audit.usage.resource_seconds IS 'The amount times the seconds for which it was held: core-seconds, byte-seconds, and so on.';
UPDATE sched.alembic_version SET version_num='0002' WHERE sched.alembic_version.version_num = '0001';
LOCK sched.leader IN EXCLUSIVE MODE;
UPDATE sched.leader SET horizon = revision;
DROP TABLE sched.tombstones;
CREATE TABLE sched.changes (revision bigint PRIMARY KEY, keys json NOT NULL);
ALTER TABLE sched.changes ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE sched.pods DROP revision, SET (fillfactor = 45);
ALTER TABLE sched.apps DROP revision, SET (fillfactor = 45);
ALTER TABLE sched.tasks DROP revision, SET (fillfactor = 45);
ALTER TABLE sched.allocations DROP revision, SET (fillfactor = 45);
ALTER TABLE sched.nodes DROP revision;
ALTER TABLE sched.queues DROP revision;
ALTER TABLE sched.objects DROP revision;
ALTER TABLE sched.pods ALTER key SET STATISTICS 10, ALTER body SET STATISTICS 10;
ALTER TABLE sched.apps ALTER key SET STATISTICS 10, ALTER body SET STATISTICS 10, ALTER namespace SET STATISTICS 10, ALTER id SET STATISTICS 10, ALTER state SET STATISTICS 10;
ALTER TABLE sched.tasks ALTER key SET STATISTICS 10, ALTER body SET STATISTICS 10, ALTER namespace SET STATISTICS 10, ALTER name SET STATISTICS 10, ALTER app SET STATISTICS 10, ALTER state SET STATISTICS 10;
ALTER TABLE sched.allocations ALTER key SET STATISTICS 10, ALTER body SET STATISTICS 10, ALTER namespace SET STATISTICS 10, ALTER pod SET STATISTICS 10, ALTER node SET STATISTICS 10;
UPDATE sched.alembic_version SET version_num='0003' WHERE sched.alembic_version.version_num = '0002';
LOCK sched.leader IN EXCLUSIVE MODE;
DELETE FROM sched.checkpoints;
WITH resubmitted AS (
        UPDATE sched.apps SET body = body - '{gang,queue,admitted_at,deadline}'::text[] || '{"state": "Submitted"}'
        WHERE state IN ('Accepted', 'Reserving') AND octet_length(body #>> '{gang,template}') * (
            SELECT sum((each -> 'size')::bigint) FROM jsonb_array_elements(body #> '{gang,groups}') AS each
        ) > 16 * 2 ^ 20
        RETURNING key)
    DELETE FROM sched.outbox WHERE kind = 'CreatePlaceholder' AND body ->> 'app' IN (TABLE resubmitted);
UPDATE sched.alembic_version SET version_num='0004' WHERE sched.alembic_version.version_num = '0003';
