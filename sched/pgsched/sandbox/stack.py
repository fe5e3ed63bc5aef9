"""A whole throwaway sandbox: control plane and database together."""

import contextlib
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pgsched.sandbox import SandboxError, components, programs
from pgsched.sandbox.client import Client
from pgsched.sandbox.control_plane import ControlPlane
from pgsched.sandbox.postgres import Postgres
from pgsched.sandbox.process import Child
from pgsched.sandbox.replica import Replica


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    control_plane: ControlPlane
    postgres: Postgres
    _cleanup: contextlib.ExitStack
    _components: dict[str, Child] = field(default_factory=dict)

    @property
    def client(self) -> Client:
        return self.control_plane.client

    def start_scheduler(self, *options: str) -> Replica:
        """Start a replica that lasts no longer than the sandbox."""
        log_path = self.folder / f"scheduler-{len(list(self.folder.glob('scheduler-*.log'))) + 1}.log"
        replica = Replica(self.control_plane.kubeconfig, self.postgres.url(), log_path, *options)
        self._cleanup.callback(replica.kill)
        return replica

    def start_controllers(self) -> None:
        manager = self._components["kube-controller-manager"] = components.start_controller_manager(self.control_plane)
        self._cleanup.callback(manager.kill)

    def link_clients(self) -> Path:
        """Return a folder for PATH with kubectl, psql and pgsched alone, so that it hides none of the user's Python."""
        scripts, folder = Path(sysconfig.get_path("scripts")), self.folder / "bin"
        kubectl = programs.fetch(*programs.KUBECTL) / "kubectl"
        folder.mkdir()
        for program in (kubectl, self.postgres.bin / "psql", scripts / "pgsched", scripts / "kubectl-pgsched"):
            (folder / program.name).symlink_to(program)
        return folder

    def wait_for_failure(self) -> None:
        servers: dict[str, Postgres | ControlPlane | Child]
        servers = {"PostgreSQL": self.postgres, "kube-apiserver": self.control_plane, **self._components}
        while not (stopped := [name for name, server in servers.items() if not server.running]):
            time.sleep(0.5)
        raise SandboxError(f"{stopped[0]} has stopped")


@contextlib.contextmanager
def temporary_sandbox() -> Iterator[Sandbox]:
    """Start the servers in a private temporary folder, and remove everything afterwards."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pgsched-sandbox-")))
        postgres, control_plane = Postgres(folder / "postgres"), ControlPlane(folder / "kubernetes")
        cleanup.callback(postgres.crash)  # the data is about to go, so a checkpoint would be wasted
        with ThreadPoolExecutor(1) as pool:
            database_started = pool.submit(postgres.start)
            cleanup.enter_context(control_plane)
            database_started.result()
        yield Sandbox(folder, control_plane, postgres, cleanup)
