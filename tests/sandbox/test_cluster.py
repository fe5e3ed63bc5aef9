"""The control plane, and the clean-up between tests."""

import pytest
import urllib3

from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.client import ApiError, Client
from support import eventually


def test_the_api_server_needs_the_token(control_plane):
    with pytest.raises(ApiError) as refusal:
        Client(control_plane.url, "wrong", control_plane.certificate).list("Pod")
    assert refusal.value.status == 401
    assert control_plane.kubeconfig.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("port", ["etcd_port", "etcd_peer_port"])
def test_etcd_needs_a_certificate(control_plane, port):
    certificate, key = (str(control_plane.folder / name) for name in ("etcd.crt", "etcd.key"))
    url = f"https://127.0.0.1:{getattr(control_plane, port)}/version"
    with urllib3.PoolManager(ca_certs=certificate, cert_file=certificate, key_file=key) as trusted:
        assert trusted.request("GET", url).status == 200
    refusals = (urllib3.exceptions.SSLError, urllib3.exceptions.ProtocolError)
    with urllib3.PoolManager(ca_certs=certificate, retries=False) as stranger, pytest.raises(refusals):
        stranger.request("GET", url)


def test_wiping_leaves_only_built_in_objects(cluster):
    def census():
        kinds = ["Namespace", "Node", "Pod", "PriorityClass", "ConfigMap", "Lease", "Queue", "PodGroup"]
        kinds += ["PersistentVolumeClaim", "ClusterRole", "Job"]
        found = [(kind, each["metadata"]) for kind in kinds for each in cluster.list(kind)]
        return {
            (kind, meta["name"]): meta.get("labels") for kind, meta in found if meta.get("namespace") != "kube-system"
        }

    before = census()
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(
        k.namespace("team"),
        k.node("n"),
        k.priority_class("high", 10),
        *k.pods("p", 20, namespace="team", nodeName="n", priorityClassName="high"),
        k.config_map("settings", {"a": "b"}),
        k.manifest("coordination.k8s.io/v1", "Lease", "lease", "pgsched"),
        k.manifest("v1", "PersistentVolumeClaim", "has-a-finalizer", "team", spec=claim),
        k.job(k.pod("work")),
        k.queue("research"),
        k.pod_group("gang", 2, "research"),
    )
    cluster.patch("Namespace", "default", {"metadata": {"labels": {"team": "a"}}})
    cluster.wipe()
    assert census() == before
    assert ("ClusterRole", "cluster-admin") in before


def test_volcano_crds_can_be_removed_and_installed(cluster):
    volcano.remove_crds(cluster)
    with pytest.raises(ApiError):
        cluster.list("Queue")
    volcano.install_crds(cluster)
    assert cluster.list("Queue") == []


def test_the_api_server_comes_back_after_a_crash_and_the_kubelet_with_it(control_plane, cluster):
    cluster.create(k.node("n"))
    control_plane.crash_apiserver()
    assert not cluster.is_ready()
    control_plane.start_apiserver()
    assert cluster.get("Node", "n")
    cluster.create(k.pod("p", nodeName="n"))
    eventually(lambda: cluster.phase("p"), equals="Running")
