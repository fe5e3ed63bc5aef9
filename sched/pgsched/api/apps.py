"""What runs, what waits and why, and what has ended."""

from datetime import datetime

import msgspec

from pgsched.api import arguments
from pgsched.api.call import Call, Context, Limit, Permission
from pgsched.explain.controls import beside
from pgsched.integrations.wording import sentence
from pgsched.store.reads import apps

_ENDED = ("Completed", "Failed", "Cancelled", "Killed", "Unknown")


class AppList(msgspec.Struct):
    now: datetime
    apps: list[apps.App]
    reasons: list[str]
    """For each app, why it waits or failed."""
    is_cut_short: bool
    hint: str


class Apps(Call[AppList], frozen=True):
    needs = Permission.READ

    namespace: str = ""
    queue: str = ""
    user: str = ""
    status: str = ""
    search: str = ""
    since: str | None = None
    limit: Limit = 10_000

    def answer(self, context: Context) -> AppList:
        connection, path = context.connection, self.queue
        # A queue that has gone can still be asked about, by its whole path.
        if path and not (self.since and path.startswith("root.")):
            path = arguments.queue_path(connection, path)
        wanted = apps.Filter(self.namespace, path, self.user, self.status, self.search)
        found = apps.live(connection, wanted, self.limit + 1)
        if self.since or self.status in _ENDED:
            period = arguments.period(self.since or "24h", None, context.now)
            found += apps.ended(connection, wanted, *period, self.limit + 1 - len(found))
        shown = found[: self.limit]
        reasons = [app.failure or beside(sentence(app.wait) if app.wait else "", app.controls) for app in shown]
        hint = "" if found else arguments.namespace_hint(connection, self.namespace)
        return AppList(context.now, shown, reasons, len(found) > self.limit, hint)
