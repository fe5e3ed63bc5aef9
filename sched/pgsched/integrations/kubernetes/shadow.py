"""Reads other schedulers' pods as if they were pgsched's, for `--shadow` to record."""

import msgspec
from msgspec.structs import replace

from pgsched.integrations.kubernetes import pods, wire
from pgsched.model.api import Decoded
from pgsched.model.pods import Pod

_LONGEST_MESSAGE = 1000


class _Condition(msgspec.Struct):
    type: str = ""
    message: str = ""


class _Status(msgspec.Struct):
    conditions: tuple[_Condition, ...] = ()


class _Spec(msgspec.Struct, rename="camel"):
    scheduler_name: str = ""


class _Unbound(msgspec.Struct):
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


class _Everyone:
    def __contains__(self, _: object) -> bool:
        return True


def decode_pod(scheduler_names: frozenset[str], raw: bytes, own_namespace: str = "") -> Decoded:
    key, pod = pods.decode_pod(scheduler_names or _Everyone(), raw, own_namespace)
    if not (isinstance(pod, Pod) and pod.member) or pod.node:
        return key, pod
    unbound = wire.decode(raw, _Unbound)
    said = next((each.message for each in unbound.status.conditions if each.type == "PodScheduled"), "")
    elsewhere = unbound.spec.scheduler_name[:_LONGEST_MESSAGE], said[:_LONGEST_MESSAGE]
    return key, replace(pod, member=replace(pod.member, elsewhere=elsewhere))
