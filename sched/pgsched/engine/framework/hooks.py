"""Combines the answers of the configured plugins, tier by tier."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec.structs import astuple

from pgsched.engine.framework.allocator import Allocator, Footprint
from pgsched.engine.framework.external_plugins import is_built_in
from pgsched.engine.framework.hook_filter import Calls, HookFilter
from pgsched.engine.plugin import HOOKS, PREEMPT, RECLAIM, Confinement, Plugin, PreemptionRequest, Ruling, SortKey, Vote
from pgsched.model.apps import App
from pgsched.model.decisions import AppRow, Promise
from pgsched.model.effects import Bind
from pgsched.model.nodes import Mask, NodeView, Scores
from pgsched.model.queues import Queue
from pgsched.model.resources import Resources
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Task
from pgsched.model.waits import Code, Wait

NOMINATING = {PREEMPT: "preemptable", RECLAIM: "reclaimable"}
_SHARES_FLAG_OF = {"fixed_predicate": "predicate"}
_INDEXED_NAME = re.compile(r".+-.+-([0-9]{1,18})")


class Loaded(NamedTuple):
    name: str
    plugin: Plugin
    off: frozenset[str] = frozenset()

    def serves(self, hook: str) -> bool:
        overridden = getattr(type(self.plugin), hook) is not getattr(Plugin, hook)
        return overridden and hook not in self.off and _SHARES_FLAG_OF.get(hook) not in self.off


class _Ruled(NamedTuple):
    subject: str
    ruling: Ruling

    def rulings(self, task: Task) -> Iterable[Ruling]:
        return (self.ruling,)

    def scores(self, task: Task) -> None:
        return None


class Hooks:
    def __init__(self, tiers: Sequence[Sequence[Loaded]] = ()) -> None:
        self.plugins = {loaded.name: loaded.plugin for tier in tiers for loaded in tier}
        self.tiers: dict[str, list[list[Loaded]]] = {
            hook: [serving for tier in tiers if (serving := [loaded for loaded in tier if loaded.serves(hook)])]
            for hook in HOOKS
        }
        self.all: Calls = {hook: [getattr(loaded.plugin, hook) for loaded in self._serving(hook)] for hook in HOOKS}
        self.queue_order_is_local = all(loaded.plugin.queue_order_is_local for loaded in self._serving("queue_order"))
        self.filter = HookFilter(self.all, [loaded.plugin for loaded in self._serving("bears_on")])
        allocators = [each for each in self.plugins.values() if isinstance(each, Allocator)]
        self._binding = [each for each in allocators if type(each).bind is not Allocator.bind]
        self._matching = [each for each in allocators if type(each).footprint is not Allocator.footprint]
        self.counting = [each for each in allocators if type(each).slots is not Allocator.slots]
        """The allocators that can count a shape's room."""
        self.has_external = not all(is_built_in(type(each)) for each in self.plugins.values())

    def _serving(self, hook: str) -> list[Loaded]:
        return [loaded for tier in self.tiers[hook] for loaded in tier]

    def notify(self, hook: str, *arguments: object) -> None:
        for call in self.all[hook]:
            call(*arguments)

    def _first(self, hook: str, *arguments: object) -> Any:
        for call in self.all[hook]:
            if (answer := call(*arguments)) is not None:
                return answer
        return None

    def queue_key(self, queue: Queue) -> SortKey:
        keys = [key(queue) for key in self.all["queue_order"]]
        return self.overused(queue), *keys, queue.spec.created_at, queue.path

    def job_key(self, app: App) -> SortKey:
        row = app.row
        keys = [-row.top]
        for key in self.all["job_order"]:
            keys.append(key(app))
        return *keys, row.created_at, app.key

    def task_key(self, task: Task) -> SortKey:
        pod, member = task.pod, task.member
        in_group = task.app.row.needs_group
        rank = member.rank if in_group or (member.owner and member.owner.is_certain) else None
        if rank is None:
            rank = int(indexed[1]) if in_group and (indexed := _INDEXED_NAME.fullmatch(pod.name)) else -1
        keys = [key(task) for key in self.all["task_order"]]
        return *keys, rank, pod.created_at, pod.name, task.uid

    def cluster_key(self, name: str) -> SortKey:
        return *[key(name) for key in self.all["cluster_order"]], name

    def victims_in_order(self, tasks: Iterable[Task], first: Callable[[Task], SortKey]) -> list[Task]:
        """By `first`, then the plugins' keys, then priority, then the reverse of job and task order."""
        by_app: dict[App, list[Task]] = {}
        for task in tasks:
            by_app.setdefault(task.app, []).append(task)
        ordered: list[Task] = []
        for app in sorted(by_app, key=lambda app: self.job_key(app)[1:], reverse=True):
            members = by_app[app]
            ordered += sorted(members, key=self.task_key, reverse=True) if len(members) > 1 else members
        keys = self.all["victim_order"]
        ordered.sort(key=lambda task: (first(task), *[key(task) for key in keys], task.priority))
        return ordered

    def job_acceptable(self, row: AppRow, queue: Queue) -> Wait | None:
        for call in self.all["job_acceptable"]:
            if (wait := call(row, queue)) is not None:
                return cast(Wait, wait)
        return None

    def job_valid(self, app: App) -> Wait | None:
        for call in self.all["job_valid"]:
            if (wait := call(app)) is not None:
                return cast(Wait, wait)
        return None

    def job_enqueueable(self, app: App) -> Wait | None:
        """None admits the group."""
        return self._poll("job_enqueueable", app)

    def job_pipelined(self, app: App) -> bool:
        return self._poll("job_pipelined", app) is None

    def _poll(self, hook: str, app: App) -> Wait | None:
        for tier in self.tiers[hook]:
            permitted = False
            for name, plugin, _ in tier:
                vote = getattr(plugin, hook)(app)
                if isinstance(vote, Wait):
                    return vote
                if vote == Vote.REJECT:
                    return Wait(Code.PLUGIN_REFUSED, name, "it rejects the job for now")
                permitted |= vote == Vote.PERMIT
            if permitted:
                break
        return None

    def overused(self, queue: Queue) -> bool:
        return any(call(queue) for call in self.all["overused"])

    def preemptive(self, preemptor: PreemptionRequest) -> bool:
        return all(call(preemptor) for call in self.all["preemptive"])

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        for call in self.all["allocatable"]:
            if (wait := call(app, requests)) is not None:
                return cast(Wait, wait)
        return None

    def job_unready(self, app: App) -> Wait | None:
        for tier in self.tiers["job_ready"]:
            for name, plugin, _ in tier:
                if not plugin.job_ready(app):
                    return Wait(Code.PLUGIN_REFUSED, name, "too few of the job's pods have room")
        return None

    def job_starving(self, app: App) -> bool:
        for tier in self.tiers["job_starving"]:
            if answers := [answer for _, plugin, _ in tier if (answer := plugin.job_starving(app)) is not None]:
                return all(answers)
        return False

    def pre_predicate(self, task: Task) -> Wait | None:
        for call in self.filter.calls(task)["pre_predicate"]:
            if (wait := call(task)) is not None:
                return cast(Wait, wait)
        return None

    def fixed_predicate(self, shape: Shape) -> list[Ruling]:
        return [ruling for call in self.all["fixed_predicate"] for ruling in call(shape)]

    def predicate(self, task: Task) -> list[Ruling]:
        rulings: list[Ruling] = []
        for call in self.filter.calls(task)["predicate"]:
            rulings += call(task)
        return rulings

    def footprints(self, shape: Shape, row: int) -> list[Footprint]:
        return [found for each in self._matching if (found := each.footprint(shape, row)) is not None]

    def occupied(self, shape: Shape) -> Mask | None:
        """None if the shape's amounts are all that it takes."""
        masks = [mask for each in self._matching if (mask := each.occupied(shape)) is not None]
        return np.logical_or.reduce(masks) if masks else None

    def passes_on(self, task: Task) -> bool:
        return any(each.passes_on(task) for each in self._matching)

    def gang_domains(self, app: App, tasks: Sequence[Task], victims: Sequence[Task]) -> Iterator[Confinement | None]:
        ways: Iterable[Ruling | Confinement | None] | None = self._first("gang_domains", app, tasks, victims)
        for way in (None,) if ways is None else ways:
            yield _Ruled(way.subject, way) if isinstance(way, Ruling) else way

    def node_order(self, shape: Shape, nodes: NodeView) -> Scores:
        """Do not modify them."""
        found = [scores for call in self.all["node_order"] if (scores := call(shape, nodes)) is not None]
        return sum(found[1:], np.asarray(found[0], np.float64)) if found else np.zeros(nodes.size)

    def batch_node_order(self, task: Task, feasible: Mask) -> list[Scores]:
        """The scores to add, also those that were mapped and reduced."""
        found = []
        for call in self.filter.calls(task)["batch_node_order"]:
            if (scores := call(task, feasible)) is not None:
                found.append(scores)
        for tier in self.tiers["node_map"]:
            for _, plugin, _ in tier:
                mapped = plugin.node_map(task, feasible)
                if mapped is not None and (scores := plugin.node_reduce(task, np.floor(mapped), feasible)) is not None:
                    found.append(scores)
        return found

    def best_node(self, task: Task, scores: Scores) -> tuple[int, str] | None:
        """The row that a plugin chooses, and its name. None can choose a node that the task may not use."""
        for tier in self.tiers["best_node"]:
            for name, plugin, _ in tier:
                if (row := plugin.best_node(task, scores)) is not None and scores[row] > -np.inf:
                    return int(row), name
        return None

    def promise(self, task: Task, row: int) -> Promise | None:
        whole = None
        for call in self.filter.calls(task)["promise"]:
            if (part := call(task, row)) is not None:
                whole = Promise(*map(operator.add, astuple(whole), astuple(part))) if whole else part
        return whole

    def bind_ready(self, task: Task) -> Wait | None:
        wait: Wait | None = self._first("bind_ready", task)
        return wait

    def bind(self, task: Task, node: str) -> Bind | Wait:
        return next(filter(None, (each.bind(task) for each in self._binding)), None) or Bind(task.pod.ref, node)

    def gives_way(self, preemptor: PreemptionRequest, queue: Queue) -> Vote:
        verdict = Vote.ABSTAIN
        for plugin in self.guards("gives_way", preemptor.rule):
            if (vote := plugin.gives_way(preemptor, queue)) == Vote.REJECT:
                return vote
            verdict = max(verdict, vote)
        return verdict

    def guards(self, hook: str, rule: str) -> list[Plugin]:
        """The plugins whose `gives_way` or `spares` has a say under this rule."""
        flag = NOMINATING.get(rule, "victim_tasks")
        return [plugin for _, plugin, off in self._serving(hook) if plugin.ALWAYS or flag not in off]

    def nominees(self, preemptor: PreemptionRequest, candidates: Sequence[Task]) -> Sequence[Task]:
        if (hook := NOMINATING.get(preemptor.rule)) is None:
            return candidates
        for tier in self.tiers[hook]:
            agreed: Sequence[Task] | None = None
            for _, plugin, _ in tier:
                offered = candidates if agreed is None else agreed
                if (answer := getattr(plugin, hook)(preemptor, offered)) is not None:
                    chosen = set(answer)
                    agreed = [task for task in offered if task in chosen]
                    if not agreed:
                        break
            if agreed:
                return agreed
        return ()

    def victim_tasks(self, running: Sequence[Task]) -> list[Task]:
        for tier in self.tiers["victim_tasks"]:
            chosen = {task for _, plugin, _ in tier for task in plugin.victim_tasks(running)}
            if victims := [task for task in running if task in chosen]:
                return victims
        return []

    def target_job(self, apps: Sequence[App]) -> App | None:
        calls = self.all["target_job"]
        target: App | None = calls[0](apps) if calls else None
        return target
