import os
import random

import pytest
from msgspec.structs import replace

from engine.world import GPU, START, World, amounts, config, gang, group, members, node, nodes, pod, pods, queue
from pgsched.model.config import DEFAULT_ACTIONS, DEFAULT_TIERS, PluginConfig
from pgsched.model.constraints import Constraints, PodTerm, Requirement
from pgsched.model.groups import Group
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation, Straggler
from pgsched.model.workload import Topology

HOUR = 3600


def running(name, on, gpus=1, run_time_s=None, **fields):
    member = {"run_time_s": run_time_s, **fields.pop("member", {})}
    return pod(name, 0, gpus=gpus, node=on, phase="Running", started_at=START, member=member, **fields)


def small(world, name, run_time_s=None, gpus=1, **fields):
    member = {"run_time_s": run_time_s, **fields.pop("member", {})}
    world.put(pod(name, 0, gpus=gpus, created_at=world.now, member=member, **fields))
    return name in world.settle().placements()


def reserved(world, app="big"):
    row = world.get(Reservation, f"default/{app}")
    return sorted(row.room) if row else []


def half_drained(run_time_s=None, **options):
    """A node of 4 GPUs with 2 free, all reserved for a gang."""
    blockers = [running(f"b{i}", "n0", run_time_s=run_time_s) for i in range(2)]
    world = World(node("n0", gpus=4), *blockers, *gang("big", 4, 0, gpus=1), **options)
    return world.wait_for(61)


@pytest.mark.parametrize("big", [gang("big", 8, 0, gpus=1), [pod("big", 0, gpus=8)]], ids=["gang", "large pod"])
@pytest.mark.parametrize("reserving", [True, False])
def test_a_stream_of_small_pods_starves_nothing(big, reserving):
    actions = [action for action in DEFAULT_ACTIONS if reserving or action != "reserve"]
    world = World(node("n0", gpus=8), *pods("s", 8, 0, gpus=1), config=config(actions=tuple(actions))).settle()
    world.put(*big)
    for i in range(8, 60):
        small(world, f"s{i}")
        if world.placements("big"):
            break
        world.finish(min(world.placements("s"), key=lambda name: int(name[1:])))
        world.wait_for(2)
        if world.now < START + 60:
            assert f"s{i}" in world.placements()
    assert bool(world.placements("big")) == reserving
    assert not world.evicted() and not world.model.all(Reservation)
    assert not reserving or world.now <= START + 80


def test_a_pod_that_is_kept_out_says_for_whom_and_runs_once_the_holder_has_gone():
    world = half_drained()
    assert not small(world, "s")
    assert [(cause.code, cause.subject) for cause in world.wait("s").causes] == [("reserved", "default/big")]
    world.remove(*(f"big-{i}" for i in range(4)))
    world.drop(Group, "default/big")
    assert "s" in world.settle().placements()


@pytest.mark.parametrize(
    ("blockers_s", "own_s", "placed"), [(600, 500, True), (600, 550, False), (600, None, False), (None, 5, False)]
)
def test_only_a_pod_that_will_end_in_time_uses_the_room(blockers_s, own_s, placed):
    assert small(half_drained(blockers_s), "s", own_s) == placed


def test_another_gang_gets_none_of_the_room_unless_it_has_begun():
    world = half_drained()
    world.put(node("other", gpus=1), *gang("pair", 2, 0, gpus=1, created_at=world.now))
    assert not world.settle().placements("pair")
    world.change(Pod, "pair-0", node="other")
    assert world.settle().placements("pair") == {"pair-0": "other", "pair-1": "n0"}


def test_room_that_the_holder_does_not_need_stays_open():
    world = half_drained()
    world.put(pod("cpu-only", 2))
    assert "cpu-only" in world.settle().placements()


def test_the_nodes_that_drain_soonest_are_chosen_and_better_ones_replace_them():
    blockers = [running(f"b{i}", f"n{i}", 4, run_time_s=seconds) for i, seconds in enumerate((900, 300, 5000, 600))]
    world = World(*nodes("n", 4, gpus=4), *blockers, *gang("big", 2, 0, gpus=4)).wait_for(61)
    assert reserved(world) == ["n1", "n3"]
    world.finish("b2")
    assert not small(world, "s") and reserved(world) == ["n1", "n2"]


def test_a_change_of_nodes_does_not_lengthen_the_time_for_backfill():
    blockers = running("b0", "n0", 2, run_time_s=300), running("liar", "n1", 4, 100), running("b2", "n2", 4, 2000)
    world = World(*nodes("n", 3, gpus=4), *blockers, *gang("big", 2, 0, gpus=4)).wait_for(161)
    assert reserved(world) == ["n0", "n2"] and not small(world, "long", 1000) and small(world, "short", 100)


def test_a_reservation_survives_a_new_leader():
    world = half_drained()
    before = world.get(Reservation, "default/big")
    world.restart()
    assert not small(world, "s") and world.get(Reservation, "default/big") == before


def test_a_higher_priority_takes_the_room_only_if_there_is_no_other():
    world = half_drained()
    world.put(node("other", gpus=1))
    assert small(world, "first", priority=1) and small(world, "second", priority=1)
    assert world.placements()["first"] == "other"


def test_a_gang_of_higher_priority_takes_over_the_reservation():
    world = half_drained()
    urgent = gang("urgent", 4, 0, gpus=1, priority_class="high", created_at=world.now, member={"may_preempt": False})
    world.put(PriorityClass("high", 10), *urgent)
    world.wait_for(70)
    assert (reserved(world), reserved(world, "urgent")) == ([], ["n0"])


def test_a_pod_that_overruns_its_declared_time_moves_the_reservation():
    blockers = running("liar", "n0", 2, run_time_s=100), running("honest", "n1", 4, run_time_s=1000)
    world = World(*nodes("n", 2, gpus=4), *blockers, *gang("big", 4, 0, gpus=1, min_member=4))
    world.change(Group, "default/big", topology=Topology("kubernetes.io/hostname", True))
    assert reserved(world.wait_for(61)) == ["n0"]
    assert reserved(world.wait_for(100)) == ["n1"] and small(world, "s")


def test_a_stream_of_pods_that_all_overrun_starves_nothing():
    world = World(node("n0", gpus=4), *gang("big", 4, 0, gpus=1), running("s0", "n0", run_time_s=200))
    for i in range(1, 20):
        world.wait_for(150)
        small(world, f"s{i}", run_time_s=10)
        tasks = [world.model.tasks[name] for name in world.placements("s")]
        world.finish(*(task.uid for task in tasks if task.pod.started_at + 450 <= world.now))
        if world.settle().placements("big"):
            break
    assert world.get(Pod, "s1").node and world.placements("big") and world.now <= START + 600


def test_a_pod_that_never_ends_keeps_room_idle_only_once():
    world = half_drained()
    world.put(*gang("next", 4, 0, gpus=1))
    assert not small(world, "s")
    assert "s" in world.wait_for(HOUR + 1).placements()
    world.finish("s")
    for i in range(3):
        assert small(world.wait_for(HOUR / 2), f"t{i}")
        world.finish(f"t{i}")
    world.finish("b0", "b1")
    assert len(world.wait_for(61).placements("big")) == 4
    assert not world.model.all(Straggler)


def test_without_progress_it_moves_once_and_then_rests():
    blockers = [running(f"b{i}", f"n{i}", 2) for i in range(4)]
    world = World(*nodes("n", 4, gpus=4), *blockers, pod("big", 0, gpus=4, app="big")).wait_for(61)
    seen = [reserved(world), *(reserved(world.wait_for(hours * HOUR)) for hours in (1, 2, 2))]
    assert seen == [["n0"], ["n1"], [], ["n2"]]


def test_nothing_is_reserved_for_what_could_never_fit():
    world = World(node("n0", gpus=4), running("b", "n0"), *pods("huge", 50, 0, gpus=5)).wait_for(5)
    assert world.due_at >= START + 300
    world.put(*gang("big", 5, 0, gpus=1))
    assert not world.wait_for(100).model.all(Reservation)


def test_few_are_made_and_the_most_deserving_come_first():
    blockers = [running(f"b{i}", f"n{i}", 4) for i in range(40)]
    waiting = [pod(f"w{i}", 0, gpus=4, created_at=START - i) for i in range(10)]
    world = World(*nodes("n", 40, gpus=4), *blockers, *waiting).wait_for(90)
    assert sorted(world.model.all(Reservation)) == [f"default/pod:w{i}" for i in (7, 8, 9)]


def test_it_stays_within_the_queues_maximum_and_keeps_that_quota():
    own = {"dialect": "volcano", "queue": "q"}
    setting = [*nodes("n", 2, gpus=4), running("other", "n0", 2, run_time_s=900), running("rest", "n1", 3)]
    big = pod("big", 0, gpus=4, app="big", member=own)
    assert not reserved(World(*setting, queue("q", maximum={GPU: 3}), big).wait_for(61))
    world = World(*setting, queue("q", maximum={GPU: 4}), big).wait_for(61)
    assert reserved(world) and not small(world, "same", member=own)
    assert small(world, "another")


@pytest.mark.parametrize("admitted", [True, False], ids=["gang", "group with minResources"])
def test_small_pods_that_refill_a_queues_quota_starve_nothing_and_no_node_idles_meanwhile(admitted):
    def job(name, size):
        asked = {} if admitted else amounts(gpus=size)
        declared = group(name, size, "q", min_resources=asked, created_at=world.now)
        world.put(declared, *members(name, size, 0, gpus=1, created_at=world.now))
        world.settle()

    world = World(node("n0", gpus=16), queue("q", maximum={GPU: 4}))
    for i in range(4):
        job(f"s{i}", 1)
    job("big", 4)
    for i in range(4, 14):
        job(f"s{i}", 1)
        if i == 9:
            world.restart()
            assert small(world, "others", gpus=12, namespace="other") and not world.placements("big")
        world.finish(*sorted(world.placements("s"), key=lambda name: int(name[1:-2]))[:1])
        world.wait_for(20)
    assert len(world.placements("big")) == 4 and not world.evicted()


def test_once_the_quota_is_free_nodes_are_reserved():
    own = {"dialect": "volcano", "queue": "q"}
    blockers = running("own", "n1", 1, 300, member=own), running("x", "n0", 1, 600), running("y", "n1", 1, 900)
    world = World(*nodes("n", 2, gpus=4), queue("q", maximum={GPU: 4}), *blockers)
    world.put(pod("big", 0, gpus=4, app="big", member=own, created_at=START - 1))
    assert not reserved(world.wait_for(61))
    assert not small(world, "long", 1000, member=own) and small(world, "short", 100, member=own)
    world.finish("own", "short")
    assert reserved(world.wait_for(6)) == ["n0"] and not world.placements("long")


def test_no_quota_is_kept_for_a_pod_that_only_awaits_its_turn():
    own = {"dialect": "volcano", "queue": "q"}
    world = World(*nodes("n", 2, gpus=4), queue("q", maximum={GPU: 4}), *pods("p", 3, 0, gpus=4, member=own))
    assert not world.wait_for(200).model.all(Reservation)


def keeping_quota():
    """Pod `big` keeps the quota that `b` has yet to give up from pod `s`."""
    own = {"dialect": "volcano", "queue": "q"}
    world = World(*nodes("n", 2, gpus=4), queue("q", maximum={GPU: 4}), running("b", "n0", member=own))
    world.put(pod("big", 0, gpus=4, app="big", member=own, created_at=START - 1))
    assert not small(world.wait_for(61), "s", member=own)
    return world


def test_quota_is_not_kept_for_ever_behind_a_pod_that_never_ends():
    assert "s" in keeping_quota().wait_for(HOUR).placements()


@pytest.mark.parametrize("failover", [False, True])
def test_quota_is_given_back_when_its_holder_is_deleted(failover):
    world = keeping_quota()
    if failover:
        world.restart()
        assert "s" not in world.settle().placements()
    world.remove("big")
    assert "s" in world.settle().placements()


def test_quota_is_given_back_when_its_holder_can_no_longer_fit():
    world = keeping_quota()
    world.put(*nodes("n", 2, gpus=3))
    assert "s" in world.settle().placements()


def test_quota_is_given_back_when_no_node_will_drain_for_its_holder():
    world = keeping_quota()
    world.put(*(running(f"d{i}", f"n{i}", daemon=True, namespace="system") for i in range(2)))
    world.finish("b")
    assert "s" in world.wait_for(10).placements()


def test_a_higher_priority_may_take_reserved_quota():
    assert small(keeping_quota(), "urgent", priority=1, member={"dialect": "volcano", "queue": "q"})


@pytest.mark.parametrize(("run_time_s", "drained"), [(None, 6), (900, 5)])
def test_spare_nodes_drain_too_and_more_where_ends_are_not_declared(run_time_s, drained):
    blockers = [running(f"b{i}", f"n{i}", 4, run_time_s) for i in range(10)]
    world = World(*nodes("n", 10, gpus=4), *blockers, *gang("big", 4, 0, gpus=4)).wait_for(61)
    assert reserved(world) == [f"n{i}" for i in range(drained)]
    world.restart()
    assert reserved(world.settle()) == [f"n{i}" for i in range(drained)]


def test_the_first_nodes_to_be_free_are_taken_and_the_spare_ones_given_back():
    blockers = [running(f"b{i}{half}", f"n{i}", 2) for i in range(10) for half in "ab"]
    world = World(*nodes("n", 10, gpus=4), *blockers, *gang("big", 4, 0, gpus=4)).wait_for(61)
    world.put(*pods("s", 20, 0, gpus=1, created_at=world.now))
    for half in "ab":
        for i in range(6)[half == "b" and 2 :]:
            world.finish(f"b{i}{half}")
            world.settle()
    assert sorted(world.placements("big").values()) == ["n2", "n3", "n4", "n5"] and len(world.placements("s")) == 4


def test_progress_of_a_reservation_does_not_retry_those_whom_it_keeps_out(monkeypatch):
    world = half_drained()
    world.put(
        *pods("s", 20, 0, gpus=1, created_at=world.now, app="many"), *gang("pair", 2, 0, gpus=1, created_at=world.now)
    )
    world.wait_for(10).finish("b0")
    tried, choose = [], world.session.fit.choose
    monkeypatch.setattr(
        world.session.fit, "choose", lambda task, *more: tried.append(task.app.row.id) or choose(task, *more)
    )
    assert set(world.settle().placements()) == {"b1"} and set(tried) == {"big"}


@pytest.mark.parametrize(("has_more", "placed"), [(True, True), (False, False)])
def test_beyond_its_fair_share_it_yields_to_a_queue_below_its_own(has_more, placed):
    elsewhere = running("x", "n1", 4, 5000, namespace="default" if has_more else "third")
    world = World(*nodes("n", 2, gpus=4), elsewhere, running("b", "n0", 2, 900), pod("big", 0, gpus=4, app="big"))
    assert reserved(world.wait_for(61)) == ["n0"]
    assert not small(world, "own")
    assert small(world, "theirs", namespace="light") == placed


def test_room_that_was_reserved_within_the_fair_share_is_not_reopened_when_use_swings():
    others = running("x", "n1", 4, 5000, namespace="other"), running("b", "n0", 2, 900, namespace="other")
    world = World(*nodes("n", 2, gpus=4), *others, pod("big", 0, gpus=4, app="big")).wait_for(61)
    world.put(node("n2", gpus=8), running("late", "n2", 8, 5000))
    assert not small(world, "theirs", namespace="light") and reserved(world) == ["n0"]


def test_a_required_topology_is_reserved_in_one_domain():
    racks = [node(f"n{i}", gpus=4, labels={"rack": f"r{i // 2}"}) for i in range(4)]
    blockers = [running(f"b{i}", f"n{i}", 4, run_time_s=seconds) for i, seconds in enumerate((200, 900, 400, 500))]
    declared = group("big", 2, topology=Topology("rack", True))
    assert reserved(World(*racks, *blockers, declared, *members("big", 2, 0, gpus=4)).wait_for(61)) == ["n2", "n3"]


def test_each_role_may_have_a_domain_of_its_own():
    racks = [node(f"n{i}", gpus=4, labels={"rack": f"r{i // 2}"}) for i in range(4)]
    blockers = [running(f"b{i}", f"n{i}", 4, run_time_s=seconds) for i, seconds in enumerate((200, 900, 400, 500))]
    workers = members("big", 2, 0, gpus=4, member={"role": "worker", "topology": Topology("rack", True)})
    world = World(*racks, *blockers, group("big", 3), *workers, *members("big", 1, 0, first=2, gpus=1))
    assert reserved(world.wait_for(61)) == ["n0", "n2", "n3"]


def test_members_that_repel_each_other_get_a_node_each():
    apart = Constraints(apart=(PodTerm("kubernetes.io/hostname", (Requirement("a", "Exists"),), ("default",)),))
    blockers = running("b0", "n0", 4, run_time_s=200), running("b1", "n1", 4, run_time_s=900)
    world = World(*nodes("n", 2, gpus=4), *blockers, *gang("big", 2, 0, gpus=1, labels={"a": ""}, constraints=apart))
    assert reserved(world.wait_for(61)) == ["n0", "n1"]


def test_members_that_only_repel_another_namespaces_pods_may_share_a_node():
    apart = Constraints(apart=(PodTerm("kubernetes.io/hostname", (Requirement("a", "Exists"),), ("other",)),))
    waiting = gang("big", 2, 0, gpus=2, labels={"a": ""}, constraints=apart)
    world = World(node("n0", gpus=4), running("b0", "n0", run_time_s=200), *waiting)
    assert reserved(world.wait_for(61)) == ["n0"]


def test_a_group_that_is_not_admitted_gets_room_before_it_has_pods():
    world = World(node("n0", gpus=8), *pods("s", 8, 0, gpus=1)).settle()
    world.put(group("big", 8, min_resources=amounts(gpus=8)))
    for i in range(8, 60):
        world.put(group(f"g{i}", min_resources=amounts(gpus=1), created_at=world.now))
        small(world, f"s{i}")
        if world.app("big").row.admitted_at is not None:
            break
        world.finish(min(world.placements("s"), key=lambda name: int(name[1:])))
        world.wait_for(2)
    world.put(*members("big", 8, 0, gpus=1, created_at=world.now))
    world.finish(*world.placements("s"))
    assert len(world.settle().placements("big")) == 8


def test_a_gang_past_its_sla_does_not_wait_the_minute():
    tiers = ((PluginConfig("sla"),), *DEFAULT_TIERS)
    world = World(node("n0", gpus=4), running("b", "n0"), *gang("big", 4, 0, gpus=1), config=config(tiers=tiers))
    world.change(Group, "default/big", max_wait_s=10)
    assert not reserved(world.wait_for(9)) and reserved(world.wait_for(2))


def test_turning_the_action_off_frees_the_room():
    world = half_drained()
    assert not small(world, "s")
    world.config = replace(world.config, actions=("enqueue", "allocate"))
    assert "s" in world.settle().placements() and not world.model.all(Reservation)


@pytest.mark.parametrize("seed", range(5))
def test_with_honest_run_times_a_holder_starts_by_the_time_it_was_given(seed):
    draw = random.Random(seed)
    world, ends, promised = World(*nodes("n", 4, gpus=4)), {}, None
    for step in range(150):
        world.finish(*[name for name, end in ends.items() if end <= world.now and name in world.placements()])
        for name in (f"s{step}", f"t{step}"):
            seconds = draw.choice([10, 30, 100, 200])
            world.put(pod(name, 0, gpus=1, created_at=world.now, member={"run_time_s": seconds}))
        if step == 20:
            world.put(*gang("big", 3, 0, gpus=4, created_at=world.now))
        for name in world.settle().placements().keys() - ends.keys():
            ends[name] = world.now + (world.model.tasks[name].member.run_time_s or HOUR)
        if row := world.get(Reservation, "default/big"):
            promised = promised or row.start_by
        if world.placements("big"):
            break
        world.wait_for(10)
    assert world.placements("big") and world.now <= promised


@pytest.mark.parametrize("seed", range(int(os.environ.get("PGSCHED_TEST_SEEDS", "3"))))
def test_nobody_sleeps_through_room_or_quota_that_a_reservation_gives_up(seed):
    draw = random.Random(seed)
    world = World(*nodes("n", 8, gpus=4), queue("default"), queue("capped", maximum={GPU: 10}))
    for step in range(80):
        member = {"run_time_s": draw.choice([None, None, 100, 400])}
        size, gpus = draw.choice([(1, 1)] * 4 + [(1, 2), (3, 1), (2, 2), (1, 4), (2, 4), (4, 4)])
        asked = amounts(gpus=size * gpus) if draw.random() < 0.3 else {}
        declared = group(
            f"g{step}", size, draw.choice(["default", "capped"]), min_resources=asked, created_at=world.now
        )
        world.put(declared, *members(f"g{step}", size, 0, gpus=gpus, member=member, created_at=world.now))
        placed = sorted(world.wait_for(draw.choice([6, 30, 90])).placements())
        world.finish(*(name for name in placed if draw.random() < 0.08))
        world.settle()
        for app in world.model.apps.values():
            world.session.wake(app)
        assert not world.cycle().placed
        assert sum(bool(row.room) for row in world.model.all(Reservation).values()) <= 3
