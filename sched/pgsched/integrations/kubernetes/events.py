"""Writes Kubernetes events."""

import hashlib
import time
from functools import cache

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import protobuf, wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.registry import installed
from pgsched.model.api import Call, Request
from pgsched.model.effects import Notice

_MAX_NOTE_BYTES = 1024
_SAME_EVENT_S = 300


@call.register
def _notice(effect: Notice, installation: Installation) -> Call:
    target, now_ns = effect.target, time.time_ns()
    # A repeat gets the same name, so the server refuses it, whichever replica sends it.
    period = 0 if effect.once else now_ns / 1e9 // _SAME_EVENT_S
    digest = hashlib.blake2s(wire.encode((effect, period)), digest_size=8).hexdigest()
    note = effect.note.encode()
    if len(note) > _MAX_NOTE_BYTES:
        note = note[: _MAX_NOTE_BYTES - 3] + b"..."
    event = protobuf.event(
        name=f"{target.name[:200].rstrip('-.')}.{digest}",
        at_ns=now_ns,
        instance=installation.instance[:128],
        action=effect.action[:128],
        reason=effect.reason[:128],
        regarding=target,
        api_version=_api_version(target.kind),
        note=note.decode(errors="ignore"),
        kind="Warning" if effect.warning else "Normal",
    )
    events = path("events", target.namespace or "default", api="/apis/events.k8s.io/v1")
    response = yield Request("POST", events, event, protobuf.TYPE)
    return judged(response, done=(404, 409))


@cache
def _api_version(kind: str) -> str:
    return next((each.api_versions[kind] for each in installed() if kind in each.api_versions), "v1")
