"""What would end a wait."""

from collections.abc import Iterable, Iterator

from pgsched.explain.words import count, listed
from pgsched.model.resources import PODS, Resources, written
from pgsched.model.waits import COUNTING_REPLACEMENTS, INSUFFICIENT, Code, Shortage, Wait

_FOR_CAUSES = {
    "taint": "Tolerate the taint {subject}, which keeps it off {nodes}.",
    "cordoned": "Uncordon some of the cordoned nodes: `pgsched nodes` shows which.",
    "not_selected": "Widen the scheduler's --node-selector, which leaves out {nodes}.",
    "node_affinity": "Loosen its nodeSelector or node affinity, which leaves out {nodes}, or label a node to match.",
    "node_feature": "Turn on the kubelet's feature {subject}, which {nodes} lack, or do without it.",
    "ports": "Use another hostPort, or none.",
    "pod_affinity": "Start the pods that its pod affinity asks to be near, or make the rule a preference.",
    "pod_anti_affinity": "Make its pod anti-affinity a preference, or add nodes in a new topology domain.",
    "existing_anti_affinity": "Change the labels that other pods' anti-affinity selects, or add nodes.",
    "spread": "Raise maxSkew or use ScheduleAnyway, or add room in the domain that has the fewest of its pods.",
    "spread_label": "Give {nodes} the label that its topology spread constraint names.",
    "node_group": "Add nodes to its queue's node groups, or use another queue.",
    "reserved": "Declare a run time with activeDeadlineSeconds: a pod that will end in time may use reserved room.",
    "nominated": "Wait for another scheduler to finish preempting on {nodes}.",
    "tied": "Wait: room on {nodes} is kept for a pod that has no other node, such as a DaemonSet's.",
    "replacement": "Wait: room on {nodes} is kept briefly for a running gang whose lost pod is being made again.",
    "topology": "Prefer the gang's topology instead of requiring it.",
    "volume_node_affinity": "Make room on the nodes that can reach its volume.",
    "volume_zone": "Make room in its volume's zone.",
    "no_volume": "Create a PersistentVolume that suits its claim, or use a StorageClass that provisions one.",
    "storage_capacity": "Ask for a smaller volume, or add storage.",
    "attach_limit": "Use fewer volumes, or add nodes.",
    "disk_conflict": "End the pod that has the same disk mounted.",
    "claim_in_use": "End the pod that uses its ReadWriteOncePod claim.",
    "numa": "Loosen its NUMA policy, or ask for no more CPUs than one NUMA node has.",
}
_ROUTINE = "Nothing: this step ends by itself."
_FOR_CODES = {
    Code.GANG_INCOMPLETE: "Create the missing pods, or lower the gang's minimum to {have}.",
    Code.TOPOLOGY: "Make room within one value of {subject}, or prefer that topology instead of requiring it.",
    Code.CLUSTER_FULL: "Add nodes, lower the group's minResources, or wait for other apps to end.",
    Code.GUARANTEED_ELSEWHERE: "Add nodes, or lower the guarantees of the queues beside {subject}.",
    Code.QUEUE_MAX_APPS: "Wait for an app in {subject} to end, or raise its limit on apps above {need}.",
    Code.QUEUE_MISSING: "Create the queue {subject}, or name one that `pgsched queues` lists.",
    Code.QUEUE_CLOSED: "Open the queue {subject}, or use another.",
    Code.QUEUE_REFUSED: "Name a leaf queue that admits its user, or change the placement rules or ACLs.",
    Code.APP_ENDING: _ROUTINE,
    Code.GROUP_MISSING: "Create the PodGroup {subject} in its namespace.",
    Code.CONFIG_MISSING: "Put the configuration right. `pgsched config check` tests a file.",
    Code.PLACEHOLDERS: "Room for the placeholders. Ask why about the app {subject} to see what they lack.",
    Code.VICTIMS_LEAVING: _ROUTINE,
    Code.GANG_HELD: _ROUTINE,
    Code.VOLUMES_BINDING: "Nothing, unless it lasts: then look at the claims' events and at their provisioner.",
    Code.VOLUME: "Put {subject} right: its events say more.",
    Code.BIND_REFUSED: "Remove whatever refuses the binding, such as an admission webhook. It is tried again.",
    Code.GATED: "Whoever set its scheduling gates must remove them.",
    Code.UNSUPPORTED: "Drop the requirement, or give the pod to a scheduler that supports it.",
    Code.INVALID: "Correct the setting.",
    Code.SET_ASIDE: "Make the pod again without what is named above. If that is no limit, tell the cluster's operator.",
    Code.PLUGIN_FAILED: "Repair or remove the plugin {subject}. The leader's log has its traceback.",
    Code.PLUGIN_REFUSED: "Meet the condition of the plugin {subject}.",
    Code.OTHER_SCHEDULER: "That is up to {subject}, not pgsched.",
}
_LIMITS = {
    Code.QUEUE_MAXIMUM: "the maximum of {subject}",
    Code.USER_LIMIT: "the limit for {detail} in {subject}",
    Code.NAMESPACE_QUOTA: "the ResourceQuota {subject}",
}


def remedies(wait: Wait, largest: Resources) -> Iterator[str]:
    """`largest` is the most that any one node offers of each resource."""
    fields = {"subject": wait.subject, "detail": wait.detail, "have": wait.have, "need": wait.need}
    if wait.code in _LIMITS and COUNTING_REPLACEMENTS in wait.detail:
        yield "Wait: the quota is kept briefly for a running gang whose lost pod is being made again."
    elif wait.code in _LIMITS:
        yield from _against_limit(_LIMITS[wait.code].format(**fields), wait)
    elif wait.code in _FOR_CODES:
        yield _FOR_CODES[wait.code].format(**fields)
    elif not wait.nodes:
        yield "Add a node."
    else:
        yield from _against_nodes(wait, largest)


def _against_limit(limit: str, wait: Wait) -> Iterator[str]:
    if wait.need:
        yield f"Wait for one of the apps to end, or raise {limit} above {count(wait.need, 'app')}."
    if not wait.shortages:
        return
    raised = f"Raise {limit} to {_each(wait.shortages, 'total')}"
    if hopeless := [short for short in wait.shortages if short.asked > short.limit]:
        yield f"{raised}, or ask for less. Waiting cannot help: the whole limit is {_each(hopeless, 'limit')}."
    else:
        yield f"{raised}, or wait until pods under it give back {_each(wait.shortages, 'lack')}."


def _against_nodes(wait: Wait, largest: Resources) -> Iterator[str]:
    hopeless = [short for short in wait.shortages if short.asked > largest.get(short.resource, 0)]
    for short in hopeless:
        most, asked = largest.get(short.resource, 0), written(short.resource, short.asked)
        has = f"the largest that is ready has {written(short.resource, most)}" if most else "no ready node has any"
        yield f"Add a node with {asked} {short.resource}, or ask for less. Waiting cannot help: {has}."
    if hopeless:
        return
    if wait.code is Code.GANG_NO_ROOM and wait.have:
        yield f"Room for {count(wait.need - wait.have, 'more pod')} of the gang: add nodes, or end other pods."
        yield f"Or lower the gang's minimum to {wait.have}, if it can work with so few."
    elif wait.shortages:
        if all(short.asked <= short.limit for short in wait.shortages):
            yield f"Wait until pods on {wait.nearest} give back {_each(wait.shortages, 'lack')}, or add a node."
        else:
            yield "Make room on a node that is large enough, or add one."
        if all(short.used < short.limit and short.resource != PODS for short in wait.shortages):
            yield f"Or ask for at most {_each(wait.shortages, 'free')}, which {wait.nearest} has free."
    elif short_of := [cause.subject for cause in wait.causes if cause.code == INSUFFICIENT]:
        yield f"Wait for pods to give back {listed(short_of)}, or add nodes."
    for cause in wait.causes:
        if cause.code in _FOR_CAUSES:
            yield _FOR_CAUSES[cause.code].format(subject=cause.subject.rstrip(": "), nodes=count(cause.nodes, "node"))


def _each(shortages: Iterable[Shortage], figure: str) -> str:
    def amount(short: Shortage) -> int:
        total = short.used + short.asked
        figures = {"total": total, "lack": total - short.limit, "limit": short.limit, "free": short.limit - short.used}
        return figures[figure]

    return listed(f"{written(short.resource, amount(short))} {short.resource}" for short in shortages)
