"""YuniKorn's REST reads, the metrics, and the guards of a listener on loopback."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from explain.scene import HOSTILE, QUEUES
from support import eventually

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
P = "partition/default"


@pytest.fixture
def call(live):
    def request(path, method="GET", **options):
        return urllib3.request(method, live.scheduler.url + path, retries=False, timeout=30, **options)

    return request


@pytest.fixture
def rest(call):
    def get(path, **options):
        response = call(f"/ws/v1/{path}", **options)
        assert response.status == 200, response.data
        return response.json()

    return get


def test_clusters_partitions_and_health(rest):
    [cluster], [partition] = rest("clusters"), rest("partitions")
    assert (cluster["partition"], cluster["clusterName"]) == ("default", "kubernetes")
    assert (partition["name"], partition["totalNodes"], partition["totalContainers"]) == ("default", 3, 5)
    assert [partition["capacity"][name]["vcore"] for name in ("capacity", "usedCapacity", "utilization")] == [
        27000,
        8020,
        29,
    ]
    assert (partition["applications"]["Accepted"], partition["applications"]["Running"]) == (4, 4)
    assert rest("scheduler/healthcheck")["Healthy"] is True
    assert rest("history/containers")[-1]["totalContainers"] == "5"
    [use] = rest("scheduler/node-utilizations")
    assert {"bucketName": "90-100%", "numOfNodes": 1, "nodeNames": ["big"]} in use["utilizations"][-1]["utilization"]


def test_queues(rest):
    root = rest(f"{P}/queues")
    assert (root["queuename"], root["isLeaf"], root["maxResource"]["vcore"]) == ("root", False, 27000)
    research = rest(f"{P}/queue/root.research")
    assert root["children"][-1] == research | {"partition": ""}
    assert (research["isLeaf"], research["isManaged"], research["status"], research["runningApps"]) == (
        True,
        True,
        "Active",
        1,
    )
    kinds = "max", "guaranteed", "allocated", "pending"
    assert [research[f"{kind}Resource"]["vcore"] for kind in kinds] == [4000, 2000, 4000, 2000]
    assert "children" not in rest(f"{P}/queue/root")
    assert rest(f"{P}/queue/root?subtree") == root


def test_applications(rest, call):
    listed = rest(f"{P}/queue/root.research/applications")
    assert {app["applicationID"]: app["applicationState"] for app in listed} == {"etl": "Running", "report": "Accepted"}
    etl = rest(f"{P}/application/etl")
    assert etl == rest(f"{P}/queue/root.research/application/etl")
    assert (etl["user"], etl["groups"], etl["usedResource"]["vcore"]) == ("ann", ["data"], 4000)
    assert [each["nodeId"] for each in etl["allocations"]] == ["big", "big"]
    assert "would exceed its maximum" in etl["requests"][0]["allocationLog"][0]["message"]
    assert [step["applicationState"] for step in etl["stateLog"]] == ["Accepted", "Running"]
    assert rest(f"{P}/application/{quote(HOSTILE, safe='')}")["applicationID"] == HOSTILE
    assert len(rest(f"{P}/applications/active?status=accepted")) == 4
    assert "pod:twice" in [app["applicationID"] for app in rest(f"{P}/applications/completed")]
    [stray] = rest(f"{P}/applications/rejected")
    assert (stray["applicationID"], stray["applicationState"]) == ("stray-app", "Rejected")
    assert stray["rejectedMessage"]
    first = call(f"/ws/v1/{P}/applications/active?limit=5")
    second = call(re.fullmatch(r'<(.*)>; rel="next"', first.headers["link"])[1])
    assert first.json() + second.json() == rest(f"{P}/applications/active")


def test_nodes_users_and_groups(rest):
    big, cordoned, _ = rest(f"{P}/nodes")
    assert big == rest(f"{P}/node/big")
    assert [big[name]["vcore"] for name in ("capacity", "allocated", "occupied", "available")] == [9000, 8020, 500, 480]
    assert (len(big["allocations"]), len(big["foreignAllocations"]), cordoned["schedulable"]) == (5, 1, False)
    ann = rest(f"{P}/usage/user/ann")
    assert ann in rest(f"{P}/usage/users")
    assert ann["groups"] == {"etl": "data"}
    [leaf] = ann["queues"]["children"]
    assert (leaf["queuePath"], leaf["resourceUsage"]["vcore"], leaf["maxResources"]) == (
        "root.research",
        4000,
        {"vcore": 4000},
    )
    [data] = rest(f"{P}/usage/groups")
    assert (data["groupName"], data["applications"], data["queues"]["children"][0]["maxApplications"]) == (
        "data",
        ["etl"],
        5,
    )


def test_config_and_its_validation(rest, call):
    text = call("/ws/v1/config").data
    assert yaml.safe_load(text)["partitions"][0]["queues"][0]["submitacl"] == "*"
    config = rest("config", headers={"Accept": "application/json"})
    assert config["Partitions"][0]["Queues"][0]["Queues"][1]["Resources"]["Max"] == {"vcore": "4"}
    dump = rest("fullstatedump")
    assert (dump["config"], dump["nodes"][0]["nodesInfo"]) == (config, rest(f"{P}/nodes"))
    assert [rule["name"] for rule in dump["placementRules"][0]["rules"]] == ["provided", "tag"]

    for good in (text, "", QUEUES.replace("\n", "\r\n").encode("utf-8-sig")):
        assert rest("validate-conf", method="POST", body=good) == {"allowed": True}
    for bad, reason in ((QUEUES.replace("vcore: 2", "vcore: 9"), "guaranteed"), ("a: [", "line"), (b"\xff", "UTF-8")):
        verdict = rest("validate-conf", method="POST", body=bad)
        assert not verdict["allowed"] and reason in verdict["reason"]
    assert call("/ws/v1/validate-conf", "POST", headers={"Content-Length": str(2**30)}).status == 413


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("partition/other/queues", 404, "Partition not found"),
        (f"{P}/queue/root.none", 404, "Queue not found"),
        (f"{P}/application/none", 404, "Application not found"),
        (f"{P}/node/none", 404, "Node not found"),
        (f"{P}/usage/user/none", 404, "User not found"),
        (f"{P}/applications/odd", 400, "active, rejected, completed"),
        (f"{P}/nodes?limit=999999", 400, "from 1 to 10,000"),
        (f"{P}/node/%00", 400, "NUL"),
        ("none", 404, "Not Found"),
    ],
)
def test_errors_have_yunikorns_form(call, path, status, message):
    response = call(f"/ws/v1/{path}")
    assert response.status == response.json()["status_code"] == status
    assert message in response.json()["message"]


def test_foreign_hosts_and_writes_are_refused(call):
    for host in ("localhost:9080", "LOCALHOST.", "127.0.0.1", "[::1]:1", "pgsched.localhost"):
        assert call("/queues", headers={"Host": host}).status == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "evil.example@localhost", ""):
        assert [call(path, headers={"Host": host}).status for path in ("/", "/ws/v1/clusters")] == [403, 403]
    assert call("/apps", "POST").status == 405


def test_metrics_count_from_the_start_and_name_no_pod(call):
    def samples():
        text = call("/metrics").data.decode()
        found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {(each.name.removeprefix("pgsched_"), *sorted(each.labels.values())): each.value for each in found}

    expected = {
        ("leader",): 1,
        ("placements_total",): 8,
        ("pod_wait_seconds_count",): 8,
        ("evictions_total", "preempt"): 1,
        ("effects_total", "Bind", "done"): 8,
        ("queue_allocated", "cpu", "root.research"): 4,
        ("queue_maximum", "cpu", "root.research"): 4,
        ("waiting_pods", "queue_maximum"): 2,
        ("nodes", "cordoned"): 1,
    }
    eventually(lambda: {key: samples()[key] for key in expected}, "the metrics", equals=expected)
    assert not re.search(r'"(etl|ann|big|urgent)|<img', call("/metrics").data.decode())


def test_the_grafana_dashboard_and_the_alerts_use_metrics_that_exist(call):
    text = call("/metrics").data.decode()
    known = {sample.name for family in text_string_to_metric_families(text) for sample in family.samples}
    known |= set(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE))
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    [group] = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    expressions = [each["expr"] for each in (*group["rules"], *(t for panel in panels for t in panel["targets"]))]
    assert all("pgsched_" in expression for expression in expressions)
    for file in MONITORING.iterdir():
        assert set(re.findall(r"pgsched_\w+", file.read_text())) <= known, file.name
    for name, selector in re.findall(r"(pgsched_\w+)\{(.*?)\}", " ".join(expressions)):
        for label in re.findall(r'\w+="[^$"]+"', selector):
            assert re.search(rf"^{name}\{{.*{label}", text, re.MULTILINE), (name, label)
