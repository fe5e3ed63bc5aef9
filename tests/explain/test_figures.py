"""Pages, commands, metrics and REST agree with a cluster that is caught in the middle of things."""

import json
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from explain.scene import Scene
from pgsched.explain.queues import QueueUse, notable
from pgsched.model.queue_specs import QueueSpec
from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.replica import PGSCHED, Replica, environment
from pgsched.store import schema
from pgsched.store.connection import connect
from pgsched.store.housekeeping import keep_house
from pgsched.store.partitions import Partitions
from pgsched.store.reads import peaks, usage
from pgsched.web import trends
from support import eventually
from support.cluster import Cluster

KUBEVIRT = {f"devices.kubevirt.io/{name}": "1k" for name in ("kvm", "tun", "vhost-net")}


def node(name, gpus=0, ready="True", **spec):
    made = k.node(name, 16, gpus=gpus, **spec)
    made["status"]["allocatable"].update(KUBEVIRT)
    made["status"]["conditions"][0]["status"] = ready
    return made


def gang(size):
    groups = [{"name": "all", "minMember": size, "minResource": {"cpu": "10", "memory": "64Mi"}}]
    notes = {"task-groups": json.dumps(groups), "task-group-name": "all", "app-id": "gang"}
    notes = {f"yunikorn.apache.org/{key}": value for key, value in notes.items()}
    return k.pods("gang", size, 10, namespace="spark", annotations=notes)


def record(connection, placements):
    """Each is its cores, its start and its end. They are summed by the hour, as a leader would have done."""
    first = min(start for _, start, _ in placements)
    for number, (cores, start, end) in enumerate(placements):
        Partitions(connection).cover(end.timestamp())
        connection.execute(
            """INSERT INTO sched.placement_history (at, decided_at, bound_at, pod_uid, pod, requests, namespace, app,
                   queue, user_name, node, cycle_id, epoch, chosen_by, config_version, reason)
               VALUES (%(end)s, %(start)s, %(start)s, %(pod)s, %(pod)s, %(requests)s, 'past', 'past',
                   'root.past', '', 'past', 1, 1, 'score', '', 'succeeded')""",
            {"start": start, "end": end, "pod": f"past-{number}", "requests": json.dumps({"cpu": cores * 1000})},
        )
    connection.execute("UPDATE sched.usage_mark SET summed_until = date_trunc('hour', %s::timestamptz)", [first])
    keep_house(connection, time.time(), timedelta(30))


@pytest.fixture(scope="module")
def caught(control_plane, postgres, tmp_path_factory):
    """A victim is slow to stop, a gang's placeholders find no room, and some days of history lie behind."""
    with connect(postgres.url()) as connection:
        connection.execute("CREATE DATABASE caught")
    url, now = postgres.url("caught"), datetime.now(UTC)
    schema.migrate(url)
    with connect(url) as connection:
        burst = trends.Window.ending(now, "7d").at(40.5)
        steady = 24, now - timedelta(6), now - timedelta(1)
        record(connection, [steady, (152, burst, burst + timedelta(minutes=6))])
    cluster = Cluster(control_plane)
    volcano.install_crds(cluster)
    cluster.create(k.namespace("spark"), k.priority_class("high", 100), k.queue("owed", deserved={"cpu": "6"}))
    cluster.create(
        node("gpu-a", 8),
        node("gpu-b", 2),
        node("plain", unschedulable=True),
        node("down", ready="False", taints=[{"key": "down", "effect": "NoSchedule"}]),
        node("doomed", unschedulable=True),
        k.pod("foreign", 4, gpus=1, schedulerName="default-scheduler", nodeName="gpu-b"),
        k.pod("visitor", 1, nodeName="doomed"),
        k.pod("victim", 1, gpus=8, stop_s=600, terminationGracePeriodSeconds=600),
    )
    scheduler = Replica(cluster.kubeconfig, url, tmp_path_factory.mktemp("caught") / "scheduler.log")
    scene = Scene(cluster, scheduler, url)
    try:
        with cluster.kubelet:
            scheduler.wait_ready()
            eventually(lambda: cluster.phase("victim"), equals="Running")
            cluster.create(k.pod("urgent", 1, gpus=8, priorityClassName="high"), *gang(4))
            waits = "SELECT reason, count(*) FROM audit.waits WHERE ended_at IS NULL GROUP BY 1"
            expected = {"victims_leaving": 1, "placeholders": 4, "gang_no_room": 4}
            eventually(lambda: dict(scene.sql(waits)), equals=expected)
            eventually(lambda: scene.sql("SELECT key FROM sched.pods WHERE body ? 'gone_by'"))
            yield scene
    finally:
        scheduler.kill()
        cluster.wipe()
        cluster.close()


def test_a_deleted_node_keeps_its_history(caught, page):
    page.goto(f"{caught.scheduler.url}/nodes/doomed")
    caught.cluster.delete("Pod", "visitor", grace_s=0)
    caught.cluster.delete("Node", "doomed")
    expect(page.locator(".lead")).to_contain_text("It was deleted at")
    expect(page.locator("#stale")).to_be_hidden()
    assert page.reload().ok
    expect(page.locator(".timeline").first).to_contain_text("visitor")
    expect(page.locator(".timeline").last).to_contain_text("Ready and cordoned, with 16 cpu")
    command = page.locator(".lead code").text_content().split()[1:]
    assert b"Deleted." in subprocess.check_output([*PGSCHED, *command], env=environment(caught.database_url))


def test_promised_room_and_placeholders_count_once(caught, page):
    url = caught.scheduler.url
    page.goto(f"{url}/nodes/gpu-a")
    expect(page.locator(".tiles .card", has_text=k.GPU)).to_contain_text(re.compile(r"8 / 8\s+8 promised"))
    expect(page.get_by_role("row", name="victim")).to_contain_text("Terminating")
    expect(page.get_by_role("row", name="urgent")).to_contain_text("Promised")

    page.goto(f"{url}/apps/spark/gang")
    expect(page.locator(".why")).to_contain_text("4 waiting (asking for 40 cpu")

    page.goto(url)
    expect(page.locator(".tiles .card", has_text=k.GPU)).to_contain_text("9 of 10 allocated1 by other schedulers")
    expect(page.get_by_role("link", name="Pods waiting").locator("strong")).to_have_text("5")
    expect(page.get_by_role("row", name="spark")).to_contain_text("Starved")
    expect(page.get_by_role("row", name="owed")).to_contain_text("6 deserved")
    assert "peak 5" in page.locator(".chart").last.locator(".tip").last.text_content()

    def listed(*command):
        return json.loads(subprocess.check_output([*PGSCHED, *command, "-ojson"], env=environment(caught.database_url)))

    [shown] = listed("nodes", "gpu-a")
    assert (shown["used"][k.GPU], shown["promised"][k.GPU]) == (8, 8)
    [shown] = listed("apps", "-n", "spark")
    assert shown["waiting"] == 4

    def rest(path):
        return json.load(urlopen(f"{url}/ws/v1/partition/default/{path}"))

    assert rest("node/gpu-a")["allocated"][k.GPU] == rest("queues")["allocatedResource"][k.GPU] == 8
    for path in ("queue/root.spark", "application/gang"):
        assert rest(path)["pendingResource"]["vcore"] == 40_000
    metrics = urlopen(f"{url}/metrics").read().decode()
    assert 'pgsched_queue_pending{queue="root.spark",resource="cpu"} 40.0' in metrics
    assert 'pgsched_queue_deserved{queue="root.owed",resource="cpu"} 6.0' in metrics


def test_nodes_are_sorted_and_filtered_by_what_pods_ask_for(caught, page):
    page.goto(f"{caught.scheduler.url}/nodes")
    names, heading = page.locator("tbody th"), page.locator("thead")
    expect(heading).not_to_contain_text("kubevirt")
    page.locator(".switch").get_by_role("link", name=k.GPU).click()
    for order, expected in ("fullest", ["gpu-a", "gpu-b"]), ("most free", ["gpu-b", "gpu-a"]):
        heading.get_by_role("link", name=k.GPU).click()
        expect(heading).to_contain_text(order)
        expect(names).to_have_text(expected)
    page.goto(f"{caught.scheduler.url}/nodes")
    for text, found, left_out in (
        ("cordoned", "plain", "down"),
        ("Not ready", "down", "plain"),
        ("ready", "plain", "down"),
    ):
        page.get_by_role("searchbox", name="Search nodes").fill(text)
        page.keyboard.press("Enter")
        expect(names.filter(has_text=found)).to_have_count(1)
        expect(names.filter(has_text=left_out)).to_have_count(0)


def test_a_tap_on_a_week_shows_a_burst_as_a_mean_with_its_peak(caught, browser):
    page = browser.new_page(has_touch=True, is_mobile=True, viewport={"width": 390, "height": 800})
    page.goto(f"{caught.scheduler.url}/?range=7d&resource=cpu")
    expect(page.locator(".chart + .legend").first).to_contain_text("(mean of each 2h) peak 176")
    page.locator(".chart .tip", has_text="peak 176").tap()
    expect(page.locator("#readout")).to_contain_text("for 2h Mean 31.6, peak 176 past: 31.6")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("heading", name="Usage by queue").tap()
    expect(page.locator("#readout")).to_be_hidden()
    page.close()


def test_the_newest_step_counts_only_the_time_that_has_passed(database_url, monkeypatch):
    schema.migrate(database_url)
    start, minute = trends.Window.ending(datetime.now(UTC), "7d").at(80), timedelta(minutes=1)
    window = trends.Window.ending(start + 10 * minute, "7d")
    with connect(database_url) as connection:
        handed_over = [(176, start + 2 * minute, start + 4 * minute), (176, start + 4 * minute, start + 7 * minute)]
        record(connection, [(1, start - timedelta(3), start - timedelta(2)), *handed_over])
        series = window.means(partial(usage.held, connection, "cpu"))
        assert series["root.past"][-2:] == pytest.approx([0, 88_000])

        def drawn():
            highest = window.peaks(partial(peaks.held, connection, "cpu"))
            return trends.trend(series, highest, {"root.past": 0}, window, "cpu")

        assert "for 10m so far\nMean 88, peak 176" in drawn().tips[-1]
        assert "Mean 1, peak 1" in drawn().tips[-30]
        monkeypatch.setattr(peaks, "DEPTH", 2)
        assert "peak" not in drawn().tips[-30]
        assert drawn().peak_label.startswith("peak 176 (incomplete before")


def test_a_starved_queue_is_shown_among_busier_ones():
    def queue(path, running, waiting=0, children=(), **spec):
        allocated, pending = ({"pods": pods, "cpu": pods} if pods else {} for pods in (running, waiting))
        return QueueUse(QueueSpec(path, **spec), {}, allocated, pending, list(children))

    team = queue("root.team", 2, 1, [queue("root.team.owed", 2, 1, deserved={"cpu": 3})])
    leaves = [queue("root.busy", 90), queue("root.content", 3, 1), queue("root.idle", 0), queue("root.shut-out", 0, 1)]
    shown = [use.name for use in notable(queue("root", 95, 3, [*leaves, team]), 2)]
    assert shown == ["root", "busy", "shut-out", "team", "owed"]
