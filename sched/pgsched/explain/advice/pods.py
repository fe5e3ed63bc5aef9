"""Changes to the waiting app itself: asking for less, or requiring less."""

from collections.abc import Callable

from msgspec.structs import replace

from pgsched.explain.advice.changes import Change, change_constraints, change_members, switch
from pgsched.explain.advice.trial import Draft, Trials
from pgsched.model.constraints import Constraints
from pgsched.model.drains import Drain
from pgsched.model.groups import Group
from pgsched.model.levels import tier_level, tier_of
from pgsched.model.owners import Owner
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation
from pgsched.model.resources import PODS, is_bytes, written
from pgsched.model.taints import Toleration
from pgsched.model.waits import DRAINED, INSUFFICIENT, RESERVED, Cause, Wait
from pgsched.model.workload import Topology

_Edit = Callable[[Constraints], Constraints]

_LOOSENED: dict[str, tuple[str, _Edit]] = {
    "node_affinity": ("drop its nodeSelector and required node affinity", lambda its: replace(its, node_terms=None)),
    "ports": ("do without its hostPort", lambda its: replace(its, ports=())),
    "pod_affinity": ("make its required pod affinity a preference", lambda its: replace(its, near=())),
    "pod_anti_affinity": ("make its required pod anti-affinity a preference", lambda its: replace(its, apart=())),
    "spread": ("set its topology spread constraints to ScheduleAnyway", lambda its: replace(its, spreads=())),
    "numa": ("drop its NUMA topology policy", lambda its: replace(its, numa_policy="")),
    "node_feature": ("do without the kubelet features that it uses", lambda its: replace(its, node_features=())),
}
_LOOSENED["spread_label"] = _LOOSENED["spread"]
_OF_SICK_NODES = "node.kubernetes.io/"
_MOST_PER_NODE = 8
_STARTING_S = 60
"""A run time is advised that still ends in time if it takes this long to declare it."""


def loosen(trials: Trials, cause: Cause) -> Change | None:
    if cause.code in _LOOSENED:
        words, edit = _LOOSENED[cause.code]
        return switch(words + _where(trials), lambda draft: change_constraints(trials, draft, edit))
    if cause.code == "taint":
        return _tolerate(trials, cause.subject)
    if cause.code == "topology":
        is_label = tier_of(cause.subject) is None
        words = f"prefer one {cause.subject} instead of requiring it" if is_label else "make its networkTopology soft"
        return switch(words, lambda draft: _prefer(trials, draft))
    if cause.code == RESERVED and (reservation := trials.model.all(Reservation).get(cause.subject)):
        return _declare_run_time(trials, reservation.start_by or 0)
    return _before_drain(trials, cause.subject) if cause.code == DRAINED else None


def smaller_gang(trials: Trials, wait: Wait) -> Change | None:
    app, named = trials.app, trials.app.row.gang_owner
    owner = trials.model.all(Owner).get(named.key(app.row.namespace)) if named and app.owner_gang else None
    size = app.minimum if owner else app.group.min_member if app.group else 0
    if not (trials.is_gang and size > 1):
        return None

    def lower(draft: Draft, fewer: int) -> None:
        if owner and owner.gang:
            draft.change(Owner, owner.key, gang=replace(owner.gang, minimum=size - fewer))
        else:
            draft.change(Group, app.key, min_member=size - fewer)

    return Change(
        "minimum",
        lower,
        lambda fewer: f"lower the gang's minimum to {size - fewer:,}, if it can work with so few",
        most=size - 1,
        first=min(max(wait.need - wait.have, 1), size - 1),
    )


def smaller_pods(trials: Trials, wait: Wait) -> Change | None:
    """Down to an amount that fills some node's free room, or what is left under a limit."""
    short = [each.resource for each in wait.shortages] + [
        each.subject for each in wait.causes if each.code == INSUFFICIENT
    ]
    # What a claim adds is not the pod's to change.
    own = [trials.model.all(Pod)[pod.key].requests for pod in trials.pods]
    if not (name := next((each for each in short if each != PODS and any(each in its for its in own)), "")):
        return None
    nodes, size = trials.model.nodes, len(trials.pods)
    free = set((nodes.allocatable[name] - nodes.used[name])[nodes.usable].tolist())
    fitting = {amount // parts for amount in free for parts in range(1, min(size, _MOST_PER_NODE) + 1)}
    fitting |= {(each.limit - each.used) // parts for each in wait.shortages for parts in (size, wait.need or 1)}
    asked = max(its.get(name, 0) for its in own)
    if not (choices := sorted({_rounded(name, each) for each in fitting if 0 < each < asked}, reverse=True)):
        return None

    def apply(draft: Draft, step: int) -> None:
        for pod in (draft.get(Pod, each.key) for each in trials.pods):
            if pod.requests.get(name, 0) > choices[step - 1]:
                draft.change(Pod, pod.key, requests=pod.requests | {name: choices[step - 1]})

    each = _where(trials) or " in each pod" * (size > 1)
    return Change(
        ("requests", name),
        apply,
        lambda step: f"ask for at most {written(name, choices[step - 1])} {name}{each}",
        len(choices),
    )


def _where(trials: Trials) -> str:
    """Placeholders are made from the task groups, not from the pods."""
    return " in both its pods and its task-groups annotation" * bool(trials.app.row.gang)


def _rounded(resource: str, amount: int) -> int:
    """Nobody asks for odd bytes."""
    return amount >> 20 << 20 if is_bytes(resource) and amount >> 20 else amount


def _tolerate(trials: Trials, taint: str) -> Change | None:
    key, found, _ = taint.partition(": ")
    if not found or key.startswith(_OF_SICK_NODES):
        return None

    def edit(its: Constraints) -> Constraints:
        return replace(its, tolerations=(*its.tolerations, Toleration(key)))

    return switch(f"tolerate the taint {key}{_where(trials)}", lambda draft: change_constraints(trials, draft, edit))


def _prefer(trials: Trials, draft: Draft) -> None:
    if group := trials.app.group:
        policies = tuple(replace(each, topology=_preferred(each.topology)) for each in group.subgroup_policies)
        draft.change(Group, group.key, topology=_preferred(group.topology), subgroup_policies=policies)
    for pod in (draft.get(Pod, each.key) for each in trials.pods):
        if pod.member and (topology := pod.member.topology):
            draft.change_member(pod.key, topology=_preferred(topology))
        if pod.member and (slices := pod.member.slices):
            draft.change_member(pod.key, slices=replace(slices, topology=_preferred(slices.topology)))


def _preferred(topology: Topology | None) -> Topology | None:
    if topology is None:
        return None
    return Topology(topology.key if tier_of(topology.within) is None else tier_level(0), False)


def _before_drain(trials: Trials, key: str) -> Change | None:
    """Without a key, before all that are yet to begin."""
    starts = [each.at for each in trials.model.all(Drain).values() if key in ("", each.key) and each.at > trials.now]
    return _declare_run_time(trials, min(starts, default=0) - max((pod.grace_s for pod in trials.pods), default=0))


def _declare_run_time(trials: Trials, end_by: float) -> Change | None:
    """A pod that will have ended in time may use reserved room, or a node that is to be drained."""
    minutes = (end_by - trials.now - _STARTING_S) // 60
    if minutes < 1:
        return None
    return switch(
        f"declare a run time of at most {minutes:.0f}m in the annotation pgsched.io/run-time, if that is true",
        lambda draft: change_members(trials, draft, run_time_s=60 * minutes),
    )
