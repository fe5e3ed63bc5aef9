"""Pods that a controller replaces at once are never failed, since that would only start a storm."""

import pytest

from engine.world import START, node
from pgsched.model.effects import DeletePod
from pgsched.model.waits import Code
from support.requests import request
from yunikorn.builders import Site, manifest, pod, record, task_group

HARD = "placeholderTimeoutInSeconds=60 gangSchedulingStyle=Hard"


def owned(name, kind="ReplicaSet", at=START, **fields):
    found = manifest(name, app="web", **fields)
    found["metadata"]["ownerReferences"] = [{"kind": kind, "name": "owner", "uid": "owner", "controller": True}]
    return record(found, at=at)


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "DaemonSet", "RayCluster", "SomeOperator"])
def test_a_refused_pod_waits_until_its_queue_exists(kind):
    site = Site(node("n"), owned("p", kind, queue="root.taem"), queues="{name: team}").wait_for(600)
    assert (site.failed(), site.wait("p").code, site.wait("p").subject) == ({}, Code.QUEUE_REFUSED, "root.taem")
    assert site.reload("{name: taem}").placements() == {"p": "n"}


@pytest.mark.parametrize("kind", ["Job", "SparkApplication"])
def test_a_refused_pod_fails_if_its_owner_heeds_that(kind):
    site = Site(node("n"), owned("p", kind, queue="root.taem"), queues="{name: team}").settle()
    assert site.failed() == {"p": "ApplicationRejected"}


def test_a_corrected_template_rolls_out_while_the_old_pod_waits():
    site = Site(node("n"), owned("old", queue="root.taem"), queues="{name: team}").settle()
    site.add(owned("new", queue="root.team", at=START + 5))
    assert "new" in site.placements() and site.queue_of("web") == "root.team"


def test_a_pod_that_joins_a_rejected_app_starts_the_next():
    site = Site(node("n"), pod("bare", app="web", queue="root.taem"), queues="{name: team}")
    site.cycle()
    site.put(owned("p", queue="root.team", at=START + 1))
    site.cycle()
    assert site.wait("p").code is Code.APP_ENDING
    assert (site.settle().failed(), site.placements()) == ({"bare": "ApplicationRejected"}, {"p": "n"})


def test_a_hard_gang_goes_on_waiting_past_its_deadline_and_says_why():
    site = Site(node("n", cpu=2), owned("p", gang=[task_group("g", 3)], options=HARD)).wait_for(3600)
    assert (site.failed(), site.placements(), len(site.created)) == ({}, {}, 3)
    assert "0 of 3 placeholders were placed within 60 s" in site.wait("p").detail
    assert "p" in site.add(node("m")).placements()


def test_a_hard_gang_that_is_first_seen_past_its_deadline_still_starts():
    site = Site(node("n"), owned("p", gang=[task_group("g", 3)], options=HARD, at=START - 600)).settle()
    assert "p" in site.placements()


def test_a_kill_deletes_each_pod_once_and_their_replacements_wait_until_they_are_released():
    site = Site(node("n", cpu=1), owned("running"), owned("waiting", at=START + 1)).settle()
    site.graceful = True
    site.add(request("kill", "default/web", "running"))
    site.add(owned("next", at=START + 2)).wait_for(20)
    assert sorted(effect.target.name for effect in site.effects(DeletePod)) == ["running", "waiting"]
    assert site.wait("next").code is Code.APP_ENDING
    site.reap()
    assert (site.settle().wait("next").code, site.ended()) == (Code.OWNER_KILLED, {"web": "Killed"})
    assert site.add(request("release", "default/web", "next")).placements() == {"next": "n"}


@pytest.mark.parametrize("queue", [None, "root.teams.new"])
def test_a_refused_gang_lets_the_engine_rest_though_its_queue_would_be_made_for_it(queue):
    rules = "placementrules: [{name: provided, create: true}]"
    limited = {"queues": "{name: teams, parent: true, resources: {max: {vcore: 2}}}", "partition": rules}
    gang = [task_group("g", 3 if queue else 20_000)]
    site = Site(node("n"), owned("p", gang=gang, queue=queue), **(limited if queue else {})).settle()
    assert (site.wait("p").code, site.due_at) == (Code.QUEUE_REFUSED, None)
    assert site.wait("p").subject not in site.model.queues
    if queue:
        assert "p" in site.reload("{name: teams, parent: true}", partition=rules).placements()
