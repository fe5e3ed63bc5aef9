"""Which queue takes an app, what limits it there, and what a reload does."""

import pytest

from engine import world
from engine.world import START, node
from pgsched.model.decisions import QueueRow
from pgsched.model.groups import Group
from pgsched.model.objects import Namespace
from pgsched.model.waits import Code, Shortage
from yunikorn.builders import Site, Y, pod, pods

TREE = """
  {name: open, submitacl: '*'},
  {name: teams, parent: true, submitacl: ' staff', queues: [{name: red}]},
  {name: locked, adminacl: boss}
"""
UNDER_TEAMS = "parent: {name: fixed, value: teams}"
PLACEMENTS = {
    "no rules mean the pod's own queue": ("", {"queue": "Open"}, "root.open"),
    "a group on an ancestor admits": ("", {"queue": "root.teams.red", "user": "sue staff"}, "root.teams.red"),
    "an admin may submit": ("", {"queue": "locked", "user": "boss"}, "root.locked"),
    "others may not": ("", {"queue": "locked", "user": "sue staff"}, "user sue may not submit to queue root.locked"),
    "a parent takes no app": ("", {"queue": "teams", "user": "sue staff"}, "root.teams is a parent"),
    "a missing queue is not made": ("", {"queue": "root.nope"}, "root.nope does not exist"),
    "no queue at all": ("", {}, "no placement rule applies"),
    "nothing goes below a leaf": ("{name: provided, create: true}", {"queue": "root.open.x"}, "below a leaf"),
    "nor into recovery": ("{name: provided, create: true}", {"queue": "root.@recovery@"}, "takes no new apps"),
    "a bad name ends the search": (
        "{name: provided}, {name: fixed, value: open}", {"annotations": {Y + "queue": "a b"}}, "not a valid queue name",
    ),
    "a refusal tries the next": ("{name: provided}, {name: fixed, value: open}", {"queue": "locked"}, "root.open"),
    "dots in a user's name": (
        f"{{name: user, create: true, {UNDER_TEAMS}}}", {"user": "Sue.Lee staff"}, "root.teams.sue_dot_lee",
    ),
    "a namespace under its parent queue": (
        "{name: tag, value: namespace, create: true, parent: {name: tag, value: namespace.parentqueue}}",
        {"user": "sue staff"}, "root.teams.default",
    ),
    "parents are made too": (
        "{name: provided, create: true}", {"queue": "root.teams.a.b", "user": "sue staff"}, "root.teams.a.b",
    ),
    "a filter by pattern": (
        "{name: fixed, value: locked, filter: {users: ['^bo.*']}}, {name: fixed, value: open}", {"user": "boss"},
        "root.locked",
    ),
    "a filter that denies a group": (
        "{name: fixed, value: locked, filter: {type: deny, groups: [a, b]}}, {name: fixed, value: open}",
        {"user": "boss b"}, "root.open",
    ),
}  # fmt: skip


def paths(site):
    return sorted(site.model.all(QueueRow))


@pytest.mark.parametrize("name", PLACEMENTS)
def test_placement(name):
    rules, fields, expected = PLACEMENTS[name]
    space = Namespace("default", tags={"namespace.parentqueue": "root.teams"})
    site = Site(node("n"), space, pod("p", **fields), queues=TREE, root="", partition=f"placementrules: [{rules}]")
    site.settle()
    if expected.startswith("root.") and " " not in expected:
        assert (site.queue_of("p"), list(site.placements())) == (expected, ["p"])
    else:
        assert site.failed() == {"p": "ApplicationRejected"}
        assert expected in site.failure()


def test_the_last_resort_is_a_configured_default_queue_and_never_volcanos():
    volcanos = world.queue("default"), *world.gang("g", 1)
    site = Site(node("n"), *volcanos, queues="{name: a}").settle().add(pod("lost", queue="nope"))
    assert (site.queue_of("g"), list(site.failed())) == ("root.default", ["lost"])
    site.reload("{name: default}").add(pod("found", queue="nope"))
    assert site.queue_of("found") == "root.default"


def test_a_plain_pod_that_no_queue_takes_waits_until_one_does():
    site = Site(node("n"), world.pod("p"), queues="{name: a}").wait_for(3600)
    assert (site.wait("p").code, site.failed()) == (Code.QUEUE_REFUSED, {})
    assert list(site.reload("{name: default}").placements()) == ["p"]


def test_a_running_app_that_no_queue_takes_is_recovered_and_moves_once_one_does():
    site = Site(node("n"), pod("p", queue="b", nodeName="n"), queues="{name: a}").settle()
    assert (site.queue_of("p"), site.failed()) == ("root.@recovery@", {})
    site.reload("{name: b}")
    assert (site.model.queues["root.b"].allocated["cpu"], paths(site)) == (1000, ["root", "root.b"])


def test_a_dropped_queue_drains_and_can_come_back():
    capped = "{name: a, resources: {max: {vcore: 2}}}"
    site = Site(node("n"), pod("old", queue="a"), queues=capped).settle().reload("{name: b}")
    site.add(pod("new", queue="a"), *pods("more", 2, app="old"))
    assert (sorted(site.placements()), list(site.failed())) == (["more0", "old"], ["new"])
    site.reload(capped.replace("2", "4")).add(pod("newer", queue="a"))
    assert len(site.placements()) == 4
    site.reload("{name: b}").finish(*site.placements())
    assert paths(site.wait_for(30)) == ["root", "root.b"]


def test_a_lowered_maximum_evicts_nothing_and_counts_what_runs():
    site = Site(node("n", cpu=8), *pods("p", 4, queue="a"), queues="{name: a}").settle()
    site.reload("{name: a, resources: {max: {vcore: 2}}}").add(pod("late", queue="a")).wait_for(3600)
    assert (len(site.placements()), site.wait("late").shortages) == (4, (Shortage("cpu", 1000, 4000, 2000),))


def test_dynamic_leaves_take_the_nearest_template_and_go_when_empty():
    rules = "placementrules: [{name: provided, create: true}]"
    tree = "{name: t, parent: true, childtemplate: {resources: {max: {vcore: 2}}}}"
    site = Site(node("n", cpu=8), *pods("p", 3, queue="root.t.x.y"), queues=tree, partition=rules).settle()
    assert (len(site.placements()), site.wait("p2").subject) == (2, "root.t.x.y")
    site.remove("p0", "p1", "p2")
    assert paths(site.wait_for(30)) == ["root", "root.t"]


def test_namespace_annotations_limit_dynamic_queues_only():
    site = Site(node("n", cpu=8), Namespace("default", maximum={"cpu": 2000}), *pods("p", 4)).settle()
    assert len(site.placements()) == 2
    site.add(Namespace("default", maximum={"cpu": 3000}))
    assert len(site.placements()) == 3
    assert len(site.reload("{name: default}").placements()) == 4


def test_a_namespaces_quota_leaves_a_queue_object_with_its_last_pod():
    quota = Namespace("default", maximum={"cpu": 1000})
    site = Site(node("n"), quota, world.queue("default"), world.pod("p")).settle()
    site.remove("p")
    assert len(site.add(*world.gang("g", 3, namespace="other")).placements()) == 3


@pytest.mark.parametrize("limit", [{"maximum": {"cpu": 2000}}, {"max_apps": 2}])
def test_a_namespaces_limit_holds_its_own_pods_but_not_the_groups_of_a_queue_of_its_name(limit):
    own = [pod(f"p{i}") for i in range(3)]
    site = Site(node("n", cpu=9), Namespace("default", **limit), world.queue("default", maximum={"cpu": 6000}), *own)
    assert site.settle().wait("p2").detail == "namespace default"
    site.add(*world.gang("g", 5, min_member=3, namespace="other"))
    assert (len(site.placements("p")), len(site.placements("g"))) == (2, 4)
    site.finish("p0")
    assert "p2" in site.settle().placements()


def test_only_as_many_pods_ask_for_nodes_as_a_namespaces_quota_allows_also_in_a_queue_object():
    site = Site(node("n", cpu=1), Namespace("default", maximum={"cpu": 2000}), world.queue("default"), *pods("p", 4))
    site.add(*world.gang("g", 3, min_member=1, namespace="other", created_at=START + 1))
    assert [site.wait(f"p{i}").code for i in (1, 2, 3)] == [Code.NO_NODE, Code.USER_LIMIT, Code.USER_LIMIT]
    assert site.wait("g-2").code is not Code.QUEUE_MAXIMUM
    site.remove("p1")
    assert site.settle().wait("p2").code is Code.NO_NODE


def test_an_app_whose_id_is_a_pod_groups_name_does_not_make_up_its_gang():
    site = Site(node("n"), world.group("g", 2), *world.members("g", 1), pod("stranger", app="g")).settle()
    assert not site.placements() and "rename one" in site.wait("stranger").detail
    site.remove("g-0")
    site.drop(Group, "default/g")
    assert list(site.settle().placements()) == ["stranger"] and site.app("g").row.dialect == "yunikorn"


@pytest.mark.parametrize("group_first", [False, True])
@pytest.mark.parametrize(("scheduler", "queue", "placed"), [("yunikorn", "root.a", 3), ("volcano", "root.default", 4)])
def test_a_job_that_has_one_name_in_both_dialects_runs_under_that_of_its_scheduler(
    scheduler, queue, placed, group_first
):
    both = {"app": "g", "queue": "root.a", "annotations": {"scheduling.k8s.io/group-name": "g"}}
    job = [pod(f"p{i}", schedulerName=scheduler, **both) for i in range(4)]
    site = Site(node("n"), queues="{name: a, resources: {max: {vcore: 3}}}")
    for records in ([world.group("g", 2)], job)[:: 1 if group_first else -1]:
        site.add(*records)
    assert len(site.placements()) == placed and site.model.tasks["p0"].app.queue.path == queue


def test_a_namespaces_limit_still_counts_what_ran_before_another_namespace_joined_its_queue():
    spaces = [Namespace(name, maximum={"cpu": 2000}) for name in "ab"]
    rules = "placementrules: [{name: provided, create: true}]"
    site = Site(node("n"), *spaces, world.queue("q"), queues="{name: other}", partition=rules)
    for name in "ab":
        site.add(*pods(name, 2, queue="root.q", namespace=name))
    assert len(site.placements()) == 2


def test_a_wait_names_every_limit_and_resource_that_is_short():
    tree = """{name: a, resources: {max: {vcore: 1, memory: 100Mi}}, queues: [{name: b, resources: {max: {vcore: 1}},
      limits: [{users: [sue], maxresources: {memory: 64Mi}}]}]}"""
    wait = Site(node("n"), *pods("p", 2, queue="root.a.b", user="sue"), queues=tree).settle().wait("p1")
    assert [
        (each.subject, each.detail, [short.resource for short in each.shortages]) for each in (wait, *wait.also)
    ] == [
        ("root.a.b", "", ["cpu"]),
        ("root.a", "", ["cpu", "memory"]),
        ("root.a.b", "user sue", ["memory"]),
    ]


def test_max_apps_holds_new_apps_but_not_the_pods_of_running_ones():
    tree = "{name: t, maxapplications: 2, queues: [{name: a, maxapplications: 2}, {name: b, maxapplications: 2}]}"
    apps = [pod(f"p{i}", queue=f"root.t.{leaf}", at=START + i) for i, leaf in enumerate("abaa")]
    site = Site(node("n", cpu=8), *apps, queues=tree).settle().add(pod("more", app="p0"))
    assert sorted(site.placements()) == ["more", "p0", "p1"]
    assert (site.wait("p3").code, site.wait("p3").subject) == (Code.QUEUE_MAX_APPS, "root.t")
    site.finish("p1")
    assert sorted(site.settle().placements()) == ["more", "p0", "p2"]


def test_each_user_has_their_own_limit_and_a_group_shares_one():
    limits = """[
      {users: [sue], maxresources: {vcore: 3}}, {groups: [dev], maxresources: {vcore: 3}},
      {users: ['*'], maxresources: {vcore: 2}}, {groups: ['*'], maxresources: {vcore: 1}}]"""
    users = ("sue", "ann", "bob", "d1 dev", "d2 x dev", "o1 x", "o2 y")
    asks = [each for user in users for each in pods(user.split()[0], 4, queue="a", user=user)]
    site = Site(node("n", cpu=64), *asks, queues=f"{{name: a, limits: {limits}}}").settle()
    assert [len(site.placements(prefix)) for prefix in ("sue", "ann", "bob", "d", "o")] == [3, 2, 2, 3, 1]


def test_a_limit_that_a_reload_adds_counts_what_already_runs_in_the_subtree():
    tree = "{name: a, maxapplications: 9}, {name: b}"
    site = Site(node("n"), pod("p0", queue="a", user="sue"), queues=tree).settle()
    site.reload(tree, root="submitacl: '*', limits: [{users: ['*'], maxapplications: 1}]")
    site.add(pod("p1", queue="b", user="sue"), pod("p2", queue="b", user="bob"))
    assert (sorted(site.placements()), site.wait("p1").detail) == (["p0", "p2"], "user sue")
    site.finish("p0")
    assert "p1" in site.settle().placements()
    assert len(site.add(*world.gang("g", 1), *world.gang("h", 1)).placements()) == 4, "Volcano's apps are no one user's"


def test_an_invalid_pod_does_not_hold_back_the_rest_of_its_app():
    odd = pod("a", app="app", annotations={"kueue.x-k8s.io/podset-required-topology": "no such key!"})
    site = Site(node("n"), odd, pod("b", app="app")).settle()
    assert list(site.placements()) == ["b"] and site.wait("a").code is Code.INVALID


def test_an_id_that_is_used_again_at_once_may_go_to_another_queue():
    site = Site(node("n"), pod("first", app="app", queue="root.a"), queues="{name: a}, {name: b}").settle()
    site.finish("first")
    assert site.settle().add(pod("second", app="app", queue="root.b")).queue_of("app") == "root.b"


def test_a_pod_group_does_not_join_a_running_app_of_its_name():
    site = Site(node("n"), pod("first", app="g")).settle().add(*world.gang("g", 2))
    assert list(site.placements()) == ["first"] and "rename one" in site.wait("g-0").detail
    site.finish("first")
    assert len(site.settle().placements()) == 2 and site.app("g").row.dialect == "volcano"
