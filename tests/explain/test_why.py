"""`pgsched why`, from the database alone: the scheduler has stopped and the cluster is empty."""

import json
import re

import pytest

from explain.scene import HOSTILE

ANSWERS = {
    "every limit in the way": (
        "research/etl-2",
        "Queue root.research would exceed its maximum: cpu (needs 1, with 4 of 4 in use)",
        "The limit for user ann in queue root.research is reached",
        "is now held by research/etl (4)",
        "The limit on cpu is set by the maximum of root.research in queues.yaml",
        "to 5 cpu, and raise the limit for user ann under root.research in queues.yaml to 5 cpu",
        "No scheduler is running",
    ),
    "who is ahead": ("research/report", "number 2 in line in root.research", "research/etl, of priority 0", "\nWhen\n"),
    "nodes by cause, and the nearest miss": (
        "ops/more",
        "None of the 3 nodes can take it",
        "1 of 3 were cordoned",
        "1 of 3 had too little cpu free",
        "1 of 3 had untolerated taint {infra}",
        "Node big lacks 1520m cpu (the pod needs 2, and 480m of its 9 are free)",
        "default/foreign of another scheduler (500m)",
        "ask for at most 480m cpu",
        "tolerate the taint infra",
        "uncordon cordoned",
    ),
    "a resource that no node has": ("ops/wide", "Add 1 node with 10m cpu", "1 nvidia.com/gpu free"),
    "a Job, by its own name": ("ops/render", "App ops/job:render has been waiting", "nvidia.com/gpu"),
    "a pod that no queue took": ("lost/stray", "failed at", "The app failed with ApplicationRejected"),
    "a gang": ("default/gang", "has been waiting", "must start 3 pods together, and only 2", "minimum to 2"),
    "an app that partly runs": ("research/etl", "1 of its pods is waiting", "2 running (holding 4 cpu", "big (2)"),
    "why there": ("research/etl-0", "has been on node big", "the only node that had room", "under configuration"),
    "by whom and under which rule": (
        "default/low",
        "Pod default/low was evicted for default/urgent",
        "priority 100",
        "It had priority 0, in queue",
        "The rule is preempt",
    ),
    "whom it displaced": ("default/urgent", "To make room for it, pgsched evicted default/low"),
    "who killed it": ("ops/doomed", "was killed at", "with `pgsched kill`"),
    "deleted while it waited": ("ops/withdrawn", "without ever running", "Node big lacks 2520m cpu"),
    "an app that never ran": ("ops/pod:withdrawn", "without ever running", "Node big lacks 2520m cpu"),
}


@pytest.mark.parametrize("question", ANSWERS)
def test_why(ask, question):
    name, *phrases = ANSWERS[question]
    answer = ask("why", name)
    assert [phrase for phrase in phrases if phrase not in answer] == [], answer


def test_a_reused_name_shows_the_latest_and_leads_to_the_others(ask):
    latest = ask("why", "ops/twice")
    assert "has been on node big" in latest
    [options] = re.findall(r"ended at .* \((--pod --uid \w+)\)", latest)
    earlier = ask("why", "ops/twice", *options.split())
    assert "Pod ops/twice succeeded at" in earlier
    assert "is live" in earlier


def test_names_as_kubectl_users_type_them(ask):
    def found(*arguments):
        told = json.loads(ask("why", *arguments, "-o", "json"))
        return told["kind"], told["name"], told["status"]

    assert found("low") == found("pod/low", "-n", "default") == ("pod", "low", "evicted")
    assert found("low", "--app") == found("pg/low", "-n", "default") == ("app", "low", "idle")
    assert (
        found(" more ", "-n", "ops")
        == found("more", "-A")
        == found("ops/more", "-n", "ops")
        == ("pod", "more", "waiting")
    )
    assert found("ops/more", "--app") == ("app", "pod:more", "waiting")
    assert found(f"ops/{HOSTILE}") == ("app", HOSTILE, "running")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["research/reprot"], "Did you mean research/report"),
        (["reserch/report"], "Did you mean research/report"),
        (["withdrawn"], "Did you mean ops/withdrawn"),
        (["zzz/qqq"], "there are records for default, lost, ops and research"),
        (["ops/mor"], "only pods whose schedulerName is pgsched. Did you mean ops/more"),
        (["foreign"], "belongs to another scheduler"),
        (["ops/"], "write NAMESPACE/NAME"),
        (["ops/more", "-n", "research"], "give one of them"),
        (["ops/more", "--uid", "zz"], "a UID that begins zz"),
        (["ops/'; DROP TABLE sched.pods; --%"], "there is no record"),
    ],
)
def test_what_is_not_there(ask, arguments, complaint):
    assert complaint in ask("why", *arguments, status=1)


def test_the_command_starts_without_the_heavy_libraries(recorded, pgsched):
    """Only advice needs the engine."""
    done = pgsched("why", "ops/twice", "--database-url", recorded.database_url, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Why this node" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "psycopg" in imported
    assert not imported & {"numpy", "alembic", "aiohttp", "fastapi", "rich"}
