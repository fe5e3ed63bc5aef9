"""A database that an earlier release wrote opens whole, and scheduling carries on from it.

released_0002.sql.gz is a pg_dump after a run of commit 88b63af, and is never made again. It has apps of each dialect,
placeholders, volumes, waits, ended pods and a preemption. Its last leader died before it could send the binding of
`unsent` and the eviction of `victim`, for which `held` waits.
"""

import gzip
import json
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from benchmarks.offline import OfflineLeader
from pgsched.model.effects import Bind, Destructive, Evict
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.sandbox import objects as k
from pgsched.store import Unusable, feed, invariants, outbox, schema
from pgsched.store.connection import connect
from pgsched.store.reads import dump
from pgsched.store.records import to_json

WRITTEN_AT = 1_798_617_705.0
HISTORY = "placements preemptions waits task_transitions app_transitions apps pods arrivals node_changes cycles leaders"


@pytest.fixture
def released(postgres, database_url):
    script = gzip.decompress(Path(__file__).with_name("released_0002.sql.gz").read_bytes())
    psql = [postgres.bin / "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", database_url]
    subprocess.run(psql, input=script, stdout=subprocess.DEVNULL, check=True)
    with connect(database_url) as connection:
        yield connection


def test_it_opens_whole_and_scheduling_carries_on(released, database_url, sql, monkeypatch):
    def audit():
        return {view: sorted(map(str, sql(f"TABLE audit.{view}"))) for view in HISTORY.split()}

    with pytest.raises(Unusable, match=r"older .* upgrade the scheduler"):
        schema.require_current(released)
    before = audit()
    assert schema.migrate(database_url) == "0002"
    assert audit() == before and all(before.values())

    with feed.snapshot(released):
        stored = {(kind, (row := json.loads(body))["key"]): row for kind, body in dump.records(released)}
    loaded = {(type(row).__name__, row.key): json.loads(to_json(row)) for row in feed.load(released).records()}
    assert loaded == stored, "no row or field is lost"
    unsent = sql("SELECT body FROM sched.outbox ORDER BY revision, place")
    assert [(json.loads(to_json(effect)),) for effect in outbox.read(released)] == unsent

    monkeypatch.setattr(time, "time", lambda: WRITTEN_AT)
    with OfflineLeader(database_url) as leader:
        leader.cycle()
        pods = {pod.name: pod for pod in leader.model.all(Pod).values()}
        assert actions(released) == {(Bind, "unsent"), (Evict, "victim")}

        leader.settle(leader.inherited)
        leader.hear("pods", Changes([replace(pods["unsent"], node="big")], [(Pod, pods["victim"].key)]))
        leader.see("nodes", [k.node("new", 64, labels={k.ZONE: "a"})])
        leader.cycle()
    assert actions(released) == {(Bind, "held"), (Bind, "too-big")}
    assert invariants.violations(released) == []
    ended = sql("SELECT pod, release_reason FROM audit.placements WHERE released_at IS NOT NULL AND pod !~ '^tg-'")
    assert sorted(ended) == [("done", "succeeded"), ("low-1", "evicted"), ("victim", "evicted")]


def actions(connection):
    return {(type(each), each.target.name) for each in outbox.read(connection) if isinstance(each, Bind | Destructive)}
