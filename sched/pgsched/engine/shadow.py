"""An engine that decides nothing: it keeps apps, tasks and history in step with what another scheduler does."""

from collections.abc import Iterable

from msgspec.structs import replace

from pgsched.engine import requests
from pgsched.engine.cycle import Engine
from pgsched.engine.framework.registry import Registry
from pgsched.engine.framework.session import Session
from pgsched.engine.framework.transitions import move_app
from pgsched.engine.framework.waits import tell
from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.config import ACTIVE, Config
from pgsched.model.decisions import Stamp
from pgsched.model.effects import Effect, Notice
from pgsched.model.plan import Plan
from pgsched.model.requests import Request, Result
from pgsched.model.states import AppEvent, AppState
from pgsched.model.waits import Code, Wait


class _Watching(Session):
    """No plugin has a say, no app gets a turn, and nothing is sent."""

    def configure(self) -> None:
        for key in self.model.apps:
            self.touch(key)

    def wake(self, app: App) -> None:
        pass

    def report_at(self, when: float, app_key: str) -> None:
        pass

    def emit(self, effect: Effect) -> None:
        pass


class Shadow(Engine):
    def __init__(self, model: Model, registry: Registry) -> None:
        super().__init__(model, registry)
        self.session = _Watching(model, registry)

    def cycle(self, now: float, stamp: Stamp, config: Config | None = None, notices: Iterable[Notice] = ()) -> Plan:
        """The configuration is recorded as it is, for `simulate`, but no app is failed for lack of a queue."""
        model = self.model
        news = [config] if config is not None and config != model.all(Config).get(ACTIVE) else []
        for row in news:
            model.write(Config, ACTIVE, row)
        if news or self._configured is None:
            rules = {dialect: replace(rules, fail_refused=False) for dialect, rules in model.config.rules.items()}
            model.config = replace(model.config, actions=(), rules=rules)
        plan = super().cycle(now, stamp)
        plan.changes.puts += news
        return plan

    def _carry_out(self, request: Request) -> None:
        requests.conclude(self.session, request, Result("refused", "pgsched only watches this cluster (--shadow)."))

    def _schedule(self) -> None:
        session = self.session
        for app in session.changed_apps.values():
            if app.exists:
                self._observe(app)
        session.changed_apps = {}

    def _observe(self, app: App) -> None:
        """An app keeps its gang, in case a scheduler takes this database over before the app has started."""
        session, gang = self.session, app.row.gang
        tasks = [task for task in (app.tasks if gang else app.pending).values() if task.row]
        for task in tasks:
            if task.member.elsewhere and app.queue and not task.pod.gated:
                tell(session, task, Wait(Code.OTHER_SCHEDULER, *task.member.elsewhere))
        waits_to_run = gang and app.row.state is AppState.ACCEPTED
        if waits_to_run and any(task.allocation and not task.member.synthetic for task in tasks):
            move_app(session, app, AppEvent.RUN)
