"""The resources and annotations by which pods, the scheduler and volcano-vgpu-device-plugin speak of shared cards."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.quantity import resources
from pgsched.integrations.volcano.pods import group_name
from pgsched.integrations.yaml_text import quote
from pgsched.model.pods import Pod
from pgsched.model.resources import INT64_MAX
from pgsched.model.vgpu import Card, CardNeeds, CardRequest, CardShare, Handover

NUMBER, MEMORY = "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory"
PERCENTAGE, CORES = "volcano.sh/vgpu-memory-percentage", "volcano.sh/vgpu-cores"
REGISTER = "volcano.sh/node-vgpu-register"
GIVEN, TO_TAKE = "volcano.sh/vgpu-ids-new", "volcano.sh/devices-to-allocate"
TURN, PHASE, MODE = "volcano.sh/vgpu-time", "volcano.sh/bind-phase", "volcano.sh/vgpu-mode"

_RESOURCES = (NUMBER, MEMORY, PERCENTAGE, CORES)
_VENDOR = "NVIDIA"
_MOST_ENTRIES = 256
# Older plugins name no mode.
_CARD = re.compile(r"([^,;]{1,128}),([0-9]{1,9}),([0-9]{1,9}),([^,]{1,128}),([^,]*)(?:,([^,]*).*)?")
_SHARE = re.compile(r"([^,]{1,128}),[^,]*,([0-9]{1,9}),([0-9]{1,9})")


def cards(meta: wire.ObjectMeta) -> tuple[Card, ...]:
    """A node's. An entry that cannot be read is left out."""
    entries = map(_CARD.fullmatch, meta.annotations.get(REGISTER, "").split(":")[:_MOST_ENTRIES])
    return tuple(
        Card(uuid, int(slots), int(memory), kind, healthy == "true", mode == "mig")
        for uuid, slots, memory, kind, healthy, mode in (entry.groups() for entry in entries if entry)
        if _VENDOR in kind and int(memory)
    )


def with_cards(pod: wire.Pod, record: Pod) -> Pod:
    """With what it asks of cards and, once it is bound, what it was given."""
    if record.requests.keys().isdisjoint(_RESOURCES):
        return record
    # No node offers the percentage, and the kubelet ignores it.
    record = replace(record, requests={name: n for name, n in record.requests.items() if name != PERCENTAGE})
    notes, member = pod.metadata.annotations, record.member
    if record.node:
        record = replace(record, cards=_shares(notes.get(GIVEN, "")), handover_turn=_turn(notes))
    if not (member and (requests := tuple(_requests(pod.spec.containers)))):
        return record
    if (mode := notes.get(MODE, "hami-core")) != "hami-core":
        member = replace(member, unsupported=member.unsupported or f"a vGPU in the mode {quote(mode)} ({MODE})")
    if not all(request.handed_over for request in requests):
        warning = f"{MEMORY} without {NUMBER} counts on one card, but the device plugin gives the container none"
        member = replace(member, warnings=(*member.warnings, warning))
    types = _listed(notes.get("nvidia.com/use-gputype", "").upper())
    apart = notes.get("volcano.sh/vgpu-podgroup-policy") == "spread" and group_name(pod.metadata)
    needs = CardNeeds(
        requests,
        types,
        () if types else _listed(notes.get("nvidia.com/nouse-gputype", "").upper()),
        _listed(notes.get("volcano.sh/vgpu-use-gpuuuid", "")),
        _listed(notes.get("volcano.sh/vgpu-nouse-gpuuuid", "")),
        record.app if apart else "",
    )
    return replace(record, member=member, constraints=replace(record.constraints, cards=needs))


def annotations(node: str, handover: Handover) -> dict[str, str]:
    return {
        "volcano.sh/vgpu-node": node,
        TURN: str(handover.turn),
        GIVEN: _written(handover.shares),
        TO_TAKE: _written(handover.to_take),
        PHASE: "allocating",
        "volcano.sh/bind-time": str(handover.at),
    }


def _requests(containers: Iterable[wire.Container]) -> Iterator[CardRequest]:
    for container in containers:
        given = container.resources.requests | container.resources.limits
        asked = resources({name: given[name] for name in _RESOURCES if name in given})
        if count := asked.get(NUMBER, 0) if NUMBER in given else int(MEMORY in given):
            percent = asked.get(PERCENTAGE) or (0 if asked.get(MEMORY) else 100)
            yield CardRequest(count, 0 if percent else asked[MEMORY], percent, asked.get(CORES, 0), NUMBER in given)


def _listed(text: str) -> tuple[str, ...]:
    """Nothing is left out: the limit on a pod's size bounds it."""
    return tuple(filter(None, map(str.strip, text.split(","))))


def _shares(text: str) -> tuple[CardShare, ...]:
    shares = (
        CardShare(found[1], int(found[2]), int(found[3]), container)
        for container, entries in enumerate(text.split(";"))
        for found in map(_SHARE.fullmatch, entries.split(":"))
        if found
    )
    return tuple(islice(shares, _MOST_ENTRIES))


def _turn(notes: dict[str, str]) -> int | None:
    if _VENDOR not in notes.get(TO_TAKE, "") or notes.get(PHASE) in ("success", "failed"):
        return None
    turn = notes.get(TURN, "")
    return int(turn) if re.fullmatch("[0-9]{1,18}", turn) else INT64_MAX


def _written(shares: tuple[CardShare, ...]) -> str:
    by_container: dict[int, str] = {}
    for share in shares:
        entry = f"{share.uuid},{_VENDOR},{share.memory_mib},{share.cores}:"
        by_container[share.container] = by_container.get(share.container, "") + entry
    return ";".join(by_container.values())
