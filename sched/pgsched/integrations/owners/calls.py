"""Looks for an owner, and stops that of a killed app."""

import re
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.registry import watched
from pgsched.model.api import DONE, Call, Done, Refused, Request, Response, Watched
from pgsched.model.effects import FindOwner, StopOwner
from pgsched.model.owners import JOB, Owner, OwnerRef
from pgsched.model.records import Ref

BATCH, APPS = "/apis/batch/v1", "/apis/apps/v1"
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
"""A pod can give its owner any name, also one that no object can have."""


class _List(wire.Wire):
    items: list[msgspec.Raw] | None
    """Required, or any other answer would say that the owner has gone, and its gang would start in part."""


class _Identity(wire.Wire):
    uid: str = ""


class _Identified(wire.Wire):
    metadata: _Identity


class _Discovery(wire.Wire):
    resources: tuple[wire.Named, ...] = ()


@call.register
def _find(effect: FindOwner, installation: Installation) -> Call:
    """By a list, which takes no other right than the watch does."""
    target, absent = effect.target, Done(found=(effect.if_not,))
    key = f"{target.namespace}/{OwnerRef(target.kind, target.name).id}"
    collection = next((each for each in watched(installation) if each.kind is Owner and each.owns(key)), None)
    query = urlencode({"fieldSelector": f"metadata.name={target.name}"})
    while collection and _NAME.fullmatch(target.name):
        api, _, plural = collection.path.rpartition("/")
        response = yield Request("GET", f"{path(plural, target.namespace, api=api)}?{query}")
        if response.ok:
            items = wire.decode(response.body, _List).items
            return _found(effect, collection, bytes(items[0])) if items else absent
        # Without the right to list it, a kind that is not served is forbidden like any other.
        if not (response.status == 404 or (response.status == 403 and _lacks((yield Request("GET", api)), plural))):
            return judged(response)
        collection = collection.fallback
    return absent


def _found(effect: FindOwner, collection: Watched, raw: bytes) -> Done:
    """For the object that has the owner's name."""
    if effect.target.uid not in ("", wire.decode(raw, _Identified).metadata.uid):
        return Done(found=(effect.if_not,))
    try:
        _, row = collection.decode(raw)
    except Exception:  # The watch skips it for any error, and logs that.
        return Done(found=(replace(effect.if_not, is_unreadable=True),))
    return DONE if row else Done(found=(effect.if_not,))


def _lacks(discovery: Response, plural: str) -> bool:
    if not discovery.ok:
        return discovery.status == 404
    return all(each.name != plural for each in wire.decode(discovery.body, _Discovery).resources)


@call.register
def _stop(effect: StopOwner, installation: Installation) -> Call:
    """A namesake is answered 409. The right to patch a Job or a Deployment would be the right to run any code."""
    target = effect.target
    if its_set := effect.replica_set:
        response = yield Request("GET", path("replicasets", its_set.namespace, its_set.name, api=APPS))
        if not response.ok and response.status != 404:
            return judged(response)
        if not (response.ok and _controls(target, its_set, response.body)):
            return Refused(StopOwner.NOT_ITS)
    if target.kind == JOB:
        # By default a Job's pods would be orphaned.
        options = {"preconditions": {"uid": target.uid}, "propagationPolicy": "Background"}
        request = Request("DELETE", path("jobs", target.namespace, target.name, api=BATCH), wire.encode(options))
    else:
        scale = {
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {"namespace": target.namespace, "name": target.name, "uid": target.uid},
            "spec": {"replicas": 0},
        }
        its = path(f"{target.kind.lower()}s", target.namespace, target.name, api=APPS)
        request = Request("PUT", f"{its}/scale", wire.encode(scale))
    return judged((yield request), done=(404, 409))


def _controls(deployment: Ref, replica_set: Ref, body: bytes) -> bool:
    meta = wire.decode(body, wire.Object).metadata
    return meta.uid == replica_set.uid and meta.controller is not None and meta.controller.uid == deployment.uid
