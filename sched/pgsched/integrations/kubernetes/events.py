"""Writes Kubernetes events."""

import hashlib
from datetime import UTC, datetime

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.registry import installed
from pgsched.model.api import Call, Request
from pgsched.model.effects import Notice

_MAX_NOTE_BYTES = 1024
_SAME_EVENT_S = 300


@call.register
def _notice(effect: Notice, installation: Installation) -> Call:
    target, now = effect.target, datetime.now(UTC)
    # A repeat gets the same name, so the server refuses it, whichever replica sends it.
    period = 0 if effect.once else now.timestamp() // _SAME_EVENT_S
    digest = hashlib.blake2s(wire.encode((effect, period)), digest_size=8).hexdigest()
    api_versions = {kind: version for each in installed() for kind, version in each.api_versions.items()}
    note = effect.note.encode()
    if len(note) > _MAX_NOTE_BYTES:
        note = note[: _MAX_NOTE_BYTES - 3] + b"..."
    event = {
        "metadata": {"name": f"{target.name[:200].rstrip('-.')}.{digest}"},
        "eventTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": "Warning" if effect.warning else "Normal",
        "reason": effect.reason[:128],
        "action": effect.action[:128],
        "note": note.decode(errors="ignore"),
        "reportingController": "pgsched",
        "reportingInstance": installation.instance[:128],
        "regarding": {
            "apiVersion": api_versions.get(target.kind, "v1"),
            "kind": target.kind,
            "namespace": target.namespace,
            "name": target.name,
            "uid": target.uid,
        },
    }
    events = path("events", target.namespace or "default", api="/apis/events.k8s.io/v1")
    response = yield Request("POST", events, wire.encode(event))
    return judged(response, done=(404, 409))
