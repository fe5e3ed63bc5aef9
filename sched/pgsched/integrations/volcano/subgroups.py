"""Reads a PodGroup's `subGroupPolicy`, which is also what a Volcano Job's `partitionPolicy` becomes."""

from collections.abc import Sequence

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.selectors import conditions, label_selector
from pgsched.integrations.volcano.network import NetworkTopology, topology_of
from pgsched.integrations.yaml_text import quote
from pgsched.model.constraints import NOTHING
from pgsched.model.workload import SubgroupPolicy

_FIELD = "spec.subGroupPolicy"


class Policy(wire.Wire):
    name: str = ""
    label_selector: wire.LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    sub_group_size: int = 1
    min_sub_groups: int = 0
    network_topology: NetworkTopology | None = None


def policies_of(given: Sequence[Policy]) -> tuple[SubgroupPolicy, ...]:
    """Raises ValueError, which names the field."""
    keys = [each.match_label_keys or () for each in given]
    if excess := limits.excess(
        (f"the number of entries in {_FIELD}", len(given), limits.SUBGROUP_POLICIES),
        (f"the length of a name in {_FIELD}", max((len(each.name) for each in given), default=0), limits.NAME_LENGTH),
        (f"the number of matchLabelKeys in {_FIELD}", max(map(len, keys), default=0), limits.SUBGROUP_KEYS),
        (f"the number of conditions in {_FIELD}", sum(conditions(e.label_selector) for e in given), limits.CONDITIONS),
    ):
        raise ValueError(excess)
    found: dict[str, SubgroupPolicy] = {}
    for index, each in enumerate(given):
        field = f"{_FIELD}[{index}]"
        selector = label_selector(each.label_selector) if each.label_selector else ()
        if not each.name or each.name in found:
            raise ValueError(f"{field}: it needs a name of its own, and has {quote(each.name)}")
        if selector == NOTHING:
            raise ValueError(f"{field}: its labelSelector is malformed")
        topology = topology_of(each.network_topology, f"{field}.networkTopology")
        size, least = max(each.sub_group_size, 1), max(each.min_sub_groups, 0)
        found[each.name] = SubgroupPolicy(each.name, selector, keys[index], size, least, topology)
    return tuple(found.values())
