"""Judges each change of the cluster as it happens. It reads the database only to learn what was committed, and when."""

import time
from collections import Counter
from dataclasses import dataclass
from math import inf

from faults.api_server import PGSCHED, has_ended, is_leaving, key_of, name_of, node_of, uid_of
from faults.cluster import claims_of, requests_of
from faults.ledger import billed, orders, pods_version, queue_of, settings
from faults.workload import Job, is_placeholder
from pgsched.model.decisions import Allocation
from pgsched.model.device_claims import ReleaseClaim
from pgsched.model.effects import Bind, Evict
from pgsched.model.history import Reprieve

_SETTLING_S = 10


@dataclass(eq=False)
class Life:
    """Of one pod."""

    uid: str
    job: Job | None
    requests: Counter
    is_placeholder: bool
    node: str = ""
    bound_at: float | None = None
    bound_by: str = ""
    bound_version: int = 0
    queue: str = ""
    claim: str = ""
    devices: frozenset = frozenset()
    is_unforeseen: bool = False
    """It was bound by a call that was on its way when the database lost the decision."""
    deleted_by: str = ""
    ended_at: float | None = None
    end_has_time: bool = False
    end_shown_at: float = 0
    phase: str = "Pending"
    gone_version: int | None = None

    @property
    def holds_room(self):
        return bool(self.node) and self.ended_at is None

    @property
    def stays(self):
        return self.holds_room and not self.deleted_by


def devices_of(claim):
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return {(each["pool"], each["device"]) for each in results}


class Observer:
    def __init__(self, api, database, cluster, workload, trace):
        self._api, self._database, self._cluster, self._workload, self._trace = api, database, cluster, workload, trace
        self.lives = {}
        self._decisions = {}
        """By an effect's kind, target and node: the database before and after its latest commit."""
        self._first_releases = {}
        """By claim: the database when a write to it was first taken back."""
        self.lost = set()
        """The same keys, of the effects whose commits were lost."""
        self.gaps = []
        """The ranges of versions whose events no leader saw, because it listed the pods instead."""
        self.new_until = 0.0
        """The last commit to a database in which no heartbeat had said when the pods were known."""
        self._broken = {}
        """Why a gang may be below its minimum, and the version of the pods from which pgsched knows of that."""
        self.last_move_at = time.time()
        api.listeners.append(self._changed)

    def committed(self, before, state, entries):
        for life in (self.lives[entry.victim_uid] for entry in entries if type(entry) is Reprieve):
            self._trace.counts["evictions that were refused or called off"] += 1
            self._broken[life.job] = "an eviction was refused or called off", inf
        if state.pods_seen_at is None:
            self.new_until = time.time()
        for held in state.all(Allocation):
            if (Allocation, held.key) not in before.rows and held.choice.by != "adopted":
                self._check_budget(self.lives[held.key], held.queue, before, state)
        for effect in state.effects:
            self._decisions[_key(effect)] = before, state
            self.lost.discard(_key(effect))
            if type(effect) is ReleaseClaim:
                self._first_releases.setdefault(effect.target.uid, state)

    def lost_commits(self, states):
        for effect in (effect for state in states for effect in state.effects):
            self.lost.add(_key(effect))
            if isinstance(effect, Bind | Evict):
                self._trace.counts["bindings and evictions whose commit was lost"] += 1
                self._broken[self.lives[effect.target.uid].job] = "the database lost the decision", inf

    def listed(self):
        self._trace.counts["lists of pods"] += 1
        self.gaps.append(range(pods_version(self._database.state) + 1, self._api.version + 1))

    def _changed(self, plural, old, new, by):
        if plural == "pods":
            self._pod_changed(old, new, by)
        elif plural == "resourceclaims" and new and old and devices_of(new) != devices_of(old):
            self._claim_changed(old, new)

    def _pod_changed(self, old, new, by):
        pod, now = new or old, time.time()
        if not old:
            self.lives[uid_of(pod)] = Life(
                uid_of(pod), self._workload.job_of(pod), requests_of(pod), is_placeholder(pod)
            )
        life = self.lives[uid_of(pod)]
        was_alive = not life.deleted_by and life.ended_at is None
        if node_of(pod) and not life.node:
            life.node, life.bound_at, life.bound_by, life.bound_version = node_of(pod), now, by, self._api.version
            if by == PGSCHED:
                self._bound(life, pod)
        if (not new or is_leaving(new)) and was_alive:
            life.deleted_by = by
            self._deleted(life)
        if (not new or has_ended(new)) and life.ended_at is None:
            life.ended_at, life.phase = now, pod["status"]["phase"]
            life.end_shown_at = now + self._api.collections["pods"].events[-1].due - time.monotonic()
            life.end_has_time = bool(new) and "finishedAt" in str(pod["status"].get("containerStatuses"))
        if not new:
            life.gone_version = self._api.version
        if life.job and was_alive and (life.deleted_by or life.ended_at) and by != "eviction":
            self._broken[life.job] = "it lost a pod", self._api.version

    def _mend(self, job, state):
        """At a binding. A gang has no more excuse once it is whole, or is begun anew with the loss known."""
        _, version = self._broken.get(job, ("", inf))
        running = [life for life in self._of(job) if life.stays]
        is_whole = len(running) >= job.minimum and not any(("Evict", it.uid, "") in self.lost for it in running)
        if is_whole or (len(running) == 1 and pods_version(state) >= version):
            self._broken.pop(job, None)

    def _of(self, job):
        return [life for life in self.lives.values() if life.job is job]

    def _bound(self, life, pod):
        trace, job, key = self._trace, life.job, ("Bind", life.uid, life.node)
        trace.counts["bindings"] += 1
        self.last_move_at = time.time()
        if key not in self._decisions:
            trace.fail("record", f"{life.uid} is bound to {life.node}, which was never committed", job.name)
            return
        before, state = self._decisions[key]
        life.is_unforeseen, life.queue = key in self.lost, queue_of(state, job)
        self._mend(job, state)
        self._check_room(life, state)
        self._check_maximum(life, state)
        self._check_claims(life, pod)
        self._check_controls(life, before, state)

    def _excess(self, life, others, state, limit):
        """Whether these pods pass a limit, without those that pgsched could not know of when it decided."""
        if sum((other.requests for other in others), Counter()) <= limit:
            return False
        unseen = [it for it in others if it.bound_by != PGSCHED and it.bound_version > pods_version(state)]
        for excuse, excused in (
            ("a race with another scheduler", unseen),
            ("a binding in flight when commits were lost", unseen + [it for it in others if it.is_unforeseen]),
        ):
            if sum((other.requests for other in others if other not in excused), Counter()) <= limit:
                self._trace.excuses[f"too much is bound, by {excuse}"] += 1
                return False
        return True

    def _check_room(self, life, state):
        there = [other for other in self.lives.values() if other.holds_room and other.node == life.node]
        if self._excess(life, there, state, self._cluster.sizes[life.node]):
            text = f"{life.uid} overfills {life.node}, with {[other.uid for other in there]}"
            self._trace.fail("overfull", text, life.node, life.job.name)

    def _check_maximum(self, life, state):
        if maximum := settings(state, life.queue).get("max"):
            members = [other for other in self.lives.values() if other.stays and other.queue == life.queue]
            if self._excess(life, members, state, Counter(maximum) + sum((_gpus(it) for it in members), Counter())):
                text = f"{life.uid} takes queue {life.queue} past its maximum, with {[other.uid for other in members]}"
                self._trace.fail("overfull", text, *(other.job.name for other in members))

    def _check_claims(self, life, pod):
        if not life.job.devices:
            return
        self._trace.counts["bindings of pods with devices"] += 1
        claim = next((self._api.get("resourceclaims", key_of(pod)[0], name) for name in claims_of(pod)), None) or {}
        users = [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]
        life.claim, life.devices = claim and uid_of(claim), devices_of(claim)
        others = [it for it in self.lives.values() if it.holds_room and it.claim != life.claim]
        rivals = [it for it in others if it.devices & life.devices]
        if life.uid in users and not rivals and [pool for pool, _ in life.devices] == [life.node] * life.job.devices:
            return
        if life.is_unforeseen or (rivals and all(it.is_unforeseen for it in rivals)):
            self._trace.excuses["a pod lacks its devices, by a binding in flight when commits were lost"] += 1
        else:
            self._trace.fail("devices", f"{life.uid} is bound without devices of its own", life.job.name)

    def _claim_changed(self, old, new):
        self._trace.counts["allocations of claims"] += bool(devices_of(new))
        users = [self.lives[each["uid"]] for each in old.get("status", {}).get("reservedFor", ())]
        if running := [life for life in users if life.holds_room and not life.is_unforeseen]:
            self._trace.fail("devices", f"{running[0].uid} has lost its devices", running[0].job.name)
        for other in self._api.all("resourceclaims"):
            if other is not new and devices_of(other) & devices_of(new):
                if any(("ReserveClaim", uid_of(each), "") in self.lost for each in (new, other)):
                    self._trace.excuses["a device is in two claims, by a write in flight when commits were lost"] += 1
                elif any(self._was_taken_back(each) for each in (new, other)):
                    self._trace.excuses["a device is in two claims, by a late write that was taken back"] += 1
                else:
                    names = [name_of(each).partition("-")[0] for each in (new, other)]
                    self._trace.fail("devices", f"{name_of(new)} and {name_of(other)} have the same device", *names)

    def _was_taken_back(self, claim):
        users = [each["uid"] for each in claim["status"]["reservedFor"]]
        is_unused = not any(self.lives[uid].node for uid in users)
        if not (is_unused and (released := self._first_releases.get(uid_of(claim)))):
            return False
        return time.time() > released.at + _SETTLING_S or released.epoch != self._database.state.epoch

    def _check_controls(self, life, before, state):
        """A command in the binding's own commit may have come after it."""
        job = life.job
        if any(orders(before, target) != orders(state, target) for target in (job.app, life.node)):
            return
        holds = [request.command for request in orders(state, job.app) if request.command in ("hold", "release")]
        others = [other for other in self._of(job) if other is not life]
        earlier = filter(None, (before.rows.get((Allocation, other.uid)) for other in others))
        # A gang has started once a binding of it is committed, even if that has yet to land.
        has_started = any(other.node for other in others) or any(held.held_until is None for held in earlier)
        if holds[-1:] == ["hold"] and not has_started:
            self._trace.fail("controls", f"{life.uid} starts while it is held", job.name)
        for drain in orders(state, life.node)[-1:]:
            ends_at = state.at + (job.declared_s or float("inf"))
            if ends_at > drain.arguments["at"] and state.at < drain.arguments["until"]:
                self._trace.fail("controls", f"{life.uid} would outlast the drain of {life.node}", job.name, life.node)

    def _check_budget(self, life, path, before, state):
        budget = settings(state, path.removeprefix("root.")).get("budget")
        if not budget or budget["whenSpent"] != "wait":
            return
        has_begun = any(other.node or (Allocation, other.uid) in before.rows for other in self._of(life.job))
        if not has_begun and billed(state, path) > int(budget["resources"]["cpu"].removesuffix("s")) + 0.01:
            self._trace.fail("budget", f"{life.uid} is placed, and {path} has spent its budget", life.job.name, "admin")

    def _deleted(self, life):
        if life.deleted_by == "eviction":
            self._trace.counts["evictions"] += 1
            self.last_move_at = time.time()
            if ("Evict", life.uid, "") not in self._decisions:
                self._trace.fail("record", f"{life.uid} is evicted, which was never committed", life.job.name)
        elif life.deleted_by == PGSCHED and not life.is_placeholder:
            asked = {request.target for request in self._database.state.submitted if request.command == "kill"}
            if life.job.app not in asked and ("DeletePod", life.uid, "") not in self.lost:
                self._trace.fail("controls", f"{life.uid} is deleted, and nobody killed it", life.job.name)

    def check_gangs(self):
        """At a standstill."""
        for job in self._workload.live:
            running = sum(life.stays for life in self._of(job))
            if not 0 < running < job.minimum:
                continue
            if job in self._broken:
                self._trace.excuses[f"a gang waits below its minimum, as {self._broken[job][0]}"] += 1
            else:
                self._trace.fail("partial gang", f"{job.name} stays at {running} of {job.minimum} pods", job.name)


def _key(effect):
    return type(effect).__name__, effect.target.uid, getattr(effect, "node", "")


def _gpus(life):
    return life.requests - Counter(cpu=life.requests["cpu"])
