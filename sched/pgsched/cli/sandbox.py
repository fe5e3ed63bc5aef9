"""`pgsched sandbox`: a local cluster and database to try things on."""

import contextlib
import shlex
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from pgsched.sandbox import SandboxError

if TYPE_CHECKING:
    from pgsched.sandbox.stack import Sandbox


def sandbox(
    nodes: Annotated[
        int, typer.Option(min=0, max=10_000, envvar="PGSCHED_NODES", help="Simulated nodes, of 16 CPUs and 64 GiB.")
    ] = 3,
) -> None:
    """Run a throwaway Kubernetes control plane and PostgreSQL on this machine, until Ctrl-C."""
    with running_sandbox() as box:
        from pgsched.sandbox import objects
        from pgsched.store import schema

        schema.migrate(box.postgres.url())  # so that commands work before a scheduler has started
        box.client.create(*objects.simulated_nodes(nodes))
        typer.echo(f"The sandbox is up, with {nodes} simulated nodes. Start a scheduler on it with `pgsched run`.")
        stay_up(box)


@contextlib.contextmanager
def running_sandbox() -> Iterator["Sandbox"]:
    """A sandbox with controllers, the kubelet stand-in and Volcano's CRDs, removed also when the terminal closes."""
    # A shell script starts its background jobs with SIGINT ignored.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        from pgsched.sandbox import programs

        programs.require_extra("cryptography")
        from pgsched.sandbox import kubelet, stack, volcano

        typer.echo("Starting PostgreSQL, etcd, kube-apiserver and kube-controller-manager...", err=True)
        with stack.temporary_sandbox() as box, kubelet.Kubelet(box.client):
            volcano.install_crds(box.client)
            box.start_controllers()
            yield box
    except SandboxError as error:
        sys.exit(f"error: {error}")


def stay_up(box: "Sandbox") -> None:
    kubeconfig = shlex.quote(str(box.control_plane.kubeconfig))
    clients = shlex.quote(str(box.link_clients()))
    with contextlib.suppress(KeyboardInterrupt):
        typer.echo(
            "To use kubectl, pgsched and psql on it, paste this into another terminal:\n\n"
            f"  export KUBECONFIG={kubeconfig}\n"
            f"  export PGSCHED_DATABASE_URL={box.postgres.url()}\n"
            f'  export PATH={clients}:"$PATH"\n\n'
            "Ctrl-C stops the sandbox and deletes its data."
        )
        box.wait_for_failure()
