"""The dashboard's pages."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response
from starlette.routing import Route

from pgsched.explain import drains, lookup, nodes, queues, scheduler, timeline
from pgsched.explain.advice.adviser import Adviser, for_pages
from pgsched.explain.budgets import standings
from pgsched.explain.devices import node as node_devices
from pgsched.explain.explanation import Kind
from pgsched.explain.words import in_order
from pgsched.model.owners import Owner
from pgsched.model.resources import PODS, is_extended
from pgsched.store.reads import app_waits, apps, cluster, events, leaders, peaks, usage
from pgsched.store.reads.apps import App
from pgsched.web import network, search, trends
from pgsched.web.gate import Reader
from pgsched.web.render import page
from pgsched.web.visit import Visit, endpoint

PAGE_SIZE = 50
_MOST_PAGES = 2000
_MAP_SIZE = 2000
_NODE_COLUMNS = 6
_OVERVIEW_QUEUES, _OVERVIEW_NODES = 12, 600
_TIMELINE_EVENTS, _TIMELINE_LINES = 1000, 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_LIVE_VIEWS = {"live": "", "waiting": "Waiting", "running": "Running"}
_ENDED_VIEWS = {"ended": "", "failed": "Failed"}


class Paged(NamedTuple):
    rows: Sequence[Any]
    number: int
    has_more: bool


def routes(reader: Reader) -> list[Route]:
    why = partial(_why, for_pages())
    pages: dict[str, Callable[[Visit], Response]] = {
        "/": _overview,
        "/queues": _queues,
        "/nodes": _nodes,
        "/nodes/{name}": _node,
        "/apps": _apps,
        "/apps/{namespace}/{name:path}": partial(why, kind="app"),
        "/pods/{namespace}/{name}": partial(why, kind="pod"),
        "/why/{namespace}/{name:path}": why,
        "/preemptions": _preemptions,
        "/leaders": _leaders,
        "/search": _search,
    }
    return [Route(path, endpoint(reader, answer, lenient=True)) for path, answer in pages.items()]


def _show(visit: Visit, template: str, **values: Any) -> Response:
    activity = scheduler.activity(visit.connection, visit.now, visit.request.app.state.vitals.missing())
    status = 400 if visit.refused else 200
    values["tenancy"] = sorted(visit.viewer.namespaces or ())
    return page(visit.request, template, status, now=visit.now, activity=activity, refused=visit.refused, **values)


def _paged(visit: Visit, read: Callable[[int, int], Sequence[Any]], size: int = PAGE_SIZE) -> Paged:
    """`read` is given a limit and an offset."""
    number = visit.number("page", 1, 1, _MOST_PAGES)
    rows = read(size + 1, (number - 1) * size)
    return Paged(rows[:size], number, len(rows) > size and number < _MOST_PAGES)


def _sliced(visit: Visit, rows: Sequence[Any], size: int = PAGE_SIZE) -> Paged:
    return _paged(visit, lambda limit, offset: rows[offset : offset + limit], size)


def _overview(visit: Visit) -> Response:
    connection, now = visit.connection, visit.now
    root = queues.tree(connection)
    resources = queues.main_resources(root)
    busiest = max(resources, key=lambda name: root.allocated.get(name, 0) / (root.ceiling.get(name) or float("inf")))
    resource = visit.text("resource", busiest)
    span = visit.choice("range", trends.RANGES, trends.range_for(now - (leaders.first_started_at(connection) or now)))
    window = trends.Window.ending(now, span)
    held = window.means(partial(usage.held, connection, resource))
    waiting = window.means(partial(usage.waiting, connection))
    most_held = window.peaks(partial(peaks.held, connection, resource))
    most_waiting = window.peaks(partial(peaks.waiting, connection))
    colours = trends.palette(held, waiting)
    used, foreign = cluster.used_of_capacity(connection)
    return _show(
        visit,
        "overview",
        root=root,
        used=used,
        foreign=foreign,
        resources=resources,
        resource=resource,
        ranges=trends.RANGES,
        span=span,
        held=trends.trend(held, most_held, colours, window, resource, root.ceiling.get(resource, 0)),
        waiting=trends.trend(waiting, most_waiting, colours, window, PODS),
        queues=queues.notable(root, _OVERVIEW_QUEUES),
        queue_count=len(list(root.walk())),
        nodes=nodes.uses(connection, limit=_OVERVIEW_NODES),
        node_count=sum(cluster.node_states(connection).values()),
        reasons=cluster.reasons(connection),
        podless=app_waits.reasons(connection),
        evictions=events.eviction_count(connection, now - timedelta(1)),
        errors=[source.error for source in cluster.config(connection).sources.values() if source.error],
    )


def _queues(visit: Visit) -> Response:
    root, text = queues.tree(visit.connection), visit.text("q")
    matching = [use for use in root.walk() if text.lower() in use.path.lower()]
    paged = _sliced(visit, matching, 100)
    budgets = standings(visit.connection, visit.now, {use.path for use in paged.rows})
    return _show(visit, "queues", resources=queues.main_resources(root), paged=paged, budgets=budgets, q=text)


def _nodes(visit: Visit) -> Response:
    text, resource, sort, free = visit.text("q"), visit.text("resource"), visit.text("sort"), bool(visit.text("free"))
    every = nodes.uses(visit.connection)
    offered = {name for use in every for name, amount in use.node.allocatable.items() if amount}
    columns = nodes.main_resources(visit.connection, every)[:_NODE_COLUMNS]
    columns += sorted(({resource, sort} & offered) - {*columns, PODS})
    matching = [use for use in nodes.matching(every, text) if use.share(resource) is not None]
    if sort:
        matching = nodes.ordered(matching, sort, free)
    paged = _sliced(visit, matching)
    start = (paged.number - 1) * PAGE_SIZE // _MAP_SIZE * _MAP_SIZE
    return _show(
        visit,
        "nodes",
        q=text,
        resource=resource,
        sort=sort,
        free=free,
        columns=columns,
        resources=columns + in_order(name for name in offered if is_extended(name) and name not in columns),
        states=Counter(state for use in every for state in use.states),
        nodes=matching[start : start + _MAP_SIZE],
        node_count=len(matching),
        paged=paged,
    )


def _node(visit: Visit) -> Response:
    connection, name = visit.connection, visit.text("name")
    try:
        [use] = nodes.uses(connection, name, labels=True)
    except nodes.Deleted as deleted:
        return _deleted_node(visit, name, deleted.at)
    past = events.latest(connection, events.Scope(visit.now - timedelta(1), node=name), PAGE_SIZE)
    residents = cluster.residents(connection, name)
    paged = _sliced(visit, [each for each in residents if each.namespace])
    unseen = [each.requests for each in residents if not each.namespace]
    devices = node_devices.uses(connection, name)
    planned, happenings = drains.statuses(connection, visit.viewer, name), timeline.folded(past)
    return _show(
        visit, "node", use=use, drains=planned, paged=paged, unseen=unseen, devices=devices, happenings=happenings
    )


def _deleted_node(visit: Visit, name: str, at: datetime) -> Response:
    # Its pods are removed after it.
    last_day = events.Scope(at - timedelta(1), at + timedelta(hours=1), node=name)
    past = events.latest(visit.connection, last_day, PAGE_SIZE, set(events.KINDS) - {"node"})
    changes = timeline.folded(events.latest(visit.connection, events.Scope(node=name), PAGE_SIZE, ["node"]))
    return _show(visit, "deleted_node", name=name, deleted_at=at, happenings=timeline.folded(past), changes=changes)


def _apps(visit: Visit) -> Response:
    connection, view = visit.connection, visit.choice("view", (*_LIVE_VIEWS, *_ENDED_VIEWS), "live")
    status = (_LIVE_VIEWS | _ENDED_VIEWS)[view]
    wanted = apps.Filter(visit.text("namespace"), visit.text("queue"), status=status, text=visit.text("q"))
    floor, until = None, visit.until()
    if view in _LIVE_VIEWS:
        paged = _paged(visit, partial(apps.live, connection, wanted))
    else:
        floor = apps.search_floor(connection, until)
        paged = _paged(visit, partial(apps.ended, connection, wanted, floor or _EPOCH, until))
    namespace, _, name = wanted.text.partition("/")
    return _show(
        visit,
        "apps",
        view=view,
        views=(*_LIVE_VIEWS, *_ENDED_VIEWS),
        ended=view in _ENDED_VIEWS,
        wanted=wanted,
        typed_until=visit.text("until"),
        paged=paged,
        floor=floor,
        exact=(namespace, name) if namespace and name else None,
    )


def _why(adviser: Adviser, visit: Visit, kind: Kind | None = None) -> Response:
    connection, now = visit.connection, visit.now
    found = lookup.find(connection, visit.text("namespace"), visit.text("name"), kind, visit.text("uid"))
    run, since, paged = found.run, None, None
    if isinstance(run, App):
        since = apps.began_after(connection, run)
        paged = _paged(visit, lambda limit, offset: apps.pods(connection, run, since, offset + limit)[offset:])
    past = [] if isinstance(run, Owner) else events.latest(connection, timeline.scope_of(run, since), _TIMELINE_EVENTS)
    happenings = timeline.folded(past)
    layout = lookup.on_network(connection, run)
    return _show(
        visit,
        "why",
        run=run,
        told=lookup.explain(connection, found._replace(namesakes=[]), now, adviser, layout),
        layout=layout,
        network=layout and network.drawing(layout),
        namesakes=found.namesakes,
        paged=paged,
        happenings=happenings[-_TIMELINE_LINES:],
        is_cut=len(past) == _TIMELINE_EVENTS or len(happenings) > _TIMELINE_LINES,
    )


def _preemptions(visit: Visit) -> Response:
    paged = _paged(visit, partial(events.evictions, visit.connection, visit.until(), visit.text("q")))
    return _show(visit, "preemptions", paged=paged, q=visit.text("q"), typed_until=visit.text("until"))


def _leaders(visit: Visit) -> Response:
    connection = visit.connection
    return _show(
        visit,
        "leaders",
        paged=_paged(visit, partial(leaders.latest, connection)),
        replicas=leaders.replicas(connection),
        configurations=cluster.configurations(connection, 10) if visit.viewer.sees_all else [],
        config=cluster.config(connection),
    )


def _search(visit: Visit) -> Response:
    text = visit.text("q")
    return _show(visit, "search", sought=text, groups=search.groups(visit.connection, text) if text else [])
