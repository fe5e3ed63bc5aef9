"""Reads a workload from a stretch of recorded history."""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import datetime
from math import inf
from statistics import median

from msgspec.structs import replace

from pgsched.engine.plugins.usage_memory import half_life_s
from pgsched.engine.reservation.run_times import sort_of
from pgsched.explain.words import count, span
from pgsched.model.budgets import period_of
from pgsched.model.devices import DeviceClass
from pgsched.model.extras import ExtraRequests
from pgsched.model.groups import Group, QueueObject
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.owners import JOB
from pgsched.model.past_usage import PastUsage
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import lineage
from pgsched.model.resources import Resources, add, dominant_share, is_extended, total_of
from pgsched.simulator import BadInput
from pgsched.simulator.workload import MOST_PODS, NodeEvent, Submission, Workload, in_group, without_claims
from pgsched.store.connection import Connection
from pgsched.store.reads import budgets, cluster, objects, replay
from pgsched.store.reads.members import app_rows
from pgsched.store.reads.replay import AppLife, Life

_SEEN_PROMPTLY_S = 2
"""Kubernetes gives times in whole seconds, so the time at which a pod was seen is better unless it was seen late."""


def read_history(connection: Connection, since: datetime, until: datetime, unknown_run_s: float) -> Workload:
    lives = replay.lives(connection, since, until, MOST_PODS + 1)
    if not lives:
        raise BadInput("no pod came, ran or waited in that time")
    if len(lives) > MOST_PODS:
        raise BadInput(f"that time holds more than {MOST_PODS:,} pods: choose a shorter one")
    nodes, configs = replay.nodes(connection, since, until), replay.configs(connection, since, until)
    # A range that begins before the history does begins with the history.
    start = max(since.timestamp(), min((each.at for each in nodes), default=0))
    workload = Workload(start, until.timestamp(), recorded=True)
    present = {each.name: each.node for each in nodes if each.at <= start}
    workload.nodes = [node for node in present.values() if node]
    workload.node_events = [NodeEvent(each.at, each.name, each.node) for each in nodes if each.at > start]
    if configs:
        workload.config = configs[0].config
        workload.later_configs = [(each.at, each.config) for each in configs[1:]]
    for kind in (QueueObject, Namespace, PriorityClass, DeviceClass):
        workload.setting += objects.every(connection, kind)
    extras = {each.key: each for each in objects.every(connection, ExtraRequests)}
    others = [_with_amounts(pod, None, extras) for pod in cluster.foreign_pods(connection)]
    workload.setting += [replace(pod, app="", rival=False) for pod in others if pod.daemon or pod.created_at <= start]
    workload.setting += _past_usage(connection, since, workload)
    for per in ("day", "week", "month"):
        begins = period_of(per, workload.config.time_zone, start).begins
        workload.earlier_use[per] = budgets.used(connection, begins, start)
    _submit(workload, _count_devices(workload, lives, extras), unknown_run_s)
    keep_parallelism(workload.submissions)
    _regroup(workload, _with_live_gangs(connection, replay.apps(connection, since, until)))
    return workload


def _past_usage(connection: Connection, since: datetime, workload: Workload) -> list[PastUsage]:
    used: defaultdict[str, Resources] = defaultdict(dict)
    for each in replay.past_use(connection, since, half_life_s(workload.config)):
        for path in lineage(each.queue):
            add(used[path], {each.resource: round(each.amount)})
    total = total_of(node.allocatable for node in workload.nodes)
    return [
        PastUsage(path, workload.start, min(dominant_share(amounts, total), 1), 0) for path, amounts in used.items()
    ]


def _count_devices(workload: Workload, lives: list[Life], extras: dict[str, ExtraRequests]) -> list[Life]:
    """History keeps no slices, so claims are replayed as amounts."""
    claiming = [(life, life.pod) for life in lives if life.pod and life.pod.resource_claims]
    if claiming:
        workload.notes.append(f"The claims of {count(len(claiming), 'pod')} count as amounts, without their selectors.")
    unknown = sum(life.requests is None and pod.key not in extras and not _had_claims(pod) for life, pod in claiming)
    if unknown:
        workload.notes.append(f"{count(unknown, 'pod')} never ran, and history lacks the claims: each got no device.")
    return [replace(life, pod=life.pod and _with_amounts(life.pod, life.requests, extras)) for life in lives]


def _had_claims(pod: Pod) -> bool:
    needs = pod.constraints.device_needs
    return bool(needs and not needs.obstacle)


def _with_amounts(pod: Pod, placed_with: Resources | None, extras: dict[str, ExtraRequests]) -> Pod:
    """A pod is often seen before its claims are made, so its placement knows better what it asks for."""
    if not (pod.resource_claims or pod.constraints.device_needs or pod.key in extras):
        return pod
    if placed_with is not None:
        own = {name: amount for name, amount in pod.requests.items() if not is_extended(name)}
        return without_claims(pod, placed_with | own)
    extra = None if _had_claims(pod) else extras.get(pod.key)
    return without_claims(pod, (extra.added_to(pod) if extra else pod).requests)


def _sort(pod: Pod) -> str:
    return sort_of(pod.namespace, "", pod.app, pod.requests)


def _submit(workload: Workload, lives: list[Life], unknown_run_s: float) -> None:
    ran = defaultdict(list)
    for life in lives:
        if life.pod and life.bound_at is not None and life.released_at is not None:
            ran[_sort(life.pod)].append(life.released_at - life.bound_at)
    usual = {sort: median(seconds) for sort, seconds in ran.items()}
    guessed = with_claims = 0
    for life in lives:
        pod, bound_at = life.pod, life.bound_at
        # Another scheduler's binding is known to the second, and so may seem older than the wait before it.
        waited = pod is not None and not pod.node and (life.seen_at or 0) >= workload.start
        running = bound_at is not None and bound_at <= workload.start and not waited
        if pod is None and running:
            pod = Pod(life.uid, life.namespace, life.name, workload.start, life.requests or {})
        if pod is None or (pod.member and pod.member.synthetic and not running):
            continue  # The engine makes its own placeholders.
        promptly = life.seen_at is not None and life.seen_at - pod.created_at <= _SEEN_PROMPTLY_S
        at = min((life.seen_at if promptly else None) or pod.created_at, bound_at or inf)
        if bound_at is None:
            guessed += _sort(pod) not in usual
            run_s = usual.get(_sort(pod), unknown_run_s)
        else:
            run_s = (life.released_at or inf) - bound_at
        with_claims += bool(pod.claims)
        pod = replace(
            pod, node=life.node or "" if running else "", phase="Running" if running else "Pending", ready=running,
            started_at=bound_at if running else None, gone_by=None, claims=(), gated=False, rival=False,
            constraints=replace(pod.constraints, numa_policy="") if pod.constraints.numa_policy else pod.constraints,
        )  # fmt: skip
        # The pod that really took an evicted one's place is in the history too.
        restarts = life.release_reason != "evicted"
        workload.submissions.append(Submission(at, pod, run_s, life.ended_at or inf, restarts, bound_at))
    if guessed:
        workload.notes.append(f"{count(guessed, 'pod')} never ran, nor did any alike: each got {span(unknown_run_s)}.")
    if with_claims:
        workload.notes.append(f"The volumes of {count(with_claims, 'pod')} were left out: history does not keep them.")


def keep_parallelism(submissions: list[Submission]) -> None:
    """A pod that a Job made when another had ended comes when that one ends in the simulation."""
    running: defaultdict[str, list[tuple[float, float, int]]] = defaultdict(list)
    for index, each in sorted(enumerate(submissions), key=lambda pair: pair[1].at):
        if not (each.pod.owners and each.pod.owners[0].kind == JOB):
            continue
        if (siblings := running[each.pod.controller]) and not each.pod.node:
            end, start, earlier = siblings[0]
            if start < each.at and end <= each.at + _SEEN_PROMPTLY_S:
                heapq.heappop(siblings)
                submissions[index] = each._replace(follows=(earlier, max(each.at - end, 0)))
        if each.recorded_start is not None:
            heapq.heappush(siblings, (each.recorded_start + each.run_s, each.recorded_start, index))


def _with_live_gangs(connection: Connection, apps: list[AppLife]) -> list[AppLife]:
    """History has an owner's gang only once its app has ended."""
    rows = app_rows(connection, [app.key for app in apps if not app.group]).values()
    groups = {row.uid: row.as_group(max(row.reached_minimum, row.owner_gang.minimum)) for row in rows if row.owner_gang}
    return [replace(app, group=app.group or groups.get(app.uid)) for app in apps]


def _regroup(workload: Workload, apps: list[AppLife]) -> None:
    """Gives each group its pods. Groups that had the same name in turn get different ones."""
    namesakes: defaultdict[str, list[AppLife]] = defaultdict(list)
    for app in {app.uid: app for app in apps}.values():
        namesakes[app.key].append(app)
    members: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for index, (_, pod, *_) in enumerate(workload.submissions):
        if pod.member and (pod.member.needs_group or pod.member.owner) and pod.app in namesakes:
            turn = max(bisect_right(namesakes[pod.app], pod.created_at, key=lambda app: app.created_at) - 1, 0)
            if pod.member.needs_group or namesakes[pod.app][turn].group:
                members[pod.app, turn].append(index)
    lost = 0
    for (key, turn), indexes in members.items():
        app, own = namesakes[key][turn], [workload.submissions[index] for index in indexes]
        lost += app.group is None
        group, suffix = app.group or _inferred(app, own), f"#{turn}" if turn else ""
        group = replace(group, key=key + suffix, name=group.name + suffix, status={}, admitted=False, finished=False)
        # Members that had ended before the stretch began are not in it.
        begun = any(each.pod.node for each in own)
        workload.groups.append(replace(group, min_member=min(group.min_member, len(own))) if begun else group)
        for index, each in zip(indexes, own, strict=True):
            workload.submissions[index] = each._replace(pod=replace(in_group(each.pod), app=group.key))
    if lost:
        workload.notes.append(f"The size of {count(lost, 'PodGroup')} was inferred, since history lacks it.")


def _inferred(app: AppLife, own: list[Submission]) -> Group:
    """Its minimum is taken to be the pods that started first, together."""
    starts = Counter(round(each.recorded_start / 10) for each in own if each.recorded_start is not None)
    pod, member = own[0].pod, own[0].pod.member
    assert member
    first = min(starts, default=0)
    size = starts[first] + starts[first + 1] or len(own)
    name, queue = app.key.partition("/")[2], app.queue.rpartition(".")[2]
    return Group(app.key, app.uid, pod.namespace, name, app.created_at, member.dialect, queue, size)
