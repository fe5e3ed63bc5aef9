"""`pgsched demo` and `pgsched sandbox`, as a user runs them."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
import yaml

from pgsched.sandbox import objects as k
from pgsched.sandbox import programs
from pgsched.sandbox.client import Client
from pgsched.sandbox.keys import Keys
from pgsched.sandbox.process import Child
from pgsched.sandbox.replica import PGSCHED, Replica
from support import eventually


@pytest.fixture
def scratch(tmp_path):
    """The commands' temporary folder. Downloads happen here, outside the tests' time limit."""
    programs.fetch(*programs.POSTGRESQL)
    programs.fetch(*programs.KUBERNETES)
    programs.fetch(*programs.KUBECTL)
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def test_without_a_terminal_the_demo_checks_itself_and_exits(scratch):
    done = subprocess.run(
        [*PGSCHED, "demo"],
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("Killed it", "Job is complete", "audit.placements", "audit.preemptions", "Every check passed."):
        assert shown in done.stdout
    assert list(scratch.iterdir()) == []


def test_the_sandbox_prints_how_to_connect_runs_jobs_and_cleans_up(scratch, tmp_path):
    sandbox = Child([*PGSCHED, "sandbox"], tmp_path / "sandbox.log", env=os.environ | {"TMPDIR": str(scratch)})
    eventually(lambda: "Ctrl-C" in sandbox.log or not sandbox.running, timeout_s=90)
    exported = dict(re.findall(r"export (\w+)=(\S+)", sandbox.log))
    assert exported, sandbox.log
    kubeconfig = yaml.safe_load(Path(exported["KUBECONFIG"]).read_text())
    assert kubeconfig["clusters"][0]["cluster"]["server"].startswith("https://127.0.0.1:")
    token, certificate = kubeconfig["users"][0]["user"]["token"], Keys(Path(exported["KUBECONFIG"]).parent).certificate
    client = Client(kubeconfig["clusters"][0]["cluster"]["server"], token, certificate)
    scheduler = Replica(Path(exported["KUBECONFIG"]), exported["PGSCHED_DATABASE_URL"], tmp_path / "scheduler.log")
    try:
        client.create(k.job(k.pod("report", run_s=0), 2), k.deployment(k.pod("web"), 2))
        eventually(lambda: client.get("Job", "report")["status"].get("succeeded"), equals=2)
        eventually(lambda: client.get("Deployment", "web")["status"].get("availableReplicas"), equals=2)
    finally:
        scheduler.kill()

    assert sandbox.stop() == 0
    assert list(scratch.iterdir()) == []
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(exported["PGSCHED_DATABASE_URL"])
