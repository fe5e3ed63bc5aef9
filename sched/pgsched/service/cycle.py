"""One cycle: a fenced transaction that stores what has happened, asks the engine for a plan, and stores that."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import psycopg
import structlog

from pgsched.engine.allocators.vgpu.handover import handover_of
from pgsched.engine.cycle import Engine
from pgsched.engine.shadow import Shadow
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import registry
from pgsched.model.api import Done, Refused, Watched
from pgsched.model.budgets import Spending, uncounted
from pgsched.model.catalog import Catalog
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Bind, Effect, Notice, Refusal, Urgency
from pgsched.model.objects import ConfigMap
from pgsched.model.plan import Plan
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.model.tasks import Status
from pgsched.model.vitals import Timing
from pgsched.service.ingest import Facts, extras_history, node_history, unwatched
from pgsched.service.set_aside import SetAside, name_of, tasks_at_hand, tasks_behind
from pgsched.store.connection import describe
from pgsched.store.invariants import Difference
from pgsched.store.refusals import is_refusal
from pgsched.store.writer import Transaction, Writer

log = structlog.get_logger()

RETRY_S = 300
"""How often what is set aside, or left out of the database, is tried again."""
_LOGGED_REFUSALS = 10
_LONGEST_NAME = 600


class _PodsSetAside(Exception):
    """The plan was made with them, so it is rolled back."""


@dataclass
class Inbox:
    """All that has happened since the last cycle began."""

    facts: Facts = field(default_factory=Facts)
    outcomes: list[tuple[Effect, Done | Refused]] = field(default_factory=list)
    has_requests: bool = False

    def __bool__(self) -> bool:
        return bool(self.facts or self.outcomes or self.has_requests)

    @cached_property
    def follow_ups(self) -> list[Effect]:
        """The latest for each key."""
        return list({each.key: each for _, how in self.outcomes if isinstance(how, Done) for each in how.then}.values())


@dataclass
class Committed:
    revision: int
    plan: Plan | None = None
    timing: Timing | None = None
    inherited: list[Effect] = field(default_factory=list)
    """With a leadership's first plan: the earlier leaders' effects that it lets stand."""
    follow_ups: list[Effect] = field(default_factory=list)
    """What the outcomes that it settled have led to, such as the event of a binding."""


class Cycles:
    """Those of one leadership. They run on the writer's thread, which alone touches the model."""

    def __init__(
        self,
        writer: Writer,
        model: Model,
        installation: Installation,
        catalog: Catalog,
        watched: Sequence[Watched],
        scope: str,
    ) -> None:
        self._writer = writer
        self.model = model
        self._installation = installation
        self._catalog = catalog
        self._watched = watched
        self._scope = scope
        self._engine: Engine | None = None
        self._maps: dict[str, ConfigMap] | None = None
        self._outbox: dict[str, Effect] = {}
        self._has_planned = False
        self._set_aside = SetAside()
        self._refusals: list[Difference] = []
        """Those that history does not have yet."""
        self._retry_at: float | None = None
        """Set while refusals are expected: when what they left out is next tried."""
        self.deciding = False

    @property
    def stores_everything(self) -> bool:
        """False while a pod is set aside or a row is refused, when the database is known to differ from the cluster."""
        return not (self._set_aside or self._writer.unstored)

    def run(self, inbox: Inbox, behind: Collection[Watched] = ()) -> Committed:
        """While it needs any of the collections that are `behind`, it only stores.

        A batch that PostgreSQL refuses does not say which row was at fault. So the cycle is run again on a fresh
        model, looking for such rows, and once more if they belong to waiting pods, which are then set aside.
        """
        while True:
            try:
                return self._run(inbox, behind)
            except _PodsSetAside:
                pass
            except psycopg.Error as error:
                if not is_refusal(error) or self._retry_at is not None:
                    raise
                log.warning("the database refused a write; looking for the rows at fault", reason=describe(error))
            self._retry_at = self._retry_at or time.time() + RETRY_S
            self.deciding = True  # A large model takes longer to read than a write may.
            self._engine = self._maps = None
            self.model = self._writer.reload()
            self.deciding = False

    def _run(self, inbox: Inbox, behind: Collection[Watched]) -> Committed:
        began = time.perf_counter()
        retrying = self._retry_at is not None and self._retry_at <= time.time() and not inbox.facts.listed
        with self._writer.transaction(skip_refused=self._retry_at is not None) as transaction:
            committed = Committed(transaction.stamp.cycle_id, follow_ups=inbox.follow_ups)
            if retrying:
                self._try_again(transaction, inbox.facts)
            # The outcome of an effect that has since been replaced or withdrawn says nothing about its row.
            outcomes = {each.key: (each, how) for each, how in inbox.outcomes if self._outbox.get(each.key) is each}
            rows_read = self._take_in(transaction, inbox, outcomes)
            read = time.perf_counter()
            if self._can_do_without(behind):
                plan = committed.plan = self._decide(transaction)
                decided = time.perf_counter()
                if not self._has_planned:
                    committed.inherited = self._inherit(transaction, plan)
                if plan:
                    plan.history += extras_history(self.model, plan.changes)
                    transaction.save(plan)
                    if self._deal_with_refusals(transaction):
                        raise _PodsSetAside
                committed.timing = Timing(read - began, decided - read, time.perf_counter() - decided)
                if plan:
                    transaction.record_cycle(plan, rows_read, committed.timing)
            if self._refusals:
                transaction.record_repairs(time.time(), list(dict.fromkeys(self._refusals)))
            if self._set_aside or transaction.unstored:
                transaction.void_checkpoints()
            else:
                transaction.checkpoint(inbox.facts.versions, self._scope)
        if retrying and self.stores_everything and not self._refusals:
            self._retry_at = None
        self._refusals = []
        for key in outcomes:
            del self._outbox[key]
        self._outbox.update((effect.key, effect) for effect in committed.follow_ups)
        if committed.plan is not None and (timing := committed.timing):
            self._take_note(committed.plan, committed.inherited)
            committed.timing = timing._replace(commit_s=time.perf_counter() - began - sum(timing))
        return committed

    def _can_do_without(self, behind: Collection[Watched]) -> bool:
        questions = [each.is_needed for each in behind if each.is_needed]
        return len(questions) == len(behind) and not any(is_needed(self.model) for is_needed in questions)

    def _take_note(self, plan: Plan, inherited: list[Effect]) -> None:
        self._has_planned = True
        for key in plan.withdrawn:
            self._outbox.pop(key, None)
        self._outbox.update((effect.key, effect) for effect in (*inherited, *plan.effects))
        if self._retry_at is not None:
            plan.due_at = min(self._retry_at, plan.due_at or self._retry_at)

    def _try_again(self, transaction: Transaction, facts: Facts) -> None:
        """The cause may have been put right. If it has not, the same is refused and set aside again."""
        self._retry_at = time.time() + RETRY_S
        transaction.store(Changes.of(transaction.unstored.values()))
        for pod in self._set_aside.release():
            facts.rows.setdefault((Pod, pod.key), pod)

    def _take_in(
        self, transaction: Transaction, inbox: Inbox, outcomes: Mapping[str, tuple[Effect, Done | Refused]]
    ) -> int:
        changes = self._set_aside.screen(inbox.facts.changes(self.model), self.model)
        if inbox.has_requests:
            changes.puts += transaction.take_requests()
        for key, (effect, outcome) in outcomes.items():
            if isinstance(outcome, Done):
                changes.puts += outcome.found
            elif effect.urgency <= Urgency.ACTION:
                app = getattr(effect, "app", "")
                changes.puts.append(Refusal(key, type(effect).__name__, effect.target, outcome.answer, app))
        if entries := node_history(self.model, changes):
            transaction.save(Plan(time.time(), history=entries))
        transaction.store(changes)
        transaction.settle(list(outcomes), inbox.follow_ups)
        while self._deal_with_refusals(transaction):
            transaction.store(self._set_aside.screen(Changes(), self.model))
        return len(changes.puts) + len(changes.drops)

    def _deal_with_refusals(self, transaction: Transaction) -> bool:
        """Returns whether they have set any pod aside."""
        refused, transaction.refused, any_set_aside = transaction.refused, [], False
        for item, answer in refused:
            kind, name = type(item).__name__, name_of(item)[:_LONGEST_NAME]
            reason = f"PostgreSQL refused a row about it ({answer})"
            pods = self._set_aside.add(tasks_behind(item, self.model), reason, transaction.stamp.cycle_id)
            self._refusals.append(Difference(kind, name, f"PostgreSQL refused it ({answer})"))
            if len(self._refusals) <= _LOGGED_REFUSALS:
                log.error("the database refused a row", kind=kind, name=name, reason=answer, pods_set_aside=len(pods))
            any_set_aside |= bool(pods)
        return any_set_aside

    def _decide(self, transaction: Transaction) -> Plan:
        model, config, notices = self.model, None, list[Notice]()
        if self._engine is None:
            transaction.store(unwatched(model, self._watched))
            self._engine = (Shadow if self._installation.shadow else Engine)(model, registry())
        self.deciding = True
        if self._maps != model.all(ConfigMap):
            self._maps, previous = dict(model.all(ConfigMap)), model.all(Config).get(ACTIVE)
            maps, starting = self._maps.values(), not self._has_planned
            config, notices = configure(previous, maps, self._installation, self._catalog, starting=starting)
            _log_configuration(config)
        now = time.time()
        if config and (periods := uncounted(config, model.all(Spending), now)):
            transaction.count_spending(periods)
        try:
            plan = self._engine.cycle(now, transaction.stamp, config, notices)
        except Exception as error:
            reason = f"scheduling it failed ({ascii(error)[:200]})"
            if not (pods := self._set_aside.add(tasks_at_hand(error), reason, transaction.stamp.cycle_id)):
                raise
            log.exception("the engine failed", pod=name_of(pods[0]), pods_set_aside=len(pods))
            raise _PodsSetAside from None
        self.deciding = False
        for plugin, failure in plan.failures:
            log.error("a plugin failed", plugin=plugin, exc_info=failure)
        return plan

    def _inherit(self, transaction: Transaction, plan: Plan) -> list[Effect]:
        """Take over the outbox, and give the plan any binding that an allocation awaits and the outbox lacks."""
        planned = {effect.key for effect in plan.effects}
        overtaken = planned.union(plan.withdrawn)
        unsent = {effect.key: effect for effect in transaction.unsettled() if effect.key not in overtaken}
        for uid, allocation in self.model.all(Allocation).items():
            task = self.model.tasks[uid]
            if task.status is Status.PLACED and not task.pod.node and allocation.bound_at is None:
                bind = Bind(task.pod.ref, allocation.node, handover_of(self.model, task, time.time()))
                if bind.key not in planned and bind.key not in unsent:
                    plan.effects.append(bind)
        return list(unsent.values())


def _log_configuration(config: Config) -> None:
    log.info("configuration in force", version=config.version, actions=",".join(config.actions))
    for dialect, source in config.sources.items():
        if source.error:
            log.error("configuration not loaded", dialect=dialect, reason=source.error)
        for warning in source.warnings:
            log.warning("configuration warning", dialect=dialect, reason=warning)
