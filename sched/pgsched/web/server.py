"""Listens from the start, and loads the web stack when the first client comes, so that it delays no binding."""

import asyncio
import contextlib
import importlib
import socket
from collections.abc import Iterator

from pgsched.web.site import Site


def listen(address: str) -> socket.socket:
    """On HOST:PORT, where no host means every interface. Raises ValueError or OSError."""
    host, colon, port = address.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:9080")
    if not host and socket.has_dualstack_ipv6():
        return socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(
        (host.strip("[]"), int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )


async def serve(listener: socket.socket, site: Site, *, probes_only: bool = False) -> None:
    """Until cancelled."""
    loop, knock = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, knock.set)
    try:
        await knock.wait()
    finally:
        loop.remove_reader(listener)
    for module in ("pgsched.web.app", "uvicorn"):
        await asyncio.to_thread(importlib.import_module, module)
    import uvicorn

    from pgsched.web.app import main_app, probe_app

    class Server(uvicorn.Server):
        @contextlib.contextmanager
        def capture_signals(self) -> Iterator[None]:
            yield  # They are the scheduler's.

    app = (probe_app if probes_only else main_app)(site)
    config = uvicorn.Config(
        app,
        lifespan="off",
        http="h11",  # Unlike httptools, it limits the size of headers.
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ssl_certfile=None if probes_only else site.tls_cert,
        ssl_keyfile=None if probes_only else site.tls_key,
    )
    await Server(config).serve([listener])
