"""A live app's pods, with what bears on their place in the network."""

from sqlalchemy import func, select

from pgsched.model.constraints import Constraints
from pgsched.model.resources import Resources
from pgsched.model.workload import Topology
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.expressions import is_unfinished, requests_of


class GangPod(Row, frozen=True):
    node: str
    """Empty while it has no room."""
    requests: Resources
    constraints: Constraints | None
    rank: int | None
    topology: Topology | None


def pods(connection: Connection, app_key: str, limit: int) -> list[GangPod]:
    pod, task, held = tables.pods, tables.tasks, tables.allocations
    query = (
        select(
            func.coalesce(held.c.node, pod.c.body["node"].astext, "").label("node"),
            requests_of(pod).label("requests"),
            pod.c.body["constraints"].label("constraints"),
            pod.c.body["member"]["rank"].label("rank"),
            pod.c.body["member"]["topology"].label("topology"),
        )
        .select_from(pod.join(task, task.c.key == pod.c.key).outerjoin(held, held.c.key == pod.c.key))
        .where(task.c.app == app_key, is_unfinished(pod), ~pod.c.body.has_key("gone_by"))
    )
    return fetch(connection, GangPod, query.limit(limit))
