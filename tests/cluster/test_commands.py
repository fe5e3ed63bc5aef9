"""`kubectl pgsched`, through a real kubelet's port-forward and with the built-in roles."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cluster import control_plane, workloads
from pgsched.sandbox.certificates import self_signed
from support import eventually

COMMANDS = {"portForward": [{"kind": "Group", "name": "system:serviceaccounts:default"}]}


@pytest.mark.values(commands=COMMANDS)
def test_an_editor_kills_their_app_and_a_viewer_only_reads(cluster, release, tmp_path):
    config = yaml.safe_load(control_plane.KUBECONFIG.read_text())
    for role in ("view", "edit"):
        cluster.kubectl("create", "serviceaccount", role)
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount=default:{role}")
        config["users"].append({"name": role, "user": {"token": cluster.kubectl("create", "token", role).strip()}})
        config["contexts"].append({"name": role, "context": {"cluster": config["clusters"][0]["name"], "user": role}})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    path = os.pathsep.join([cluster.environment["PATH"], str(Path(sys.executable).parent)])
    environment = cluster.environment | {"PATH": path, "KUBECONFIG": str(tmp_path / "config")}

    def ask(*words):
        command = ["kubectl", "pgsched", *words]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    cluster.create(workloads.pod("sleeper", "sleep 600"))
    eventually(cluster.phases, timeout_s=60, equals=["Running"])
    assert "Pod default/sleeper" in ask("--context=view", "why", "sleeper").stdout
    assert "delete pods in namespace default" in ask("--context=view", "kill", "pod:sleeper").stdout
    assert "client certificate" in ask("status").stdout

    certificate, key = self_signed(tmp_path, "commands")
    cluster.kubectl("-n", "pgsched", "create", "secret", "tls", "commands", f"--cert={certificate}", f"--key={key}")
    release.upgrade(commands=COMMANDS, dashboard={"tlsSecret": "commands"})
    done = ask("--context=edit", "kill", "pod:sleeper")
    assert done.returncode == 0, done.stdout
    eventually(cluster.phases, timeout_s=60, equals=[])
