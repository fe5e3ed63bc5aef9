"""kube-controller-manager and kube-scheduler, for those who want them on a control plane."""

from pathlib import Path

import yaml

from pgsched.sandbox.control_plane import ControlPlane
from pgsched.sandbox.process import SERVER_ENVIRONMENT, Child

# Simulated nodes send no heartbeats, so that controller would taint them all and have their pods evicted.
_CONTROLLERS = "*,-node-lifecycle-controller"
CLAIM_CONTROLLER = "resourceclaim-controller"
# Far above the defaults of 20 and 50 requests a second, which would be all that a benchmark measured.
_QPS = 10_000


def start_controller_manager(
    plane: ControlPlane, controllers: str = _CONTROLLERS, kubeconfig: Path | None = None
) -> Child:
    """Return once its controllers have begun to work. Install CRDs first: it looks for new kinds only every 30 s."""
    command = [
        plane.bin / "kube-controller-manager",
        f"--kubeconfig={kubeconfig or plane.kubeconfig}",
        f"--controllers={controllers},serviceaccount-controller",  # whose work shows that they have begun
        "--secure-port=0",
        "--leader-elect=false",
        f"--kube-api-qps={_QPS}",
        f"--kube-api-burst={_QPS}",
        # It would otherwise make this folder under /usr.
        f"--flex-volume-plugin-dir={plane.folder / 'flex-volume'}",
        *plane.gate_flags,
    ]
    child = Child(command, plane.folder / "kube-controller-manager.log", env=SERVER_ENVIRONMENT)
    try:
        child.wait_until(lambda: plane.client.get("ServiceAccount", "default"), "kube-controller-manager works")
    except BaseException:
        child.kill()
        raise
    return child


def start_kube_scheduler(plane: ControlPlane, name: str = "default-scheduler", *, elect: bool = False) -> Child:
    """Return at once. It places the pods whose `schedulerName` is `name`."""
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": name}],
        "leaderElection": {"leaderElect": elect},
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": _QPS, "burst": _QPS},
    }
    config = plane.folder / f"kube-scheduler-{name}.yaml"
    config.write_text(yaml.safe_dump(settings))
    command = [plane.bin / "kube-scheduler", "--secure-port=0", f"--config={config}", *plane.gate_flags]
    return Child(command, config.with_suffix(".log"), env=SERVER_ENVIRONMENT)
