"""A backlog that takes several cycles to try is on record from the first."""

from collections import Counter

from engine.volcano.builders import Cluster
from engine.world import World, gang, nodes, pods
from pgsched.integrations.volcano.status import ReportGroup
from pgsched.model.decisions import Allocation, AppRow
from pgsched.model.history import Arrival


def test_pods_deleted_untried_before_a_restart_have_arrived():
    world = World(*nodes("n", 300), *pods("p", 1200))
    world.cycle()
    untried = [f"p{i}" for i in range(1200) if not world.get(Allocation, f"p{i}")]
    assert len(untried) == 700
    world.remove(*untried)
    world.restart()
    world.settle()
    assert Counter(entry.pod.key for entry in world.entries(Arrival)) == {f"p{i}": 1 for i in range(1200)}


def test_a_group_is_announced_inqueue_only_once_its_app_has_a_row():
    world = Cluster(*nodes("n", 5), *(each for i in range(1200) for each in gang(f"g{i}", 1)))
    announced = set()
    while world.due_at in (None, world.now) and world.cycles < 20:
        reports = [effect for effect in world.cycle().effects if type(effect) is ReportGroup]
        announced |= {report.target.name for report in reports if report.status.phase == "Inqueue"}
        assert [name for name in announced if not world.get(AppRow, f"default/{name}")] == []
    assert len(announced) > 1000
