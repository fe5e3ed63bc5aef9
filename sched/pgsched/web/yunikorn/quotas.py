"""Queues, and what users and groups hold in them."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from pgsched.explain.queues import QueueUse
from pgsched.model.queue_specs import ANONYMOUS, EVERYONE, ROOT, QueueSpec, lineage, parent_of
from pgsched.model.resources import Resources, add, less
from pgsched.store.reads.members import AppUse
from pgsched.web.yunikorn.forms import PARTITION, Json, amounts, percents, present


def running_apps(app_uses: list[AppUse]) -> Counter[str]:
    """By queue, with those below it."""
    return Counter(path for queue, *_ in {(each.queue, each.key) for each in app_uses} for path in lineage(queue))


def queue(use: QueueUse, running: Mapping[str, int], subtree: bool, top: bool = True) -> Json:
    spec, template = use.spec, use.spec.template
    maximum = use.ceiling if use.path == ROOT else spec.maximum
    return {
        "queuename": use.path,
        "status": {"Open": "Active", "Closed": "Stopped"}.get(use.state, use.state),
        "partition": PARTITION if top else "",
        "isLeaf": not (use.children or spec.is_parent or use.path == ROOT),
        "isManaged": use.path == ROOT or spec.listed or bool(spec.object_name),
        "currentPriority": spec.priority_offset,
        "prioritySorting": spec.by_priority,
        "preemptionEnabled": spec.preemption != "disabled",
        "isPreemptionFence": spec.preemption == "fence",
        "isPriorityFence": spec.priority_fence,
    } | present(
        parent=parent_of(use.path),
        maxResource=amounts(maximum),
        guaranteedResource=amounts(spec.guaranteed),
        allocatedResource=amounts(use.allocated),
        pendingResource=amounts(use.pending),
        headroom=amounts(dict.fromkeys(use.ceiling, 0) | less(use.ceiling, use.allocated)),
        absUsedCapacity=percents(use.allocated, maximum),
        properties=spec.properties,
        maxRunningApps=spec.max_apps,
        runningApps=running.get(use.path),
        sortingPolicy=spec.app_order,
        preemptionDelay=f"{spec.preemption_delay_s:g}s",
        priorityOffset=spec.priority_offset,
        childNames=[child.path for child in use.children],
        children=subtree and [queue(child, running, subtree, top=False) for child in use.children],
        template=template
        and present(
            maxApplications=template.max_apps,
            maxResource=amounts(template.maximum),
            guaranteedResource=amounts(template.guaranteed),
            properties=template.properties,
        ),
    )


def users(app_uses: list[AppUse], specs: Mapping[str, QueueSpec]) -> dict[str, Json]:
    by_user = defaultdict(list)
    for app_use in app_uses:
        by_user[app_use.user or ANONYMOUS].append(app_use)
    return {
        name: present(
            userName=name,
            groups={each.app: group for each in theirs if (group := _group_of(each, specs))},
            queues=_usage(theirs, specs, "users", name),
        )
        for name, theirs in sorted(by_user.items())
    }


def groups(app_uses: list[AppUse], specs: Mapping[str, QueueSpec]) -> dict[str, Json]:
    """As in YuniKorn, only a group that has a limit is tracked."""
    by_group = defaultdict(list)
    for app_use in app_uses:
        if group := _group_of(app_use, specs):
            by_group[group].append(app_use)
    return {
        name: present(
            groupName=name,
            applications=sorted({each.app for each in theirs}),
            queues=_usage(theirs, specs, "groups", name),
        )
        for name, theirs in sorted(by_group.items())
    }


def _group_of(app_use: AppUse, specs: Mapping[str, QueueSpec]) -> str:
    """The first of its user's groups that has a limit, from its own queue upwards."""
    limits = (limit for path in lineage(app_use.queue) if path in specs for limit in specs[path].limits)
    named = (name for limit in limits for name in limit.groups if name in (*app_use.groups, EVERYONE))
    return next(named, "") if app_use.groups else ""


def _usage(app_uses: list[AppUse], specs: Mapping[str, QueueSpec], holders: str, name: str) -> Json:
    held: defaultdict[str, Resources] = defaultdict(dict)
    apps, children = defaultdict(set), defaultdict(set)
    for app_use in app_uses:
        for path in lineage(app_use.queue):
            add(held[path], app_use.requests, app_use.pods)
            apps[path].add(app_use.app)
            children[parent_of(path)].add(path)
    names = {name, EVERYONE} if holders == "users" else {name}

    def subtree(path: str) -> Json:
        limits = specs[path].limits if path in specs else ()
        limit = next((each for each in limits if names.intersection(getattr(each, holders))), None)
        return present(
            queuePath=path,
            resourceUsage=amounts(held[path]),
            runningApplications=sorted(apps[path]),
            maxResources=limit and amounts(limit.maximum),
            maxApplications=limit and limit.max_apps,
            children=[subtree(child) for child in sorted(children[path])],
        )

    return subtree(ROOT)
