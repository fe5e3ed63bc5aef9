"""Holds, releases, tops, moves, kills and drains amid the faults, on a node and in a namespace of their own."""

import contextlib
import itertools
import time
from collections import Counter
from datetime import UTC, datetime

import psycopg
import urllib3
from msgspec.structs import replace

from pgsched.api.call import Context, Refused
from pgsched.api.controls import Hold, Kill, Move, Release, Top
from pgsched.api.drains import CancelDrain, DrainNodes
from pgsched.explain.lookup import Unknown
from pgsched.model.viewers import Viewer
from pgsched.sandbox import objects as k
from pgsched.sandbox.client import ApiError, ignoring

NAMESPACE, NODE = "controls", "spare"
QUEUE = "root.default"
_TICK_S = 0.2
_LOSS_S = 2
"""A loss of commits follows this soon after it is noted."""


class Orders:
    """The pods that may not start, by what the leader has confirmed. The observer's watch feeds it."""

    def __init__(self, ledger):
        self._ledger = ledger
        self.broken_at = None
        self.begin()

    def begin(self):
        self.since, self.bound = time.time(), set()
        self.forbidden = {}
        """For each pod, the reasons why."""

    @property
    def are_lost(self):
        return self.lost_since(self.since)

    def lost_since(self, moment):
        return self._ledger.lost_at > moment - _LOSS_S

    def forbid(self, why, *names):
        for name in names:
            self.forbidden.setdefault(name, set()).add(why)

    def lift(self, why):
        for reasons in self.forbidden.values():
            reasons.discard(why)

    def see(self, _change, found):
        name = found["metadata"]["name"]
        if found["spec"].get("nodeName") and name not in self.bound:
            self.bound.add(name)
            if (reasons := self.forbidden.get(name)) and not self.are_lost:
                self._ledger.violations.append(f"pod {name} started, though {' and '.join(sorted(reasons))}")

    def see_all(self, listed, _version):
        for found in listed:
            self.see("LISTED", found)


class _Abandoned(Exception):
    """The database has lost this round's commands, or the campaign is over."""


class Administrator:
    """Plays the same round again and again. The node has room for one pod, so the order of starts shows."""

    def __init__(self, client, connect, orders, lock):
        self._client, self._connect, self._orders, self._lock = client, connect, orders, lock
        self._numbers = itertools.count(1)
        self._accepted = {}
        """By each command's reason, which is unique: when its round began."""
        self.carried_out = Counter()
        self.rounds = 0
        self.resting = False
        """It begins no round after one that was whole."""
        self.is_at_rest = False
        self.awaited = "its first round"
        client.create(k.namespace(NAMESPACE), k.node(NODE, 1, taints=[{"key": NODE, "effect": "NoSchedule"}]))

    def run(self, stopping):
        self._stopping = stopping
        for number in itertools.takewhile(lambda _: not stopping.wait(_TICK_S), itertools.count(1)):
            with contextlib.suppress(_Abandoned):
                with self._lock:
                    self._orders.begin()
                self._until("the last round's pods to go", self._clear)
                self._play(*(f"{role}-{number}" for role in ("held", "moved", "topped", "killed", "remade")))
                self.rounds += 1
                while self.resting and not stopping.wait(_TICK_S):
                    self.is_at_rest = True
                self.is_at_rest = False

    def differences(self, connection):
        accepted = dict(self._accepted)
        recorded = Counter(reason for (reason,) in connection.execute("SELECT reason FROM audit.commands"))
        for reason, at in accepted.items():
            if recorded[reason] > 1 or not (recorded[reason] or self._orders.lost_since(at)):
                yield f"{reason} was accepted, and is in audit.commands {recorded[reason]} times"

    def _play(self, held, moved, topped, killed, remade):
        drained, on_hold, behind = "its node is drained", "it is held", "another was put first"
        self._command(DrainNodes(time.time() + 3600, node=NODE))
        self._forbid(drained, held, moved, topped)
        self._create(held, owner=held)
        self._create(moved, owner=moved)
        self._create(topped, owner=topped)
        self._create(killed, owner=killed, annotations={"pgsched.io/run-time": "10m"})
        self._await_start(killed)
        self._command(Hold(NAMESPACE, held))
        self._forbid(on_hold, held)
        self._command(Kill(NAMESPACE, killed))
        self._forbid("its app was killed", remade)
        self._create(remade, owner=killed, annotations={"pgsched.io/run-time": "10m"})
        self._until(f"{killed} to go", lambda: not self._client.get("Pod", killed, NAMESPACE))
        self._command(Top(NAMESPACE, topped))
        self._forbid(behind, moved)
        self._lift(drained)
        self._command(CancelDrain(NODE))
        self._await_start(topped)
        self._command(Move(NAMESPACE, moved, queue=QUEUE))
        self._lift(behind)
        self._delete(topped)
        self._await_start(moved)
        self._until(f"{moved} to be placed in {QUEUE}", lambda: self._queue_of(moved) == QUEUE)
        self._delete(moved)
        self._stopping.wait(5 * _TICK_S)  # The node is empty, so only their orders keep the other two off it.
        self._lift(on_hold)
        self._command(Release(NAMESPACE, held))
        self._await_start(held)

    def _command(self, call):
        """Until the leader has carried it out. It refuses, say, a queue that has just gone for want of apps."""
        command, outcome = type(call).__name__, "refused"
        while outcome == "refused":
            reason = f"{command} number {next(self._numbers)}"
            self._until(f"{reason} to be accepted", self._submit, replace(call, reason=reason))
            outcome = self._until(f"{reason} to be carried out", self._outcome, reason)
        self.carried_out[command] += 1

    def _submit(self, call):
        """An earlier try may have been committed, though its answer was lost."""
        with self._connect() as connection:
            if not connection.execute("SELECT 1 FROM audit.commands WHERE reason = %s", [call.reason]).fetchone():
                call.answer(Context(connection, datetime.now(UTC), Viewer("chaos"), is_administrator=True))
        self._accepted[call.reason] = self._orders.since
        return True

    def _outcome(self, reason):
        return self._value("SELECT outcome FROM audit.commands WHERE reason = %s AND outcome <> 'pending'", reason)

    def _queue_of(self, name):
        return self._value("SELECT queue FROM audit.placements WHERE (namespace, pod) = (%s, %s)", NAMESPACE, name)

    def _value(self, query, *parameters):
        with self._connect() as connection:
            return (connection.execute(query, parameters).fetchone() or [None])[0]

    def _create(self, name, owner, **fields):
        """Its owner is of a kind that pgsched cannot end, so a killed app's new pods must be kept from starting."""
        pod = k.pod(name, namespace=NAMESPACE, nodeSelector={k.HOST: NODE}, tolerations=[{"key": NODE}], **fields)
        reference = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": owner, "uid": owner, "controller": True}
        pod["metadata"]["ownerReferences"] = [reference]
        self._until(f"{name} to be created", _succeeds, 409, self._client.create, pod)

    def _delete(self, name):
        self._until(f"{name} to be deleted", _succeeds, 404, self._client.delete, "Pod", name, NAMESPACE)

    def _clear(self):
        pods = self._client.list("Pod", NAMESPACE)
        for pod in pods:
            _succeeds(404, self._client.delete, "Pod", pod["metadata"]["name"], NAMESPACE)
        return not pods

    def _await_start(self, name):
        self._until(f"{name} to start", lambda: name in self._orders.bound)

    def _forbid(self, why, *names):
        with self._lock:
            self._orders.forbid(why, *names)

    def _lift(self, why):
        with self._lock:
            self._orders.lift(why)

    def _until(self, what, check, *arguments):
        """Through any outage of either server, and until pgsched knows the names."""
        self.awaited = what
        while not (self._stopping.is_set() or self._orders.are_lost):
            with contextlib.suppress(psycopg.Error, Refused, Unknown, ApiError, urllib3.exceptions.HTTPError):
                if found := check(*arguments):
                    return found
            self._stopping.wait(_TICK_S)
        raise _Abandoned


def _succeeds(done, call, *arguments):
    """The status `done` means that an earlier try has worked."""
    with ignoring(done):
        call(*arguments)
    return True
