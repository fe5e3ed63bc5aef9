"""What happened, in order."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import msgspec

from pgsched.api import arguments
from pgsched.api.call import Call, Context, Limit, Permission
from pgsched.explain import lookup, timeline
from pgsched.explain.explanation import Kind
from pgsched.model.owners import Owner
from pgsched.store.reads import events
from pgsched.store.reads.pods import PodRun


class Event(NamedTuple):
    at: datetime
    kind: str
    namespace: str
    app: str
    pod: str
    node: str
    text: str


class Timeline(msgspec.Struct):
    events: list[Event]
    is_cut_short: bool
    hint: str


class History(Call[Timeline], frozen=True):
    needs = Permission.READ

    namespace: str = ""
    name: str = ""
    kind: Kind | None = None
    node: str = ""
    event_kinds: list[str] = []
    since: str | None = None
    until: str | None = None
    limit: Limit = 500

    def answer(self, context: Context) -> Timeline:
        connection = context.connection
        kinds = arguments.choices("--kind", self.event_kinds, events.KINDS) or events.KINDS
        found = events.latest(connection, self._scope(context), self.limit + 1, kinds)
        hint = ""
        if not (found or self.name):
            hint = arguments.node_hint(connection, self.node) or arguments.namespace_hint(connection, self.namespace)
        shown = [
            Event(each.at, each.kind, each.namespace, each.app, each.pod, each.node, timeline.worded(each))
            for each in found[-self.limit :]
        ]
        return Timeline(shown, len(found) > self.limit, hint)

    def _scope(self, context: Context) -> events.Scope:
        since = self.since or ("1970-01-02" if self.name or self.until else "24h")
        start, end = arguments.period(since, self.until, context.now)
        # The leader's clock may run ahead of the database's.
        scope = events.Scope(start, end if self.until else None, namespace=self.namespace, node=self.node)
        if not self.name:
            return scope
        run = lookup.find(context.connection, self.namespace, self.name, self.kind).run
        if isinstance(run, PodRun):
            return replace(scope, pod=run.pod)
        return replace(scope, app=run.ref.id if isinstance(run, Owner) else run.app)
