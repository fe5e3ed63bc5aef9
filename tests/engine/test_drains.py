"""A node that is to be drained takes only the pods that will have gone by then."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from engine.world import START, World, gang, node, nodes, pod, pods
from pgsched.explain import times
from pgsched.explain.advice.report import HELP, advise
from pgsched.model.constraints import Requirement
from pgsched.model.drains import Drain
from pgsched.model.estimates import Outlook
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation
from pgsched.model.viewers import SEES_ALL
from pgsched.model.waits import DRAINED, Cause
from support.requests import request

HOUR = 3600


def drain(key="n0", at=HOUR, until=None, **fields):
    return Drain(key, START + at, until and START + until, **fields)


def lasting(seconds):
    return {"member": {"run_time_s": seconds}}


@pytest.mark.parametrize(
    ("fields", "at", "starts"),
    [
        ({}, HOUR, False),
        (lasting(HOUR - 30), HOUR, True),
        (lasting(HOUR - 29), HOUR, False),
        (lasting(HOUR) | {"grace_s": 0}, HOUR, True),
        (lasting(60) | {"grace_s": HOUR}, HOUR, False),
        (lasting(1) | {"grace_s": 0}, 0, False),
        ({"daemon": True}, HOUR, True),
        ({"daemon": True}, -1, True),
    ],
)
def test_who_may_start(fields, at, starts):
    world = World(node("n0"), drain(at=at), pod("p", **fields)).settle()
    assert bool(world.placements()) == starts
    assert starts or world.wait("p").causes == (Cause(DRAINED, "n0", 1),)


def test_it_evicts_nothing_outlives_a_leader_and_ends_by_itself():
    world = World(node("n0"), pod("old")).settle()
    world.put(drain(until=2 * HOUR), *pods("p", 3))
    world.settle().restart()
    assert world.wait_for(2 * HOUR - 1).placements() == {"old": "n0"}
    assert len(world.wait_for(1).placements()) == 4
    assert not world.model.all(Drain) and not world.evicted()


def test_a_selector_covers_later_nodes_and_cancelling_wakes():
    world = World(drain("selector", selector=(Requirement("rack", "In", ("a",)),)), *pods("p", 2, 4)).settle()
    world.put(node("a", labels={"rack": "a"}), node("b", labels={"rack": "b"}))
    assert world.settle().placements() == {"p0": "b"}
    world.drop(Drain, "selector")
    assert world.settle().placements() == {"p0": "b", "p1": "a"}


@pytest.mark.parametrize("app", [None, "one-job"])
def test_short_pods_pass_long_ones_that_sleep(app):
    world = World(node("n0", 1), pod("first")).settle()
    world.put(drain(), *pods("a", 3, app=app), pod("b", app=app, **lasting(60), grace_s=HOUR))
    world.put(pod("c", app=app, **lasting(2 * HOUR)), *pods("d", 2, app=app, **lasting(60)))
    for ending, following in (("first", "d0"), ("d0", "d1")):
        world.wait_for(10).finish(ending)
        assert world.settle().placements() == {following: "n0"}


@pytest.mark.parametrize(
    ("fields", "victims_grace_s", "evicts"), [({}, 30, False), (lasting(600), 30, True), (lasting(600), 3000, False)]
)
def test_it_evicts_only_for_room_that_can_be_used_once_the_victim_has_gone(fields, victims_grace_s, evicts):
    world = World(node("n0"), pod("low", 4, grace_s=victims_grace_s)).settle()
    world.put(drain(), pod("high", 4, priority=9, **fields))
    assert world.settle().evicted() == ["low"] * evicts


def test_a_gang_does_not_evict_elsewhere_if_the_wait_would_make_a_member_late():
    world = World(node("n1"), pod("low", 4, grace_s=3000)).settle()
    world.put(node("n0"), drain(), PriorityClass("high", 9), *gang("g", 2, 4, priority_class="high", **lasting(600)))
    assert not world.settle().evicted()
    world.drop(Drain, "n0")
    assert world.settle().evicted() == ["low"]


def test_a_hold_that_ends_too_late_does_not_bind():
    world = World(node("n0"), pod("low", 4)).settle()
    world.graceful = True
    world.put(drain(at=700), pod("high", 4, priority=9, **lasting(600)))
    assert world.wait_for(90).evicted() == ["low"]
    world.reap()
    assert not world.settle().placements()


@pytest.mark.parametrize(("run_s", "reserved"), [(600, {"n0", "n1"}), (3000, {"n1", "n2"}), (None, {"n1", "n2"})])
def test_a_gang_is_promised_only_nodes_on_which_it_would_end_in_time(run_s, reserved):
    running = [pod(f"r{i}", 4, node=f"n{i}", started_at=START, **lasting(900 * (i + 1))) for i in range(3)]
    world = World(*nodes("n", 3), *running, *gang("g", 2, 4, **lasting(run_s))).wait_for(70)
    assert world.get(Reservation, "default/g").room.keys() == {"n0", "n1"}
    world.put(drain())
    assert world.wait_for(30).get(Reservation, "default/g").room.keys() == reserved


def test_an_estimate_does_not_count_on_a_node_that_will_be_down():
    running = [pod(f"r{i}", 4, node=f"n{i}", started_at=START, **lasting(s)) for i, s in enumerate((600, 8 * HOUR))]
    world = World(*nodes("n", 2), *running, pod("p", 4)).wait_for(20)

    def estimate():
        (outlook,) = world.model.all(Outlook).values()
        return outlook.estimates["default/pod:p"]

    assert estimate().latest < START + HOUR
    world.put(drain())
    world.wait_for(20)
    assert estimate().earliest >= START + 2 * HOUR


def test_advice_gives_a_run_time_that_fits():
    world = World(node("n0"), drain(), pod("p")).settle()
    (section,) = [
        each for each in advise(SEES_ALL, world.rows.values(), "default/pod:p", "", START, 1e5) if each.title == HELP
    ]
    assert any("a run time of at most 58m" in line for line in section.lines)
    assert "Or have an administrator cancel the drain of n0." in section.lines


@pytest.mark.parametrize("seed", range(8))
def test_no_pod_starts_too_late_and_none_waits_that_could_start(seed):
    dice, world = random.Random(seed), World(*nodes("n", 3, cpu=2))
    for step in range(40):
        name, at = f"n{dice.randrange(3)}", world.now - START + dice.uniform(0, 900)
        if dice.random() < 0.2:
            world.put(drain(name, at, at + dice.uniform(1, 300)))
        world.put(pod(f"p{step}", **lasting(dice.choice([None, 60, 300, 700])), grace_s=dice.choice([0, 200])))
        before = world.placements()
        world.finish(*dice.sample(sorted(before), min(len(before), dice.randint(0, 1))))
        placed = world.settle().placements()
        for each in (each for each in world.model.all(Pod).values() if not each.ended and each.name not in before):
            end = world.now + (each.member.run_time_s or 1e9) + each.grace_s
            open_to_it = {"n0", "n1", "n2"} - {key for key, it in world.model.all(Drain).items() if it.at < end}
            if each.node:
                assert each.node in open_to_it
            elif not world.model.all(Reservation):
                assert all(list(placed.values()).count(name) == 2 for name in open_to_it), each.name
        world.wait_for(dice.uniform(1, 60))


def test_only_an_administrator_may_drain_or_cancel():
    world = World(node("n0"))
    steps = ("drain", False, False), ("drain", True, True), ("cancel-drain", False, True), ("cancel-drain", True, False)
    for command, is_admin, is_drained in steps:
        world.put(request(command, "/n0", "", is_admin=is_admin, at=START + HOUR))
        assert bool(world.settle().get(Drain, "n0")) == is_drained


@pytest.mark.parametrize(
    ("typed", "in_s"),
    [
        ("now", 0),
        ("2h", 2 * HOUR),
        ("1d 30m", 24.5 * HOUR),
        ("2027-01-02T00:00:00Z", 12 * HOUR),
        ("2027-01-01 14:00+01:00", HOUR),
    ],
)
def test_times_lie_ahead(typed, in_s):
    now = datetime(2027, 1, 1, 12, tzinfo=UTC)
    assert (times.parse_future(typed, now) - now).total_seconds() == in_s
    assert timedelta(0) < times.parse_future("9:30", now) - now <= timedelta(1)


@pytest.mark.parametrize(
    "typed", ["", "2", "2M", "2h ago", "-1h", "25:00", "2027-13-01", "999999999999w", "9999-01-01"]
)
def test_other_times_are_refused(typed):
    with pytest.raises(ValueError, match="is not a time"):
        times.parse_future(typed, datetime.now(UTC))
