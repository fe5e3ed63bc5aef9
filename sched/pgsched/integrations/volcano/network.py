"""Reads HyperNodes, and the `networkTopology` by which a gang asks for one."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.hints import whole_number
from pgsched.integrations.kubernetes.selectors import conditions, label_selector
from pgsched.integrations.yaml_text import quote
from pgsched.model import patterns
from pgsched.model.api import Decoded, Watched
from pgsched.model.constraints import NOTHING
from pgsched.model.levels import HyperNode, tier_level
from pgsched.model.pods import Member
from pgsched.model.workload import NARROWEST, Topology

MODE = "volcano.sh/network-topology-mode"
HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
TASK_INDEX = "volcano.sh/task-index"
_API = "/apis/topology.volcano.sh/v1alpha1"


class NetworkTopology(wire.Wire):
    mode: str = ""
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


def topology_of(asked: NetworkTopology | None, field: str) -> Topology | None:
    """Either mode tries the lowest tier first. Raises ValueError, which names the field."""
    if asked is None:
        return None
    if asked.mode == "soft":
        return Topology(tier_level(0), False)
    number, name = asked.highest_tier_allowed, asked.highest_tier_name
    if asked.mode not in ("", "hard"):
        raise ValueError(f"{field}: the mode {quote(asked.mode)} is neither hard nor soft")
    if (number is None) == (not name):
        raise ValueError(f"{field}: the mode hard needs a highest tier, by either its number or its name")
    if excess := limits.excess((f"the length of the tier's name in {field}", len(name), limits.NAME_LENGTH)):
        raise ValueError(excess)
    return Topology(NARROWEST, False, tier_level(name if number is None else number))


def beside(annotated: Topology | None, asked: NetworkTopology | None, field: str) -> Topology | None:
    """With what Kueue's annotations ask of the same pods. A requirement outranks a preference. Raises ValueError."""
    own = topology_of(asked, field)
    if not (annotated and own and own.within):
        return annotated or own
    if annotated.required or annotated.within:
        raise ValueError(f"{field} and Kueue's annotation both require a domain: keep one of them")
    return own


def annotated(meta: wire.ObjectMeta, member: Member) -> Member:
    """Volcano's controller copies the pod's request to the group that it generates, which may come late or never."""
    annotations = meta.annotations
    if (rank := whole_number(annotations.get(TASK_INDEX) or meta.labels.get(TASK_INDEX))) is not None:
        member = replace(member, rank=rank if member.rank is None else member.rank)
    if MODE not in annotations and HIGHEST_TIER not in annotations:
        return member
    try:
        return replace(member, topology=beside(member.topology, _from_annotations(annotations), MODE))
    except ValueError as error:
        return replace(member, invalid=member.invalid or str(error))


def _from_annotations(annotations: Mapping[str, str]) -> NetworkTopology:
    mode, text = annotations.get(MODE, "").strip().lower(), annotations.get(HIGHEST_TIER, "").strip()
    tier = whole_number(text)
    if text and tier is None and mode != "soft":
        raise ValueError(f"{HIGHEST_TIER}: {quote(text)} is not a whole number")
    return NetworkTopology(mode, tier)


class _Pattern(wire.Wire):
    pattern: str = ""


class _Selector(wire.Wire):
    exact_match: wire.Named | None = None
    regex_match: _Pattern | None = None
    label_match: wire.LabelSelector | None = None


class _Member(wire.Wire):
    type: str = ""
    selector: _Selector = msgspec.field(default_factory=_Selector)


class _Spec(wire.Wire):
    tier: int = 0
    tier_name: str = ""
    members: tuple[_Member, ...] | None = None


class _HyperNode(wire.Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


def watched() -> Watched:
    return Watched(
        "hypernodes", path("hypernodes", api=_API), HyperNode, decode_hyper_node, optional=True, may_deny=True
    )


def decode_hyper_node(raw: bytes) -> Decoded:
    found = wire.decode(raw, _HyperNode)
    name, spec = found.metadata.name, found.spec
    bare = HyperNode(name, spec.tier, limits.shortened(spec.tier_name, limits.NAME_LENGTH))
    try:
        return name, _with_members(bare, spec.members or ())
    except ValueError as error:
        return name, replace(bare, invalid=str(error))


def _with_members(bare: HyperNode, members: tuple[_Member, ...]) -> HyperNode:
    below = [each.selector for each in members if each.type == "HyperNode"]
    own = [each.selector for each in members if each.type != "HyperNode"]
    texts = tuple(each.regex_match.pattern for each in own if each.regex_match)
    by_label = [each.label_match for each in own if each.label_match]
    if not all(each.exact_match for each in below):
        raise ValueError("a member of the type HyperNode needs an exactMatch")
    if excess := limits.excess(
        ("the number of its patterns", len(texts), limits.PATTERNS),
        ("the length of a pattern", max(map(len, texts), default=0), limits.PATTERN_LENGTH),
        ("the number of conditions in its labelMatch", sum(max(conditions(e), 1) for e in by_label), limits.CONDITIONS),
    ):
        raise ValueError(excess)
    for text in texts:
        try:
            patterns.check(text)
        except patterns.PatternError as error:
            raise ValueError(f"the pattern {quote(text)}: {error}") from None
    if NOTHING in (selectors := tuple(map(label_selector, by_label))):
        raise ValueError("a labelMatch is malformed")
    children, nodes = (tuple(each.exact_match.name for each in its if each.exact_match) for its in (below, own))
    return replace(bare, children=children, nodes=nodes, patterns=texts, selectors=selectors)
