"""Two ways to have a cluster, a database and two replicas, with the same faults to inflict on them."""

import contextlib
import os
import subprocess
from pathlib import Path

from pgsched.sandbox.client import Client
from pgsched.sandbox.process import free_port
from service.database_proxy import DatabaseProxy

REPLICAS = ("pgsched-1", "pgsched-2")
DATABASE = "postgres"


class ComposeStack:
    """docker-compose.yml, as a project of its own on free ports, so that it leaves the usual one alone."""

    def __init__(self, folder):
        self._project = f"pgsched-recovery-{os.getpid()}"
        self._ports = {name: free_port() for name in (DATABASE, "apiserver", *REPLICAS)}
        ports = {f"{name.upper().replace('-', '_')}_PORT": str(port) for name, port in self._ports.items()}
        self._environment = os.environ | ports | {"NODES": "0", "COMPOSE_PROJECT_NAME": self._project}
        self._folder = folder

    def __enter__(self):
        try:
            self._compose("up", "--build", "--wait")
        except BaseException:
            self.__exit__()
            raise
        token, password, certificate = (
            self._compose("exec", "-T", "nodes", "cat", f"/keys/{name}")
            for name in ("token", "password", "apiserver.crt")
        )
        (self._folder / "apiserver.crt").write_text(certificate)
        self.cluster = Client(f"https://127.0.0.1:{self._ports['apiserver']}", token, self._folder / "apiserver.crt")
        self.database_url = f"postgresql://pgsched:{password}@127.0.0.1:{self._ports[DATABASE]}/pgsched"
        return self

    def __exit__(self, *_):
        self._compose("down", "--volumes", "--rmi=local", "--timeout=1")

    def url(self, replica):
        return f"http://127.0.0.1:{self._ports[replica]}"

    def log(self, replica):
        return self._compose("logs", "--no-color", replica)

    @contextlib.contextmanager
    def killed(self, service):
        self._compose("kill", service)
        yield
        self._compose("up", "--detach", "--no-deps", service)

    @contextlib.contextmanager
    def paused(self, replica):
        self._compose("pause", replica)
        yield
        self._compose("unpause", replica)

    @contextlib.contextmanager
    def cut_off(self, service):
        network, container = f"{self._project}_default", self._compose("ps", "--quiet", service).strip()
        self._docker("network", "disconnect", network, container)
        yield
        self._docker("network", "connect", "--alias", service, network, container)

    def take_down_and_up(self):
        self._compose("down")
        self._compose("up", "--wait")

    def _compose(self, *arguments):
        return self._docker("compose", *arguments)

    def _docker(self, *arguments):
        done = subprocess.run(
            ["docker", *arguments], cwd=Path(__file__).parents[2], env=self._environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"docker {' '.join(arguments)}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout


class SandboxStack:
    """Processes on this machine. Each replica reaches the database through a proxy, which stands for its network."""

    def __init__(self, cluster, control_plane, postgres, database_url, scheduler):
        self.cluster, self.database_url = cluster, database_url
        self._control_plane, self._postgres, self._scheduler = control_plane, postgres, scheduler
        self._proxies = {name: DatabaseProxy(database_url) for name in REPLICAS}
        self._replicas = {}

    def __enter__(self):
        self._start(*REPLICAS)
        return self

    def __exit__(self, *_):
        for proxy in self._proxies.values():
            proxy.close()

    def url(self, replica):
        return self._replicas[replica].url

    def log(self, replica):
        return self._replicas[replica].log

    @contextlib.contextmanager
    def killed(self, service):
        if service == DATABASE:
            self._postgres.crash()
            yield
            self._postgres.start()
        else:
            self._replicas[service].kill()
            yield
            self._start(service)

    @contextlib.contextmanager
    def paused(self, replica):
        self._replicas[replica].freeze()
        yield
        self._replicas[replica].thaw()

    @contextlib.contextmanager
    def cut_off(self, service):
        proxies = [proxy for name, proxy in self._proxies.items() if service in (name, DATABASE)]
        for proxy in proxies:
            proxy.silence()
            proxy.refusing = True
        yield
        for proxy in proxies:
            proxy.refusing = False

    def take_down_and_up(self):
        for replica in self._replicas.values():
            replica.stop()
        self._control_plane.stop_apiserver()
        self._postgres.stop()
        self._postgres.start()
        self._control_plane.start_apiserver()
        self._start(*REPLICAS)

    def _start(self, *names):
        self._replicas |= {name: self._scheduler(database_url=self._proxies[name].url) for name in names}
