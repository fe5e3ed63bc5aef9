import pytest
from msgspec.structs import replace

from engine.world import RULES, START, World, config, gang, group, node, pod
from pgsched.integrations.plugins import catalog
from pgsched.integrations.volcano import config as volcano
from pgsched.integrations.yunikorn import config as yunikorn
from pgsched.model.estimates import OverrunPenalty
from pgsched.model.objects import PriorityClass

MINUTE, HOUR, DAY = 60, 3600, 86400


def job(world, name, run_time_s=None, gpus=1, priority=0, **member):
    """It comes a second after the last."""
    world.now += 1
    member = {"run_time_s": run_time_s, **member}
    world.put(pod(name, 0, gpus=gpus, created_at=world.now, priority=priority, member=member))
    world.settle()


def busy(gpus=1, **options):
    world = World(node("n", gpus=gpus), **options)
    job(world, "blocker", gpus=gpus)
    return world


def run(world, name, seconds, run_time_s=None, **fields):
    job(world, name, run_time_s, **fields)
    assert name in world.placements()
    world.wait_for(seconds).finish(name)
    world.settle()


def starts(world):
    """The order in which the waiting pods start, if each ends at once."""
    order = []
    while running := sorted(world.placements()):
        world.finish(*running)
        order += sorted(world.settle().placements())
    return order


@pytest.mark.parametrize("restart", [False, True])
def test_the_shortest_goes_first_within_a_priority(restart):
    world = busy()
    for name, seconds in {"silent": None, "week": 7 * DAY, "hours": 5 * HOUR, "hour": HOUR, "minute": MINUTE}.items():
        job(world, name, seconds)
    job(world, "urgent", priority=1, may_preempt=False)
    if restart:
        world.restart()
    assert starts(world) == ["urgent", "minute", "hour", "hours", "silent", "week"]


def test_an_app_is_as_long_as_its_longest_pod():
    world = busy()
    world.put(pod("a0", 0, gpus=1, app="a", member={"run_time_s": 1}), pod("a1", 0, gpus=1, app="a"))
    job(world, "hour", HOUR)
    assert starts(world)[0] == "hour"


def test_a_group_without_pods_goes_by_its_own_run_time():
    world = World(group("long", run_time_s=DAY), group("short", run_time_s=HOUR, created_at=START + 1)).settle()
    assert [app.row.id for app in sorted(world.model.apps.values(), key=world.session.hooks.job_key)] == [
        "short",
        "long",
    ]


@pytest.mark.parametrize("size", [1, 2], ids=["pod", "gang"])
@pytest.mark.parametrize("run_time_s", [None, 30 * DAY])
def test_a_stream_of_short_jobs_starves_nothing(size, run_time_s):
    world = World(node("n", gpus=size))
    for i in range(size):
        job(world, f"s{i}", 2 * HOUR)
    world.put(*gang("long", size, 0, gpus=1, created_at=world.now, member={"run_time_s": run_time_s}))
    while not world.placements("long"):
        job(world, f"s{len(world.model.tasks)}-{world.now}", 2 * HOUR)
        world.wait_for(HOUR - 1).finish(next(iter(world.placements("s"))))
        world.settle()
        assert world.now < START + 30 * HOUR


@pytest.mark.parametrize(
    ("holder_s", "waited_s", "passes"),
    [(DAY, 61, True), (2.2 * HOUR, HOUR, False), (HOUR, 61, False), (None, 61, False)],
)
def test_a_reservation_yields_to_a_shorter_job_that_comes_first(holder_s, waited_s, passes):
    world = World(node("n", gpus=2))
    job(world, "blocker", waited_s + HOUR)
    world.put(*gang("big", 2, 0, gpus=1, member={"run_time_s": holder_s}))
    job(world.wait_for(waited_s), "short", 2 * HOUR)
    assert ("short" in world.placements()) == passes


def test_the_newest_is_still_the_first_victim():
    world = World(node("n", gpus=2), PriorityClass("high", 1))
    job(world, "old-and-long", DAY)
    job(world, "new-and-short", HOUR)
    job(world, "urgent", priority=1)
    assert world.evicted() == ["new-and-short"]


def test_a_lie_costs_the_liar_whatever_the_next_job_is_called():
    world = World(node("n", gpus=2))
    run(world, "lie", HOUR, MINUTE, user="liar")
    job(world, "blocker", gpus=2)
    job(world, "other-name", MINUTE, gpus=2, user="liar")
    job(world, "honest", 3 * HOUR, gpus=2, user="honest")
    world.restart()
    assert starts(world) == ["honest", "other-name"]


def test_a_lie_is_found_out_while_it_runs_and_puts_back_those_that_wait():
    world = World(node("n", gpus=1))
    for name in ("lie-a", "lie-b"):
        job(world, name, MINUTE, user="liar")
    job(world, "honest", HOUR, user="honest")
    assert starts(world.wait_for(HOUR)) == ["honest", "lie-b"]


def test_among_those_who_share_a_user_lying_gains_nothing_and_a_deadline_still_counts():
    world = World(node("n", gpus=1))
    run(world, "lie", HOUR, MINUTE)
    job(world, "blocker")
    job(world, "honest", HOUR)
    job(world, "again", MINUTE)
    job(world, "enforced", HOUR, deadline_s=HOUR)
    assert starts(world) == ["enforced", "honest", "again"]


def test_a_slight_overrun_costs_little_and_a_penalty_fades():
    world = World(node("n", gpus=1))
    run(world, "punctual", HOUR + 59, HOUR, user="punctual")
    assert not world.model.all(OverrunPenalty)
    run(world, "lie", DAY, MINUTE, user="reformed")
    world.now += 42 * DAY
    run(world, "late", HOUR + 300, HOUR, user="late")
    job(world, "blocker")
    for user, seconds in {"punctual": 2 * HOUR, "late": HOUR, "reformed": HOUR}.items():
        job(world, f"next-{user}", seconds, user=user)
    assert starts(world)[-1] == "next-punctual"
    world.now += 71 * DAY
    assert not world.settle().model.all(OverrunPenalty)


@pytest.mark.parametrize(
    ("past", "deadline_s", "first"),
    [
        ((300, 400, 500), None, "nightly-9"),
        ((300, 400, 500), DAY, "nightly-9"),
        ((300, 400), None, "hour"),
        ((30, 400, 500), None, "hour"),
    ],
    ids=["regular", "beside a distant deadline", "too few", "scattered"],
)
def test_learnt_run_times_count(past, deadline_s, first):
    world = World(node("n", gpus=1))
    for i, seconds in enumerate(past):
        run(world, f"nightly-{i}", seconds)
    job(world, "blocker")
    job(world, "hour", HOUR)
    job(world, "nightly-9", deadline_s, deadline_s=deadline_s)
    assert starts(world)[0] == first


def test_teaching_a_short_run_time_works_only_once():
    world = World(node("n", gpus=1))
    for name in ("alpha", "omega"):
        for i in range(3):
            run(world, f"{name}-{i}", 20, user="liar")
    run(world, "alpha-3", HOUR, user="liar")
    job(world, "blocker")
    job(world, "omega-3", user="liar")
    job(world, "honest", HOUR, user="honest")
    assert starts(world) == ["honest", "omega-3"]


def queues_yaml(policy):
    queues = f"[{{name: root, submitacl: '*', queues: [{{name: default, properties: {{{policy}}}}}]}}]"
    text = f"partitions: [{{name: default, placementrules: [{{name: fixed, value: root.default}}], queues: {queues}}}]"
    return yunikorn.configure(config(), {"queues.yaml": text}, False)[0]


@pytest.mark.parametrize(
    "theirs",
    [
        volcano.configure(config(), {volcano.KEY: volcano.VOLCANOS_DEFAULT}, catalog())[0],
        queues_yaml("application.sort.policy: fifo"),
        queues_yaml("application.sort.policy: fair"),
    ],
    ids=["volcano", "yunikorn fifo", "yunikorn fair"],
)
def test_another_schedulers_configuration_keeps_its_order(theirs):
    world = busy(config=replace(theirs, rules=RULES | theirs.rules))
    job(world, "old", DAY)
    job(world, "short", MINUTE)
    assert starts(world) == ["old", "short"]
