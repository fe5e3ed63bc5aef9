"""One cycle: a fenced transaction that stores what has happened, asks the engine for a plan, and stores that."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from pgsched.dialects.config import configure
from pgsched.dialects.installation import Installation
from pgsched.engine.cycle import Engine
from pgsched.engine.shadow import Shadow
from pgsched.model.api import Done, Refused, Watched
from pgsched.model.catalog import Catalog
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Bind, Effect, Notice, Refusal, Urgency
from pgsched.model.objects import ConfigMap
from pgsched.model.plan import Plan
from pgsched.model.tasks import Status
from pgsched.model.vitals import Timing
from pgsched.service.ingest import Facts, node_history, unwatched
from pgsched.store.writer import Transaction, Writer

log = structlog.get_logger()


@dataclass
class Inbox:
    """All that has happened since the last cycle began."""

    facts: Facts = field(default_factory=Facts)
    outcomes: list[tuple[Effect, Done | Refused]] = field(default_factory=list)
    has_requests: bool = False

    def __bool__(self) -> bool:
        return bool(self.facts or self.outcomes or self.has_requests)


@dataclass
class Committed:
    revision: int
    plan: Plan | None = None
    timing: Timing | None = None
    inherited: list[Effect] = field(default_factory=list)
    """With a leadership's first plan: the earlier leaders' effects that it lets stand."""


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
        self._model = model
        self._installation = installation
        self._catalog = catalog
        self._watched = watched
        self._scope = scope
        self._engine: Engine | None = None
        self._maps: dict[str, ConfigMap] | None = None
        self._outbox: dict[str, Effect] = {}
        self.deciding = False

    def run(self, inbox: Inbox, decide: bool) -> Committed:
        """Without `decide`, as before the mirrors have caught up, it only stores."""
        began = time.perf_counter()
        with self._writer.transaction() as transaction:
            committed = Committed(transaction.stamp.cycle_id)
            rows_read = self._take_in(transaction, inbox)
            if not decide:
                return committed
            is_first = self._engine is None
            read = time.perf_counter()
            plan = committed.plan = self._decide(transaction)
            decided = time.perf_counter()
            if is_first:
                committed.inherited = self._inherit(transaction, plan)
            for key in plan.withdrawn:
                self._outbox.pop(key, None)
            self._outbox.update((effect.key, effect) for effect in plan.effects)
            if plan:
                transaction.save(plan)
            timing = Timing(read - began, decided - read, time.perf_counter() - decided)
            if plan:
                transaction.record_cycle(plan, rows_read, timing)
        committed.timing = timing._replace(commit_s=time.perf_counter() - began - sum(timing))
        return committed

    def _take_in(self, transaction: Transaction, inbox: Inbox) -> int:
        changes = inbox.facts.changes(self._model)
        if inbox.has_requests:
            changes.puts += transaction.take_requests()
        settled = []
        for effect, outcome in inbox.outcomes:
            # The outcome of an effect that has since been replaced or withdrawn says nothing about its row.
            if self._outbox.get(key := effect.key) is effect:
                del self._outbox[key]
                settled.append(key)
                if isinstance(outcome, Refused) and effect.urgency <= Urgency.ACTION:
                    app = getattr(effect, "app", "")
                    changes.puts.append(Refusal(key, type(effect).__name__, effect.target, outcome.answer, app))
        if entries := node_history(self._model, changes):
            transaction.save(Plan(time.time(), history=entries))
        transaction.store(changes)
        transaction.settle(settled)
        transaction.checkpoint(inbox.facts.versions, self._scope)
        return len(changes.puts) + len(changes.drops)

    def _decide(self, transaction: Transaction) -> Plan:
        model, config, notices = self._model, None, list[Notice]()
        starting = self._engine is None
        if self._engine is None:
            transaction.store(unwatched(model, self._watched))
            self._engine = (Shadow if self._installation.shadow else Engine)(model)
        self.deciding = True
        if self._maps != model.all(ConfigMap):
            self._maps, previous = dict(model.all(ConfigMap)), model.all(Config).get(ACTIVE)
            maps = self._maps.values()
            config, notices = configure(previous, maps, self._installation, self._catalog, starting=starting)
            _log_configuration(config)
        plan = self._engine.cycle(time.time(), transaction.stamp, config, notices)
        self.deciding = False
        for plugin, error in plan.failures:
            log.error("a plugin failed", plugin=plugin, exc_info=error)
        return plan

    def _inherit(self, transaction: Transaction, plan: Plan) -> list[Effect]:
        """Take over the outbox, and give the plan any binding that an allocation awaits and the outbox lacks."""
        planned = {effect.key for effect in plan.effects}
        overtaken = planned.union(plan.withdrawn)
        self._outbox = {effect.key: effect for effect in transaction.unsettled() if effect.key not in overtaken}
        for uid, allocation in self._model.all(Allocation).items():
            task = self._model.tasks[uid]
            if task.status is Status.PLACED and not task.pod.node and allocation.bound_at is None:
                bind = Bind(task.pod.ref, allocation.node)
                if bind.key not in planned and bind.key not in self._outbox:
                    plan.effects.append(bind)
        return list(self._outbox.values())


def _log_configuration(config: Config) -> None:
    log.info("configuration in force", version=config.version, actions=",".join(config.actions))
    for dialect, source in config.sources.items():
        if source.error:
            log.error("configuration not loaded", dialect=dialect, reason=source.error)
        for warning in source.warnings:
            log.warning("configuration warning", dialect=dialect, reason=warning)
