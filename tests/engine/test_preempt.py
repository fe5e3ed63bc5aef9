import pytest

from engine.world import RULES, START, World, config, gang, group, members, node, nodes, pod, pods, queue
from pgsched.model.config import PluginConfig, Rules
from pgsched.model.constraints import Constraints, HostPort
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Evict
from pgsched.model.history import Preemption, Reprieve
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.waits import Code

HIGH = PriorityClass("high", 100)
PORT = Constraints(ports=(HostPort(80),))


def running(name, cpu=1, on="n0", **fields):
    return pod(name, cpu, node=on, phase="Running", **fields)


def running_gang(name, size, on="n0", **fields):
    return gang(name, size, node=on, phase="Running", **fields)


@pytest.mark.parametrize(
    ("residents", "asked", "victims"),
    [
        pytest.param([running(name) for name in "abcd"], 2, "cd", id="no more than needed, youngest first"),
        pytest.param([running("a", 2), running("b"), running("c")], 2, "a", id="one large rather than two small"),
        pytest.param(
            [running("a", 2, priority=5), running("b"), running("c")], 2, "bc", id="lower priority before fewer"
        ),
        pytest.param([running("a", 3, priority=5), running("b")], 3, "a", id="a needless victim is reprieved"),
        pytest.param([running("a", 4, priority=10)], 1, "", id="equal priority"),
        pytest.param([running("a", 4, namespace="other")], 1, "", id="another queue"),
        pytest.param([running("a", 4, foreign=True)], 1, "", id="another scheduler"),
        pytest.param([running("a", 4, critical=True)], 1, "", id="critical"),
        pytest.param([running("a", 4, daemon=True)], 1, "", id="DaemonSet"),
        pytest.param([running("a", 4, member={"preemptable": False})], 1, "", id="opted out"),
        pytest.param([running("a", 2), running("b", 2, member={"last_choice": True})], 2, "a", id="last choice"),
        pytest.param([running("a", 2), running("b", 2, priority=50)], 3, "", id="not enough"),
        pytest.param([running("a", 2, gone_by=START + 9), running("b", 2)], 2, "", id="a leaving pod is enough"),
        pytest.param([running("a", 2, gone_by=START - 99), running("b", 2)], 2, "b", id="a stuck one is not"),
        pytest.param(
            [running("z", 2, app="x"), running("b", 2, app="x", owner_pods=("z",))], 2, "b", id="an owner stays"
        ),
        pytest.param(
            [running("z", 3, app="x"), running("b", app="x", owner_pods=("z",))], 2, "bz", id="or takes all along"
        ),
    ],
)
def test_victims_on_a_node_of_4_cores(residents, asked, victims):
    world = World(node("n0"), *residents, pod("urgent", asked, priority=10)).settle()
    assert "".join(world.evicted()) == victims
    assert ("urgent" in world.placements()) == bool(victims)


def test_the_cheapest_node_is_chosen():
    residents = running("a", 4, priority=5), running("b", 2, "n1"), running("c", 2, "n1"), running("d", 4, "n2")
    world = World(*nodes("n", 3), *residents, pod("urgent", 4, priority=10)).settle()
    assert world.evicted() == ["d"]
    (entry,) = world.entries(Preemption)
    assert (entry.rule, entry.node, entry.victim_pod, entry.preemptor_pod) == ("preempt", "n2", "d", "urgent")


def test_policy_never_waits_for_room():
    world = World(node("n0"), running("a", 4), pod("polite", priority=10, member={"may_preempt": False})).settle()
    assert not world.evicted()


def test_the_pod_that_holds_a_port_goes_and_no_other():
    residents = running("a", constraints=PORT), running("b"), running("c")
    world = World(node("n0"), *residents, pod("urgent", priority=10, constraints=PORT)).settle()
    assert world.evicted() == ["a"] and "urgent" in world.placements()


def test_a_pod_placed_in_the_same_cycle_is_taken_back_rather_than_evicted():
    world = World(node("n0"), running("a", 2), pod("b", 2), pod("urgent", 4, priority=10)).settle()
    assert world.evicted() == ["a"] and list(world.placements()) == ["urgent"]
    assert world.wait("b").code is Code.NO_NODE


def test_many_equal_preemptors_are_all_served():
    world = World(*nodes("n", 30), *pods("low", 120)).settle()
    world.put(*pods("urgent", 50, 2, priority=10), *pods("job", 10, app="job", priority=5))
    world.settle()
    assert (len(world.placements("urgent")), len(world.placements("job")), len(world.evicted())) == (50, 10, 110)


class TestHeldRoom:
    @pytest.fixture
    def world(self):
        world = World(node("n0"), running("a", 2), running("b", 2), pod("urgent", 4, priority=10))
        world.graceful = True
        return world

    def test_it_is_kept_through_a_restart_until_the_last_victim_has_gone(self, world):
        world.settle().remove("a")
        world.put(pod("opportunist", namespace="other", priority=99))
        world.restart()
        assert list(world.settle().placements()) == ["b"]
        assert world.wait("urgent").code is Code.VICTIMS_LEAVING
        world.remove("b")
        assert list(world.settle().placements()) == ["urgent"] and world.evicted() == ["a", "b"]

    def test_a_higher_priority_takes_it_over_without_more_evictions(self, world):
        world.settle().put(pod("top", 4, priority=20))
        world.settle().reap()
        assert list(world.settle().placements()) == ["top"] and world.evicted() == ["a", "b"]

    def test_it_is_given_up_if_another_scheduler_takes_it(self, world):
        world.settle().reap()
        world.put(running("thief", foreign=True))
        assert list(world.settle().placements()) == ["thief"] and not world.get(Allocation, "urgent")

    def test_it_is_given_up_if_a_victim_never_leaves(self, world):
        world.settle().remove("a")
        world.put(pod("small", namespace="other"))
        assert set(world.wait_for(200).placements()) == {"b", "small"}

    def test_a_refused_eviction_sends_the_search_elsewhere(self):
        world = World(*nodes("n", 2), running("a", 4), running("b", 4, "n1", priority=1), pod("urgent", 4, priority=10))
        evict = world.handlers[Evict]
        world.handlers[Evict] = lambda effect: (world.refuse if effect.target.name == "a" else evict)(effect)
        assert world.settle().placements() == {"a": "n0", "urgent": "n1"}
        assert [each.victim_uid for each in world.entries(Reprieve)] == ["a"]

    def test_a_new_leader_withdraws_evictions_that_no_longer_serve_anyone(self, world):
        world.cycle()
        world.remove("urgent")
        world.restart()
        assert not world.settle().evicted()

    @pytest.mark.parametrize("change", ["it is deleted", "it binds elsewhere", "another takes its place", "none"])
    def test_evictions_that_hang_are_called_off_once_nobody_waits_for_their_room(self, world, change):
        world.handlers[Evict] = lambda effect: None
        world.settle()
        if change == "another takes its place":
            world.put(
                node("n1"), running("c", 1, "n1"), running("d", 3, "n1", priority=99), pod("next", 4, priority=10)
            )
        if change == "it binds elsewhere":
            world.change(Pod, "urgent", node="elsewhere")
        elif change != "none":
            world.remove("urgent")
        spared = [each.victim_uid for each in world.wait_for(2).entries(Reprieve)]
        assert spared == (["a", "b"] if change.startswith("it ") else [])


class TestGangs:
    def settle(self, *records, **options):
        return World(HIGH, queue("default"), *records, **options).settle()

    def test_surplus_goes_before_a_whole_gang(self):
        lower = *running_gang("whole", 4), *running_gang("elastic", 4, "n1", min_member=2)
        world = self.settle(*nodes("n", 2), *lower, *gang("new", 2, priority_class="high"))
        assert world.evicted() == ["elastic-2", "elastic-3"]

    def test_a_gang_is_taken_whole_and_its_room_used_before_anyone_elses(self):
        lower = *running_gang("whole", 4), *running_gang("elastic", 5, "n1", min_member=4)
        world = self.settle(node("n0"), node("n1", 5), *lower, *gang("new", 3, priority_class="high"))
        assert world.evicted() == [f"whole-{i}" for i in range(4)] and len(world.placements("new")) == 3
        assert all(each.whole_gang for each in world.entries(Preemption))

    def test_a_gang_with_one_protected_member_keeps_its_minimum(self):
        lower = group("old", 4), *members("old", 3, node="n0"), *members("old", 1, first=3, node="n0", critical=True)
        assert not self.settle(node("n0"), *lower, *gang("new", 1, priority_class="high")).evicted()

    def test_under_volcanos_rules_no_gang_is_taken_whole(self):
        rules = RULES | {"volcano": Rules(placement="object", whole_gangs=False)}
        records = node("n0"), *running_gang("old", 4, min_member=3), *gang("new", 2, priority_class="high")
        assert not self.settle(*records, config=config(rules=rules)).evicted()

    def test_nobody_goes_for_a_gang_that_cannot_fit(self):
        assert not self.settle(
            node("n0"), *running_gang("old", 4, min_member=1), *gang("new", 5, priority_class="high")
        ).evicted()

    def test_nobody_goes_for_a_gang_above_its_queues_maximum(self):
        capped = queue("capped", maximum={"cpu": 3000})
        records = (
            *running_gang("old", 3, min_member=1, queue="capped"),
            *gang("new", 4, queue="capped", priority_class="high"),
        )
        assert not self.settle(capped, node("n0"), *records).evicted()

    def test_a_queue_at_its_maximum_evicts_though_nodes_have_room(self):
        capped = queue("capped", maximum={"cpu": 4000})
        records = (
            *running_gang("old", 4, min_member=1, queue="capped"),
            *gang("new", 2, queue="capped", priority_class="high"),
        )
        world = self.settle(capped, *nodes("n", 2), *records)
        assert len(world.evicted()) == 2 and len(world.placements("new")) == 2

    def test_no_member_binds_while_another_waits_for_victims(self):
        world = World(
            HIGH,
            queue("default"),
            node("n0", 1),
            node("n1", 1),
            *running_gang("old", 1),
            *gang("new", 2, priority_class="high"),
        )
        world.graceful = True
        assert not world.settle().placements("new")
        assert {world.wait(f"new-{i}").code for i in range(2)} == {Code.VICTIMS_LEAVING, Code.GANG_HELD}
        world.reap()
        assert len(world.settle().placements("new")) == 2

    def test_held_room_is_released_when_a_member_is_deleted(self):
        world = World(
            HIGH, queue("default"), node("n0", 2), *running_gang("old", 1), *gang("new", 2, priority_class="high")
        )
        world.graceful = True
        world.settle().drop(Pod, "new-1")
        assert not world.settle().get(Allocation, "new-0")

    @pytest.mark.parametrize("order", [("priority", "gang", "conformance"), ("conformance", "gang", "priority")])
    def test_vetoes_hold_whichever_tier_decides(self, order):
        tiers = tuple((PluginConfig(name),) for name in order)
        critical = running_gang("system", 2, min_member=1, critical=True)
        records = node("n0"), *critical, *running_gang("old", 2), *gang("new", 1, priority_class="high")
        assert self.settle(*records, config=config(tiers=tiers)).evicted() == ["old-0", "old-1"]


class TestRefusalsInAWholeGang:
    def evicting(self, *urgent, expires=False):
        """Of a gang of two, old-0 goes, and the first eviction of old-1 comes to nothing."""
        world = World(HIGH, *nodes("n", 2), *gang("old", 2, 4)).settle()
        terminate = world.handlers[Evict]
        turn_down = (lambda _: None) if expires else world.refuse
        world.handlers[Evict] = lambda effect: (turn_down if effect.target.name == "old-1" else terminate)(effect)
        world.put(*urgent)
        world.settle().handlers[Evict] = terminate
        return world

    @pytest.mark.parametrize("expires", [False, True])
    def test_the_rest_is_evicted_again_for_a_gainer_that_still_needs_its_room(self, expires):
        world = self.evicting(*gang("urgent", 2, 4, priority_class="high"), expires=expires)
        world.restart()
        assert sorted(world.wait_for(400).placements()) == ["urgent-0", "urgent-1"]
        assert {entry.preemptor_app for entry in world.entries(Preemption)} == {"urgent"}

    @pytest.mark.parametrize("gainer_stays", [False, True])
    def test_the_rest_stays_while_nobody_needs_its_room_and_a_new_member_makes_the_gang_whole(self, gainer_stays):
        world = self.evicting(pod("urgent", 4, priority=10))
        world.put(node("n2")) if gainer_stays else world.remove("urgent")
        world.wait_for(400).put(*members("old", 1, 4, first=2))
        assert sorted(world.settle().placements("old")) == ["old-1", "old-2"]


def test_a_lower_priority_that_came_later_is_evicted_once_it_is_all_that_is_in_the_way():
    world = World(node("n0"), running("peer", 2, priority=9), pod("urgent", 4, priority=9)).settle()
    world.put(pod("low", 2))
    assert "low" in world.settle().placements()
    world.finish("peer")
    assert list(world.wait_for(1).placements()) == ["urgent"]


def test_a_group_whose_priority_class_never_preempts_does_not():
    polite = PriorityClass("polite", 100, may_preempt=False)
    world = World(node("n0"), polite, running("low", 4), *gang("g", 2, priority_class="polite")).settle()
    assert not world.evicted()


def test_victims_make_room_for_a_gang_of_mixed_sizes():
    world = World(node("n0", 8), node("n1", 2), HIGH, running("a", 4), running("b", 2, on="n1"))
    world.put(group("g", 2, priority_class="high"), *members("g", 1, 2), *members("g", 1, 8, first=1))
    assert world.settle().placements() == {"g-0": "n1", "g-1": "n0"}


@pytest.mark.parametrize("large", ["a", "z"])
def test_a_gang_takes_one_large_victim_rather_than_a_small_one_for_each_member(large):
    small = [running(f"m{i}", on="n1") for i in range(4)]
    world = World(*nodes("n", 2), HIGH, running(large, 4), *small, *gang("g", 4, priority_class="high"))
    assert world.settle().evicted() == [large]


@pytest.mark.parametrize(("gone", "left"), [([], 2), (["old-0"], 0)])
def test_a_new_leader_calls_off_a_gangs_eviction_only_if_it_is_still_whole(gone, left):
    world = World(*nodes("n", 2), *gang("old", 2, 4)).settle()
    world.put(pod("urgent", 4, priority=10))
    world.cycle()
    world.remove("urgent", *gone)
    world.restart()
    assert len(world.wait_for(600).placements()) == left
