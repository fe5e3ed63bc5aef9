"""Owners and outcomes, with Kubernetes' own controllers."""

import json
from functools import partial

import yaml
from playwright.sync_api import expect

from explain.commands import run_command
from pgsched.integrations.installation import Installation
from pgsched.integrations.registry import watched
from pgsched.sandbox import objects as k
from support import eventually
from support.accounts import account

ENDED = "SELECT app, outcome FROM audit.apps WHERE ended_at IS NOT NULL ORDER BY app"
SECRET = "hunter2"


def cron_job(name, **spec):
    template = {"spec": k.job(k.pod(name))["spec"]}
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": template, **spec}
    return k.manifest("batch/v1", "CronJob", name, "default", spec=spec)


def owned(manifest, owner):
    meta = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    manifest["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return manifest


def test_jobs_are_whole_apps_and_owners_are_found_by_name(cluster, controllers, scheduler, sql, database_url, page):
    failing = {k.EXIT_CODE: "1"}
    pytorch_job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "bert", "uid": "1"}}
    with_secret = [k.container(env=[{"name": "PASSWORD", "value": SECRET}], command=[SECRET])]
    cluster.create(k.node("n", 16), k.queue("default"), k.pod_group("gang", 2), k.pod_group("unused", 2))
    cluster.create(cron_job("nightly"), cron_job("paused", suspend=True))
    leader = scheduler().wait_ready()
    cluster.create(
        k.job(k.pod("doomed", run_s=1, annotations=failing), backoffLimit=1),
        k.job(k.pod("waves", run_s=1), 3, completions=6, completionMode="Indexed"),
        k.job(k.pod("train", run_s=1, group="gang"), 2, completions=4),
        k.job(k.pod("held", containers=with_secret), suspend=True),
        k.job(k.pod("foreign", schedulerName="default-scheduler")),
        owned(k.job(k.pod("nightly-1", run_s=1)), cluster.get("CronJob", "nightly", "default")),
        owned(k.pod("bert-master-0", run_s=1, annotations=failing), pytorch_job),
        k.deployment(k.pod("web", 64)),
        k.deployment(k.pod("refused", priorityClassName="missing")),
    )
    cluster.delete("PodGroup", "unused", "default")
    ended = [
        ("gang", "succeeded"), ("job:doomed", "failed"), ("job:nightly-1", "succeeded"), ("job:waves", "succeeded"),
        ("pytorchjob:bert", "failed"), ("unused", "cancelled"),
    ]  # fmt: skip
    eventually(lambda: sql(ENDED), timeout_s=90, equals=ended)
    assert sql("SELECT count(*) FROM audit.placements WHERE app = 'job:doomed'") == [(2,)]
    last_pods_end = "(SELECT max(released_at) FROM audit.placements p WHERE p.app = a.app)"
    assert not sql(f"SELECT app FROM audit.apps a WHERE finished_at IS DISTINCT FROM {last_pods_end}")
    stored = str(sql("SELECT body FROM sched.objects WHERE kind = 'Owner'"))
    assert "held" in stored and SECRET not in stored and "foreign" not in stored

    why = partial(run_command, "why", url=database_url)
    answers = {
        "doomed": "The app failed with BackoffLimitExceeded",
        "train": "App default/gang succeeded at",
        "job:train": "Its pods are those of Job train.",
        "held": "Job held is suspended",
        "nightly": "App default/job:nightly-1 succeeded at",
        "paused": "CronJob paused is suspended, and makes no Jobs",
        "bert": "App default/pytorchjob:bert failed at",
        "web": "and Deployment web.",
        "refused": "Deployment refused cannot make its pods (FailedCreate)",
    }
    for name, phrase in answers.items():
        assert phrase in why(f"default/{name}")
    assert "has been waiting" in why("-n", "default", "deployment/web")
    assert "is suspended" in why("-A", "held") and "failed at" in why("-A", "bert")
    assert "no record" in why("default/statefulset:web", status=1)
    listed = json.loads(run_command("apps", "--status", "failed", "-o", "json", url=database_url))
    assert sorted(each["app"] for each in listed) == ["job:doomed", "pytorchjob:bert"]

    page.goto(f"{leader.url}/apps?view=failed")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name="default/job:doomed").click()
    expect(page.locator(".head .state")).to_have_text("Failed")
    expect(page.locator(".lead")).to_contain_text("to start")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.goto(f"{leader.url}/why/default/held")
    expect(page.locator(".head .state")).to_have_text("Suspended")


def test_without_the_right_to_list_owners_it_schedules_and_the_pods_decide(cluster, scheduler, sql, tmp_path):
    needed = [each.path.split("/")[-1] for each in watched(Installation()) if not each.may_deny]
    token = account(cluster, "no-owners", ("*", [*needed, "pods/binding", "pods/status", "leases", "events"], ["*"]))
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    cluster.create(k.node("n"), k.job(k.pod("j")))
    cluster.create(owned(k.pod("j-0", run_s=0), cluster.get("Job", "j", "default")))
    cluster.create(k.job(k.pod("g")))
    cluster.create(owned(k.pod("g-0", annotations={"pgsched.io/gang": "true"}), cluster.get("Job", "g", "default")))
    leader = scheduler(kubeconfig=path)
    eventually(lambda: "scheduling" in leader.log and sql(ENDED), equals=[("job:j", "succeeded")])
    assert leader.log.count("cannot list jobs") == 1
    eventually(lambda: "is in Job g, and pgsched may not list jobs" in str(cluster.get("Pod", "g-0", "default")))
