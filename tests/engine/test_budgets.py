"""Budgets and minRunTime. START is Monday, 12 January 1970, 13:46:40 UTC."""

import random
from datetime import datetime

import pytest
from msgspec.structs import replace

from engine.world import GPU, START, World, config, gang, group, members, node, nodes, pod, pods
from pgsched.engine.limits.budgets import Meter
from pgsched.integrations.wording import reason, sentence
from pgsched.model.budgets import Spending, period_of
from pgsched.model.config import Rules
from pgsched.model.decisions import Allocation
from pgsched.model.groups import Group
from pgsched.model.history import Preemption, Release, Resize
from pgsched.model.pods import Pod
from pgsched.model.queue_specs import Budget, QueueSettings
from pgsched.model.reservations import Reservation
from pgsched.model.waits import Code
from yunikorn import builders as y

MIDNIGHT = 12 * 86400
TEAM = "root.default"


def budgeted(cpu_s, when_spent="wait", time_zone="UTC", **spec):
    budget = Budget("day", {"cpu": cpu_s * 1000}, when_spent)
    queues = (QueueSettings(TEAM, ("default",), budget=budget, **spec),)
    return config(queue_settings=queues, time_zone=time_zone, rules={"plain": Rules(), "volcano": Rules()})


def used(world, path=TEAM):
    return world.model.index(Meter).used(world.get(Spending, path), world.now).get("cpu", 0) / 1000


@pytest.mark.parametrize(
    ("per", "zone", "now", "begins", "ends"),
    [
        ("month", "UTC", "2026-12-31T23:59Z", "2026-12-01T00:00Z", "2027-01-01T00:00Z"),
        ("month", "Asia/Kolkata", "2027-01-31T18:30Z", "2027-01-31T18:30Z", "2027-02-28T18:30Z"),
        ("week", "UTC", "2027-01-03T12:00Z", "2026-12-28T00:00Z", "2027-01-04T00:00Z"),
        ("day", "Europe/Berlin", "2027-03-28T12:00Z", "2027-03-27T23:00Z", "2027-03-28T22:00Z"),
        ("day", "America/Havana", "2027-03-14T12:00Z", "2027-03-14T05:00Z", "2027-03-15T04:00Z"),
    ],
)
def test_periods_follow_the_calendar_of_the_time_zone(per, zone, now, begins, ends):
    now, begins, ends = (datetime.fromisoformat(each).timestamp() for each in (now, begins, ends))
    period = period_of(per, zone, now)
    assert (period.begins, period.ends) == (begins, ends)


def test_a_spent_budget_holds_new_pods_until_it_renews():
    world = World(node("n0", 8, gpus=1), pod("early", 4), config=budgeted(20, time_zone="Asia/Tokyo")).wait_for(8)
    world.put(*pods("late", 2), pod("neighbour", namespace="other"), pod("gpu", 0, gpus=1))
    assert world.settle().placements().keys() == {"early", "neighbour", "gpu"}
    assert reason(world.wait("late1")) == "SchedulingSkipped"
    assert sentence(world.wait("late1")) == (
        "The budget of queue root.default is spent: cpu (32 of 20 core-seconds used). "
        "It renews on 1970-01-13 00:00 JST."
    )
    world.restart()
    assert not world.wait_for(MIDNIGHT - 9 * 3600 - world.now - 1).placements("late")
    assert len(world.wait_for(1).placements("late")) == 2 and used(world) == 0


@pytest.mark.parametrize("changed", [budgeted(100), config(), budgeted(20, "idle")])
def test_a_changed_budget_wakes_them(changed):
    world = World(node("n0", 8), pod("early", 4), config=budgeted(20)).wait_for(8)
    world.put(pod("late"))
    assert world.settle().wait("late").code is Code.BUDGET_SPENT
    world.config = changed
    assert world.settle().placements("late")


def test_a_parents_budget_counts_and_holds_all_its_children():
    queues = (
        QueueSettings("root.all", budget=Budget("week", {"cpu": 20_000})),
        *(QueueSettings(f"root.all.{name}", (name,)) for name in ("default", "other", "third")),
    )
    world = World(node("n0", 8), pod("a", 2), pod("b", 2, namespace="other"), config=config(queue_settings=queues))
    world.wait_for(5).put(pod("late", namespace="third"))
    assert world.settle().wait("late").subject == "root.all"


def test_an_end_that_is_learnt_late_is_given_back():
    world = World(node("n0", 8), pod("early", 1), config=budgeted(20)).wait_for(60)
    world.put(pod("late"))
    assert not world.settle().placements("late")
    world.change(Pod, "early", phase="Succeeded", ended_at=START + 10)
    assert world.settle().placements("late") and used(world) == 10


@pytest.mark.parametrize("when_spent", ["wait", "idle"])
def test_pods_over_budget_neither_evict_nor_reserve(when_spent):
    world = World(*nodes("n", 2), *pods("low", 8), config=budgeted(800, when_spent)).settle()
    world.put(*gang("big", 2, 4))
    assert world.wait_for(90).model.all(Reservation)
    world.wait_for(20).put(pod("urgent", 4, priority=10))
    assert not world.wait_for(120).model.all(Reservation) and not world.evicted()
    assert world.wait_for(MIDNIGHT - world.now).placements("urgent")


def test_a_begun_gang_gets_its_replacement_and_no_group_is_admitted():
    world = World(node("n0", 16), *gang("train", 2), config=budgeted(20)).wait_for(20)
    world.remove("train-0")
    world.put(*members("train", 2, first=2), *gang("next", 2), group("empty", min_resources={"cpu": 1000}))
    assert world.settle().placements().keys() == {"train-1", "train-2"}
    assert world.wait("train-3").code is world.wait("next-0").code is Code.BUDGET_SPENT
    assert world.app("empty").row.wait.code is Code.BUDGET_SPENT
    assert world.wait_for(MIDNIGHT - world.now).app("empty").row.admitted_at == MIDNIGHT


def test_idle_pods_take_only_what_is_left_and_go_first():
    spec = {"guaranteed": {"cpu": 4000}, "priority": 9, "min_run_time_s": 3600}
    world = World(node("n0"), pod("early"), config=budgeted(5, "idle", **spec)).wait_for(10)
    stubborn = {"priority": 100, "member": {"preemptable": False, "cooldown_s": 3600}}
    world.put(*pods("idle", 3, **stubborn), pod("first", namespace="other"))
    assert world.settle().placements().keys() == {"early", "first", "idle0", "idle1"} and not world.evicted()
    world.put(*pods("later", 3, namespace="other", priority=-5))
    assert world.wait_for(60).evicted() == ["idle0", "idle1"]
    assert world.placements().keys() == {"early", "first", "later0", "later1"}
    assert {each.rule for each in world.entries(Preemption)} == {"budget"}


def test_idle_pods_and_lower_priorities_make_room_together():
    world = World(node("n0"), pod("low", 2, namespace="other"), config=budgeted(0, "idle")).settle()
    world.put(pod("idle", 2, priority=100))
    world.settle().put(pod("high", 4, namespace="other", priority=1))
    assert world.settle().evicted() == ["idle", "low"]


def test_a_pod_that_slept_evicts_idle_pods_that_came_later():
    world = World(node("n0"), *pods("old", 2, namespace="other"), config=budgeted(0, "idle")).settle()
    world.put(pod("large", 3, namespace="other"), pod("idle", 2))
    world.wait_for(5).finish("old0")
    assert world.wait_for(20).evicted() == ["idle"] and world.placements("large")


def test_renewal_makes_idle_pods_ordinary():
    world = World(node("n0"), pod("early", 4), config=budgeted(40, "idle")).wait_for(10)
    world.finish("early")
    world.put(pod("idle", 4))
    world.wait_for(MIDNIGHT - world.now + 20).put(pod("rival", namespace="other"))
    assert not world.wait_for(60).evicted()


def test_a_budget_of_nothing_keeps_its_pods_idle_for_good():
    world = World(node("n0"), pod("idle", 4), config=budgeted(0, "idle")).wait_for(MIDNIGHT - START + 1)
    world.put(pod("rival", namespace="other"))
    assert world.settle().evicted() == ["idle"]


def test_a_moved_pod_counts_in_each_queue_for_its_time():
    world = World(node("n0"), pod("p", 2), config=budgeted(1000)).wait_for(10)
    [team] = world.config.queue_settings
    queues = replace(team, namespaces=("other",)), replace(team, path="root.next")
    world.config = replace(world.config, queue_settings=queues)
    assert world.wait_for(30).app("pod:p").queue.path == "root.next"
    assert (used(world), used(world, "root.next")) == (20, 60)


def test_a_backlog_behind_a_budget_costs_nothing_when_a_pod_ends():
    world = World(node("n0", 8), *pods("early", 4), config=budgeted(20)).wait_for(8)
    world.put(*pods("late", 300))
    spent = world.wait_for(60).session.budget.spent
    world.finish("early0")
    assert world.wait_for(60).session.budget.spent - spent < 10


@pytest.mark.parametrize("rule", ["preempt", "reclaim"])
def test_min_run_time_puts_off_eviction(rule):
    queues = (
        QueueSettings("root.lab", min_run_time_s=600),
        QueueSettings("root.lab.team", ("default",)),
        QueueSettings("root.other", ("other",), guaranteed={"cpu": 4000}),
    )
    world = World(node("n0"), pod("low", 4), config=config(queue_settings=queues)).wait_for(10)
    world.put(pod("high", 4, priority=1, namespace="default" if rule == "preempt" else "other"))
    assert not world.wait_for(589).evicted()
    assert world.wait_for(1).placements("high") and [each.rule for each in world.entries(Preemption)] == [rule]


@pytest.mark.parametrize("seed", range(5))
def test_what_is_spent_is_what_history_holds(seed):
    rng, world = random.Random(seed), World(node("n0", 64, gpus=64), config=budgeted(10**9))
    ended = []
    for step in range(60):
        running = sorted(world.placements())
        match rng.choice(["start", "start", "end", "resize", "restart"]) if running else "start":
            case "start":
                world.put(pod(f"p{step}", rng.randint(1, 3), namespace=rng.choice(["default", "default", "other"])))
            case "end":
                world.change(Pod, rng.choice(running), phase="Succeeded", ended_at=world.now - rng.choice([0, 9000]))
            case "resize":
                world.change(Pod, rng.choice(running), requests={"cpu": rng.randint(1, 3000), GPU: 1, "pods": 1})
            case "restart":
                world.now += 5000
                world.restart()
        world.history.clear()
        world.settle()
        ended += [
            (each.allocation, each.ended_at or world.now) for each in world.entries(Release) + world.entries(Resize)
        ]
        world.wait_for(rng.uniform(0, 4000))
        spans = [*ended, *((each, world.now) for each in world.model.all(Allocation).values())]
        seconds = ((held, end - max(held.sized_at, world.now // 86400 * 86400)) for held, end in spans)
        due = sum(held.requests["cpu"] * max(its, 0) for held, its in seconds if held.queue == TEAM)
        assert used(world) == pytest.approx(due / 1000)


def test_a_raised_minimum_is_no_way_past_a_budget():
    world = World(node("n0", 16), *gang("train", 1), config=budgeted(20)).wait_for(1)
    for minimum, running in ((2, 2), (8, 2)):
        world.change(Group, "default/train", min_member=minimum)
        world.put(*members("train", minimum - len(world.placements()), first=len(world.placements())))
        assert len(world.wait_for(30).placements()) == running
    world.change(Group, "default/train", min_member=2)
    world.remove("train-0")
    assert len(world.settle().placements()) == 2


def test_the_later_pods_of_a_gang_with_placeholders_are_in_idle_room():
    site = y.Site(node("n0"), y.pod("driver", app="x", gang=[y.task_group("g", 1)]))
    site.config = replace(site.config, queue_settings=budgeted(20, "idle").queue_settings)
    site.wait_for(60).add(*y.pods("extra", 3, app="x", at=site.now))
    site.add(*y.pods("rival", 4, namespace="other", at=site.now))
    assert site.wait_for(120).evicted() == ["extra0", "extra1", "extra2"]
