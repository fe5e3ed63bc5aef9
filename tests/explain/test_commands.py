import csv
import io
import json
from collections import Counter

import msgspec
import pytest
import yaml
from psycopg.conninfo import make_conninfo

from explain.scene import HOSTILE
from pgsched.model.kinds import KINDS
from pgsched.store import feed
from pgsched.store.connection import connect

LISTS = [["apps", "-A", "--since", "1h"], ["queues"], ["nodes"], ["history", "-A"], ["usage", "--by", "user,queue"]]


def rows(ask, *arguments):
    return json.loads(ask(*arguments, "-o", "json"))


def test_apps_are_waiting_until_they_have_room(ask):
    def listed(*options):
        return {row["app"]: (row["status"], row["running"], row["waiting"]) for row in rows(ask, "apps", *options)}

    assert listed() == {"gang": ("Waiting", 0, 3), "urgent": ("Running", 1, 0), "low": ("Idle", 0, 0)}
    assert listed("-A", "--queue", "research") == {"etl": ("Running", 2, 1), "report": ("Waiting", 0, 1)}
    assert set(listed("-A", "--user", "ann")) == set(listed("-A", "ETL")) == {"etl"}
    assert set(listed("-n", "ops", "--status", "waiting")) == {"job:render", "pod:more"}
    assert set(listed("-A", "--status", "killed")) == {"pod:doomed"}
    assert "room under a queue's maximum" in ask("apps", "-n", "research")
    assert "Only the first 2 are shown" in ask("apps", "-A", "--limit", "2")


def test_queues_are_a_tree_with_bars(ask):
    lines = ask("queues").splitlines()
    assert [line[:11].rstrip() for line in lines] == ["QUEUE", "root", "├─ default", "├─ ops", "└─ research"]
    assert "██████████ 4/4" in lines[-1]
    root, *_, research = rows(ask, "queues")
    assert (root["running"], root["waiting"], root["allocated"]["cpu"]) == (5, 7, 8020)
    assert rows(ask, "queues", "research") == [research]
    cpu = [research[name]["cpu"] for name in ("guaranteed", "maximum", "allocated", "pending")]
    assert cpu == [2000, 4000, 4000, 2000]


def test_nodes_count_every_schedulers_pods(ask):
    assert [
        (row["node"], row["status"], row["used"].get("cpu"), row["taints"]) for row in rows(ask, "nodes", "-A")
    ] == [
        ("big", "Ready", 8520, []),
        ("cordoned", "Ready,SchedulingDisabled", None, []),
        ("tainted", "Ready", None, ["infra:NoSchedule"]),
    ]


def test_history(ask):
    assert [row["event"] for row in rows(ask, "history", "low")] == ["arrived", "started", "evicted", "released"]
    assert {row["pod"] for row in rows(ask, "history", "research/etl", "--kind", "started")} == {"etl-0", "etl-1"}
    assert {row["namespace"] for row in rows(ask, "history", "-n", "ops")} == {"ops"}
    assert {row["event"] for row in rows(ask, "history", "-A") if not row["namespace"]} == {"leader", "config", "node"}
    assert [row["event"] for row in rows(ask, "history", "--node", "cordoned")] == ["node"]
    assert rows(ask, "history", "-A", "--until", "1d") == []


def test_history_ends_for_a_pod_that_never_had_room(ask):
    assert [(row["pod"], row["text"]) for row in rows(ask, "history", "-A", "--kind", "ended")] == [
        ("stray", "Rejected before it had room."),
        ("withdrawn", "Deleted before it had room."),
    ]
    assert rows(ask, "history", "lost/stray")[-1]["event"] == "ended"


def test_status_counts_apps_as_the_list_does(ask):
    listed = Counter(row["status"] for row in rows(ask, "apps", "-A"))
    assert rows(ask, "status")["apps"] == yaml.safe_load(ask("status", "-o", "yaml"))["apps"] == listed


def test_usage_is_what_placements_held(ask, recorded):
    [(began,)] = recorded.sql("SELECT max(bound_at) FROM audit.placements WHERE app = 'etl'")
    [(ended,)] = recorded.sql("SELECT now()")
    period = "--since", began.isoformat(), "--until", ended.isoformat()
    [row] = rows(ask, "usage", *period, "-n", "research", "--by", "queue,namespace")
    assert (row["queue"], row["namespace"]) == ("root.research", "research")
    assert row["resource_seconds"]["cpu"] == pytest.approx(4 * (ended - began).total_seconds())
    assert "core-hours" in ask("usage", "--since", "7d", "--by", "queue")


def test_a_dump_is_the_whole_model(ask, recorded):
    text = ask("dump")
    assert text.isascii()
    assert yaml.safe_load(ask("dump", "-o", "yaml"))["records"] == json.loads(text)["records"]
    dumped = json.loads(text)["records"]
    records = [each for kind, listed in dumped.items() for each in msgspec.convert(listed, list[KINDS[kind]])]
    with connect(recorded.database_url) as connection:
        stored = list(feed.load(connection).records())
    assert {(type(each), each.key): each for each in records} == {(type(each), each.key): each for each in stored}


@pytest.mark.parametrize("command", [*LISTS, ["why", "ops/odd"]], ids=lambda command: command[0])
def test_every_format_keeps_what_tenants_wrote_as_text(ask, command):
    printed = {form: ask(*command, "-o", form) for form in ("text", "wide", "json", "yaml", "csv")}
    assert all(text.replace("\n", "").isprintable() for text in printed.values())
    cells = list(csv.reader(io.StringIO(printed["csv"])))
    assert len({len(row) for row in cells}) == 1
    assert not any(cell.startswith("=") for row in cells for cell in row)
    if command[0] not in ("queues", "nodes"):
        for document in (json.loads(printed["json"]), yaml.safe_load(printed["yaml"])):
            assert repr(HOSTILE) in repr(document)
        assert "<img src=x" in printed["csv"]


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        (["usage", "--since", "last week"], 1, "--since: 'last week' is not a time: write how long ago"),
        (["history", "--since", "1d", "--until", "2d"], 1, "after it ends"),
        (["usage", "--by", "team"], 1, "not one of queue, namespace, user"),
        (["history", "--kind", "evictions"], 1, "evicted"),
        (["queues", "reserch"], 1, "Did you mean root.research"),
        (["nodes", "bog"], 1, "Did you mean big"),
        (["apps", "-n", "reserch"], 0, "Did you mean -n research"),
        (["history", "--node", "bog"], 0, "there is no node bog. Did you mean big"),
        (["usage", "--since", "3M"], 1, "could be months or minutes"),
        (["kill", "research/etl", "-n", "ops"], 1, "give one of them"),
        (["kill", "research/etl-2"], 1, "kubectl delete pod -n research etl-2"),
        (["kill", "ops/rendr"], 1, "Did you mean ops/job:render"),
        (["hold", "ops/doomed"], 1, "has ended"),
        (["hold", "ops/more", "--reason", "x" * 501], 1, "at most 500"),
        (["move", "ops/more", "reserch"], 1, "Did you mean root.research"),
        (["kill", "ops/\udcff"], 2, "UTF-8"),
        (["apps", "--limit", "1000000"], 2, "100000"),
        (["apps", "x" * 2000], 2, "1024"),
    ],
)
def test_bad_input(ask, command, status, complaint):
    assert complaint in ask(*command, status=status)


def test_a_role_that_may_only_read_can_explain_but_not_kill(ask, recorded):
    reader = make_conninfo(recorded.database_url, options="-c role=pg_read_all_data")
    for command in (*LISTS, ["why", "ops/more"], ["status"], ["dump"], ["simulate", "--since", "1h"]):
        ask(*command, url=reader)
    assert "permission denied" in ask("kill", "research/etl", url=reader, status=1)


def test_names_complete(recorded, pgsched):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_PGSCHED_COMPLETE": "complete_bash"}
        return pgsched(env=words | {"PGSCHED_DATABASE_URL": recorded.database_url}).stdout.split()

    assert completions("pgsched why research/etl-") == ["research/etl-0", "research/etl-1", "research/etl-2"]
    assert completions("pgsched apps -n o") == ["ops"]
