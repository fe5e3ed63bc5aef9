"""Works out each pod's `ExtraRequests` from its claims."""

from typing import Any

from msgspec.structs import replace

from pgsched.engine.allocators.devices.charges import Charges
from pgsched.engine.allocators.devices.holdings import Holdings, lists, promised
from pgsched.engine.framework.session import Session
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Allocation, Promise
from pgsched.model.device_claims import ClaimPromise, DeviceClaim
from pgsched.model.device_requests import ClaimNeed, DeviceNeeds, ExtendedNeed
from pgsched.model.devices import IMPLICIT_PREFIX
from pgsched.model.extras import ExtraRequests
from pgsched.model.multimap import Multimap
from pgsched.model.pods import ClaimRef, Pod
from pgsched.model.resources import Resources, add, total_of
from pgsched.model.tasks import Task


def claim_keys(pod: Pod) -> list[str]:
    """Of the claims that its spec names, each once."""
    return list(dict.fromkeys(f"{pod.namespace}/{ref.claim}" for ref in pod.resource_claims if ref.claim))


def unusable(model: Model, pod: Pod, ref: ClaimRef) -> str:
    """Tools match on kube-scheduler's phrases. A generated claim goes unnamed, so that equal pods share the reason."""
    claim = model.all(DeviceClaim).get(f"{pod.namespace}/{ref.claim}")
    named = f'resourceclaim for "{ref.name}"' if ref.generated else f'resourceclaim "{ref.claim}"'
    if claim is None:
        return f"waiting for the controller to create the {named}" if ref.generated else f"could not find {named}"
    if claim.terminating:
        return f"{named} is being deleted"
    if ref.generated and claim.owner_uid != pod.key:
        return f"{named} was not created for this pod (pod is not owner)"
    return f"{named} cannot be evaluated: {claim.unsupported}" if claim.unsupported else ""


class ClaimingPods(Index):
    kinds = (Pod, DeviceClaim, Allocation, ExtraRequests)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._charges, self._holdings = model.index(Charges), model.index(Holdings)
        self._pods, self._claims, self._extras = model.all(Pod), model.all(DeviceClaim), model.all(ExtraRequests)
        self._users = Multimap[str, str, None]()
        """By claim: the pods that name it and have not ended."""
        self.stale: dict[str, None] = {}

    def record_changed(self, old: Any, new: Any) -> None:
        record = old or new
        if isinstance(record, Pod):
            self._follow_pod(old, new)
        elif isinstance(record, DeviceClaim):
            self.stale |= self._users[record.key]
            self.stale |= dict.fromkeys((*(old.reserved_for if old else ()), *(new.reserved_for if new else ())))
        elif isinstance(record, ExtraRequests):
            if record.key not in self._pods:
                self.stale[record.key] = None
        elif not (old and new) and record.key in self._extras:
            self.stale[record.key] = None
            for promise in promised(record):
                self.stale |= self._users[promise.claim]

    def outdate_all(self) -> None:
        self.stale |= {uid: None for uid, pod in self._pods.items() if self._has_devices(pod)}

    def catch_up(self, session: Session) -> list[Task]:
        """Returns the live tasks that were looked at."""
        stale, self.stale, live = self.stale, {}, []
        for uid in stale:
            task = self.model.tasks.get(uid)
            if task and task.exists and not task.pod.ended:
                live.append(task)
                if self.refresh(session, task) and task.pod.app:
                    session.touch(task.pod.app, task)
            elif task and (task.row or task.allocation):  # Its end is yet to be billed.
                self.stale[uid] = None
                session.wake_at(session.now)
            elif uid in self._extras and not self._holdings.reservations[uid]:
                session.drop(ExtraRequests, uid)
        return live

    def refresh(self, session: Session, task: Task) -> bool:
        """Returns whether its extras changed."""
        pod, old = self._pods[task.uid], self._extras.get(task.uid)
        if not self._has_devices(pod) or not (pod.member or pod.node):
            new = None
        elif pod.node or task.allocation:
            self._adopt(session, task)
            new = self._placed(task, pod, old)
        else:
            new = self._waiting(pod)
        return session.update(ExtraRequests, task.uid, new)

    def _follow_pod(self, old: Pod | None, new: Pod | None) -> None:
        before, after = (claim_keys(pod) if pod and pod.resource_claims and not pod.ended else [] for pod in (old, new))
        uid = (old or new).key  # type: ignore[union-attr]
        if before != after:
            for key in before:
                self._users.remove(key, uid)
            for key in after:
                self._users.add(key, uid, None)
            for key in (*before, *after):
                self.stale |= self._users[key]
        if uid in self._extras or (new and self._has_devices(new)):
            self.stale[uid] = None

    def _has_devices(self, pod: Pod) -> bool:
        return bool(pod.resource_claims or pod.extended_claim) or any(map(self._charges.class_for, pod.requests))

    def _waiting(self, pod: Pod) -> ExtraRequests:
        needs: dict[str, ClaimNeed] = {}
        counted: Resources = {}
        obstacle = None
        for ref in pod.resource_claims:
            key = f"{pod.namespace}/{ref.claim}"
            if why := unusable(self.model, pod, ref):
                obstacle = obstacle or (ref.name, why)
            elif key not in needs:
                claim = self._claims[key]
                is_allocated = claim.devices is not None and claim.reserved_for != (pod.key,)
                needs[key] = ClaimNeed(ref.name, claim.spec, key if is_allocated or not ref.generated else "")
                # Of the pods that share a claim, the first to be placed pays for it.
                if len(self._users[key]) == 1:
                    add(counted, self._amounts(claim) if is_allocated else self._charges.least(claim.spec))
        extended = tuple(
            ExtendedNeed(name, device_class, count)
            for name, count in sorted(pod.requests.items())
            if (device_class := self._charges.class_for(name))
        )
        device_needs = DeviceNeeds(tuple(needs.values()), extended, obstacle, tuple(sorted(counted.items())))
        return ExtraRequests(pod.key, total_of((counted, self._renamed(pod))), device_needs)

    def _placed(self, task: Task, pod: Pod, old: ExtraRequests | None) -> ExtraRequests:
        own = {each.claim: each.devices for each in promised(task.allocation)}
        counted: Resources = {}
        for key in claim_keys(pod):
            claim = self._claims.get(key)
            if claim is None or (devices := own.get(key, claim.devices)) is None:
                # What the pod runs with does not change because its claim was tampered with. What it asked for
                # while it waited is another matter, if someone bound it without any devices.
                if old and (key in own or not old.device_needs):
                    return old
            elif self._payer(key) in (task.uid, None):
                add(counted, self._charges.of_devices(claim.spec, devices))
        needs = old and old.device_needs and replace(old.device_needs, counted=tuple(sorted(counted.items())))
        return ExtraRequests(pod.key, total_of((counted, self._renamed(pod))), needs or None)

    def _amounts(self, claim: DeviceClaim) -> Resources:
        return self._charges.of_devices(claim.spec, claim.devices or ())

    def _payer(self, key: str) -> str | None:
        """The pod that has had the claim longest."""
        tasks = (self.model.tasks[uid] for uid in self._users[key])
        since = [
            (task.allocation.decided_at if task.allocation else task.pod.started_at or 0, task.uid)
            for task in tasks
            if task.allocation or task.pod.node
        ]
        return min(since)[1] if since else None

    def _renamed(self, pod: Pod) -> Resources:
        moved: Resources = {}
        for name, count in pod.requests.items():
            if name.startswith(IMPLICIT_PREFIX):
                add(moved, {name: -count, self._charges.resource(name.removeprefix(IMPLICIT_PREFIX)): count})
        return moved

    def _adopt(self, session: Session, task: Task) -> None:
        """For the record, a running pod gets the promise that its claims show.

        It has none if it was found running, and may have an earlier placement's if the database was restored.
        """
        allocation, pod = task.allocation, task.pod
        if not pod.node or allocation is None or allocation.node != pod.node:
            return
        keys = [*claim_keys(pod), *([f"{pod.namespace}/{pod.extended_claim}"] if pod.extended_claim else ())]
        found = [self._claims.get(key) for key in keys]
        known = {each.claim: each for each in promised(allocation)}
        reserved = (claim for claim in found if claim and pod.key in claim.reserved_for)
        if known and all(claim.key in known and lists(claim, known[claim.key]) for claim in reserved):
            return
        promises = tuple(
            ClaimPromise(claim.key, claim.uid, claim.devices, claim.reach, self._holdings.matcher.uuids(claim.devices))
            for claim in found
            if claim and claim.devices is not None
        )
        if promises and len(promises) == len(keys):
            session.put(replace(allocation, promise=replace(allocation.promise or Promise(), claims=promises)))
