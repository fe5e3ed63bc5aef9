"""The port-forward endpoint of a kubelet, for the real API server to call. Every pod's port is one on loopback."""

import asyncio
import contextlib
import ssl
import threading

from aiohttp import web

from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import free_port


@contextlib.contextmanager
def forwarding_kubelet(folder, ports):
    """Yields its own port. `ports` gives the local one by pod and port."""

    async def forward(request):
        port = int(request.query["port"])
        tunnel = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await tunnel.prepare(request)
        for channel in (b"\0", b"\1"):
            await tunnel.send_bytes(channel + port.to_bytes(2, "little"))
        if (local := ports.get((request.match_info["pod"], port))) is None:
            await tunnel.send_bytes(b"\1connection refused in the pod")
            return tunnel
        reader, writer = await asyncio.open_connection("127.0.0.1", local)

        async def answer():
            while chunk := await reader.read(1000):
                await tunnel.send_bytes(b"\0" + chunk)
            await tunnel.close()

        answering = asyncio.create_task(answer())
        async for message in tunnel:
            writer.write(message.data[1:])
        answering.cancel()
        writer.close()
        return tunnel

    app, tls, port = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    app.router.add_get("/portForward/{namespace}/{pod}", forward)
    tls.load_cert_chain(*self_signed(folder, "kubelet"))
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
