import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import urllib3

from pgsched.sandbox import objects as k
from pgsched.sandbox.process import free_port
from support import eventually


def test_check_names_each_difference_and_the_leader_repairs_them(scheduler, workload, cluster, sql, pgsched):
    def check():
        return pgsched("check", "--kubeconfig", cluster.kubeconfig, check=False)

    damage = """DELETE FROM sched.allocations WHERE pod = 'w1-0';
                UPDATE sched.nodes SET body = jsonb_set(body, '{allocatable,cpu}', '1') WHERE key = 'w1-n0';
                DELETE FROM sched.objects WHERE kind = 'Namespace' AND key = 'default'"""
    workload.add()
    replica = scheduler("--check-interval=1").wait_ready()
    workload.settles()
    expected = [
        "Namespace default: it is missing from the database",
        "Node w1-n0: the database and the cluster differ in allocatable",
        f"Pod default/w1-0: it runs on {cluster.placements()['w1-0']} without an allocation",
    ]
    sql(damage)
    repairs = eventually(lambda: sql("SELECT kind || ' ' || name || ': ' || difference FROM audit.repairs"))
    assert {line for (line,) in repairs} <= set(expected)
    workload.settles()
    eventually(lambda: check().returncode, equals=0)

    replica.stop()
    sql(damage)
    done = check()
    assert (done.returncode, done.stdout.splitlines()) == (1, expected)


@pytest.mark.unmigrated
def test_kill_status_probes_and_secrets(scheduler, cluster, postgres, database_url, pgsched, sql):
    secret = k.pod("keeper", labels={"applicationId": "kept"})
    secret["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "command": ["hunter2"]}
    secret["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    doomed = k.pods("doomed", 3, 2, labels={"applicationId": "training"}, schedulerName="second")
    cluster.create(k.node("n", cpu=5), secret, *doomed)
    probes = f"127.0.0.1:{free_port()}"
    options = {"PGSCHED_SCHEDULER_NAME": "pgsched,second", "PGSCHED_PROBE_LISTEN": probes, "PGSCHED_LOG_LEVEL": "debug"}
    replica = scheduler(env=options)
    eventually(lambda: len(cluster.placements()), equals=3)
    assert urllib3.request("GET", f"http://{probes}/readyz", timeout=30).data == b"ok: leading\n"
    eventually(lambda: re.search(r"Pods: +4 \(3 Bound, 1 Scheduling\)", pgsched("status").stdout))

    assert "Did you mean default/training?" in pgsched("kill", "default/traning", check=False).stderr
    pgsched("kill", "default/training")
    eventually(lambda: sql("SELECT state FROM audit.apps WHERE app = 'training'"), equals=[("Killed",)])
    eventually(lambda: [pod["metadata"]["name"] for pod in cluster.list("Pod")], equals=["keeper"])

    assert replica.stop() == 0
    assert "none: the last" in pgsched("status").stdout
    assert all(json.loads(line)["event"] for line in replica.log.splitlines())
    dump = subprocess.run([postgres.bin / "pg_dump", database_url], capture_output=True, check=True, text=True).stdout
    assert "keeper" in dump
    for text in (dump, replica.log):
        assert "hunter2" not in text
        assert urlsplit(database_url).password not in text


def test_bad_input_gets_one_line_with_the_remedy(cluster, database_url, new_database, pgsched, sql, tmp_path):
    def run(*options, **env):
        listen = f"--listen=127.0.0.1:{free_port()}"
        return pgsched("run", f"--kubeconfig={cluster.kubeconfig}", listen, *options, env=env, check=False)

    password = urlsplit(database_url).password
    pgsched("migrate")
    [(database,)] = sql("SELECT current_database()")
    sql(f"CREATE ROLE stranger_{database} LOGIN PASSWORD '{password}'")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "check the user, password": lambda: run("--database-url", database_url.replace(password, "hunter2")),
            "owns the schema": lambda: run(
                "--database-url", database_url.replace("//pgsched", f"//stranger_{database}")
            ),
            "would vanish": lambda: run(PGSCHED_DATABASE_URL="", KUBERNETES_SERVICE_HOST="127.0.0.1"),
            "Give another --listen": lambda: run(f"--listen=127.0.0.1:{taken.getsockname()[1]}"),
            "not a label selector": lambda: run("--node-selector=a in b"),
            "run `pgsched migrate`": lambda: pgsched(
                "status", env={"PGSCHED_DATABASE_URL": new_database()}, check=False
            ),
            "no embedded database": lambda: pgsched(
                "status",
                env={"PGSCHED_DATABASE_URL": "", "XDG_DATA_HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "none")},
                check=False,
            ),
        }
        with ThreadPoolExecutor(2) as pool:
            for remedy, done in zip(cases, pool.map(lambda case: case(), cases.values()), strict=True):
                [line] = [line for line in done.stderr.splitlines() if not line.startswith("{")]
                assert (done.returncode, remedy in line) == (1, True), line
                assert "hunter2" not in done.stderr
                assert password not in done.stderr


def test_without_a_url_the_embedded_database_serves_and_outlives_the_scheduler(scheduler, cluster, pgsched, tmp_path):
    embedded = {"PGSCHED_DATABASE_URL": "", "XDG_DATA_HOME": str(tmp_path)}
    cluster.create(k.node("n"), k.pod("p"))
    replica = scheduler(env=embedded)
    eventually(cluster.placements, timeout_s=60)
    eventually(lambda: "1 Bound" in pgsched("status", env=embedded).stdout)
    assert replica.stop() == 0
    assert "1 Bound" in pgsched("status", env=embedded).stdout
