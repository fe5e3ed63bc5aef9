"""Fixtures on one real PostgreSQL and one real control plane, each started when a test first needs it."""

import contextlib
import gc
import itertools
import subprocess

import psycopg
import pytest

from pgsched.sandbox import components, objects, volcano
from pgsched.sandbox.control_plane import ControlPlane
from pgsched.sandbox.postgres import Postgres
from pgsched.sandbox.replica import PGSCHED, Replica, environment
from pgsched.store import schema
from support import commands
from support.cluster import Cluster
from support.webhook import Webhook

_REPLICAS = pytest.StashKey[list]()
_LONG_FOLDERS = {"recovery", "chaos", "exhaustive", "e2e"}
_QUICK_COMMANDS = {"why", "apps", "queues", "nodes", "history", "usage", "status", "dump", "drain"}
"""Starting Python would take most of their time. The tutorial's test and the demo run commands as processes."""
_database_numbers = itertools.count()


def administer(postgres, statement):
    if not postgres.running:
        postgres.start()
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server
        server.crash()


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("sandbox") / "kubernetes") as plane:
        yield plane


@pytest.fixture
def new_database(postgres):
    """A function that makes an empty database and returns its URL."""
    names = []

    def create(template="template1"):
        names.append(f"test_{next(_database_numbers)}")
        administer(postgres, f"CREATE DATABASE {names[-1]} TEMPLATE {template}")
        return postgres.url(names[-1])

    yield create
    for name in names:
        administer(postgres, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def migrated_template(postgres):
    administer(postgres, "CREATE DATABASE migrated")
    schema.migrate(postgres.url("migrated"))
    return "migrated"


@pytest.fixture
def database_url(request, new_database):
    """Migrated if the test runs a scheduler or a store's replica, to spare each one the migrations."""
    if {"scheduler", "replica"} & set(request.fixturenames) and not request.node.get_closest_marker("unmigrated"):
        return new_database(request.getfixturevalue("migrated_template"))
    return new_database()


@pytest.fixture
def sql(database_url):
    """A function that commits one statement and returns its rows, as named tuples."""
    idle = []  # Tests poll, and a new backend costs PostgreSQL more than most statements do.

    def execute(statement, parameters=None):
        connection = _working(idle) or psycopg.connect(database_url, autocommit=True, prepare_threshold=None)
        try:
            cursor = connection.cursor(row_factory=psycopg.rows.namedtuple_row).execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []
        finally:
            idle.append(connection)

    yield execute
    for connection in idle:
        connection.close()


def _working(connections):
    """Takes one that has outlived whatever the test has done to the server."""
    while connections:
        with contextlib.suppress(IndexError, psycopg.OperationalError):
            return connections.pop().execute("").connection
    return None


@pytest.fixture
def cluster(control_plane):
    client = Cluster(control_plane)
    volcano.install_crds(client)
    with client.kubelet:
        yield client
    if not control_plane.running:
        control_plane.start_apiserver()
    client.wipe()
    client.close()


@pytest.fixture
def controllers(control_plane, cluster):
    """kube-controller-manager, at work."""
    child = components.start_controller_manager(control_plane)
    yield child
    child.kill()


@pytest.fixture
def kube_scheduler(control_plane, cluster):
    """A function that starts kube-scheduler, under its own name or another, without waiting for it."""
    started = []

    def start(*name):
        started.append(components.start_kube_scheduler(control_plane, *name))
        return started[-1]

    yield start
    for child in started:
        child.kill()


@pytest.fixture
def default_scheduler(kube_scheduler):
    """kube-scheduler, for pods with `schedulerName="default-scheduler"`."""
    return kube_scheduler()


@pytest.fixture
def webhook(cluster, tmp_path):
    """An admission webhook that intercepts nothing yet, and the namespace `tenant`."""
    cluster.create(objects.namespace("tenant"))
    server = Webhook(cluster, tmp_path)
    yield server
    server.close()


@pytest.fixture
def scheduler(request, cluster, database_url, tmp_path):
    """A function that starts `pgsched run` with extra options and returns the Replica, without waiting for it."""
    replicas = request.node.stash[_REPLICAS] = []

    def start(*options, database_url=database_url, kubeconfig=cluster.kubeconfig, env=None):
        log_path = tmp_path / f"scheduler-{len(replicas) + 1}.log"
        replicas.append(Replica(kubeconfig, database_url, log_path, *options, env=env))
        return replicas[-1]

    yield start
    for replica in replicas:
        replica.kill()


@pytest.fixture
def pgsched(database_url):
    """A function that runs a command on the test's database and returns the CompletedProcess."""

    def run(*arguments, check=True, env=None, input="", timeout_s=60):
        command, settings = [*PGSCHED, *map(str, arguments)], {"COLUMNS": "200"} | (env or {})
        if not (env or input) and arguments[0] in _QUICK_COMMANDS:
            answer = commands.pgsched(*arguments, PGSCHED_DATABASE_URL=database_url, **settings)
            done = subprocess.CompletedProcess(command, *answer)
        else:
            settings = environment(database_url) | settings
            done = subprocess.run(command, env=settings, input=input, capture_output=True, text=True, timeout=timeout_s)
        assert not check or done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    return run


def pytest_configure(config):
    config.addinivalue_line("markers", "unmigrated: the test's scheduler starts on an empty database")
    gc.set_threshold(50_000, 20, 20)  # Thousands of tests stay in memory, for each full collection to go through.


def pytest_collection_modifyitems(items):
    """Workers take files in this order. With the quick, pure ones last, they all end at about the same time."""
    with_servers = {item.path for item in items if {"postgres", "control_plane"} & set(item.fixturenames)}
    items.sort(key=lambda item: (item.path.parent.name not in _LONG_FOLDERS, item.path not in with_servers))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for replica in item.stash.get(_REPLICAS, []):
            report.sections.append((str(replica.log_path), "\n".join(replica.log.splitlines()[-80:])))
    return report
