"""What docs/install.md promises of a release."""

import socket

import pytest
import urllib3

from cluster import workloads
from cluster.isolation import SCRATCH
from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import Child
from support import eventually


def test_a_pod_runs_and_the_commands_and_the_dashboard_know_it(cluster, release):
    cluster.create(workloads.pod("hello", "echo Hello from $HOSTNAME"))
    eventually(cluster.phases, timeout_s=60, equals=["Succeeded"])
    assert cluster.logs("hello") == "Hello from hello\n"
    assert any(name in release.command("status") for name in release.replicas())
    assert "cluster-test" in release.command("why", "default/hello")

    command = ["kubectl", "-n", "pgsched", "port-forward", "deployment/pgsched", "9080"]
    forward = Child(command, SCRATCH / "port-forward.log", env=cluster.environment)
    forward.wait_until(lambda: "Forwarding" in forward.log, "the port is forwarded")
    assert b"hello" in urllib3.request("GET", "http://localhost:9080/why/default/hello").data
    forward.kill()


def test_by_default_the_dashboard_is_not_on_the_network(cluster, release):
    for name, pod in release.replicas().items():
        assert cluster.container(name, "pgsched")["restartCount"] == 0
        address = pod["status"]["podIP"]
        assert b"pgsched_ready 1" in urllib3.request("GET", f"http://{address}:9081/metrics").data
        assert urllib3.request("GET", f"http://{address}:9081/apps").status == 404
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((address, 9080))


def test_a_dashboard_with_tls_leaves_validate_conf_in_plain_http(cluster, release, tmp_path):
    certificate, key = self_signed(tmp_path, "dashboard")
    cluster.kubectl("-n", "pgsched", "create", "secret", "tls", "dashboard", f"--cert={certificate}", f"--key={key}")
    release.upgrade(dashboard={"expose": True, "tlsSecret": "dashboard"})
    https = urllib3.PoolManager(ca_certs=certificate, assert_hostname=False)
    for pod in release.replicas().values():
        address = pod["status"]["podIP"]
        assert https.request("GET", f"https://{address}:9080/ws/v1/partitions").status == 401
        verdict = urllib3.request("POST", f"http://{address}:9081/ws/v1/validate-conf", body="x: 1").json()
        assert verdict["allowed"] is False
