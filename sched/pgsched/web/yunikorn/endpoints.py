"""Which path gives what."""

import asyncio
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
import yaml
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pgsched.explain import nodes, queues
from pgsched.explain.lookup import Unknown
from pgsched.integrations import yaml_text
from pgsched.integrations.installation import YUNIKORN
from pgsched.model.config import DEFAULT_RULES, Config
from pgsched.model.queue_specs import PlacementRule
from pgsched.model.resources import PODS
from pgsched.model.vitals import Vitals
from pgsched.store.reads import apps, cluster, leaders, members, names, usage
from pgsched.store.reads.viewing import unfiltered
from pgsched.web.access import Refusal
from pgsched.web.gate import Gate, Reader
from pgsched.web.guard import body_of
from pgsched.web.render import address
from pgsched.web.visit import Visit, endpoint
from pgsched.web.yunikorn import quotas, settings, workload
from pgsched.web.yunikorn.forms import CLUSTER_ID, PARTITION, Json, amounts, nanos, percents, present

T = TypeVar("T")

MOST_LISTED = 10_000
_REMEMBERED = timedelta(3)
"""How long YuniKorn lists an application that has ended."""
_ACTIVE_STATES = ("new", "accepted", "running", "completing", "failing", "resuming")
_MINUTES = 1440


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def health_route(vitals: Vitals) -> Route:
    async def health(_: Request) -> Response:
        missing = vitals.missing()
        role = "Standing by" if vitals.epoch is None else "Leading"
        check = {
            "Name": "Scheduling",
            "Succeeded": not missing,
            "Description": "Whether this replica schedules or, as a standby, could",
            "DiagnosisMessage": "; ".join(missing) or role,
        }
        return _json({"Healthy": not missing, "HealthChecks": [check]})

    return Route("/ws/v1/scheduler/healthcheck", health)


def validation_route() -> Route:
    """It judges only what it is sent, so it reveals nothing."""
    gate = Gate(lanes=1, share=0.03)
    bodies_in_memory = asyncio.Semaphore(64)

    async def validate(request: Request) -> Response:
        async with bodies_in_memory:
            body = await body_of(request, yaml_text.MAX_BYTES)
            return _json(await gate.run(partial(settings.verdict, body)))

    return Route("/ws/v1/validate-conf", validate, methods=["POST"])


def routes(reader: Reader) -> list[Route]:
    in_partition: dict[str, Callable[[Visit], Any]] = {
        "placementrules": _placement_rules,
        "queues": _queue,
        "nodes": _nodes,
        "node/{node}": _node,
        "applications/{state}": _applications,
        "application/{app:path}": _application,
        "queue/{queue:path}/application/{app:path}": _application,
        "queue/{queue:path}/applications": _applications,
        "queue/{queue:path}/applications/{state}": _applications,
        "queue/{queue:path}": _queue,
        "usage/users": partial(_holders, quotas.users),
        "usage/groups": partial(_holders, quotas.groups),
        "usage/user/{name:path}": partial(_holders, quotas.users, what="User"),
        "usage/group/{name:path}": partial(_holders, quotas.groups, what="Group"),
    }
    answers: dict[str, Callable[[Visit], Any]] = {
        "/ws/v1/clusters": _clusters,
        "/ws/v1/partitions": _partitions,
        "/ws/v1/config": _config,
        "/ws/v1/history/apps": partial(_history, "totalApplications"),
        "/ws/v1/history/containers": partial(_history, "totalContainers"),
        "/ws/v1/scheduler/node-utilizations": _utilizations,
        "/ws/v1/events/{_}": _events,
        "/ws/v1/fullstatedump": _everything,
        "/debug/fullstatedump": _everything,
        **{f"/ws/v1/partition/{{partition}}/{path}": answer for path, answer in in_partition.items()},
    }
    return [Route(path, endpoint(reader, partial(_respond, answer))) for path, answer in answers.items()]


def _respond(answer: Callable[[Visit], Any], visit: Visit) -> Response:
    if visit.request.path_params.get("partition", PARTITION).lower() != PARTITION:
        raise HTTPException(404, "Partition not found")
    found = answer(visit)
    response = found if isinstance(found, Response) else _json(found)
    if offset := getattr(visit.request.state, "next_offset", None):
        response.headers["link"] = f'<{address(visit.request, offset=offset)}>; rel="next"'
    return response


def _bounds(visit: Visit) -> tuple[int, int]:
    return visit.number("limit", MOST_LISTED, 1, MOST_LISTED), visit.number("offset", 0, 0, 10**6)


def _page(visit: Visit, rows: list[T]) -> list[T]:
    """A list that goes on says so in a Link header."""
    limit, offset = _bounds(visit)
    if len(rows) > offset + limit:
        visit.request.state.next_offset = offset + limit
    return rows[offset : offset + limit]


def _clusters(visit: Visit) -> list[Json]:
    leader = leaders.last(visit.connection)
    build = {"rmId": CLUSTER_ID, "buildVersion": version("pgsched"), "scheduler": "pgsched"}
    started = nanos(leader.started_at if leader else visit.now)
    return [{"startTime": started, "rmBuildInformation": [build], "partition": PARTITION, "clusterName": "kubernetes"}]


def _partitions(visit: Visit) -> list[Json]:
    connection = visit.connection
    root, config = queues.tree(connection), cluster.whole_config(connection)
    states = Counter(map(workload.state_of, apps.live(connection, apps.Filter(), None)))
    for state, count in apps.endings(connection, visit.now - _REMEMBERED).items():
        states[workload.STATES.get(state, state)] += count
    rules = config.rules.get(YUNIKORN, DEFAULT_RULES)
    capacity = present(
        capacity=amounts(root.ceiling),
        usedCapacity=amounts(root.allocated),
        utilization=percents(root.allocated, root.ceiling),
    )
    partition = {
        "clusterId": CLUSTER_ID,
        "name": PARTITION,
        "capacity": capacity,
        "nodeSortingPolicy": settings.node_sorting(config),
        "preemptionEnabled": rules.reclaim != "never",
        "quotaPreemptionEnabled": config.quota_preemption,
        "applications": {**states, "total": states.total()},
        "state": "Active",
    }
    counts = present(
        totalNodes=sum(cluster.node_states(connection).values()),
        totalContainers=root.allocated.get(PODS),
        lastStateTransitionTime=nanos(leaders.first_started_at(connection)),
    )
    return [partition | counts]


def _whole_config(visit: Visit) -> Config:
    if not visit.viewer.sees_all:
        raise HTTPException(403, Refusal.NOT_FOR_TENANTS.text)
    return cluster.config(visit.connection)


def _config(visit: Visit) -> Response:
    config = _whole_config(visit)
    if visit.request.headers.get("accept") == "application/json":
        return _json(settings.document(config, go_names=True))
    text = yaml.safe_dump(settings.document(config, go_names=False), sort_keys=False)
    return Response(text, media_type="application/x-yaml; charset=UTF-8")


def _placement_rules(visit: Visit) -> list[Json]:
    config = _whole_config(visit)
    by_rules = config.rules.get(YUNIKORN, DEFAULT_RULES).placement == "rules"
    implied = PlacementRule("provided") if by_rules else PlacementRule("tag", "namespace", create=True)
    return [settings.rule(rule) for rule in config.placement_rules or [implied]]


def _path(visit: Visit) -> str:
    """Of the queue in the address, if there is one."""
    if not (typed := visit.request.path_params.get("queue")):
        return ""
    known = {"root", *(spec.path for spec in cluster.queue_specs(visit.connection))}
    if found := next((each for each in (typed, typed.lower()) if each in known), None):
        return str(found)
    raise HTTPException(404, "Queue not found")


def _queue(visit: Visit) -> Json:
    path = _path(visit)
    use = next(use for use in queues.tree(visit.connection).walk() if use.path == (path or "root"))
    running = quotas.running_apps(unfiltered(members.app_uses)(visit.connection))
    return quotas.queue(use, running, subtree=not path or "subtree" in visit.request.query_params)


def _nodes(visit: Visit) -> list[Json]:
    return workload.nodes(visit.connection, _page(visit, nodes.uses(visit.connection, labels=True)))


def _node(visit: Visit) -> Json:
    try:
        return workload.nodes(visit.connection, nodes.uses(visit.connection, visit.text("node"), labels=True))[0]
    except Unknown:
        raise HTTPException(404, "Node not found") from None


def _utilizations(visit: Visit) -> list[Json]:
    found = workload.utilizations(nodes.uses(visit.connection))
    return [{"clusterId": CLUSTER_ID, "partition": PARTITION} | present(utilizations=found)]


def _applications(visit: Visit) -> list[Json]:
    connection, path = visit.connection, _path(visit)
    state = visit.choice("state", ("active",) if path else ("active", "rejected", "completed"), "active")
    status = visit.choice("status", _ACTIVE_STATES)
    wanted = apps.Filter(visit.text("namespace"), path, rejected=state == "rejected")
    found = apps.live(connection, wanted, None) if state != "completed" else []
    if state == "active":
        found = [app for app in found if path in ("", app.queue) and status in ("", workload.state_of(app).lower())]
    else:
        found += apps.ended(connection, wanted, visit.now - _REMEMBERED, visit.now, sum(_bounds(visit)) + 1)
    return workload.applications(connection, _page(visit, found))


def _application(visit: Visit) -> Json:
    """An id is unique only within a namespace. The latest live one answers, unless ?namespace= says which."""
    connection, path, app_id = visit.connection, _path(visit), visit.text("app")
    namespace = visit.text("namespace")
    spaces = [namespace] if namespace else names.elsewhere(connection, names.namespaces(connection), "", [app_id])
    found = [app for space in spaces for app in apps.runs(connection, space, [app_id]) if path in ("", app.queue)]
    if not found:
        raise HTTPException(404, "Application not found")
    return workload.applications(connection, [max(found, key=lambda app: (not app.ended_at, app.created_at))])[0]


def _holders(group: Callable[..., dict[str, Json]], visit: Visit, what: str = "") -> Json | list[Json]:
    # Only the limits on the users and groups of the viewer's own apps are shown.
    specs = {spec.path: spec for spec in unfiltered(cluster.queue_specs)(visit.connection)}
    found = group(members.app_uses(visit.connection), specs)
    if not what:
        return _page(visit, list(found.values()))
    if (name := visit.text("name")) not in found:
        raise HTTPException(404, f"{what} not found")
    return found[name]


def _history(field: str, visit: Visit) -> list[Json]:
    """A record for each minute of the last day."""
    read = usage.live_apps if field == "totalApplications" else partial(usage.held, resource=PODS)
    since = visit.now - timedelta(minutes=_MINUTES - 1)
    series = read(visit.connection, since=since, until=since + timedelta(minutes=_MINUTES), steps=_MINUTES)
    first = leaders.first_started_at(visit.connection) or visit.now
    return [
        {"timestamp": nanos(at), field: str(round(sum(levels[minute] for levels in series.values())))}
        for minute in range(_MINUTES)
        if (at := since + timedelta(minutes=minute)) >= first
    ]


def _events(_: Visit) -> None:
    raise HTTPException(404, "Events are not served here: use `pgsched history -A -o json`, or the schema audit")


def _everything(visit: Visit) -> Json:
    state = present(
        timestamp=nanos(visit.now),
        partitions=_partitions(visit),
        applications=_applications(visit),
        appHistory=_history("totalApplications", visit),
        nodes=[{"partitionName": PARTITION} | present(nodesInfo=_nodes(visit))],
        clusterInfo=_clusters(visit),
        containerHistory=_history("totalContainers", visit),
        queues=[_queue(visit)],
    )
    if visit.viewer.sees_all:
        state["config"] = settings.document(_whole_config(visit), go_names=True)
        state["placementRules"] = [{"partition": PARTITION, "rules": _placement_rules(visit)}]
    return state
