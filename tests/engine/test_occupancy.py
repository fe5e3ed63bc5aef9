"""When a pod is recorded to have begun, changed and ended, if the news comes late."""

import pytest
from msgspec.structs import replace

from engine.world import START, World, amounts, node, pod
from pgsched.model.effects import Evict
from pgsched.model.estimates import OverrunPenalty, RunTimes
from pgsched.model.history import Preemption, Release, Reprieve, Resize
from pgsched.model.pods import LateNews, Pod
from pgsched.service.ingest import Facts

SEEN, NOW = START + 10, START + 100
DONE = {"phase": "Succeeded"}

# How the pod was last shown (None if a list no longer had it), when it was last watched, and the end that it gets.
ENDS = {
    "its containers' time": (DONE | {"ended_at": START + 40}, SEEN, (START + 40, False)),
    "a kubelet that reports late": (DONE | {"ended_at": START + 40}, None, (START + 40, False)),
    "prompt news is more exact than whole seconds": (DONE | {"ended_at": NOW - 1}, None, (NOW, False)),
    "whole seconds put no end before the binding": (DONE | {"ended_at": START - 1}, SEEN, (START, False)),
    "a clock that is ahead": (DONE | {"ended_at": NOW + 500}, None, (NOW, False)),
    "a clock that is behind": (DONE | {"ended_at": START - 500}, None, (NOW, False)),
    "an end without a time": (DONE, SEEN, (SEEN, True)),
    "the time of its deletion": ({"gone_by": START + 50}, SEEN, (START + 50, False)),
    "a deletion that it outlived": ({"gone_by": START + 5}, SEEN, (SEEN, True)),
    "a deletion that it outlived while watched": ({"gone_by": START + 5}, None, (NOW, False)),
    "gone without a trace": (None, SEEN, (SEEN, True)),
    "bound after it was last watched": (None, START - 5, (START, True)),
}


@pytest.mark.parametrize("name", ENDS)
def test_ends(name):
    fields, seen_at, expected = ENDS[name]
    world = World(node("n"), pod("p")).settle()
    world.put(LateNews("p", seen_at, None if fields is None else replace(world.get(Pod, "p"), **fields)))
    world.remove("p")
    world.now = NOW
    world.restart()
    world.settle()
    [ended] = world.entries(Release)
    assert (ended.ended_at or NOW, ended.estimated) == expected
    learnt = [seconds for row in world.model.all(RunTimes).values() for seconds in row.seconds]
    assert learnt == ([] if ended.estimated else [expected[0] - START])
    assert not world.model.all(LateNews)


@pytest.mark.parametrize(
    ("deleted_after_s", "grace_s", "reason"),
    [(30, 30, "deleted"), (30, 0, "deleted"), (40, 30, "deleted"), (40, 0, "failed"), (50, 30, "failed")],
)
def test_a_pod_that_was_stopped_by_its_deletion_did_not_fail(deleted_after_s, grace_s, reason):
    world = World(node("n"), pod("p")).settle()
    at = START + deleted_after_s
    last = replace(world.get(Pod, "p"), phase="Failed", ended_at=START + 40, deleted_at=at, gone_by=at + grace_s)
    world.put(LateNews("p", SEEN, last))
    world.remove("p")
    world.now = NOW
    assert [each.reason for each in world.settle().entries(Release)] == [reason]


@pytest.mark.parametrize("known", ["its allocation", "its task", "nothing"])
def test_a_pod_that_ran_unseen_is_recorded(known):
    world = World(*[node("n")] * (known == "its allocation"), *[pod("p")] * (known != "nothing"))
    world.cycle()
    ran = pod("p", node="n", started_at=START + 20, ended_at=START + 50, **DONE)
    world.put(ran, LateNews("p", SEEN, ran))
    world.now = NOW
    world.cycle()
    world.restart()
    world.cycle()
    [ended] = world.entries(Release)
    held = ended.allocation
    assert (held.queue, held.bound_at, ended.ended_at) == ("root.default", START + 20, START + 50)


@pytest.mark.parametrize(
    ("fields", "seen_at", "periods"),
    [
        ({"resized_at": START + 30}, None, [(START, NOW)]),
        ({"resized_at": START + 30}, SEEN, [(START, START + 30)]),
        ({"resized_at": START + 30, "ended_at": START + 60, **DONE}, SEEN, [(START, START + 30)]),
        ({"resized_at": START + 5, "ended_at": START + 60, **DONE}, SEEN, []),
    ],
    ids=["watched", "in an outage", "and then ended", "never granted"],
)
def test_a_resize_ends_a_period(fields, seen_at, periods):
    world = World(node("n"), pod("p", 4)).settle()
    world.change(Pod, "p", requests=amounts(1, pods=1), **fields)
    world.put(LateNews("p", seen_at))
    world.now = NOW
    world.settle()
    resizes = world.entries(Resize)
    assert [(each.allocation.sized_at, each.ended_at) for each in resizes] == periods
    assert all(each.allocation.requests["cpu"] == 4000 for each in resizes)


def test_an_end_that_is_reported_after_an_outage_is_no_overrun():
    world = World(node("n"), pod("p", member={"run_time_s": 60})).settle()
    world.now += 3600
    world.restart()
    world.wait_for(20)
    world.change(Pod, "p", ended_at=START + 50, **DONE)
    assert not world.wait_for(600).model.all(OverrunPenalty)


def test_after_a_restore_only_the_pods_that_ran_since_the_dump_are_news():
    world = World(node("n"))
    ended = [
        pod(name, node="n", started_at=at, ended_at=at + 5, **DONE) for name, at in (("old", START), ("new", SEEN + 1))
    ]
    world.now = NOW
    for _ in range(2):
        world.put(*Facts({(Pod, each.key): each for each in ended}, unwatched_since=SEEN).changes(world.model).puts)
        world.settle()
    assert [(each.allocation.pod, each.ended_at) for each in world.entries(Release)] == [("new", SEEN + 6)]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "succeeded"),
        ({"deleted_at": NOW, "gone_by": NOW}, "succeeded"),
        ({"deleted_at": START + 1, "gone_by": START + 31}, "evicted"),
        ({"deleted_at": START + 2, "gone_by": START + 2, "evicted": True, "phase": "Failed"}, "evicted"),
        ({"deleted_at": START + 2, "gone_by": START + 2, "evicted": True}, "succeeded"),
    ],
    ids=["never reached", "deleted after its end", "stopped by it", "stopped within its second", "marked too late"],
)
def test_a_victim_that_ends_before_its_eviction_was_not_evicted(fields, reason):
    world = World(node("n"), pod("victim", 4)).settle()
    world.put(pod("urgent", 4, priority=10))
    [eviction] = [effect for effect in world.cycle().effects if type(effect) is Evict]
    world.now = NOW
    world.change(Pod, "victim", ended_at=START + 2, **(DONE | fields))
    plan = world.cycle()
    assert [each.reason for each in world.entries(Release)] == [reason]
    assert len(world.entries(Reprieve)) == (eviction.key in plan.withdrawn) == (reason == "succeeded")


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("follows_decision", [False, True])
def test_a_pod_that_comes_and_ends_between_two_cycles_is_billed_unless_a_first_list_shows_it(
    follows_decision, is_deleted
):
    world, brief = World(node("n")), pod("brief", node="n", started_at=START, ended_at=START + 5, **DONE)
    facts = Facts({(Pod, "brief"): None if is_deleted else brief}, follows_decision=follows_decision)
    facts.deleted = {"brief": brief} if is_deleted else {}
    world.now = NOW
    for _ in range(2):
        world.put(*facts.changes(world.model).puts)
        world.settle()
        facts.deleted = {}
    assert [each.ended_at for each in world.entries(Release)] == [START + 5] * follows_decision


@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize(
    ("is_marked", "after_s", "was_refused", "is_ours"),
    [(True, 20, False, True), (False, 20, False, False), (True, 70, False, False), (True, 20, True, False)],
    ids=["it lands", "a user deletes the pod", "a drain evicts it much later", "a drain evicts it after a refusal"],
)
def test_an_eviction_that_was_called_off_is_on_record_if_it_lands(is_marked, after_s, was_refused, is_ours, has_ended):
    world = World(node("n"), pod("victim", 4)).settle()
    world.handlers[Evict] = world.refuse if was_refused else lambda effect: None
    world.put(pod("urgent", 4, priority=10))
    world.settle().remove("urgent")
    assert len(world.wait_for(after_s).entries(Reprieve)) == 1
    ended = {"ended_at": world.now + 1, "phase": "Failed"} if has_ended else {}
    world.change(Pod, "victim", evicted=is_marked, deleted_at=world.now, gone_by=world.now + 30, **ended)
    world.restart()
    world.settle().remove("victim")
    assert [each.reason for each in world.settle().entries(Release) if each.allocation.pod == "victim"] == [
        "evicted" if is_ours else "deleted"
    ]
    assert [each.rule for each in world.entries(Preemption)] == ["preempt"] * (1 + is_ours)


def test_a_late_eviction_is_on_record_if_the_pod_goes_at_once():
    world = World(node("n"), pod("victim", 4)).settle()
    world.handlers[Evict] = lambda effect: None
    world.put(pod("urgent", 4, priority=10))
    world.settle().remove("urgent")
    now = world.wait_for(5).now
    last = replace(world.get(Pod, "victim"), evicted=True, deleted_at=now, gone_by=now)
    world.put(*Facts({(Pod, "victim"): None}, deleted={"victim": last}).changes(world.model).puts)
    world.remove("victim")
    assert world.settle().entries(Release)[-1].reason == "evicted"
