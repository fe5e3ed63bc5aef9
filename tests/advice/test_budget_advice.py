from msgspec.structs import replace

from advice.following import advice, sections
from engine.world import World, config, node, pod
from pgsched.explain.advice.report import NO_PREEMPTION
from pgsched.model.queue_specs import Budget, QueueSettings


def team(**settings):
    return config(queue_settings=(QueueSettings("root.team", ("default",), **settings),))


def test_a_spent_budget_can_be_awaited_or_raised_by_what_the_app_needs():
    world = World(node("n", 8), pod("old", 4), config=team(budget=Budget("day", {"cpu": 3_600_000}))).wait_for(1800)
    world.put(pod("new", 2, app="g", member={"run_time_s": 7200}))
    assert advice(world.settle()) == [
        "Wait until the budget renews, on 1970-01-13 00:00 UTC.",
        "Or raise the budget of root.team for cpu to 6 core-hours.",
    ]
    world.config = team(budget=Budget("day", {"cpu": 6 * 3_600_000}))
    assert world.settle().placements("new")


def test_an_idle_pod_is_told_why_it_does_not_preempt():
    budget = replace(Budget("day", {"cpu": 1000}), when_spent="idle")
    world = World(node("n"), pod("old", 4), config=team(budget=budget)).wait_for(10)
    world.put(pod("new", app="g", priority=1))
    assert sections(world.settle())[NO_PREEMPTION][0] == "The budget of root.team is spent."


def test_min_run_time_is_named_whether_it_ends_soon_or_not():
    world = World(node("n"), pod("old", 4), config=team(min_run_time_s=600)).wait_for(10)
    world.put(pod("new", app="g", priority=1))
    for seconds in (0, 500):
        [cause, *_] = sections(world.wait_for(seconds))[NO_PREEMPTION]
        assert cause.startswith("Pods in its way are within their queue's minRunTime, which ends at 1970-01-1")
    assert advice(world)[0] == "Wait: it starts within 1m30s, by evicting default/old."
