"""Keeps pods to the nodes on which their ResourceClaims can be served, and allocates those claims."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2s
from typing import Any

import numpy as np
from msgspec.structs import replace

from pgsched.engine.allocators.devices.abandoned import AbandonedClaims
from pgsched.engine.allocators.devices.causes import CAUSES, TAKEN
from pgsched.engine.allocators.devices.charges import Charges
from pgsched.engine.allocators.devices.footprints import footprint
from pgsched.engine.allocators.devices.holdings import Holdings, promised
from pgsched.engine.allocators.devices.ledger import DEVICES_FREED
from pgsched.engine.allocators.devices.matcher import OFFERS, Matcher
from pgsched.engine.allocators.devices.needs import (
    Ask,
    asks,
    extended_on,
    extended_spec,
    kubelet_offers,
    settled,
    unsettled,
)
from pgsched.engine.allocators.devices.nodes import DeviceNodes
from pgsched.engine.allocators.devices.pods import ClaimingPods
from pgsched.engine.allocators.devices.problem import Specs
from pgsched.engine.allocators.devices.quota import DeviceQuota
from pgsched.engine.allocators.devices.writes import ClaimWrites
from pgsched.engine.allocators.reach import within
from pgsched.engine.framework.allocator import Allocator, Footprint
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Ruling
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.decisions import Promise
from pgsched.model.device_claims import MOST_CONSUMERS, ClaimPromise, DeviceClaim, ReserveClaim
from pgsched.model.device_requests import ClaimNeed, DeviceNeeds
from pgsched.model.devices import DeviceClass, DevicesUnknown
from pgsched.model.effects import Refusal
from pgsched.model.extras import ExtraAllocatable, ExtraRequests, ResourceAlias
from pgsched.model.nodes import Mask, Node, Scores
from pgsched.model.records import Record
from pgsched.model.resources import total_of
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import INSUFFICIENT, Code, Wait

_KINDS: tuple[type[Record], ...] = (DeviceClass, DeviceClaim, ExtraRequests, ExtraAllocatable, ResourceAlias)
_LONGEST_POD_NAME = 200
"""Of what begins the name of a claim for extended resources."""


def _is_in_use(model: Model) -> bool:
    """A cluster without devices builds none of the indexes."""
    return any(map(model.all, _KINDS))


def observe(session: Session) -> None:
    model = session.model
    changed = (task for tasks in session.dirty.values() for task in tasks.values())
    if _is_in_use(model) or any(task.exists and task.pod.resource_claims for task in changed):
        pods = model.index(ClaimingPods)
        if model.index(DeviceNodes).catch_up(session):
            pods.outdate_all()
        writes = model.index(ClaimWrites)
        for task in pods.catch_up(session):
            writes.check(task)


class Devices(Allocator):
    def __init__(self, session: Session, arguments: Mapping[str, Any]) -> None:
        super().__init__(session, arguments)
        self._quota = DeviceQuota(session)

    def open(self) -> None:
        """Pods have just been adopted, or have lost their nodes and may be placed again in this cycle."""
        observe(self.session)

    def bears_on(self, task: Task) -> bool:
        return task.shape.constraints.device_needs is not None

    def pre_predicate(self, task: Task) -> Wait | None:
        model, needs = self.model, task.shape.constraints.device_needs
        if needs is None:
            return None
        self.session.retry_on(DevicesUnknown)
        if task.pod.resource_claims and (unknown := model.all(DevicesUnknown)):
            return Wait(Code.DEVICE_CLAIM, detail=f"cannot allocate all claims: {unknown[min(unknown)].reason}")
        if needs.obstacle:
            return Wait(Code.DEVICE_CLAIM, *needs.obstacle)
        if leftovers := model.index(ClaimWrites).leftovers(task):
            self.session.retry_on(*((DeviceClaim, key) for key in leftovers))
            return Wait(Code.DEVICE_CLAIM, detail="the devices of the pod's last placement are being freed")
        for need in needs.claims:
            if need.key and (why := self._unshareable(need)):
                self.session.retry_on((DeviceClaim, need.key), DEVICES_FREED)
                return Wait(Code.DEVICE_CLAIM, need.name, f'resourceclaim "{need.key.partition("/")[2]}" {why}')
        specs = self._open_specs(task, needs)
        for ask in asks(model, specs, needs.extended):
            if why := self._selector_failure(task.shape, ask):
                self.session.retry_on(*OFFERS, Node)
                return Wait(Code.DEVICE_CLAIM, detail=f"cannot allocate all claims: {why}")
        return self._quota.limit(task, total_of(map(model.index(Charges).least, specs)))

    def fixed_predicate(self, shape: Shape) -> Iterable[Ruling]:
        if needs := shape.constraints.device_needs:
            specs = tuple(need.spec for need in needs.claims if not need.key)
            for ask in asks(self.model, specs, needs.extended):
                yield from _only(ask.nodes, self.model.index(Matcher).impossible(ask.specs))

    def predicate(self, task: Task) -> Iterable[Ruling]:
        needs = task.shape.constraints.device_needs
        if needs is None:
            return ()
        return self._kept(task) if task.allocation else self._rulings(task, needs)

    def occupied(self, shape: Shape) -> Mask | None:
        if (needs := shape.constraints.device_needs) is None:
            return None
        specs = tuple(need.spec for need in unsettled(self.model, needs))
        occupied = np.zeros(self.model.nodes.size, np.bool_)
        for ask in asks(self.model, specs, needs.extended):
            for ruling in self.model.index(Matcher).unavailable(ask.specs):
                occupied |= ruling.excluded & ask.nodes
        return occupied

    def footprint(self, shape: Shape, row: int) -> Footprint | None:
        needs = shape.constraints.device_needs
        return footprint(self.model, needs, row) if needs else None

    def passes_on(self, task: Task) -> bool:
        promises = promised(task.allocation)
        return any(len(self.model.index(Holdings).promises[each.claim]) > 1 for each in promises)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        if (needs := task.shape.constraints.device_needs) is None:
            return None
        matcher, scores = self.model.index(Matcher), np.zeros(len(feasible))
        for ask in asks(self.model, self._open_specs(task, needs), needs.extended):
            np.copyto(scores, matcher.scores(ask.specs), where=ask.nodes)
        return scores

    def promise(self, task: Task, row: int) -> Promise | None:
        if (needs := task.shape.constraints.device_needs) is None:
            return None
        model, pod = self.model, task.pod
        known = [settled(model, need) for need in needs.claims]
        names = {ref.name: f"{pod.namespace}/{ref.claim}" for ref in pod.resource_claims}
        keys = [names[need.name] for need, promise in zip(needs.claims, known, strict=True) if promise is None]
        specs = self._open_specs(task, needs) + extended_spec(extended_on(model, task, row))
        solutions = model.index(Matcher).choose(specs, row) if specs else ()
        if solutions is None:
            raise LookupError(f"node {model.nodes.names[row]} cannot serve the pod's claims")
        uids = [model.all(DeviceClaim)[key].uid for key in keys]
        targets = zip([*keys, self._extended_claim(task)], [*uids, ""], solutions, strict=False)
        chosen = [ClaimPromise(key, uid, found.devices, found.reach, found.uuids) for key, uid, found in targets]
        amounts = total_of(model.index(Charges).of_takings(found.takings) for found in solutions[: len(keys)])
        self._quota.uncounted.pop(task, None)
        if more := self._quota.beyond_requests(task, amounts):
            self._quota.uncounted[task] = more
        promises = (*filter(None, known), *chosen)
        return Promise(claims=promises) if promises else None

    def prepare(self, task: Task) -> None:
        if task.allocation and promised(task.allocation):
            self.model.index(ClaimWrites).send(self.session, task)
            if self._quota.uncounted.pop(task, None) and self.model.index(ClaimingPods).refresh(self.session, task):
                self.session.put(replace(task.allocation, requests=task.shape.requests))

    def advance(self, app: App) -> None:
        if self.model.held and app.count(Status.HELD):
            for task in [task for task in app.tasks.values() if task.status is Status.HELD]:
                if task.allocation and promised(task.allocation):
                    self.model.index(ClaimWrites).review(self.session, task)

    def bind_ready(self, task: Task) -> Wait | None:
        assert task.allocation
        awaited = promised(task.allocation) and self.model.index(ClaimWrites).awaited(task)
        return Wait(Code.DEVICES_BINDING, task.allocation.node, awaited) if awaited else None

    def refused(self, refusal: Refusal) -> None:
        if refusal.effect == ReserveClaim.__name__:
            self.model.index(ClaimWrites).refused(self.session, refusal)

    def close(self) -> None:
        self._quota.uncounted.clear()
        if _is_in_use(self.model):
            self.model.index(ClaimWrites).free_strays(self.session)
            self.model.index(AbandonedClaims).prune(self.session)

    def _open_specs(self, task: Task, needs: DeviceNeeds) -> Specs:
        """Those of the unsettled claims, as the limits allow them now."""
        return self._quota.narrowed(task, tuple(need.spec for need in unsettled(self.model, needs)))

    def _selector_failure(self, shape: Shape, ask: Ask) -> str:
        """As in kube-scheduler, the devices of a node that another filter excludes are not looked at."""
        matcher = self.model.index(Matcher)
        if not matcher.obstacle(ask.specs):
            return ""
        others = (each.excluded for each in self.session.hooks.fixed_predicate(shape) if each.cause not in CAUSES)
        return matcher.obstacle(ask.specs, ~np.logical_or.reduce([~ask.nodes, *others]))

    def _unshareable(self, need: ClaimNeed) -> str:
        holdings, claim = self.model.index(Holdings), self.model.all(DeviceClaim)[need.key]
        if len({*claim.reserved_for, *holdings.promises[need.key]}) >= MOST_CONSUMERS:
            return f"is in use by {MOST_CONSUMERS} pods, which is all that Kubernetes allows"
        promise, matcher = settled(self.model, need), holdings.matcher
        if promise is None or holdings.is_decided(need.key, promise.devices):
            return ""
        is_usable = matcher.available(matcher.decided, promise.devices) and matcher.offered(
            promise.devices, (need.spec,)
        )
        return "" if is_usable and not claim.failed else "is being freed"

    def _rulings(self, task: Task, needs: DeviceNeeds) -> Iterator[Ruling]:
        model, nodes, matcher = self.model, self.model.nodes, self.model.index(Matcher)
        shared = tuple((DeviceClaim, need.key) for need in needs.claims if need.key)
        for need in needs.claims:
            if (promise := settled(model, need)) and promise.reach is not None:
                yield Ruling("claim_elsewhere", ~within(nodes, promise.reach), need.name, shared)
        for each in needs.extended:  # The node's amount also has the devices that only claims can ask for.
            offered = kubelet_offers(model, each.resource)
            short = (offered > 0) & (offered - nodes.used[each.resource] < float(each.count))
            if model.all(DevicesUnknown):
                yield Ruling("devices_unknown", offered == 0, min(model.all(DevicesUnknown)), (DevicesUnknown,))
            yield Ruling(INSUFFICIENT, short, each.resource, curable=True, personal=False, occupied=True)
        specs = self._open_specs(task, needs)
        self.session.retry_on(*shared)
        for ask in asks(model, specs, needs.extended):
            if shared or specs != tuple(need.spec for need in needs.claims):
                yield from _only(ask.nodes, matcher.impossible(ask.specs))
            yield from _only(ask.nodes, matcher.unavailable(ask.specs))
            yield from self._quota.rulings(task, ask, len(specs))

    def _kept(self, task: Task) -> Iterator[Ruling]:
        """For a task that is placed, and assumed gone: whether the very devices that it was promised are free."""
        holdings = self.model.index(Holdings)
        promises, matcher = promised(task.allocation), holdings.matcher
        own = [each for each in promises if not holdings.is_decided(each.claim, each.devices)]
        devices = tuple(device for each in own for device in each.devices)
        shared = tuple(device for each in promises if each not in own for device in each.devices)
        if not matcher.available(matcher.decided, devices) or matcher.overdrawn(matcher.decided, shared):
            yield Ruling(TAKEN, self.model.nodes.present, topics=(DEVICES_FREED,), curable=True)

    def _extended_claim(self, task: Task) -> str:
        """Each placement has a name of its own, so that a late write for an earlier one cannot meet it."""
        pod, stamp = task.pod, self.session.stamp
        suffix = blake2s(f"{pod.key} {stamp.epoch} {stamp.cycle_id}".encode(), digest_size=4).hexdigest()
        return f"{pod.namespace}/{pod.name[:_LONGEST_POD_NAME].rstrip('.-')}-extended-resources-{suffix}"


def _only(nodes: Mask, rulings: Iterable[Ruling]) -> Iterator[Ruling]:
    return (ruling._replace(excluded=ruling.excluded & nodes) for ruling in rulings)


ALLOCATOR = Devices
