"""What has happened to every ResourceClaim, by the API server's account alone, and the rules for devices.

Pods and claims come by two watches, in no common order. One etcd numbers the versions of both, so those are compared.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from math import inf
from typing import NamedTuple

FINALIZER = "resource.kubernetes.io/delete-protection"


class Claim(NamedTuple):
    name: str
    devices: frozenset[tuple[str, str]]
    """Each one's pool, which is named after its node, and its name."""
    consumers: frozenset[str]
    is_protected: bool


@dataclass
class Reservation:
    """The versions for which a pod's claim was allocated and reserved for it."""

    claim: Claim
    since: int
    until: float = inf


class Claims:
    def __init__(self, ledger):
        self._ledger = ledger
        self.present = {}
        """By UID."""
        self._reservations = defaultdict(list)
        """By the pod's UID."""
        self._gaps = []
        self._version = 0
        self.broken_at = None
        self.allocations = 0
        self.tolerated = set()
        """The pairs of claims that listed one device for a while."""

    def see(self, change, found):
        self._version = int(found["metadata"]["resourceVersion"])
        self._note(found["metadata"]["uid"], None if change == "DELETED" else _read(found), self._version)
        self.judge()

    def see_all(self, listed, version):
        """After a broken watch: everything that exists now."""
        self._gaps.append(range(self._version, version + 1))
        self._version, claims = version, {found["metadata"]["uid"]: _read(found) for found in listed}
        for uid in self.present.keys() | claims.keys():
            self._note(uid, claims.get(uid), version)
        self.judge()

    def _note(self, uid, claim, version):
        old = self.present.pop(uid, None)
        if claim:
            self.present[uid] = claim
            self.allocations += bool(claim.devices and not (old and old.devices))
        before, after = (each.consumers if each and each.devices else frozenset() for each in (old, claim))
        for consumer in before - after:
            self._reservations[consumer][-1].until = version
        for consumer in after - before:
            self._reservations[consumer].append(Reservation(claim, version))
        for pod in self._pods(before ^ after):
            pod.is_reserved = pod.uid in after
            pod.job.rolled_back |= not (pod.is_reserved or pod.node or pod.job.ended_at is not None)

    def _pods(self, uids):
        return [self._ledger.pods[uid] for uid in uids if uid in self._ledger.pods]

    def _is_in_use(self, claim):
        return any(pod.is_running for pod in self._pods(claim.consumers))

    def judge(self):
        """A database that has lost commits cannot know of a write that is still on its way.

        So a claim that is reserved for a job of that time may list another's device, unless pods run on both.
        """
        for device, pair in self._doubles():
            forgotten = any(pod.job.forgotten for claim in pair for pod in self._pods(claim.consumers))
            if forgotten and not all(map(self._is_in_use, pair)):
                self.tolerated.add(frozenset(claim.name for claim in pair))
            else:
                self._ledger.violations.append(_doubled(device, pair))

    def _doubles(self):
        allocated = sorted((claim for claim in self.present.values() if claim.devices), key=lambda claim: claim.name)
        for pair in combinations(allocated, 2):
            for device in pair[0].devices & pair[1].devices:
                yield device, pair

    def holds_anything(self, job):
        own = (claim for claim in self.present.values() if claim.name.startswith(f"{job.name}-"))
        return any(claim.devices or claim.is_protected for claim in own)

    def differences(self):
        """For a cluster at rest."""
        yield from (_doubled(*each) for each in self._doubles())
        for pod in self._ledger.pods.values():
            if pod.job.claim and pod.node and (objection := self._objection(pod)):
                yield f"pod {pod.name} {objection}"
        for claim in self.present.values():
            running = {pod.uid for pod in self._pods(claim.consumers) if pod.is_running}
            if claim.devices and not running:
                yield f"claim {claim.name} leaks its allocation"
            elif claim.consumers - running:
                yield f"claim {claim.name} leaks a reservation"
            elif claim.is_protected != bool(running):
                yield f"claim {claim.name} {'lacks' if running else 'leaks'} its finalizer"

    def _objection(self, pod):
        reservations, version = self._reservations[pod.uid], pod.bound_version
        if pod.is_running and not (reservations and reservations[-1].until == inf):
            return "runs, but its claim is not allocated and reserved"
        if version is None or any(version in gap for gap in self._gaps):
            return ""
        claim = next((each.claim for each in reservations if each.since < version < each.until), None)
        if claim is None:
            return "was bound before its claim was allocated and reserved"
        if {pool for pool, _ in claim.devices} != {pod.node} or len(claim.devices) != pod.job.devices:
            return f"asked for {pod.job.devices} devices, and was bound to {pod.node} with {sorted(claim.devices)}"
        return ""


def _read(found):
    status = found.get("status", {})
    results = status.get("allocation", {}).get("devices", {}).get("results", [])
    return Claim(
        found["metadata"]["name"],
        frozenset((result["pool"], result["device"]) for result in results),
        frozenset(consumer["uid"] for consumer in status.get("reservedFor", [])),
        FINALIZER in found["metadata"].get("finalizers", []),
    )


def _doubled(device, pair):
    return f"device {'/'.join(device)} is in two claims: {pair[0].name} and {pair[1].name}"


def describe(found):
    claim = _read(found)
    consumers = (consumer["name"] for consumer in found.get("status", {}).get("reservedFor", []))
    return claim.name, *map("/".join, sorted(claim.devices)), *consumers, *["finalizer"] * claim.is_protected
