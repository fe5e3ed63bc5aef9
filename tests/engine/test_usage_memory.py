import pytest
from msgspec.structs import replace

from engine.world import World, config, node, pods
from pgsched.model.config import DEFAULT_TIERS
from pgsched.model.past_usage import PastUsage

DAY = 86400


def after_use(days, idle_days=0, **arguments):
    """The queue `heavy` has had the whole cluster to itself."""
    tiers = tuple(
        tuple(replace(each, arguments=arguments) if each.name == "usage-memory" else each for each in tier)
        for tier in DEFAULT_TIERS
    )
    world = World(node("n", cpu=20), *pods("old", 20, namespace="heavy"), config=config(tiers=tiers))
    world.wait_for(days * DAY).remove(*world.placements())
    return world.wait_for(idle_days * DAY)


def contest(world):
    world.put(*pods("h", 20, namespace="heavy"), *pods("l", 20, namespace="light"))
    return len(world.settle().placements("h"))


@pytest.mark.parametrize(
    ("days", "idle_days", "arguments", "heavy_gets"),
    [(0.01, 0, {}, 10), (7.1, 0, {}, 5), (7.1, 0, {"halfLifeHours": 12}, 0), (7, 7, {"halfLifeHours": 12}, 10)],
)
def test_a_queue_yields_by_what_it_has_used(days, idle_days, arguments, heavy_gets):
    assert contest(after_use(days, idle_days, **arguments)) == heavy_gets


def test_the_memory_outlasts_the_leader_and_the_queue():
    world = after_use(7.1)
    assert "root.heavy" not in world.model.queues
    world.restart()
    assert contest(world) == 5


def test_it_evicts_nothing_and_keeps_no_room_idle():
    world = after_use(30)
    world.put(*pods("h", 20, namespace="heavy"))
    world.settle().put(*pods("l", 20, namespace="light"))
    assert len(world.wait_for(600).placements("h")) == 20 and not world.evicted()


def test_steady_use_writes_nothing_and_what_has_faded_is_deleted():
    world = World(node("n"), *pods("p", 2)).settle()
    before = world.get(PastUsage, "root.default")
    assert world.wait_for(DAY).settle().get(PastUsage, "root.default") is before
    world.remove("p0", "p1")
    assert not world.wait_for(200 * DAY).settle().model.all(PastUsage)
