"""The leader's cycles on a real database, with no API server: manifests go in, and effects come out."""

import uuid
from collections.abc import Iterable

import msgspec

from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.registry import watched
from pgsched.model.api import DONE, Batch
from pgsched.model.cluster import Model
from pgsched.model.effects import Effect
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.sandbox.objects import Json
from pgsched.service.cycle import Cycles, Inbox
from pgsched.store import feed, leadership, writer
from pgsched.store.connection import connect


class OfflineLeader:
    """Takes over a migrated database, and reads it."""

    def __init__(self, url: str) -> None:
        installation, holder, follower = Installation(), uuid.uuid4().hex, feed.Follower()
        self.connection = connect(url)
        writer.prepare(self.connection)
        with connect(url) as lock:
            epoch = leadership.Candidate(lock, holder).take_over("offline", "0", "{}").epoch
        for _ in follower.catch_up(self.connection):
            pass
        self.inherited: list[Effect] = []
        collections = watched(installation)
        self._collections = {each.name: each for each in collections}
        fenced = writer.Writer(self.connection, follower, holder, epoch)
        self._cycles = Cycles(fenced, follower.model, installation, catalog(), collections, "")
        self._inbox = Inbox()

    @property
    def model(self) -> Model:
        return self._cycles.model

    def __enter__(self) -> "OfflineLeader":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def see(self, collection: str, manifests: Iterable[Json]) -> None:
        decode = self._collections[collection].decode
        self.hear(collection, Changes([decode(msgspec.json.encode(each))[1] for each in manifests]))

    def hear(self, collection: str, changes: Changes) -> None:
        self._inbox.facts.add(Batch(self._collections[collection], changes, "1"))

    def settle(self, effects: Iterable[Effect]) -> None:
        self._inbox.outcomes += [(effect, DONE) for effect in effects]

    def cycle(self, *behind: str) -> Plan | None:
        """The collections that are `behind` are still being listed."""
        inbox, self._inbox = self._inbox, Inbox()
        committed = self._cycles.run(inbox, [self._collections[name] for name in behind])
        self.inherited += committed.inherited
        if committed.plan is not None and committed.plan.failures:
            raise committed.plan.failures[0][1]
        return committed.plan
