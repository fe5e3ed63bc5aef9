"""Reads how a pod's set is cut into slices, and with which other sets it shares a domain."""

from collections.abc import Mapping

from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.kubernetes.hints import whole_number
from pgsched.integrations.kubernetes.selectors import is_label_key
from pgsched.integrations.yaml_text import quote
from pgsched.model.pods import Member
from pgsched.model.workload import Slices, Topology

SLICE_TOPOLOGY = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
NESTED_SLICES = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
SET_GROUP = "kueue.x-k8s.io/podset-group-name"


def annotated(annotations: Mapping[str, str], member: Member) -> Member:
    if NESTED_SLICES in annotations:
        return replace(member, unsupported=member.unsupported or NESTED_SLICES)
    if SLICE_TOPOLOGY not in annotations and SET_GROUP not in annotations:
        return member
    if member.gang:  # Its placeholders would take their nodes without regard to either.
        return replace(member, unsupported=member.unsupported or "slices or a pod set group beside task groups")
    try:
        group = limits.shortened(annotations.get(SET_GROUP, "").strip(), limits.NAME_LENGTH)
        return replace(member, slices=_slices(annotations), set_group=group)
    except ValueError as error:
        return replace(member, invalid=member.invalid or str(error))


def _slices(annotations: Mapping[str, str]) -> Slices | None:
    key, text = annotations.get(SLICE_TOPOLOGY, "").strip(), annotations.get(SLICE_SIZE, "").strip()
    if not key:
        return None
    if not is_label_key(key):
        raise ValueError(f"{SLICE_TOPOLOGY}: {quote(key)} is not the key of a label")
    size = whole_number(text) or 0
    if text and not size:
        raise ValueError(f"{SLICE_SIZE}: {quote(text)} is not a whole number above 0")
    return Slices(size, Topology(key, required=True))
