"""Who has held how much, for how long."""

import re
from datetime import datetime
from decimal import Decimal

import msgspec

from pgsched.api import arguments
from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.explain import chargeback
from pgsched.store.reads import cluster, usage

_LABEL = re.compile(r"label:([a-z0-9.-]{1,253}/)?[A-Za-z0-9._-]{1,63}")
_MOST_GROUPS = 8


class Totals(msgspec.Struct):
    start: datetime
    end: datetime
    groups: list[str]
    totals: list[tuple[tuple[str, ...], dict[str, Decimal]]]
    """For each group, its resource-seconds."""
    estimated: int
    """How many pods' ends are estimates."""
    hint: str


class Usage(Call[Totals], frozen=True):
    needs = Permission.READ

    since: str | None = None
    until: str | None = None
    by: list[str] = []
    namespace: str = ""
    month: str | None = None

    def answer(self, context: Context) -> Totals:
        connection = context.connection
        groups, time_zone = self._groups(), cluster.config(connection).time_zone
        start, end = self._period(context.now, time_zone)
        totals = chargeback.totals(connection, start, min(end, context.now), groups, self.namespace, time_zone)
        estimated = usage.estimated_ends(connection, start, end, self.namespace)
        hint = "" if totals else arguments.namespace_hint(connection, self.namespace)
        return Totals(start, end, groups, list(totals.items()), estimated, hint)

    def _groups(self) -> list[str]:
        known = *usage.GROUPS, chargeback.MONTH, f"{usage.LABEL}KEY"
        typed = " ".join(self.by).replace(",", " ").split() or ["queue"]
        # A label's key keeps its capitals.
        groups = [each if _LABEL.fullmatch(each) else arguments.choices("--by", [each], known)[0] for each in typed]
        if len(set(groups)) > _MOST_GROUPS:
            raise Refused(f"--by: at most {_MOST_GROUPS} groups")
        return list(dict.fromkeys(groups if self.month is None else (chargeback.MONTH, *groups)))

    def _period(self, now: datetime, time_zone: str) -> tuple[datetime, datetime]:
        if self.month is None:
            return arguments.period(self.since or "7d", self.until, now)
        if self.since or self.until:
            raise Refused("--month goes with neither --since nor --until: `--by month` divides any period into months")
        try:
            return chargeback.parse_months(self.month, time_zone)
        except ValueError as error:
            raise Refused(f"--month: {error}") from None
