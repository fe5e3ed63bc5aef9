"""The writes that allocate a held pod's claims, and those that free them again if it loses its node.

The API server accepts a device in two claims. So a device is written only when no other claim lists it, and a pod binds
only when its claim shows the device and no other does.
"""

from typing import Any

from msgspec.structs import replace

from pgsched.engine.allocators.devices.holdings import WRITTEN, Holdings, lists, promised
from pgsched.engine.allocators.devices.needs import extended_on
from pgsched.engine.allocators.devices.pods import claim_keys
from pgsched.engine.framework.allocations import release
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.waits import tell
from pgsched.model.cluster import Index, Model
from pgsched.model.decisions import Allocation
from pgsched.model.device_claims import ClaimEffect, ClaimPromise, DeviceClaim, ReleaseClaim, ReserveClaim, claim_ref
from pgsched.model.devices import DeviceClass
from pgsched.model.effects import Refusal
from pgsched.model.multimap import Multimap
from pgsched.model.pods import Pod
from pgsched.model.records import Ref
from pgsched.model.tasks import Status, Task
from pgsched.model.waits import Code, Wait

_SETTLING_S = 10
"""How long a write that was taken back may still arrive, and how long until a release that did not show is repeated."""
_LONGEST_PAUSE_S = 60


class ClaimWrites(Index):
    kinds = (Allocation, DeviceClaim)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._holdings, self._claims = model.index(Holdings), model.all(DeviceClaim)
        self._matcher = self._holdings.matcher
        self._suspects: dict[tuple[str, str], tuple[Ref, Ref]] = {}
        """By pod and claim: what may be reserved or written for a pod that has no node."""
        self._releasing = Multimap[str, str, tuple[float, ReleaseClaim]]()
        """By pod and claim, until when."""
        self._inherited: set[tuple[str, str]] = set()
        """The writes that an earlier leader may have asked for. They count as asked for, and are asked for again."""
        self._asked: dict[tuple[str, str], str] = {}
        """By pod and claim: the key of a write that may still be in the outbox, as when its answer was lost."""
        self._to_review: set[tuple[str, str]] = set()
        """The writes whose pods may no longer be waiting for them."""
        self.start_afresh()

    def start_afresh(self) -> None:
        """Know only what the rows tell, as a new leader does."""
        for key, uids in [(key, list(its)) for key, its in self._holdings.unconfirmed.items()]:
            for uid in uids:
                self._holdings.stop_expecting(uid, key)
        self._suspects, self._releasing, self._inherited, self._asked = {}, Multimap(), set(), {}
        for task in self.model.held.values():
            for promise in promised(task.allocation):
                write, pod = (task.uid, promise.claim), Ref("Pod", "", "", task.uid)  # Its row may have gone.
                self._asked[write] = ClaimEffect(claim_ref(promise.claim, promise.uid), pod).key
                if not self._is_reserved(*write) and self._may_write(promise):
                    self._holdings.expect(task.uid, promise)
                    self._inherited.add(write)
        self._to_review = set(self._asked)

    def record_changed(self, old: Any, new: Any) -> None:
        if isinstance(old, Allocation) and old.promise:
            self._to_review.update((old.key, promise.claim) for promise in promised(old))
        if isinstance(old, Allocation) and new is None and old.bound_at is None:
            for promise in promised(old):
                self._suspect(Ref("Pod", old.namespace, old.pod, old.key), claim_ref(promise.claim, promise.uid))
        elif isinstance(old, Allocation) and old.bound_at is None:
            # A pod that was bound without this write, as after a restore, will never show it.
            pod = self.model.all(Pod).get(old.key)
            for promise in promised(old) if pod and pod.node else ():
                self._holdings.stop_expecting(old.key, promise.claim)
        elif isinstance(old or new, DeviceClaim):
            for uid in old.reserved_for if old else ():
                if old.key in self._releasing[uid] and not (new and uid in new.reserved_for):
                    self._releasing.remove(uid, old.key)
            for uid in (*new.reserved_for, *([new.owner_uid] if new.extended else ())) if new else ():
                if (task := self.model.tasks.get(uid)) and task.is_live and not task.pod.node:
                    self._suspect(task.pod.ref, new.ref)

    def check(self, task: Task) -> None:
        """For a pod that may have come after its claims."""
        for key in self._holdings.reservations[task.uid] if task.is_live and not task.pod.node else ():
            self._suspect(task.pod.ref, self._claims[key].ref)

    def free_strays(self, session: Session) -> None:
        """It goes by what the claims show, so it also frees what a crash, a late write or a restore left behind."""
        for uid, its in [(uid, dict(its)) for uid, its in self._releasing.items()]:
            for key, (until, effect) in its.items():
                if until > session.now:
                    session.wake_at(until)
                    continue
                self._releasing.remove(uid, key)
                self._holdings.stop_expecting(uid, key)
                self.model.signal((DeviceClaim, key))
                self._suspect(effect.pod, effect.target)
        suspects, self._suspects = self._suspects, {}
        for (uid, key), (pod, claim) in suspects.items():
            if key not in self._releasing[uid] and self._is_stray(uid, key):
                session.emit(effect := ReleaseClaim(claim, pod))
                self._releasing.add(uid, key, (session.now + _SETTLING_S, effect))
                session.wake_at(session.now + _SETTLING_S)
        self._withdraw_outdated(session)

    def _withdraw_outdated(self, session: Session) -> None:
        """Repeated after its pod has ended, a write would allocate the claim again, to a device that another has."""
        writes, self._to_review = self._to_review, set()
        for uid, key in sorted(write for write in writes if write in self._asked):
            is_current = uid in self._holdings.unconfirmed[key] or self._is_reserved(uid, key)
            if not (is_current and uid in self.model.held and uid in self._holdings.promises[key]):
                effect_key = self._asked.pop((uid, key))
                if key not in self._releasing[uid]:  # A release has taken its place.
                    session.withdraw(effect_key)

    def leftovers(self, task: Task) -> list[str]:
        """The claims that must be freed of an earlier placement before a pod gets another."""
        holdings, uid = self._holdings, task.uid
        unconfirmed = (key for key in claim_keys(task.pod) if uid in holdings.unconfirmed[key])
        return list(dict.fromkeys((*holdings.reservations[uid], *self._releasing[uid], *unconfirmed)))

    def send(self, session: Session, task: Task) -> None:
        """Each promise that is due."""
        assert task.allocation and task.node_usage
        for promise in promised(task.allocation):
            session.revisit_on((DeviceClaim, promise.claim), task.app)
            write = task.uid, promise.claim
            is_on_its_way = task.uid in self._holdings.unconfirmed[promise.claim] and write not in self._inherited
            self._inherited.discard(write)
            if is_on_its_way or self._is_reserved(*write):
                continue
            if not self._may_write(promise):
                session.revisit_on(WRITTEN, task.app)
                continue
            extended = () if promise.uid else extended_on(self.model, task, task.node_usage.row)
            claim = self._claims[promise.claim] if promise.uid else None
            requests, preallocated = (claim.spec.requests, claim.preallocated) if claim else ((), False)
            names = {each.device_class for request in requests for each in request.alternatives}
            classes = map(self.model.all(DeviceClass).get, sorted(names.union(each.device_class for each in extended)))
            configured = tuple(each.key for each in classes if each and each.has_config)
            target = claim_ref(promise.claim, promise.uid)
            pod = task.pod.ref
            effect = ReserveClaim(target, pod, promise.devices, promise.reach, configured, extended, preallocated)
            session.emit(effect)
            self._asked[write] = effect.key
            self._holdings.expect(task.uid, promise)

    def review(self, session: Session, task: Task) -> None:
        """Give up the room of a held task whose devices will not come."""
        allocation = task.allocation
        assert allocation and allocation.held_until is not None
        for promise in promised(allocation):
            claim = self._claims.get(promise.claim)
            if self._is_overtaken(task, promise, claim):
                release(session, task, "superseded")
                return
            if claim and claim.failed and lists(claim, promise):
                _back_off(session, task, "refused", promise, f"has a device with the condition {claim.failed}")
                return
            if claim and claim.awaited and allocation.held_until <= session.now:
                _back_off(session, task, "expired", promise, f"has a device that did not get {claim.awaited} in time")
                return
        self.send(session, task)

    def awaited(self, task: Task) -> str:
        """What must happen before a held task binds."""
        for promise in promised(task.allocation):
            claim = self._claims.get(promise.claim)
            if not (claim and lists(claim, promise) and task.uid in claim.reserved_for):
                is_written = self._holdings.is_written(promise)
                return "its claims are allocated" if is_written else "another claim has let go of its devices"
            if claim.awaited:
                return f"its devices have the condition {claim.awaited}"
            if not promise.uid and task.pod.extended_claim != claim.ref.name:
                return "its status names the claim for its extended resources"
        return ""

    def refused(self, session: Session, refusal: Refusal) -> None:
        for uid, promise in list(self._holdings.promises[_key(refusal.target)].items()):
            task = self.model.tasks[uid]
            if task.status is Status.HELD and ReleaseClaim(refusal.target, task.pod.ref).key == refusal.key:
                _back_off(session, task, "refused", promise, f"could not be allocated: {refusal.answer}")

    def _is_overtaken(self, task: Task, promise: ClaimPromise, claim: DeviceClaim | None) -> bool:
        assert task.allocation
        if promise.uid and not (claim and claim.uid == promise.uid):
            return True
        if claim and (claim.terminating or (claim.devices is not None and not lists(claim, promise))):
            return True
        if not self._matcher.offered(promise.devices, (claim.spec,) if claim and promise.uid else ()):
            # A claim that others already run with stays usable, whatever became of its slice.
            return not (claim and set(claim.reserved_for) - self.model.held.keys())
        if self._holdings.is_written(promise):
            return self._matcher.overdrawn(self._matcher.written, promise.devices)
        leaving = (self.model.tasks.get(uid) for uid in task.allocation.after)
        if any(other and other.node_usage for other in leaving) or self._may_write(promise):
            return False
        return self._matcher.overdrawn(self._matcher.decided, promise.devices)

    def _may_write(self, promise: ClaimPromise) -> bool:
        return self._holdings.is_written(promise) or self._matcher.available(self._matcher.written, promise.devices)

    def _is_reserved(self, uid: str, key: str) -> bool:
        return key in self._holdings.reservations[uid]

    def _is_stray(self, uid: str, key: str) -> bool:
        task, claim = self.model.tasks.get(uid), self._claims.get(key)
        if uid in self._holdings.promises[key]:
            return False
        if uid in self._holdings.unconfirmed[key]:
            return True
        if not (task and task.is_live) or task.pod.node:
            return False
        return self._is_reserved(uid, key) or bool(claim and claim.extended and claim.owner_uid == uid)

    def _suspect(self, pod: Ref, claim: Ref) -> None:
        self._suspects[pod.uid, _key(claim)] = pod, claim


def _key(claim: Ref) -> str:
    return f"{claim.namespace}/{claim.name}"


def _back_off(session: Session, task: Task, reason: str, promise: ClaimPromise, what: str) -> None:
    """The pause lets other pods have the room, and a refusal sends the next try to another node."""
    release(session, task, reason)
    assert task.row
    refusals, name = task.row.refusals, promise.claim.partition("/")[2]
    pause_s = min(2 ** min(refusals, 8), _LONGEST_PAUSE_S)
    session.put(replace(task.row, refusals=refusals + 1, retry_at=session.now + pause_s))
    tell(session, task, Wait(Code.DEVICE_CLAIM, name, f'resourceclaim "{name}" {what}'))
