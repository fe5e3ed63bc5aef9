"""A pod's selectors, affinities, tolerations and spread constraints."""

from typing import NamedTuple

import msgspec

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import selectors, wire
from pgsched.model.caching import bounded_cache
from pgsched.model.constraints import NOTHING, Constraints, PodTerm, Selector, Spread
from pgsched.model.taints import Toleration

_Pairs = tuple[tuple[str, str], ...]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class _PreferredNodes(wire.Wire):
    weight: int = 0
    preference: wire.NodeSelectorTerm = msgspec.field(default_factory=wire.NodeSelectorTerm)


class _NodeAffinity(wire.Wire):
    required: wire.NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[_PreferredNodes, ...] = msgspec.field(default=(), name=_PREFERRED)


class _PodTerm(wire.Wire):
    topology_key: str = ""
    label_selector: wire.LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: wire.LabelSelector | None = None


class _PreferredPods(wire.Wire):
    pod_affinity_term: _PodTerm
    weight: int = 0


class _PodAffinity(wire.Wire):
    required: tuple[_PodTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[_PreferredPods, ...] = msgspec.field(default=(), name=_PREFERRED)


class _Affinity(wire.Wire):
    node_affinity: _NodeAffinity = msgspec.field(default_factory=_NodeAffinity)
    pod_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)
    pod_anti_affinity: _PodAffinity = msgspec.field(default_factory=_PodAffinity)


class _Toleration(wire.Wire):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class _Spread(wire.Wire):
    topology_key: str = ""
    max_skew: int = 1
    when_unsatisfiable: str = ""
    label_selector: wire.LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Placement(NamedTuple):
    constraints: Constraints
    invalid: str
    """A malformed rule that would otherwise go unenforced."""
    warnings: tuple[str, ...]
    excess: str = ""
    """The limit that the rules are past. Then only those that repel other pods are read, if they are within it."""


def placement(pod: wire.Pod) -> Placement:
    spec, spreads = pod.spec, bytes(pod.spec.topology_spread_constraints)
    return _placement(
        pod.metadata.namespace,
        tuple(spec.node_selector.items()) if spec.node_selector else (),
        bytes(spec.affinity),
        bytes(spec.tolerations),
        spreads,
        tuple(pod.metadata.labels.items()) if b"matchLabelKeys" in spreads else (),
    )


@bounded_cache
def _placement(
    namespace: str, node_selector: _Pairs, affinity_text: bytes, tolerations: bytes, spreads_text: bytes, labels: _Pairs
) -> Placement:
    affinity = msgspec.json.decode(affinity_text, type=_Affinity | None) or _Affinity()
    spreads = msgspec.json.decode(spreads_text, type=tuple[_Spread, ...] | None) or ()
    nodes, near, apart = affinity.node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity
    tolerated = _tolerations(tolerations)
    size = len(affinity_text) + len(tolerations) + len(spreads_text) + sum(len(k) + len(v) for k, v in node_selector)
    if excess := _excess(size, _conditions(affinity, len(node_selector), spreads) + len(tolerated)):
        too_many = _excess(len(wire.encode(apart.required)), sum(map(_term_conditions, apart.required)))
        repelling = () if too_many else tuple(_pod_term(term, namespace) for term in apart.required)
        return Placement(Constraints(apart=repelling), "", (), excess)
    terms = selectors.node_terms(nodes.required)
    warnings = tuple(
        f"affinity.nodeAffinity: term {number} is empty or malformed, and matches no node"
        for number, term in enumerate(terms or (), 1)
        if term is NOTHING
    )
    if node_selector:
        terms = tuple(selectors.equalities(dict(node_selector)) + term for term in terms or ((),))
    own_labels = dict(labels)
    constraints = Constraints(
        node_terms=terms,
        preferred_nodes=tuple(
            (each.weight, term)
            for each in nodes.preferred
            if (term := selectors.node_term(each.preference)) is not NOTHING
        ),
        tolerations=tolerated,
        near=tuple(_pod_term(term, namespace) for term in near.required),
        apart=tuple(_pod_term(term, namespace) for term in apart.required),
        preferred_pods=tuple(
            (sign * each.weight, _pod_term(each.pod_affinity_term, namespace))
            for sign, side in ((1, near), (-1, apart))
            for each in side.preferred
        ),
        spreads=tuple(_spread(each, namespace, own_labels) for each in spreads),
    )
    return Placement(constraints, _malformed(affinity, spreads), warnings)


def _excess(size: int, conditions: int) -> str:
    rules = "its selector, affinities, tolerations and spread constraints"
    return limits.excess(
        (f"the size in bytes of {rules}", size, limits.PLACEMENT_BYTES),
        (f"the number of conditions in {rules}", conditions, limits.CONDITIONS),
    )


def _conditions(affinity: _Affinity, node_selector: int, spreads: tuple[_Spread, ...]) -> int:
    """Each costs a look at every node. The nodeSelector is a part of every required term."""
    nodes, sides = affinity.node_affinity, (affinity.pod_affinity, affinity.pod_anti_affinity)
    required = (nodes.required and nodes.required.node_selector_terms) or ()
    node_terms = (*required, *(each.preference for each in nodes.preferred))
    pod_terms = (term for side in sides for term in (*side.required, *(p.pod_affinity_term for p in side.preferred)))
    return (
        node_selector * max(len(required), 1)
        + sum(len(term.match_expressions or ()) + len(term.match_fields or ()) or 1 for term in node_terms)
        + sum(map(_term_conditions, pod_terms))
        + sum(selectors.conditions(each.label_selector) + len(each.match_label_keys) or 1 for each in spreads)
    )


def _term_conditions(term: _PodTerm) -> int:
    return selectors.conditions(term.label_selector) + selectors.conditions(term.namespace_selector) or 1


def _tolerations(text: bytes) -> tuple[Toleration, ...]:
    """One whose operator is unknown tolerates nothing."""
    found = []
    for each in msgspec.json.decode(text, type=tuple[_Toleration, ...] | None) or ():
        if each.operator == "Exists":
            found.append(Toleration(each.key, each.effect))
        elif each.operator in ("", "Equal"):
            found.append(Toleration(each.key, each.effect, each.value))
        elif each.operator in ("Gt", "Lt"):
            found.append(Toleration(each.key, each.effect, each.value, each.operator))
    return tuple(found)


def _pod_term(term: _PodTerm, namespace: str) -> PodTerm:
    scope = None if term.namespace_selector is None else selectors.label_selector(term.namespace_selector)
    namespaces = tuple(sorted(term.namespaces)) if term.namespaces or scope is not None else (namespace,)
    return PodTerm(term.topology_key, selectors.label_selector(term.label_selector), namespaces, scope)


def _spread(spread: _Spread, namespace: str, labels: dict[str, str]) -> Spread:
    selector: Selector = selectors.label_selector(spread.label_selector)
    if selector is not NOTHING:
        own = selectors.equalities({key: labels[key] for key in spread.match_label_keys if key in labels})
        # Kubernetes counts no pod for an empty selector.
        selector = tuple(dict.fromkeys(selector + own)) or NOTHING
    return Spread(
        spread.topology_key,
        selector,
        namespace,
        spread.max_skew,
        hard=spread.when_unsatisfiable != "ScheduleAnyway",
        min_domains=spread.min_domains,
        honor_affinity=spread.node_affinity_policy == "Honor",
        honor_taints=spread.node_taints_policy == "Honor",
    )


def _malformed(affinity: _Affinity, spreads: tuple[_Spread, ...]) -> str:
    hard = [
        (f"affinity.{side}", selector)
        for side, rules in (("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity))
        for term in rules.required
        for selector in (term.label_selector, term.namespace_selector)
    ]
    hard += [
        ("topologySpreadConstraints", each.label_selector)
        for each in spreads
        if each.when_unsatisfiable != "ScheduleAnyway"
    ]
    for field, selector in hard:
        if selector is not None and selectors.label_selector(selector) is NOTHING:
            return f"{field}: a selector is malformed"
    return ""
