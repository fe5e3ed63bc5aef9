import uuid

import pytest

from pgsched.store import leadership, schema, writer
from pgsched.store.connection import connect
from pgsched.store.feed import Follower


class Replica:
    """What a replica has of the store, without the service."""

    def __init__(self, url):
        self.holder = uuid.uuid4().hex
        self.lock, self.connection = (connect(url, leadership.backend_name(self.holder)) for _ in range(2))
        writer.prepare(self.connection)
        self.candidate = leadership.Candidate(self.lock, self.holder)
        self.follower = Follower()

    def follow(self):
        list(self.follower.catch_up(self.connection))
        return self.follower.model

    def lead(self):
        self.won = self.candidate.take_over(self.holder[:8], "1.0", "{}")
        self.follow()
        self.writer = writer.Writer(self.connection, self.follower, self.holder, self.won.epoch)
        return self

    def store(self, changes):
        with self.writer.transaction() as transaction:
            transaction.store(changes)

    def save(self, plan):
        with self.writer.transaction() as transaction:
            self.follower.model.apply(plan.changes)
            transaction.save(plan)

    def close(self):
        self.lock.close()
        self.connection.close()


@pytest.fixture
def replica(database_url):
    """A function that connects a Replica, by default to the test's database, migrated."""
    replicas = []

    def make(url=None):
        if url is None:
            schema.migrate(database_url)
        replicas.append(Replica(url or database_url))
        return replicas[-1]

    yield make
    for each in replicas:
        each.close()
