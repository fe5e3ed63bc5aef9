"""Applications and nodes, with their allocations."""

from collections import defaultdict

from pgsched.explain.nodes import NodeUse
from pgsched.integrations.wording import sentence
from pgsched.model.decisions import AppRow
from pgsched.model.resources import less, total_of
from pgsched.model.viewers import Viewer
from pgsched.model.waits import LACK_OF_ROOM
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, members
from pgsched.store.reads.apps import App
from pgsched.store.reads.members import Member
from pgsched.store.reads.viewing import unfiltered, viewer_of
from pgsched.web.yunikorn.forms import PARTITION, Json, amounts, nanos, percents, present

_REJECTED = "ApplicationRejected: "
STATES = {"Idle": "Completing", "Killing": "Failing", "Killed": "Failed"}


def state_of(app: App) -> str:
    """As YuniKorn's core would have it."""
    if app.failure and app.failure.startswith(_REJECTED):
        return "Rejected"
    if app.ended_at:
        return STATES.get(app.state, app.state)
    if app.status != "Waiting" and (app.status != "Idle" or app.started_at):
        return STATES.get(app.status, app.status)
    if app.state == "Resuming":
        return app.state
    return "New" if not app.queue else "Running" if app.started_at and app.state != "Reserving" else "Accepted"


def applications(connection: Connection, apps: list[App]) -> list[Json]:
    keys = [f"{app.namespace}/{app.app}" for app in apps if not app.ended_at]
    rows, by_app, reserved = members.app_rows(connection, keys), defaultdict(list), defaultdict(list)
    for member in members.of_apps(connection, keys):
        by_app[member.app].append(member)
    for node, key in cluster.reservations(connection).items():
        reserved[key].append(node)
    listed = []
    for app in apps:
        key = "" if app.ended_at else f"{app.namespace}/{app.app}"
        listed.append(_application(app) | (_live_parts(rows[key], by_app[key], reserved[key]) if key else {}))
    return listed


def _application(app: App) -> Json:
    state = state_of(app)
    steps = [(app.created_at, "Accepted")] * bool(app.queue) + [(app.started_at, "Running"), (app.ended_at, state)]
    return {"applicationID": app.app, "partition": PARTITION, "queueName": app.queue} | present(
        namespace=app.namespace,
        submissionTime=nanos(app.created_at),
        startTime=nanos(app.started_at) // 10**6,
        finishedTime=nanos(app.ended_at),
        applicationState=state,
        user=app.user_name,
        rejectedMessage=state == "Rejected" and (app.failure or "").removeprefix(_REJECTED),
        stateLog=[{"time": nanos(at), "applicationState": name} for at, name in steps if at],
    )


def _live_parts(row: AppRow, pods: list[Member], reserved: list[str]) -> Json:
    placed, asking = [pod for pod in pods if pod.node], [pod for pod in pods if not pod.node]
    originator = row.originator.uid if row.originator else ""
    return present(
        groups=row.user_groups,
        usedResource=amounts(total_of(pod.requests for pod in placed if not pod.placeholder)),
        pendingResource=amounts(total_of(pod.requests for pod in asking if not pod.has_placeholder)),
        requests=[_ask(pod) | present(originator=pod.uid == originator) for pod in asking],
        allocations=[_allocation(pod) | present(originator=pod.uid == originator) for pod in placed],
        maxRequestPriority=max((pod.priority for pod in asking), default=0),
        hasReserved=bool(reserved),
        reservations=reserved,
        placeholderData=[
            present(
                taskGroupName=group.name,
                count=group.size,
                minResource=amounts(group.requests),
                replaced=min(group.size, sum(pod.role == group.name and not pod.placeholder for pod in placed)),
            )
            for group in (row.gang.children if row.gang else ())
        ],
    )


def _pod(pod: Member) -> Json:
    tags = {"kubernetes.io/meta/namespace": pod.namespace, "kubernetes.io/meta/podName": pod.name}
    return {"allocationKey": pod.uid, "allocationTags": tags, "priority": str(pod.priority)} | present(
        resource=amounts(pod.requests),
        nodeId=pod.node,
        applicationId=pod.app.partition("/")[2],
        placeholder=pod.placeholder,
        taskGroupName=pod.role,
    )


def _ask(pod: Member) -> Json:
    log = [{"message": sentence(pod.wait), "lastOccurrence": nanos(pod.wait_seen_at), "count": 1}] if pod.wait else []
    return _pod(pod) | present(
        requestTime=nanos(pod.created_at),
        allocationLog=log,
        schedulingAttempted=bool(log),
        triggeredScaleUp=pod.wait and pod.wait.code in LACK_OF_ROOM,
    )


def _allocation(pod: Member) -> Json:
    asked, placed = nanos(pod.created_at), nanos(pod.decided_at or pod.created_at)
    return _pod(pod) | present(
        requestTime=asked, allocationTime=placed, allocationDelay=max(0, placed - asked), preempted=pod.evicted
    )


def nodes(connection: Connection, uses: list[NodeUse]) -> list[Json]:
    by_node = defaultdict(list)
    for member in unfiltered(members.on_nodes)(connection, [use.node.node for use in uses]):
        by_node[member.node].append(member)
    return [_node(viewer_of(connection), use, by_node[use.node.node]) for use in uses]


def _node(viewer: Viewer, use: NodeUse, pods: list[Member]) -> Json:
    """Its totals count every pod, and its lists have those that the viewer sees."""
    node = use.node
    own, foreign = [pod for pod in pods if pod.app], [pod for pod in pods if not pod.app]
    allocated, occupied = total_of(pod.requests for pod in own), total_of(pod.requests for pod in foreign)
    if not viewer.sees_all:
        allocated, occupied = cluster.only(node.allocatable, allocated), cluster.only(node.allocatable, occupied)
        own, foreign = ([pod for pod in its if viewer.sees(pod.namespace, pod.created_at)] for its in (own, foreign))
    return {"nodeID": node.node, "schedulable": use.is_usable, "isReserved": bool(use.reserved_for)} | present(
        hostName=node.node,
        attributes=node.labels | {"ready": str(node.ready).lower()},
        capacity=amounts(node.allocatable),
        allocated=amounts(allocated),
        occupied=amounts(occupied),
        available=amounts(dict.fromkeys(node.allocatable, 0) | less(node.allocatable, use.used)),
        utilized=percents(allocated, node.allocatable),
        allocations=[_allocation(pod) for pod in own],
        foreignAllocations=[_pod(pod) | {"allocationTime": nanos(pod.created_at)} for pod in foreign],
        reservations=[use.reserved_for.partition("/")[2]] * ("/" in use.reserved_for),
    )


def utilizations(uses: list[NodeUse]) -> list[Json]:
    """For each resource, the nodes in each tenth of use."""
    tenths: defaultdict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in range(10)])
    for use in uses:
        for resource, offered in amounts(use.node.allocatable).items():
            if offered:
                tenth = -(-10 * amounts(use.used).get(resource, 0) // offered) - 1
                tenths[resource][min(max(tenth, 0), 9)].append(use.node.node)
    return [
        {
            "type": resource,
            "utilization": [
                present(bucketName=f"{10 * tenth}-{10 * tenth + 10}%", numOfNodes=len(names), nodeNames=names)
                for tenth, names in enumerate(buckets)
            ],
        }
        for resource, buckets in sorted(tenths.items())
    ]
