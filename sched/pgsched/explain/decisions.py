"""Why a node won, and why a pod was evicted."""

from pgsched.explain.words import count, moment
from pgsched.store.reads.pods import Eviction, Placement

UNSEEN_POD = "a pod of another tenant"
_CHOICES = {
    "adopted": "pgsched did not choose this node: it found the pod already bound there.",
    "placeholder": "It took over the room that one of its app's placeholders held there.",
}
_RULES = {
    "preempt": "a higher priority may take the room of a lower one in the same queue",
    "reclaim": "a queue that is below its share may take room back from one that is above its own",
    "guarantee": "a queue that is below its guarantee may take room from one that is above its own",
    "daemonset": "a DaemonSet's pod may take the room of an equal or lower priority on its node",
    "quota": "a queue whose maximum was lowered is brought back within it",
    "shuffle": "a plugin chose it to be moved",
}


def choice(placement: Placement) -> str:
    by, feasible = placement.chosen_by, placement.feasible_nodes
    if by in _CHOICES:
        return _CHOICES[by]
    if by in _RULES:
        return f"No node had room for it, and evictions could make room on this one (rule {by})."
    if feasible == 1:
        return "It was the only node that had room and passed every filter."
    among = f" of the {count(feasible, 'node')} that had room and passed every filter" if feasible else ""
    if by == "score":
        return f"It had the highest score{'' if placement.score is None else f', {placement.score:g},'}{among}."
    if by == "nodesort":
        return f"By the partition's nodesortpolicy, which ranks nodes by their use, it came first{among}."
    return f"The plugin {by} chose it{f' out{among}' if among else ''}."


def failure(text: str) -> str:
    """An app's, which is written `Reason: text`."""
    reason, _, detail = text.rstrip(".").partition(": ")
    if reason == "Killed":
        return f"The app was killed {detail}, with `pgsched kill`."
    return f"The app failed with {reason}: {detail}."


def rule(eviction: Eviction) -> str:
    return f"The rule is {eviction.rule}: {_RULES.get(eviction.rule, 'a plugin of that name chose it')}."


def priority(counted: int | None, own: int | None) -> str:
    return f"priority {counted}" + ("" if own in (None, counted) else f" (its PodGroup's; the pod's own is {own})")


def gainer(eviction: Eviction) -> str:
    """Empty if no pod gained."""
    if eviction.preemptor_pod is None:
        return ""
    ranked = priority(eviction.preemptor_priority, eviction.preemptor_pod_priority)
    if not eviction.preemptor_pod:
        return f"{UNSEEN_POD} ({ranked})"
    return (
        f"{eviction.preemptor_namespace}/{eviction.preemptor_pod} "
        f"(app {eviction.preemptor_app}, queue {eviction.preemptor_queue}, {ranked})"
    )


def eviction_lines(eviction: Eviction) -> list[str]:
    for_whom = f" to make room for {gainer(eviction)}" if eviction.preemptor_pod is not None else ""
    if eviction.reprieved_at:
        return [f"An eviction{for_whom} was decided at {moment(eviction.at)}, and called off: {eviction.reprieve}."]
    return [
        f"At {moment(eviction.at)}, {eviction.victim_pod} was evicted from node {eviction.node}{for_whom}.",
        f"It had {priority(eviction.victim_priority, eviction.victim_pod_priority)}, in queue {eviction.victim_queue}.",
        rule(eviction),
        "Its whole gang went, since the rest could not have run without it." if eviction.whole_gang else "",
    ]
