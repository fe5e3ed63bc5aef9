"""Stands for Kubernetes: it submits the pods, carries out the engine's effects at once, and ends pods on time."""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import count
from math import ceil, inf
from typing import Any

from msgspec.structs import replace

from pgsched.engine.cycle import Engine
from pgsched.engine.limits.budgets import ended_spans
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.plugins import registry
from pgsched.integrations.volcano.status import ReportGroup, ReportQueue, with_group_status, with_queue_status
from pgsched.integrations.yunikorn.calls import placeholder_pod
from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.model.budgets import Span, Spending, budgets_of, uncounted, use_below
from pgsched.model.cluster import Model
from pgsched.model.config import Config
from pgsched.model.decisions import Stamp
from pgsched.model.device_claims import ReleaseClaim, ReserveClaim
from pgsched.model.drains import Drain
from pgsched.model.effects import Bind, DeletePod, Evict, FailPod
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import lineage
from pgsched.model.records import Changes, Record
from pgsched.simulator.claims import ClaimController
from pgsched.simulator.log import Log
from pgsched.simulator.workload import NodeEvent, Workload

_QUIET_S = 6 * 3600
"""With nothing left to come or to end, how long the engine's own timers are still followed."""
_MOST_CYCLES_AT_ONCE = 10_000


class EngineFailed(Exception):
    """A plugin raised, or the engine never came to rest, so the result would be wrong."""


class Cluster:
    def __init__(self, workload: Workload, step_s: float) -> None:
        """All that happens within one step is shown to the engine together, at the step's end."""
        self.workload, self.step_s = workload, step_s
        self.now, self.config = workload.start, workload.config
        self.model = Model()
        self.engine = Engine(self.model, registry())
        self.log = Log(workload)
        self.cycles = self._ended = 0
        self._pods = self.model.all(Pod)
        self._budgets = self.model.all(Spending)
        self._claims = ClaimController(self.model)
        self._index: dict[str, int] = {}
        """By the UID of each live pod: its place among the submissions."""
        self._unfinished = Counter(each.pod.app for each in workload.submissions)
        self._followers = {
            each.follows[0]: (index, each.follows[1]) for index, each in enumerate(workload.submissions) if each.follows
        }
        self._serial = count()
        self._events: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._effects: dict[type, Callable[[Any], None]] = {
            Bind: self._bind,
            Evict: self._evict,
            DeletePod: self._delete,
            FailPod: self._fail,
            CreatePlaceholder: self._create_placeholder,
            ReserveClaim: self._write_claim,
            ReleaseClaim: self._write_claim,
            ReportGroup: self._report_group,
            ReportQueue: self._report_queue,
        }
        self._spans: list[Span] = []
        """Those that have ended, if a later configuration has a budget that must count them."""
        self._keeps_spans = any(budgets_of(config) for _, config in workload.later_configs)
        self._unsettled = False
        """An effect has changed something that the engine must see before time goes on."""

    @property
    def done(self) -> float:
        """The part of the run that is over: of its time if that is known, else of its pods."""
        start, until = self.workload.start, self.workload.until
        return (self.now - start) / (until - start) if until else self._ended / max(len(self.workload.submissions), 1)

    def run(self, after_step: Callable[[], None] = lambda: None) -> Log:
        workload, events = self.workload, self._events
        self.model.apply(Changes([*workload.nodes, *workload.setting]))
        self._configure(self.config)
        for at, config in workload.later_configs:
            self._at(at, self._configure, config)
        for change in workload.node_events:
            self._at(change.at, self._change_node, change)
        for group in workload.groups:
            self._at(group.created_at, self._put, group)
        for index, each in enumerate(workload.submissions):
            if not each.follows:
                self._at(each.at, self._submit, index)
        last_event = quiet_from = self.now
        while True:
            while events and events[0][0] <= self.now:
                _, _, happen, subject = heapq.heappop(events)
                happen(subject)
                last_event = self.now
            due_at = self._settle()
            if last_event == self.now:  # Pods may be waiting for a spent budget to be renewed, or a drain to end.
                renewals = (row.period.ends for row in self._budgets.values() if row.spent_at)
                quiet_from = max([self.now, *renewals, *(each.until or 0 for each in self.model.all(Drain).values())])
            self.log.sample(self.now, self.model)
            after_step()
            if not events and (due_at > quiet_from + _QUIET_S or not self._index) and workload.until is None:
                return self._close(last_event)
            coming = min(events[0][0] if events else inf, due_at)
            if workload.until is not None and coming >= workload.until:
                return self._close(workload.until)
            steps = ceil((coming - workload.start) / self.step_s) if self.step_s else 0
            self.now = max(coming, workload.start + steps * self.step_s)

    def _close(self, end: float) -> Log:
        self.log.end = end
        for uid, index in self._index.items():
            if self._pods[uid].app:
                self.log.left(index, self.model.tasks[uid])
        return self.log

    def _settle(self) -> float:
        """Runs cycles until the engine rests, and returns when it next has work."""
        for _ in range(_MOST_CYCLES_AT_ONCE):
            self.cycles += 1
            plan = self.engine.cycle(self.now, Stamp(self.cycles, 1), self.config)
            if plan.failures:
                raise EngineFailed(f"{plan.failures[0][0]} failed: {plan.failures[0][1]!r}") from plan.failures[0][1]
            if self._keeps_spans:
                self._spans += ended_spans(plan.history, self.now)
            self._unsettled = False
            for effect in plan.effects:
                if carry_out := self._effects.get(type(effect)):
                    carry_out(effect)
            if not self._unsettled and (plan.due_at is None or plan.due_at > self.now):
                return plan.due_at or inf
        raise EngineFailed("the engine never comes to rest")

    def _at(self, when: float, happen: Callable[[Any], None], subject: object) -> None:
        if when < inf:
            heapq.heappush(self._events, (when, next(self._serial), happen, subject))

    def _put(self, record: Record) -> None:
        self.model.apply(Changes([record]))

    def _drop(self, kind: type[Record], key: str) -> None:
        self.model.apply(Changes(drops=[(kind, key)]))

    def _configure(self, config: Config) -> None:
        self.config, start = config, self.workload.start
        budgets = budgets_of(config)
        for path, period in uncounted(config, self._budgets, self.now).items():
            earlier = self.workload.earlier_use.get(budgets[path].per, {})
            use, since = use_below(path, earlier if period.begins < start else {}), max(period.begins, start)
            for span in self._spans:
                if path in lineage(span.queue):
                    span.add_to(use, since)
            self._put(Spending(path, period, since, use))

    def _change_node(self, change: NodeEvent) -> None:
        if change.node:
            self._put(change.node)
        else:
            self._drop(Node, change.name)

    def _submit(self, index: int, pod: Pod | None = None) -> None:
        submission = self.workload.submissions[index]
        is_first = pod is None
        pod = pod or (replace(submission.pod, created_at=self.now) if submission.follows else submission.pod)
        self._index[pod.key] = index
        # No owner is simulated, so none is to be waited for.
        self._put(replace(pod, member=replace(pod.member, owner=None)) if pod.member and pod.member.owner else pod)
        if pod.node:
            self._at((pod.started_at or self.now) + submission.run_s, self._end, pod.key)
        elif is_first:
            self._at(submission.gives_up_at, self._give_up, pod.key)

    def _bind(self, effect: Bind) -> None:
        uid = effect.target.uid
        task = self.model.tasks[uid]
        self._put(replace(self._pods[uid], node=effect.node, phase="Running", ready=True, started_at=self.now))
        # Only placeholders and hand-overs wait for a binding to be seen. For the rest, a cycle is saved.
        self._unsettled |= task.member.synthetic or effect.handover is not None
        if (index := self._index.get(uid)) is not None:
            self.log.started(index, self.now, task.app.row.queue)
            self._at(self.now + self.workload.submissions[index].run_s, self._end, uid)

    def _write_claim(self, effect: ReserveClaim | ReleaseClaim) -> None:
        if isinstance(effect, ReserveClaim):
            self._claims.reserve(effect)
        else:
            self._claims.release(effect)
        self._unsettled = True

    def _give_up(self, uid: str) -> None:
        if uid in self._pods and not self._pods[uid].node:
            self._end(uid)

    def _end(self, uid: str) -> None:
        pod, index = self._pods.get(uid), self._index.pop(uid, None)
        if pod is None or pod.ended:
            return
        self._claims.pod_ended(pod)
        app = self.model.tasks[uid].app if pod.app else None
        if index is not None and app:
            self.log.left(index, self.model.tasks[uid])
        if index is not None and pod.gone_by is not None and self.workload.submissions[index].restarts and pod.node:
            self._drop(Pod, uid)
            fresh = replace(self.workload.submissions[index].pod, node="", phase="Pending", started_at=None)
            fresh = replace(fresh, key=f"{fresh.key}+{next(self._serial)}", created_at=self.now, extended_claim="")
            self._claims.pod_replaced(pod, fresh)
            self._submit(index, fresh)
            return
        self._unfinished[pod.app] -= index is not None
        self._ended += index is not None
        if index is not None and index in self._followers:
            follower, after_s = self._followers[index]
            self._at(self.now + after_s, self._submit, follower)
        if app and app.group and self._unfinished[pod.app] and pod.node:
            self._put(replace(pod, phase="Succeeded"))  # It goes on counting towards its gang's minimum.
            return
        if app and app.floor and pod.node:
            self._put(replace(pod, phase="Succeeded"))  # Its gang would keep the room of one that just vanished.
        self._drop(Pod, uid)
        if app and not self._unfinished[pod.app]:
            del self._unfinished[pod.app]
            for other in [task.uid for task in app.tasks.values() if task.pod.ended]:
                self._drop(Pod, other)
            self._drop(Group, pod.app)

    def _evict(self, effect: Evict) -> None:
        pod = self._pods[effect.target.uid]
        self.log.evicted(pod, self.now)
        self._put(replace(pod, gone_by=self.now + pod.grace_s))
        self._at(self.now + pod.grace_s, self._end, pod.key)

    def _delete(self, effect: DeletePod | FailPod) -> None:
        self._end(effect.target.uid)
        self._unsettled = True

    def _fail(self, effect: FailPod) -> None:
        if (index := self._index.get(effect.target.uid)) is not None:
            self.log.obstacles[index] = f"{effect.reason}: {effect.note}"
        self._delete(effect)

    def _create_placeholder(self, effect: CreatePlaceholder) -> None:
        uid, manifest = f"{effect.target.namespace}/{effect.target.name}", placeholder_pod(effect)
        owner = self._pods.get(effect.owner.uid)
        if owner and uid not in self._pods:
            manifest["metadata"]["uid"] = uid
            manifest["spec"] |= {"priority": owner.priority, "schedulerName": "pgsched"}
            _, pod = decode_pod(("pgsched",), wire.encode(manifest))
            assert isinstance(pod, Pod)
            self._put(replace(pod, created_at=self.now))
            self._unsettled = True

    def _report_group(self, effect: ReportGroup) -> None:
        """Unless a status shows in its object, the engine writes it again."""
        if group := self.model.all(Group).get(f"{effect.target.namespace}/{effect.target.name}"):
            self.model.write(Group, group.key, with_group_status(group, effect.status))

    def _report_queue(self, effect: ReportQueue) -> None:
        if queue := self.model.all(QueueObject).get(effect.target.name):
            self.model.write(QueueObject, queue.key, with_queue_status(queue, effect.status))
