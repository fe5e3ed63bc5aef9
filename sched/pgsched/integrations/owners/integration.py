"""Watches the owners of pgsched's pods. Scheduling goes on without them, if it may not list them."""

from collections.abc import Collection
from functools import partial

from pgsched.integrations.installation import YUNIKORN, Installation
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.owners.calls import APPS, BATCH
from pgsched.integrations.owners.objects import DEFAULT_SCHEDULER, decode_owner
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.owners import JOB, Owner


class Owners(Integration):
    def watched(self, installation: Installation) -> list[Watched]:
        """Not ReplicaSets, which are many: a pod's name for its ReplicaSet gives the Deployment's."""
        names = frozenset(installation.scheduler_names)
        # YuniKorn's admission controller changes the scheduler of pods, and not that of their templates.
        redirected = {DEFAULT_SCHEDULER} if YUNIKORN in names else set()
        return [
            _collection(JOB, BATCH, names | redirected),
            _collection("CronJob", BATCH, names),
            _collection("Deployment", APPS, names),
            _collection("StatefulSet", APPS, names),
        ]


def _collection(kind: str, api: str, scheduler_names: Collection[str]) -> Watched:
    plural, mark = f"{kind.lower()}s", f"/{kind.lower()}:"
    decode = partial(decode_owner, kind, scheduler_names)
    return Watched(plural, path(plural, api=api), Owner, decode, lambda key: mark in key, optional=True, may_deny=True)


INTEGRATION = Owners
