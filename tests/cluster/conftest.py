"""One cluster and one release for all scenarios, which work in the namespace `default`."""

import contextlib

import pytest

from cluster import control_plane, images, isolation, network, node
from cluster.client import Cluster
from cluster.isolation import SCRATCH
from cluster.release import Release
from pgsched.sandbox import SandboxError
from pgsched.sandbox.postgres import Postgres
from pgsched.sandbox.process import Child

_CLUSTER = pytest.StashKey[Cluster]()


def pytest_configure(config):
    if not isolation.is_isolated():
        raise pytest.UsageError("These tests would take over the machine. Run them with `make cluster-test`.")
    config.addinivalue_line("markers", "values(**values): the chart's values for this scenario")


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    network.set_up()
    images.build_busybox()
    # A Child is killed when nothing refers to it.
    servers = [node.start_containerd(sandbox_image=images.BUSYBOX)]
    images.load(images.BUSYBOX)
    token, control_plane_servers = control_plane.start()
    client = pytestconfig.stash[_CLUSTER] = Cluster(token)
    servers += [*control_plane_servers, node.start_kubelet(client), node.start_dns()]
    yield client
    assert [server.failure("it has ended") for server in servers if not server.running] == []


@pytest.fixture(scope="session")
def database_url(cluster):
    """PostgreSQL listens on loopback, so a relay brings it onto the pods' network."""
    with isolation.machine_network():
        server = Postgres(SCRATCH / "postgres")
    with server:
        ends = [f"TCP-LISTEN:5432,bind={network.NODE_ADDRESS},fork,nodelay", f"TCP:127.0.0.1:{server.port},nodelay"]
        relay = Child(["socat", *ends], SCRATCH / "socat.log")
        yield server.url().replace(f"127.0.0.1:{server.port}", network.NODE_ADDRESS)
        relay.kill()


@pytest.fixture(scope="session")
def installed(cluster, database_url):
    images.build_pgsched()
    images.load(images.PGSCHED)
    release = Release(cluster)
    release.install(database_url)
    return release


@pytest.fixture(autouse=True)
def release(installed, cluster, request):
    """Has the values of the scenario's mark. Afterwards no replica may have been refused anything."""
    mark = request.node.get_closest_marker("values")
    installed.upgrade(**(mark.kwargs if mark else {}))
    yield installed
    cluster.clear()
    assert [line for line in installed.logs().splitlines() if "forbidden" in line or "Traceback" in line] == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        report.sections += [(title, "\n".join(text.splitlines()[-40:])) for title, text in _evidence(item.config)]
    return report


def _evidence(config):
    if cluster := config.stash.get(_CLUSTER, None):
        yield "pods", cluster.kubectl("get", "pods", "--all-namespaces")
        yield "events", cluster.kubectl("events", "--all-namespaces")
        for pod in cluster.list("Pod", fields="status.phase!=Pending,status.phase!=Succeeded"):
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            with contextlib.suppress(SandboxError):
                yield f"log of {name}", cluster.logs(name, namespace)
