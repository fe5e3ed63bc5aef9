import pytest

from pgsched.sandbox.process import SERVER_ENVIRONMENT, Child


@pytest.fixture
def kubernetes_program(control_plane, cluster, tmp_path):
    """A function that starts kube-scheduler or kube-controller-manager, with no port and no election."""
    started = []

    def start(name, *flags):
        common = f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0", "--leader-elect=false"
        unthrottled = "--kube-api-qps=1000", "--kube-api-burst=1000"
        command = [control_plane.bin / name, *common, *unthrottled, *flags]
        started.append(Child(command, tmp_path / f"{name}.log", env=SERVER_ENVIRONMENT))
        return started[-1]

    yield start
    for child in started:
        child.kill()
