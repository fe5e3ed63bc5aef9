"""The two helpers of docker-compose.yml: `python -m pgsched.sandbox.compose keys|nodes FOLDER`."""

import secrets
import signal
import sys
import time
from pathlib import Path

import typer

from pgsched.sandbox import objects, volcano
from pgsched.sandbox.client import Client, concurrently, ignoring
from pgsched.sandbox.keys import Keys
from pgsched.sandbox.kubelet import Kubelet
from pgsched.sandbox.process import wait_until, write_private

_API_SERVER = "https://apiserver:6443"
_READY = Path("/tmp/ready")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def keys(folder: Path, published_port: int) -> None:
    """Make the passwords and certificates that are missing, and a kubeconfig for each side of the published port."""
    made, password = Keys(folder), folder / "password"
    if not password.exists():
        write_private(password, secrets.token_hex(16))
    write_private(folder / "pgpass", f"*:*:*:*:{password.read_text()}\n")
    write_private(folder / "kubeconfig", made.kubeconfig(_API_SERVER, made.token))
    write_private(folder / "host-kubeconfig", made.kubeconfig(f"https://127.0.0.1:{published_port}", made.token))


@app.command()
def nodes(folder: Path, count: int = 3) -> None:
    """Create the nodes and play their kubelet. A file exists for as long as the API server is ready."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    made = Keys(folder)
    client = Client(_API_SERVER, made.token, made.certificate)
    wait_until(client.is_ready, "kube-apiserver is ready", 300)
    volcano.install_crds(client)

    def create(obj: objects.Json) -> None:
        with ignoring(409):
            client.create(obj)

    concurrently(create, [objects.namespace(objects.HOME_NAMESPACE), *objects.simulated_nodes(count)])
    with Kubelet(client):
        while True:
            if client.is_ready():
                _READY.touch()
            else:
                _READY.unlink(missing_ok=True)
            time.sleep(2)


if __name__ == "__main__":
    app()
