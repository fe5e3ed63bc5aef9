"""Watches the owners of pgsched's pods. If it may not list them, pods that show no sign of a gang are still placed."""

from functools import partial

from msgspec.structs import replace

from pgsched.integrations.installation import YUNIKORN, Installation
from pgsched.integrations.kubernetes import hints, members, owners, wire
from pgsched.integrations.limits import UID_LENGTH, shortened
from pgsched.integrations.owners.backoff import index_failures
from pgsched.integrations.owners.calls import APPS, BATCH
from pgsched.integrations.owners.objects import DEFAULT_SCHEDULER, MIN_MEMBER, decode_owner
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.caching import bounded_cache
from pgsched.model.owners import CRON_JOB, DEPLOYMENT, JOB, STATEFUL_SET, GangOwner, OwnerRef
from pgsched.model.pods import Member

_API_VERSIONS = {JOB: "batch/v1", DEPLOYMENT: "apps/v1", STATEFUL_SET: "apps/v1"}
"""Other APIs have kinds of the same names."""


class Owners(Integration):
    precedence = 200

    def watched(self, installation: Installation) -> list[Watched]:
        """Not ReplicaSets, which are many: a pod's name for its ReplicaSet gives the Deployment's."""
        names = frozenset(installation.scheduler_names)
        # YuniKorn's admission controller changes the scheduler of pods, and not that of their templates.
        redirected = {DEFAULT_SCHEDULER} if YUNIKORN in names else set()
        return [
            owners.collection(kind, api, partial(decode_owner, kind, names | redirected if kind == JOB else names))
            for kind, api in ((JOB, BATCH), (CRON_JOB, BATCH), (DEPLOYMENT, APPS), (STATEFUL_SET, APPS))
        ]

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        failures = index_failures(meta) if meta.annotations else 0
        return replace(member, failures=failures) if failures else member

    def owner_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        meta = pod.metadata
        if (controller := meta.controller) is None:
            return None
        top = members.owners(controller, meta.labels)[-1]
        if _API_VERSIONS.get(top.kind) != controller.api_version:
            return None
        uid = shortened(controller.uid, UID_LENGTH) if top.kind == controller.kind else ""
        is_certain = hints.GANG in meta.annotations or MIN_MEMBER in meta.annotations
        return top.id, replace(member, owner=_gang_owner(top, uid, is_certain))


@bounded_cache
def _gang_owner(ref: OwnerRef, uid: str, is_certain: bool) -> GangOwner:
    return GangOwner(ref, uid, is_certain)


INTEGRATION = Owners
