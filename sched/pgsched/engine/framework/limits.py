"""May an app take this much, why not, what would wake it, and would an eviction help? All follow from its caps."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.model.apps import App
from pgsched.model.cluster import Model
from pgsched.model.resources import Resources
from pgsched.model.waits import COUNTING_REPLACEMENTS, Code, Wait, shortages


class Cap(NamedTuple):
    """A bound on what some apps use together. Those that it holds back wake when its queue uses less."""

    code: Code
    queue: str
    holder: str
    """Whose use within that queue's subtree counts. Empty for everyone's."""
    maximum: Resources
    used: Resources
    max_apps: int = 0
    apps: Collection[str] = ()
    """The keys of those that run, if there is a `max_apps`."""

    def detail(self, counting: str) -> str:
        """For a wait that counts more than is in use."""
        return f"{self.holder} ({counting})" if self.holder else counting

    def out_of_apps(self, running: int) -> Wait:
        code = Code.QUEUE_MAX_APPS if self.code is Code.QUEUE_MAXIMUM else self.code
        return Wait(code, self.queue, self.holder, have=running, need=self.max_apps)


class Limit:
    """One kind of cap. No configuration turns it off."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def caps(self, app: App) -> Iterable[Cap]:
        """Those that an app with a queue counts against."""
        raise NotImplementedError


class Limits:
    def __init__(self, limits: Sequence[Limit] = ()) -> None:
        self._limits = limits

    def caps(self, app: App) -> list[Cap]:
        caps: list[Cap] = []
        for limit in self._limits if app.queue else ():
            caps += limit.caps(app)
        return caps

    def refusal(self, app: App, requests: Resources) -> Wait | None:
        """Every cap that keeps an app from having this much more. Without requests: from starting at all."""
        if not (caps := self.caps(app)):
            return None
        waits = [cap.out_of_apps(len(cap.apps)) for cap in caps if _is_full(cap, app)]
        for cap in caps:
            if short := shortages(requests, cap.used, cap.maximum):
                waits.append(Wait(cap.code, cap.queue, cap.holder, short))
        return replace(waits[0], also=tuple(waits[1:])) if waits else None

    def counts_against(self, wait: Wait, app: App) -> bool:
        """Whether an app's pods use the cap that a wait names, so that their going would help."""
        return any(
            (cap.code, cap.queue) == (wait.code, wait.subject)
            and wait.detail in (cap.holder, cap.detail(COUNTING_REPLACEMENTS))
            for cap in self.caps(app)
        )


def _is_full(cap: Cap, app: App) -> bool:
    return 0 < cap.max_apps <= len(cap.apps) and app.key not in cap.apps
