"""Allocates ResourceClaims and frees them.

Each call looks at what is there and does what is still missing, so it can be repeated after any step.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import claim_writes, wire
from pgsched.integrations.kubernetes.answers import call, judged, path
from pgsched.integrations.kubernetes.calls import read_pod
from pgsched.integrations.kubernetes.claim_allocation import Config, allocation
from pgsched.integrations.kubernetes.claim_writes import Ended, LiveClaim, Overtaken, Step
from pgsched.integrations.kubernetes.device_claims import FINALIZER, Consumer
from pgsched.integrations.kubernetes.device_fields import API
from pgsched.integrations.kubernetes.extended_claims import Layout, layout
from pgsched.model.api import DONE, JSON_PATCH, Call, Done, Refused, Request, Retry
from pgsched.model.device_claims import PruneClaim, ReleaseClaim, ReserveClaim
from pgsched.model.pods import ENDED_PHASES
from pgsched.model.records import Ref

_TRIES = 5


class _ClassSpec(wire.Wire):
    config: Config = ()


class _Class(wire.Wire):
    spec: _ClassSpec = msgspec.field(default_factory=_ClassSpec)


@call.register
def _reserve_claim(effect: ReserveClaim, installation: Installation) -> Call:
    return _rereading(lambda: _reserve_extended(effect) if effect.extended else _reserve_existing(effect))


@call.register
def _release_claim(effect: ReleaseClaim, installation: Installation) -> Call:
    return _rereading(lambda: _release(effect))


@call.register
def _prune_claim(effect: PruneClaim, installation: Installation) -> Call:
    return _rereading(lambda: _prune(effect.target))


def _rereading(steps: Callable[[], Step[None]]) -> Call:
    for _ in range(_TRIES):
        try:
            yield from steps()
        except Overtaken:
            continue
        except Ended as end:
            return end.outcome
        return DONE
    return Retry("the claim keeps changing")


def _reserve_existing(effect: ReserveClaim) -> Step[None]:
    claim = (yield from claim_writes.read(effect.target)) if effect.preallocated else None
    if not (claim and claim.status.allocation):
        claim = yield from claim_writes.protect(effect.target)
    yield from _reserve(effect, claim)


def _reserve(effect: ReserveClaim, claim: LiveClaim) -> Step[None]:
    """For a claim that is protected, allocated or terminating. It returns only if the pod then has its devices."""
    status, pod = claim.status, effect.pod
    if claim.meta.deletion_timestamp:
        yield from claim.unprotect()
        raise Ended(DONE)
    consumers = [*status.reserved_for, Consumer("pods", pod.name, pod.uid)]
    if status.allocation:
        given = sorted((each.driver, each.pool, each.device) for each in status.allocation.devices.results)
        if given != sorted((each.driver, each.pool, each.device) for each in effect.devices):
            raise Ended(DONE)
        if all(each.uid != pod.uid for each in status.reserved_for):
            yield from claim.set_consumers(consumers)
        return
    try:
        classes = yield from _configs(effect.configured_classes)
        yield from claim.allocate(allocation(claim.asked, effect.devices, effect.reach, classes), consumers)
    except Ended as end:
        if isinstance(end.outcome, Refused):
            with suppress(Ended):
                yield from claim.unprotect()
        raise


def _configs(classes: tuple[str, ...]) -> Step[dict[str, Config]]:
    found = {}
    for name in classes:
        response = yield Request("GET", path("deviceclasses", name=name, api=API))
        if not response.ok:
            raise Ended(judged(response))
        found[name] = claim_writes.verbatim(response.body, _Class).spec.config
    return found


def _reserve_extended(effect: ReserveClaim) -> Step[None]:
    pod = yield from _pod(effect.pod)
    if pod is None or pod.spec.node_name:
        return
    laid_out = layout(pod.spec, effect.extended)
    requests = laid_out.request_of_each_device
    if len(requests) != len(effect.devices):
        raise Ended(Refused(f"its containers need {len(requests)} devices, and {len(effect.devices)} were chosen"))
    claim = yield from _made(effect, laid_out)
    devices = tuple(replace(each, request=name) for each, name in zip(effect.devices, requests, strict=True))
    yield from _reserve(replace(effect, devices=devices), claim)
    status = {"resourceClaimName": effect.target.name, "requestMappings": laid_out.mappings}
    named = yield from _name_in_status(effect.pod, status)
    if named and not named.status.extended_resource_claim_status:
        raise Ended(Refused("the API server drops status.extendedResourceClaimStatus: DRAExtendedResource is off"))


def _made(effect: ReserveClaim, laid_out: Layout) -> Step[LiveClaim]:
    target = effect.target
    claim = yield from claim_writes.create(target, effect.pod, laid_out.spec)
    if not claim.is_made_for(effect.pod):
        raise Ended(Refused(f"a ResourceClaim named {target.name} exists, and is not this pod's"))
    asked = {(name, way.device_class_name, way.count) for name, way in claim.asked.ways.items()}
    if claim.meta.deletion_timestamp or asked != set(laid_out.requests):
        # It is left from an attempt on a node whose kubelet offered other resources, or is on its way out.
        if claim.status.allocation:
            raise Ended(DONE)
        with suppress(Ended):
            yield from claim.unprotect()
            yield from claim.delete()
        raise Overtaken
    if FINALIZER in claim.finalizers:
        return claim
    return (yield from claim_writes.protect(replace(target, uid=claim.meta.uid)))


def _release(effect: ReleaseClaim) -> Step[None]:
    pod = yield from _pod(effect.pod)
    if pod and pod.spec.node_name and pod.status.phase not in ENDED_PHASES:
        return
    named = pod.status.extended_resource_claim_status if pod and not pod.spec.node_name else None
    if named and named.resource_claim_name == effect.target.name:
        # The kubelet would look for the claim, even on a node that offers the resource itself.
        yield from _name_in_status(effect.pod, None)
    claim = yield from claim_writes.read(effect.target)
    is_extended = claim.is_made_for(effect.pod)
    if not (effect.target.uid or is_extended):
        return
    others = [each for each in claim.status.reserved_for if each.uid != effect.pod.uid]
    is_consumer = len(others) < len(claim.status.reserved_for)
    # Without the finalizer no scheduler made the allocation, and Kubernetes' controller would leave it too.
    is_schedulers = is_extended or (is_consumer and FINALIZER in claim.finalizers)
    if claim.status.allocation and not others and is_schedulers:
        claim = yield from claim.deallocate()
    if not claim.status.allocation:
        yield from claim.unprotect()
        if is_extended:
            yield from claim.delete()
    elif is_consumer:
        yield from claim.set_consumers(others)
    else:
        yield from claim.outdate()


def _prune(target: Ref) -> Step[None]:
    for each in (yield from claim_writes.read(target)).status.reserved_for:
        if (each.api_group, each.resource) == ("", "pods"):
            pod = yield from _pod(consumer := Ref("Pod", target.namespace, each.name, each.uid))
            if pod is None or pod.status.phase in ENDED_PHASES:
                yield from _release(ReleaseClaim(target, consumer))


def _pod(target: Ref) -> Step[wire.Pod | None]:
    pod = yield from read_pod(target)
    if isinstance(pod, Refused | Retry):
        raise Ended(pod)
    return None if isinstance(pod, Done) else pod


def _name_in_status(pod: Ref, status: dict[str, Any] | None) -> Step[wire.Pod | None]:
    """Returns the pod, unless it is gone. A version would often be outdated, by the call that says why it waits."""
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": pod.uid},
        {"op": "add", "path": "/status/extendedResourceClaimStatus", "value": status},
    ]
    response = yield Request("PATCH", f"{path('pods', pod.namespace, pod.name)}/status", wire.encode(patch), JSON_PATCH)
    if response.ok:
        return wire.decode(response.body, wire.Pod)
    if not (yield from _pod(pod)):
        return None
    if "resourceName: Duplicate value" in response.message:
        raise Ended(Refused("an init container needs the devices of several requests, which this API server forbids"))
    raise Ended(judged(response, again=(409,)))
