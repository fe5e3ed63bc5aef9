"""kube-apiserver, kube-controller-manager and kube-scheduler, with the certificates and flags that kubeadm gives."""

import secrets
import shutil
from pathlib import Path

import yaml

from cluster import network
from cluster.isolation import HOST_NAME, SCRATCH, machine_network
from cluster.shell import run
from pgsched.sandbox import programs
from pgsched.sandbox.client import Client
from pgsched.sandbox.process import SERVER_ENVIRONMENT, Child, write_private

FOLDER = Path("/etc/kubernetes")
AUTHORITY = FOLDER / "pki/ca.crt"
KUBECONFIG = FOLDER / "super-admin.conf"
URL = f"https://{network.NODE_ADDRESS}:443"
_ETCD = "http://127.0.0.1:2379"


def start():
    """Return an administrator's token, and the servers."""
    with machine_network():
        servers = programs.fetch(*programs.KUBERNETES)
    token = secrets.token_hex(16)
    _run_kubeadm(servers / "kubeadm", write_private(SCRATCH / "tokens.csv", f"{token},admin,admin,system:masters\n"))

    def spawn(program, *flags):
        return Child([servers / program, *flags], SCRATCH / f"{program}.log", env=SERVER_ENVIRONMENT)

    def spawn_static_pod(name):
        pod = yaml.safe_load((FOLDER / f"manifests/{name}.yaml").read_text())
        return spawn(*pod["spec"]["containers"][0]["command"])

    client = Client(URL, token, AUTHORITY)
    running = [spawn("etcd", f"--data-dir={SCRATCH}/etcd"), spawn_static_pod("kube-apiserver")]
    running[-1].wait_until(client.is_ready, "kube-apiserver is ready")
    running += [spawn_static_pod("kube-scheduler"), spawn_static_pod("kube-controller-manager")]
    running[-1].wait_until(lambda: client.get("ServiceAccount", "default"), "the controllers run")
    return token, running


def _run_kubeadm(kubeadm, tokens):
    def flags(**values):
        return {"extraArgs": [{"name": name.replace("_", "-"), "value": str(value)} for name, value in values.items()]}

    node = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": network.NODE_ADDRESS, "bindPort": 443},
        "nodeRegistration": {"name": HOST_NAME},
    }
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": run(kubeadm, "version", "--output=short").strip(),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"serviceSubnet": network.SERVICES},
        "etcd": {"external": {"endpoints": [_ETCD]}},
        "apiServer": flags(
            token_auth_file=tokens,
            enable_admission_plugins="NodeRestriction,OwnerReferencesPermissionEnforcement",
            # These rely on watch progress notifications, which conda-forge's etcd 3.4 lacks.
            feature_gates="SizeBasedListCostEstimate=false,DetectCacheInconsistency=false,WatchList=false",
        ),
        # On a busy machine they would miss a renewal, and exit.
        "controllerManager": flags(leader_elect="false"),
        "scheduler": flags(leader_elect="false"),
    }
    config = SCRATCH / "kubeadm.yaml"
    config.write_text(yaml.safe_dump_all({"apiVersion": "kubeadm.k8s.io/v1beta4"} | each for each in (node, cluster)))
    shutil.rmtree(FOLDER, ignore_errors=True)  # Only from view: /etc is an overlay.
    for phase in ("certs", "kubeconfig", "control-plane"):
        run(kubeadm, "init", "phase", phase, "all", f"--config={config}")
