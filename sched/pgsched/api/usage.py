"""Who has held how much, for how long."""

from datetime import datetime

import msgspec

from pgsched.api import arguments
from pgsched.api.call import Call, Context
from pgsched.store.reads import usage


class Totals(msgspec.Struct):
    start: datetime
    end: datetime
    groups: list[str]
    totals: list[tuple[tuple[str, ...], dict[str, float]]]
    """For each group, its resource-seconds."""
    estimated: int
    """How many pods' ends are estimates."""
    hint: str


class Usage(Call[Totals], frozen=True):
    since: str = "7d"
    until: str | None = None
    by: list[str] = []
    namespace: str = ""

    def answer(self, context: Context) -> Totals:
        connection = context.connection
        groups = arguments.choices("--by", self.by, usage.GROUPS) or ["queue"]
        start, end = arguments.period(self.since, self.until, context.now)
        totals = usage.totals(connection, start, min(end, context.now), groups, self.namespace)
        estimated = usage.estimated_ends(connection, start, end, self.namespace)
        hint = "" if totals else arguments.namespace_hint(connection, self.namespace)
        return Totals(start, end, groups, list(totals.items()), estimated, hint)
