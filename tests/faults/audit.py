"""Compares the record with what happened, once every job has ended."""

import math
from collections import Counter, defaultdict

from faults.ledger import billed, pods_version
from pgsched.model.budgets import Spending
from pgsched.model.history import Command, Preemption, Release, Reprieve

_TOLERANCE_S = 3.5


class Audit:
    def __init__(self, states, observer, trace):
        state = states[-1]
        self._states, self._state, self._observer, self._trace = states, state, observer, trace
        self._bills = defaultdict(list)
        for at, entry in state.entries(Release):
            if entry.allocation.bound_at is not None:
                self._bills[entry.allocation.key].append((entry.ended_at or at, entry))
        self._evictions = Counter(entry.victim_uid for _, entry in state.entries(Preemption))
        self._reprieves = Counter(entry.victim_uid for _, entry in state.entries(Reprieve))
        self._evictions.subtract(self._reprieves)

    def run(self):
        for life in self._observer.lives.values():
            if life.job:
                self._check_bill(life)
                self._check_eviction(life)
        self._check_commands()
        self._check_spending()

    def _fail(self, life, text):
        self._trace.fail("record", f"{life.uid} {text}", life.job.name)

    def _went_unseen(self, life):
        return any(life.gone_version in gap for gap in self._observer.gaps)

    def _ran_unseen(self, life):
        return any(life.bound_version in gap and life.gone_version in gap for gap in self._observer.gaps)

    def _was_hidden_from_its_leader(self, life):
        """Its leader's watch had not shown it, though the heartbeat said that the pods were known."""
        unaware = [state for state in self._states if pods_version(state) < life.bound_version]
        misled = [state for state in unaware if (state.pods_seen_at or 0) > life.bound_at]
        return bool(misled) and misled[0].epoch < unaware[-1].epoch

    def _check_bill(self, life):
        bills = self._bills[life.uid]
        if life.node and not bills and self._ran_unseen(life):
            self._trace.excuses["a pod has no bill, as it came and went before a list"] += 1
        elif life.node and not bills and life.ended_at < self._observer.new_until:
            self._trace.excuses["a pod has no bill, as it ended before the database's first heartbeat"] += 1
        elif life.node and not bills and self._was_hidden_from_its_leader(life):
            self._trace.excuses["a pod has no bill, as a lagging watch hid its whole life until a failover"] += 1
        elif len(bills) != bool(life.node):
            self._fail(life, f"has {len(bills)} bills, and was bound to {life.node or 'no node'}")
        elif bills:
            self._trace.counts["bills checked"] += 1
            self._check_times(life, *bills[0])

    def _check_times(self, life, ended_at, entry):
        held = entry.allocation
        asked = {name: amount * (1000 if name == "cpu" else 1) for name, amount in life.requests.items()}
        if held.node != life.node or not asked.items() <= held.requests.items():
            self._fail(life, f"is billed for {held.requests} on {held.node}")
        if abs(late_s := held.bound_at - life.bound_at) > _TOLERANCE_S:
            if late_s > 0 and held.bound_at == held.decided_at and held.choice.by != "adopted":
                self._trace.excuses["a bill begins late, at a decision for a pod that was already bound there"] += 1
            else:
                self._fail(life, f"is billed from {late_s:+.1f} s after its binding")
        excess_s = ended_at - life.ended_at
        if abs(excess_s) <= _TOLERANCE_S:
            return
        lacks_time = self._went_unseen(life) or not life.end_has_time
        if lacks_time and entry.estimated and excess_s < 0:
            self._trace.excuses["a bill ends early, and says that it is an estimate"] += 1
        elif lacks_time and 0 < excess_s <= life.end_shown_at - life.ended_at + _TOLERANCE_S:
            self._trace.excuses["a bill ends late, by no more than the watch lagged"] += 1
        elif life.ended_at < held.decided_at and 0 < excess_s <= life.end_shown_at - life.ended_at + _TOLERANCE_S:
            self._trace.excuses["a bill ends late, after a decision for a pod that had already ended"] += 1
        elif lacks_time and life.ended_at < ended_at <= self._observer.new_until + _TOLERANCE_S:
            self._trace.excuses["a bill ends late, as the pod ended before the database's first heartbeat"] += 1
        else:
            self._fail(life, f"is billed until {excess_s:+.1f} s after its end (estimated: {entry.estimated})")

    def _check_eviction(self, life):
        was_evicted, recorded = life.deleted_by == "eviction", self._evictions[life.uid]
        reason = next((entry.reason for _, entry in self._bills[life.uid]), None)
        if was_evicted and not recorded and ("Evict", life.uid, "") in self._observer.lost:
            self._trace.excuses["an eviction is not on record, as its commit was lost"] += 1
        elif was_evicted and not recorded and self._reprieves[life.uid] and self._went_unseen(life):
            self._trace.excuses["an eviction has a reprieve, as it landed late and a list no longer had the pod"] += 1
        elif was_evicted and (recorded != 1 or reason not in ("evicted", None)):
            self._fail(life, f"was evicted, but has {recorded} evictions on record and ended as {reason}")
        elif (
            not life.deleted_by
            and reason
            and not self._went_unseen(life)
            and reason not in (life.phase.lower(), "killed")
        ):
            self._fail(life, f"{life.phase.lower()} by itself, but ended as {reason}")
        elif not life.deleted_by and recorded and not self._went_unseen(life):
            self._fail(life, "was never evicted, but its eviction is on record")
        elif recorded and not was_evicted:
            self._trace.excuses["an eviction is on record, and its victim was deleted or went unseen first"] += 1

    def _check_commands(self):
        recorded = [entry.request.key for _, entry in self._state.entries(Command)]
        self._trace.counts["commands carried out"] += len(recorded)
        if sorted(recorded) != sorted(request.key for request in self._state.submitted):
            self._trace.fail("record", f"of {len(self._state.submitted)} commands, the record has {recorded}", "admin")

    def _check_spending(self):
        for row in self._state.all(Spending):
            self._trace.counts["budgets checked"] += 1
            if not math.isclose(core_s := billed(self._state, row.key), row.ended.get("cpu", 0) / 1000, abs_tol=0.01):
                self._trace.fail("record", f"{row.key} has spent {row.ended}, and was billed {core_s} core-s", "admin")
