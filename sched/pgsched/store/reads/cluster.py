"""The present: what each queue and node holds, why pods wait, and which configuration holds."""

from datetime import datetime

from pgsched.model.config import ACTIVE, DEFAULT_CONFIG, Config
from pgsched.model.constraints import Labels, Taint
from pgsched.model.decisions import QueueRow
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.resources import Resources
from pgsched.store.connection import Connection, one
from pgsched.store.reads import WAITS, Row, bodies, fetch


class Batch(Row, frozen=True):
    """Pods with equal requests, in one queue or on one node."""

    place: str
    requests: Resources
    pods: int


class Node(Row, frozen=True):
    node: str
    allocatable: Resources
    taints: tuple[Taint, ...]
    ready: bool
    cordoned: bool
    selected: bool
    labels: Labels = {}


class Resident(Row, frozen=True):
    """A pod that takes room on a node."""

    namespace: str
    pod: str
    app: str | None
    """None for another scheduler's pod."""
    priority: int
    requests: Resources


class Reason(Row, frozen=True):
    reason: str
    pods: int
    since: datetime


class Configuration(Row, frozen=True):
    version: str
    started_at: datetime
    errors: list[str]


def queue_specs(connection: Connection) -> list[QueueSpec]:
    return [row.spec for row in bodies(connection, QueueRow, "sched.queues")]


def allocated_by_queue(connection: Connection) -> list[Batch]:
    query = """SELECT body ->> 'queue' AS place, body ->> 'requests' AS requests, count(*) AS pods
               FROM sched.allocations GROUP BY 1, 2"""
    return _batches(connection, query)


def pending_by_queue(connection: Connection) -> list[Batch]:
    """Pods that no queue has taken are under the empty name."""
    query = """SELECT coalesce(a.body ->> 'queue', '') AS place, p.body ->> 'requests' AS requests, count(*) AS pods
               FROM sched.tasks t JOIN sched.pods p USING (key) JOIN sched.apps a ON a.key = t.app
               WHERE t.state IN ('New', 'Pending', 'Scheduling') GROUP BY 1, 2"""
    return _batches(connection, query)


_RESIDENTS = """
    SELECT (p.body ->> 'node') COLLATE "C" AS node, p.body FROM sched.pods p
    WHERE p.body ? 'node' AND coalesce(p.body ->> 'phase', '') NOT IN ('Succeeded', 'Failed')
    UNION ALL
    SELECT h.node, p.body FROM sched.allocations h JOIN sched.pods p USING (key)
    WHERE NOT h.body ? 'bound_at' AND NOT p.body ? 'node'"""


def used_by_node(connection: Connection, names: list[str]) -> dict[str, Resources]:
    """By every scheduler's pods, and by those that hold room and are not yet bound."""
    query = f"""
        SELECT node, json_object_agg(key, amount) AS used FROM (
            SELECT node, key, sum(value::numeric * pods) AS amount
            FROM (SELECT node, body -> 'requests' AS requests, count(*) AS pods FROM ({_RESIDENTS}) r
                  WHERE node = ANY (%(names)b) GROUP BY 1, 2) b, jsonb_each(requests)
            GROUP BY 1, 2) s
        GROUP BY 1"""
    return {each.node: each.used for each in fetch(connection, _Used, query, names=names)}


class _Used(Row, frozen=True):
    node: str
    used: Resources


def _batches(connection: Connection, query: str) -> list[Batch]:
    # Text groups several times faster than jsonb, and equal jsonb values have equal texts.
    return fetch(connection, Batch, f"SELECT place, requests::json, pods FROM ({query}) b")


def residents(connection: Connection, node: str) -> list[Resident]:
    query = f"""SELECT body ->> 'namespace' AS namespace, body ->> 'name' AS pod, body -> 'requests' AS requests,
                    CASE WHEN body ? 'member' THEN substring(body ->> 'app' FROM '/(.*)') END AS app,
                    coalesce((body -> 'priority')::bigint, 0) AS priority
                FROM ({_RESIDENTS}) r WHERE node = %(node)s ORDER BY 1, 2"""
    return fetch(connection, Resident, query, node=node)


def nodes(connection: Connection, *, name: str = "", labels: bool = False, limit: int | None = None) -> list[Node]:
    """The first so many or, given a name, that one. In order of name."""
    query = f"""SELECT node, allocatable, taints, ready, cordoned, selected {", labels" * labels} FROM audit.nodes
                WHERE %(name)s IN ('', node) ORDER BY node LIMIT %(limit)s"""
    return fetch(connection, Node, query, name=name, limit=limit)


def capacity(connection: Connection, combine: str = "sum") -> Resources:
    """The `sum` or the `max` of what the ready nodes within --node-selector offer."""
    rows = connection.execute(
        f"""SELECT key, {combine}(value::numeric{" * nodes" * (combine == "sum")})
            FROM (SELECT allocatable, count(*) AS nodes FROM audit.nodes WHERE ready AND selected GROUP BY 1) alike,
                jsonb_each(allocatable) GROUP BY 1"""
    )
    return {resource: int(amount) for resource, amount in rows if amount}


def node_states(connection: Connection) -> dict[str, int]:
    query = """SELECT CASE WHEN NOT selected THEN 'unselected' WHEN NOT ready THEN 'not_ready'
                           WHEN cordoned THEN 'cordoned' ELSE 'ready' END, count(*) FROM audit.nodes GROUP BY 1"""
    return dict(connection.execute(query).fetchall())


def reasons(connection: Connection) -> list[Reason]:
    """Why pods wait, the commonest first. `undecided` stands for those that have yet to be tried."""
    query = f"""SELECT coalesce(body -> 'wait' ->> 'code', 'undecided') AS reason, count(*) AS pods,
                    to_timestamp(min((body -> 'created_at')::float8)) AS since
                FROM sched.tasks t WHERE {WAITS} GROUP BY 1 ORDER BY 2 DESC, 1"""
    return fetch(connection, Reason, query)


def config(connection: Connection) -> Config:
    source = "sched.objects WHERE kind = 'Config' AND key = %(key)s"
    return next(iter(bodies(connection, Config, source, key=ACTIVE)), DEFAULT_CONFIG)


def configurations(connection: Connection, limit: int) -> list[Configuration]:
    query = """SELECT version, at AS started_at, jsonb_path_query_array(body, '$.sources.*.error') AS errors
               FROM sched.config_history ORDER BY at DESC LIMIT %(limit)s"""
    return fetch(connection, Configuration, query, limit=limit)


def size_bytes(connection: Connection) -> int:
    return int(one(connection, "SELECT pg_database_size(current_database())"))


def repair_count(connection: Connection, since: datetime) -> int:
    return int(one(connection, "SELECT count(*) FROM sched.repair_history WHERE at >= %s", [since]))


def reservations(connection: Connection) -> dict[str, str]:
    """For each reserved node, the key of the app that it is reserved for."""
    query = "SELECT jsonb_object_keys(body -> 'room'), key FROM sched.objects WHERE kind = 'Reservation'"
    return dict(connection.execute(query).fetchall())
