"""The rows from which the present use of devices follows."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import Text, cast, exists, func, select, tuple_
from sqlalchemy.dialects.postgresql import JSONPATH

from pgsched.model.decisions import Allocation, TaskRow
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.devices import DeviceClass, DeviceSlice, DeviceTaintRule
from pgsched.model.extras import ExtraRequests
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.vgpu import CardShare
from pgsched.model.waits import LACK_OF_ROOM
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, bodies, fetch, objects
from pgsched.store.reads.expressions import among, is_unfinished, listing, text_of, time_of
from pgsched.store.reads.policies import if_seen
from pgsched.store.reads.viewing import unfiltered, viewer_of


class Consumer(Row, frozen=True):
    """A pod that has a device."""

    uid: str
    namespace: str
    """Empty for another tenant's pod, as is its name."""
    pod: str
    foreign: bool
    cards: tuple[CardShare, ...]


def waiting_pod(connection: Connection, namespace: str, app_id: str, uid: str = "") -> Pod | None:
    """One of an app's pods that need devices and lack room, with its extras. A gang's is the one that found no node."""
    its, task, extra = tables.pods.c, tables.tasks.c, tables.objects.c
    wait = task.body["wait"]
    query = select(its.body.label("pod"), extra.body.label("extra")).where(
        task.key == uid if uid else (task.namespace == namespace) & (task.app == f"{namespace}/{app_id}"),
        among(wait["code"].astext, LACK_OF_ROOM),
        its.key == task.key,
        (extra.kind == ExtraRequests.__name__) & (extra.key == task.key) & extra.body.has_key("device_needs"),
    )
    found = fetch(connection, _Asking, query.order_by(task.name != text_of(wait, "subject"), task.name).limit(1))
    return found[0].extra.added_to(found[0].pod) if found else None


class _Asking(Row, frozen=True):
    pod: Pod
    extra: ExtraRequests


def nodes(connection: Connection, name: str = "") -> list[Node]:
    """All or one, without their images."""
    node = tables.nodes.c
    query = select(node.body.op("-")(cast("images", Text)).label("body"))
    return bodies(connection, Node, query.where(node.key == name) if name else query)


def offers(connection: Connection, node: str = "") -> list[Record]:
    """The classes, the taint rules and the slices. Given a node, only the pools that it may reach."""
    stored, near = tables.objects.c, tables.objects.alias().c
    slices = select(stored.body).where(stored.kind == DeviceSlice.__name__)
    if node:
        pools = select(near.body["driver"], near.body["pool"])
        pools = pools.where(near.kind == DeviceSlice.__name__, text_of(near.body, "node").in_((node, "")))
        slices = slices.where(tuple_(stored.body["driver"], stored.body["pool"]).in_(pools))
    found = bodies(connection, DeviceSlice, slices)
    return [*objects.every(connection, DeviceClass), *objects.every(connection, DeviceTaintRule), *found]


@unfiltered
def allocated_claims(connection: Connection, pools: Collection[str]) -> list[DeviceClaim]:
    """Those with a device in a pool of one of these names. They are every tenant's, for a model to count."""
    stored = tables.objects.c
    its = func.jsonb_array_elements(stored.body["devices"]).column_valued()
    in_pools = exists(select(its).where(among(its.op("->>")(cast("pool", Text)), pools)))
    return bodies(connection, DeviceClaim, select(stored.body).where(stored.kind == DeviceClaim.__name__, in_pools))


@unfiltered
def promised(connection: Connection, pools: Collection[str]) -> list[Record]:
    """The rows of the pods that are not bound yet and are to have such a device, which their claims may not show."""
    its, task, held = tables.pods.c, tables.tasks.c, tables.allocations.c
    named = func.jsonb_path_query_array(held.body, cast("$.promise.claims[*].devices[*].pool", JSONPATH))
    query = select(its.body.label("pod"), task.body.label("task"), held.body.label("allocation")).where(
        its.key == held.key, task.key == held.key, ~held.body.has_key("bound_at"), named.op("?|")(listing(pools))
    )
    return [row for each in fetch(connection, _Placed, query) for row in (each.pod, each.task, each.allocation)]


class _Placed(Row, frozen=True):
    pod: Pod
    task: TaskRow
    allocation: Allocation


@unfiltered
def consumers(connection: Connection, uids: Collection[str] = (), cards_of: str = "") -> list[Consumer]:
    """The unfinished pods with these UIDs or, given a node, those with a share of its cards. In order of name."""
    its, held = tables.pods, tables.allocations
    promise = held.c.body["promise"]["cards"]
    cards = func.coalesce(promise, its.c.body["cards"], func.jsonb_build_array())
    on_node = (func.coalesce(its.c.body["node"].astext, held.c.node) == cards_of) & (func.jsonb_array_length(cards) > 0)
    namespace = its.c.body["namespace"].astext
    shown = partial(if_seen, viewer_of(connection), namespace, time_of(its.c.body, "created_at"))
    query = select(
        its.c.key.label("uid"),
        shown(namespace).label("namespace"),
        shown(its.c.body["name"].astext).label("pod"),
        (~its.c.body.has_key("member")).label("foreign"),
        cards.label("cards"),
    ).outerjoin_from(its, held, held.c.key == its.c.key)
    query = query.where(is_unfinished(its), on_node if cards_of else among(its.c.key, uids))
    return fetch(connection, Consumer, query.order_by("namespace", "pod"))
