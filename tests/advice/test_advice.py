import pytest
from msgspec.structs import replace

from advice.following import advice, sections
from engine.volcano.builders import HIGH, Cluster, conf, podless
from engine.world import RULES, START, World, amounts, config, gang, group, members, node, nodes, pod, pods, queue
from pgsched.explain.advice import trial
from pgsched.explain.advice.report import NO_PREEMPTION
from pgsched.model.config import Rules
from pgsched.model.constraints import Constraints
from pgsched.model.objects import DisruptionBudget, Namespace, Quota
from pgsched.model.queue_specs import Acl, PlacementRule, QueueSpec
from pgsched.model.taints import Taint
from placement.rules import having
from yunikorn import builders as yunikorn


def nearly_full(*more):
    """One GPU is free on each of four nodes."""
    running = [pod(f"old{i}", gpus=3, node=f"n{i}") for i in range(4)]
    return World(queue("default"), *nodes("n", 4, gpus=4), *running, *more).settle()


def test_advice_is_for_the_whole_gang():
    assert advice(nearly_full(*gang("g", 4, gpus=4))) == [
        "Add 4 nodes like n0 (4 cpu and 4 nvidia.com/gpu), with its labels.",
        "Or wait until default/old0, default/old1, default/old2 and default/old3 have ended.",
        "Or ask for at most 1 nvidia.com/gpu in each pod.",
    ]


def test_it_counts_the_apps_that_would_take_the_room_first():
    world = nearly_full(*gang("g", 2, gpus=4), *gang("older", 2, gpus=4, created_at=START - 1))
    assert advice(world)[0].startswith("Add 4 nodes") and advice(world)[0].endswith("starts 2 pods of other apps.")


def test_it_says_so_when_too_many_wait_to_be_counted(monkeypatch):
    monkeypatch.setattr(trial, "MOST_RIVALS", 1)
    first, *_, last = advice(nearly_full(*gang("g", 2, gpus=4), *gang("older", 2, gpus=4, created_at=START - 1)))
    assert first.startswith("Add 2 nodes") and last.startswith("This leaves out the 2 other pods that wait.")


def test_it_stops_when_its_steps_run_out():
    assert advice(nearly_full(*gang("g", 4, gpus=4)), steps=0.1) == [
        "Changes were not tried, for want of time: `why --steps` allows more."
    ]


def test_two_obstacles_get_one_piece_of_advice():
    world = World(queue("default", maximum={"cpu": 4000}), node("n"), *gang("g", 2, 4)).settle()
    assert advice(world)[0] == (
        "Raise the capability of the Queue default to 8 cpu, and add 1 node like n (4 cpu), with its labels."
    )


def test_a_toleration_is_advised_only_where_the_tainted_nodes_have_room():
    def advised(cpu):
        tainted = node("t", cpu, taints=(Taint("infra", "NoSchedule"),))
        return "Or tolerate the taint infra." in advice(World(node("n", 1), tainted, *gang("g", 1, 2)).settle())

    assert advised(2) and not advised(1)


def test_a_node_that_is_larger_than_any_is_described():
    wanted = Constraints(node_terms=(having(pool="a100"),))
    world = World(node("n"), *gang("g", 2, gpus=8, constraints=wanted)).settle()
    assert advice(world) == ["Add 2 nodes with 1 cpu and 8 nvidia.com/gpu free, labelled pool=a100."]


def test_a_pod_is_advised_for_itself_and_its_app_for_all_its_pods():
    world = World(node("n", 1), *pods("p", 4, app="job")).settle()
    assert advice(world, app="job", pod="p1")[0].startswith("Add 1 node ")
    assert advice(world, app="job")[0].startswith("Add 3 nodes ")


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([Namespace("default", maximum={"cpu": 1000}), pod("p", 2, app="g", member={"user": "nobody"})],
         "Raise the annotation yunikorn.apache.org/namespace.quota of the namespace default to 2 cpu."),
        ([Quota("default/small", amounts(2), amounts(1)), podless("g", 3)], "Raise the ResourceQuota small to 4 cpu."),
        ([podless("g", 12, min_member=4)], "Add 3 nodes like n (4 cpu), with its labels."),
        (gang("g", 1, queue="nowhere"), "Create the Queue nowhere."),
        ([queue("shut", closed=True), *gang("g", 1, queue="shut")], "Open the Queue shut."),
    ],
)  # fmt: skip
def test_it_names_the_setting_that_is_in_the_way(records, expected):
    assert advice(Cluster(node("n"), *records).settle())[0] == expected


def test_a_short_run_time_is_advised_against_a_reservation():
    world = World(node("n"), pod("old", 2, member={"run_time_s": 3600}), pod("wide", 4, created_at=START + 1))
    world.wait_for(120).put(pod("p", 2, app="g", created_at=world.now))
    assert any("declare a run time of at most 57m" in line for line in advice(world.settle()))


def test_room_that_is_kept_for_a_moment_is_waited_for():
    world = World(queue("default"), *nodes("n", 2), *gang("old", 2, 4)).settle()
    world.remove("old-1")
    world.put(*gang("g", 1, 4))
    assert advice(world.settle())[0] == "Wait: it starts within 30s."


LOW = gang("low", 2, 2, min_member=1, node="n", labels={"app": "db"})
URGENT = gang("g", 1, 2, priority_class="high")
BUDGET = DisruptionBudget("default/keep-db", "default", having(app="db"))
NO_ACTION = conf(("predicates",), actions="enqueue, allocate")


@pytest.mark.parametrize(
    ("records", "settings", "causes"),
    [
        ([*LOW, *URGENT, BUDGET, replace(BUDGET, key="default/idle", selector=having(app="x"))],
         None, ["default/keep-db"]),
        ([*LOW, *URGENT], NO_ACTION, ["needs the action preempt"]),
        ([*LOW, *URGENT, BUDGET], NO_ACTION, ["needs the action preempt", "default/keep-db"]),
        ([*gang("low", 2, 2, node="n"), *URGENT], conf(("predicates",)), ["wholeGangs is off"]),
        ([*LOW, URGENT[0], *members("g", 1, 2, member={"may_preempt": False})], None, ["preemptionPolicy is Never"]),
        ([group("low", preemptable=False), *LOW[1:], *URGENT], None, ["volcano.sh/preemptable: false"]),
        ([queue("b"), group("low", queue="b"), *LOW[1:], *URGENT], None, ["in root.b, and priority counts"]),
        ([pod("peer", 3, node="n", foreign=True), *gang("low", 1, node="n"), *URGENT], None, ["even if the 1 pod"]),
        ([queue("default", deserved={"cpu": 2000}), queue("b", reclaimable=False), group("low", queue="b"), *LOW[1:],
          *gang("g", 1, 2)], None, ["The Queue b is not reclaimable"]),
    ],
)  # fmt: skip
def test_why_preemption_did_not_help(records, settings, causes):
    world = Cluster(HIGH, node("n"), *records, config=settings).settle()
    said = [line for line in sections(world)[NO_PREEMPTION] if not line.startswith("But for that")]
    assert len(said) == len(causes) and all(cause in line for cause, line in zip(causes, said, strict=True)), said


def test_preemption_is_not_mentioned_among_equals():
    assert NO_PREEMPTION not in sections(nearly_full(*gang("g", 4, gpus=4)))


@pytest.mark.parametrize(
    ("annotated", "origin"),
    [
        ({}, "the childtemplate of root in queues.yaml"),
        ({"cpu": 1000}, "the annotation yunikorn.apache.org/namespace.quota"),
    ],
)
def test_a_dynamic_queues_limit_comes_from_its_namespace_or_else_from_the_template(annotated, origin):
    root = QueueSpec(
        "root", listed=True, is_parent=True, acl=Acl(("*",)), template=QueueSpec("", maximum={"cpu": 1000})
    )
    rules = RULES | {"plain": Rules(placement="rules")}
    settings = config(queues=(root,), placement_rules=(PlacementRule("tag", "namespace", create=True),), rules=rules)
    world = World(node("n"), Namespace("default", maximum=annotated), pod("p", 2, app="g"), config=settings).settle()
    assert advice(world)[0].startswith(f"Raise {origin}")


def test_advice_is_given_beside_a_reservation_that_only_a_trial_makes():
    world = World(node("n"), pod("old", 3), *gang("other", 2, 2), *gang("g", 1, 4, created_at=START + 1)).settle()
    world.now += 100
    assert advice(world)[0].startswith("Add ")


@pytest.mark.parametrize("style", ["Hard", "Soft"])
def test_a_gangs_timeout_is_not_taken_for_its_start(style):
    options = f"placeholderTimeoutInSeconds=60 gangSchedulingStyle={style}"
    its = yunikorn.pods("g", 3, 3, gang=[yunikorn.task_group("w", 3, 3)], options=options)
    lines = advice(yunikorn.Site(*nodes("n", 2), *its).wait_for(5))
    assert lines[0].startswith("Add 1 node") and lines[-1].endswith("in both its pods and its task-groups annotation.")


def test_a_fence_is_named_as_what_keeps_a_guarantee_from_being_met():
    queues = "{name: a, resources: {guaranteed: {vcore: 4}}, properties: {preemption.policy: fence}}, {name: b}"
    world = yunikorn.Site(node("n"), yunikorn.pod("low", 4, queue="root.b"), queues=queues).settle()
    world.add(yunikorn.pod("g", 4, queue="root.a", priority=100))
    assert sections(world.wait_for(100))[NO_PREEMPTION][0] == "The queue root.a has preemption.policy: fence."


def test_under_yunikorns_configuration_a_priority_is_said_to_evict_nothing():
    world = yunikorn.Site(node("n"), yunikorn.pod("low", 4, queue="root.a"), queues="{name: a}").settle()
    world.add(yunikorn.pod("g", 4, queue="root.a", priority=100))
    assert sections(world.wait_for(100))[NO_PREEMPTION][0].startswith("Under YuniKorn's configuration")


def test_a_deployment_is_not_told_to_wait_for_its_own_pods():
    world = World(node("n", 2), *pods("web", 3, app="g", member={"remade": True})).settle()
    assert advice(world) == ["Add 1 node like n (2 cpu), with its labels."]


@pytest.mark.parametrize("gated", ["a", "z"])
def test_a_gated_pod_does_not_hide_what_would_help_the_others(gated):
    world = World(node("n"), pod(gated, app="g", gated=True), pod("m", 8, app="g")).settle()
    assert advice(world)[0] == "Add 1 node with 8 cpu free."
