"""Commands about a backlog's pods and apps, whose rows are not stored until they have had a turn."""

from datetime import UTC, datetime

import pytest

from engine.world import World, nodes, pods
from pgsched.engine import newcomers
from pgsched.engine.actions import allocate
from pgsched.explain import lookup
from pgsched.model.decisions import AppRow
from pgsched.model.effects import DeletePod
from pgsched.model.objects import Kill
from pgsched.model.records import Changes
from pgsched.store import queries


@pytest.mark.parametrize("leader_changes", [False, True])
def test_a_job_that_has_had_no_turn_can_be_explained_and_killed(seat, monkeypatch, leader_changes):
    monkeypatch.setattr(allocate, "BATCH", 2)
    monkeypatch.setattr(newcomers, "BACKLOG", 2)
    world = World(*nodes("n", 5), *pods("first", 12, priority=1), *pods("late", 3, app="job:late"))
    world.cycle()
    assert not world.get(AppRow, "default/job:late")
    leader = seat().lead()
    leader.store(Changes.of(world.rows.values()))
    connection = leader.connection

    told = lookup.explain(connection, lookup.find(connection, "default", "late0"), datetime.now(UTC))
    assert (told.status, told.app) == ("waiting", "job:late") and "yet to try it" in repr(told.sections)
    with pytest.raises(lookup.Unknown, match=r"app default/job:late is new.*pod late0"):
        lookup.find(connection, "default", "late")

    assert not queries.request_kill(connection, "default/job:other", "ann")
    assert queries.request_kill(connection, "default/job:late", "ann")
    if leader_changes:
        world.restart()
    with leader.writer.transaction() as transaction:
        world.put(*transaction.take_requests())
    world.wait_for(2)
    assert sorted(each.target.name for each in world.effects(DeletePod)) == ["late0", "late1", "late2"]
    assert not world.model.all(Kill)
