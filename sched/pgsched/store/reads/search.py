"""Names that contain a text: of all that is live, and of what history saw last."""

from sqlalchemy import Text, cast, false, func, literal, select, true, union_all
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH

from pgsched.model.owners import Owner
from pgsched.store import tables
from pgsched.store.connection import Connection
from pgsched.store.reads import Row, fetch
from pgsched.store.reads.expressions import Expression, Query, contains

DEPTH = 50_000
"""How many rows of each history are looked through."""
_NO_NAMESPACE = literal("", Text).collate("C")


class Match(Row, frozen=True):
    namespace: str
    name: str
    live: bool


def pods(connection: Connection, text: str, limit: int) -> list[Match]:
    task, arrival = tables.tasks.c, tables.arrival_history.c
    return _best(connection, text, limit, _live(task.namespace, task.name), _past(arrival.namespace, arrival.pod))


def apps(connection: Connection, text: str, limit: int) -> list[Match]:
    app, ended = tables.apps.c, tables.app_history.c
    return _best(connection, text, limit, _live(app.namespace, app.id), _past(ended.namespace, ended.app))


def owners(connection: Connection, text: str, limit: int) -> list[Match]:
    """By id, such as `job:train`: those that are watched, and those of any kind that apps name."""
    stored, app, ended = tables.objects.c, tables.apps.c, tables.app_history.c
    watched = _live(func.split_part(stored.key, "/", 1), func.split_part(stored.key, "/", 2))
    named = union_all(_live(app.namespace, app.body["owners"]), _past(ended.namespace, ended.owners)).subquery()
    owner = func.jsonb_path_query(named.c.name, cast("$[*]", JSONPATH), type_=JSONB).label("owner")
    each = select(named.c.namespace, owner, named.c.live).subquery().c
    of_apps = select(each.namespace, func.lower(each.owner["kind"].astext) + ":" + each.owner["name"].astext, each.live)
    return _best(connection, text, limit, watched.where(stored.kind == Owner.__name__), of_apps)


def queues(connection: Connection, text: str, limit: int) -> list[Match]:
    return _best(connection, text, limit, _live(_NO_NAMESPACE, tables.queues.c.key))


def nodes(connection: Connection, text: str, limit: int) -> list[Match]:
    live, past = tables.nodes.c.key, tables.node_history.c.node
    return _best(connection, text, limit, _live(_NO_NAMESPACE, live), _past(_NO_NAMESPACE, past))


def _live(namespace: Expression, name: Expression) -> Query:
    return select(namespace.label("namespace"), name.label("name"), true().label("live"))


def _past(namespace: Expression, name: Expression) -> Query:
    query = select(namespace.label("namespace"), name.label("name"), false().label("live"))
    return query.order_by(name.table.c.at.desc()).limit(DEPTH)


def _best(connection: Connection, text: str, limit: int, *sources: Query) -> list[Match]:
    """Those of exactly that name first, and then the live ones."""
    known = union_all(*sources).subquery().c
    whole, live = func.ltrim(known.namespace + "/" + known.name, "/"), func.bool_or(known.live).label("live")
    query = select(known.namespace, known.name, live).where(contains(whole, text)).group_by(known.namespace, known.name)
    spellings = known.name, whole, func.split_part(known.name, ":", 2)
    is_exact = func.lower(text).in_([func.lower(each) for each in spellings])
    return fetch(connection, Match, query.order_by(is_exact.desc(), live.desc(), whole).limit(limit))
