"""Drains, and the pods on their nodes."""

from functools import partial

from sqlalchemy import Double, cast, func, select

from pgsched.model.drains import Drain
from pgsched.model.groups import Group
from pgsched.model.pods import USUAL_GRACE_S
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch, objects, scalar
from pgsched.store.reads.expressions import Expression, among, is_unfinished, time_of
from pgsched.store.reads.policies import if_seen
from pgsched.store.reads.viewing import unfiltered, viewer_of


class Stay(Row, frozen=True):
    node: str
    namespace: str
    """Empty for another tenant's pod, as is its name."""
    pod: str
    gone_by: float | None
    """By its declared run time and its grace period."""


def current(connection: Connection) -> tuple[list[Drain], float]:
    """Those that are not over, the soonest first, and the time."""
    now: float = scalar(connection, select(func.now())).timestamp()
    found = (each for each in objects.every(connection, Drain) if each.until is None or each.until > now)
    return sorted(found, key=lambda each: (each.at, each.key)), now


@unfiltered
def stays(connection: Connection, nodes: list[str]) -> list[Stay]:
    """Of every scheduler's pods but daemons, which belong to their nodes."""
    pod, group, held = tables.pods, tables.objects, tables.allocations
    body, node = pod.c.body, pod.c.body["node"].astext
    its_group = (group.c.kind == Group.__name__) & (group.c.key == body["app"].astext.collate("C"))
    start = func.coalesce(_seconds(held.c.body["bound_at"]), _seconds(body["started_at"]))
    run_s = func.least(_seconds(body["member"]["run_time_s"]), _seconds(group.c.body["run_time_s"]))
    end = start + run_s + func.coalesce(_seconds(body["grace_s"]), USUAL_GRACE_S)
    shown = partial(if_seen, viewer_of(connection), body["namespace"].astext, time_of(body, "created_at"))
    query = (
        select(
            node.label("node"),
            shown(body["namespace"].astext).label("namespace"),
            shown(body["name"].astext).label("pod"),
            func.coalesce(_seconds(body["gone_by"]), end).label("gone_by"),
        )
        .select_from(pod.outerjoin(held, held.c.key == pod.c.key).outerjoin(group, its_group))
        .where(among(node, nodes), is_unfinished(pod), ~body.has_key("daemon"))
    )
    return fetch(connection, Stay, query.order_by("node", "namespace", "pod"))


def _seconds(value: Expression) -> Expression:
    return cast(value.astext, Double)
