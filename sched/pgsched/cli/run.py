"""`pgsched run`: one replica of the scheduler."""

import contextlib
import gc
import ipaddress
import math
import os
import signal
import socket
import sys
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from pgsched.cli.database import DatabaseUrl, in_a_pod, located
from pgsched.cli.messages import fail

_PATIENCE_S = 15


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Auth(StrEnum):
    AUTO = "auto"
    TOKEN = "token"
    NONE = "none"

    def needs_token(self, on_loopback: bool) -> bool:
        return self is Auth.TOKEN or (self is Auth.AUTO and not on_loopback)


def _option(name: str, help: str, **settings: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"PGSCHED_{name.upper().replace('-', '_')}", help=help, **settings)


Kubeconfig = Annotated[
    Path | None,
    _option("kubeconfig", "Without it: $KUBECONFIG, ~/.kube/config, or the pod's service account.", metavar="FILE"),
]


def run(
    kubeconfig: Kubeconfig = None,
    database_url: DatabaseUrl = None,
    scheduler_name: Annotated[
        list[str] | None,
        _option(
            "scheduler-name",
            "Schedule the pods that have this schedulerName. Repeat it, or use commas, for several.",
            metavar="NAME",
            show_default="pgsched",
        ),
    ] = None,
    namespace: Annotated[
        str | None, _option("namespace", "The namespace of the ConfigMaps.", metavar="NAME", show_default="pgsched")
    ] = None,
    listen: Annotated[str, _option("listen", "Where all HTTP is served.", metavar="HOST:PORT")] = "127.0.0.1:9080",
    probe_listen: Annotated[
        str | None,
        _option("probe-listen", "Plain HTTP for health, metrics and validate-conf only.", metavar="HOST:PORT"),
    ] = None,
    public_queue_metrics: Annotated[
        bool, _option("public-queue-metrics", "Name queues on --probe-listen even where --listen needs a token.")
    ] = False,
    auth: Annotated[
        Auth,
        _option(
            "auth", "Whether pages and API need a Kubernetes token. auto: except on loopback.", case_sensitive=False
        ),
    ] = Auth.AUTO,
    tls_cert: Annotated[Path | None, _option("tls-cert", "Serve --listen over HTTPS.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "The certificate's private key.", metavar="FILE")] = None,
    node_selector: Annotated[
        str, _option("node-selector", "Place pods only on nodes with these labels.", metavar="SELECTOR")
    ] = "",
    ignored_provisioners: Annotated[
        list[str] | None,
        _option("ignored-provisioners", "Provisioners whose volumes have no attach limit.", metavar="NAME,..."),
    ] = None,
    trust_users_outside: Annotated[
        list[str] | None,
        _option(
            "trust-users-outside",
            "Believe pgsched.io/user in all other namespaces. Only for the chart's admission policy, which sets it.",
            metavar="NAMESPACE,...",
        ),
    ] = None,
    retention_days: Annotated[int, _option("retention-days", "How long history is kept.", min=1, max=36_500)] = 90,
    check_interval: Annotated[
        int,
        _option("check-interval", "Seconds between the leader's self-checks. 0 turns them off.", min=0, max=10**7),
    ] = 900,
    shadow: Annotated[
        bool, _option("shadow", "Write nothing to the cluster, and record where other schedulers place pods.")
    ] = False,
    log_level: Annotated[LogLevel, _option("log-level", "The least that is logged.", case_sensitive=False)] = (
        LogLevel.INFO
    ),
) -> None:
    """Run the scheduler. Replicas that share a database elect a leader, and the others stand by."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Nothing here multiplies matrices, and OpenBLAS would start a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # Imports make no garbage. The replica turns it on again.
    from importlib.metadata import version

    with _hidden("rich"):  # It would be loaded for tracebacks that show variables, which are never logged.
        import structlog
    import uvloop

    from pgsched.integrations.installation import Installation
    from pgsched.integrations.kubernetes import selectors
    from pgsched.kube.client import Client, KubeError
    from pgsched.model.vitals import Vitals
    from pgsched.service import logs
    from pgsched.service.options import Options
    from pgsched.service.replica import Replica
    from pgsched.web.server import serve
    from pgsched.web.site import Site
    from pgsched.web.tally import Tally

    try:
        selector = selectors.parse(node_selector)
    except ValueError as error:
        fail(f"--node-selector: {error}")
    _check_tls(tls_cert, tls_key)
    vitals = Vitals(f"{socket.gethostname()}-{os.getpid()}")
    installation = Installation(
        scheduler_names=_names(scheduler_name) or (() if shadow else Installation.scheduler_names),
        namespace=namespace or Installation.namespace,
        namespace_given=bool(namespace),
        node_selector=selector,
        ignored_provisioners=_names(ignored_provisioners),
        trust_users_outside=_names(trust_users_outside),
        instance=vitals.instance,
        shadow=shadow,
    )
    logs.configure(log_level)
    with contextlib.ExitStack() as stack:
        try:
            client = Client(kubeconfig)
            main = stack.enter_context(_listener("--listen", listen))
            probes = stack.enter_context(_listener("--probe-listen", probe_listen)) if probe_listen else None
            url = stack.enter_context(located(database_url, create=True))
            # A pod that exits is restarted ever more slowly, so it waits out an outage however long.
            patience_s = math.inf if in_a_pod() else _PATIENCE_S
            options = Options(
                url, installation, version("pgsched"), timedelta(retention_days), check_interval, patience_s
            )
            on_loopback = ipaddress.ip_address(main.getsockname()[0]).is_loopback
            needs_token = auth.needs_token(on_loopback)
            site = Site(
                vitals, client, Tally(vitals), url, on_loopback, needs_token, tls_cert, tls_key, public_queue_metrics
            )
            servers = [serve(main, site), *([serve(probes, site, probes_only=True)] if probes else [])]
            structlog.get_logger().info(
                "starting",
                version=options.version,
                scheduler_names=",".join(installation.scheduler_names),
                cluster=client.server,
                listen=listen,
            )
            uvloop.run(Replica(options, client, vitals).run(*servers))
        except KubeError as error:
            fail(error)


@contextlib.contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Meanwhile, importing it fails, unless that has already been done."""
    is_loaded = sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    yield
    if not is_loaded:
        del sys.modules[module]


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(sorted(set(" ".join(given or ()).replace(",", " ").split())))


def _check_tls(cert: Path | None, key: Path | None) -> None:
    """Now, because the server that uses them is not started until its first client comes."""
    import ssl

    if key and not cert:
        fail("--tls-key needs --tls-cert")
    if cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
        except OSError as error:
            fail(f"--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: {error.strerror}")


def _listener(option: str, address: str) -> socket.socket:
    from pgsched.web.server import listen

    try:
        return listen(address)
    except ValueError as error:
        fail(f"{option} {address}: {error}")
    except OSError as error:
        fail(f"cannot listen on {address}: {error.strerror}. Give another {option}")
