"""The ways to an API server, and answers that only something in between would give."""

import asyncio
import base64
import gc
import select
import socket
import ssl
import weakref

import pytest
from kubernetes.client import CoreApi

from pgsched.kube.client import KubeError
from pgsched.model.api import Request, Response
from pgsched.sandbox.certificates import self_signed
from support import eventually

VERSION = Request("GET", "/version")


@pytest.fixture
def serve(loop):
    """Runs a handler for each connection to a port on loopback, and returns that port."""
    servers = []

    def start(handler, tls=None):
        servers.append(loop.wait(asyncio.start_server(handler, "127.0.0.1", 0, ssl=tls)))
        return servers[-1].sockets[0].getsockname()[1]

    yield start
    for server in servers:
        loop.do(server.close)


async def pipe(reader, writer):
    while data := await reader.read(2**16):
        writer.write(data)
    writer.close()


@pytest.mark.parametrize("scheme", ["http://", "https://", ""])
def test_a_proxy_carries_requests_if_it_accepts_the_password(
    loop, serve, connect_as, control_plane, monkeypatch, tmp_path, scheme
):
    tunnels = []

    async def proxy(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") not in head:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            return
        tunnels.append(head.split()[1].decode())
        onward = await asyncio.open_connection(*tunnels[-1].split(":"))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(pipe(reader, onward[1]), pipe(onward[0], writer), return_exceptions=True)

    def through(password):
        monkeypatch.setenv("https_proxy", f"{scheme}me:{password}@127.0.0.1:{port}")
        return connect_as({"token": control_plane.token}, authority=authorities)

    certificate, key = self_signed(tmp_path, "proxy")
    authorities = tmp_path / "authorities"
    authorities.write_text(control_plane.certificate.read_text() + certificate.read_text())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    port = serve(proxy, tls if scheme == "https://" else None)
    monkeypatch.setenv("no_proxy", "example.test")
    client = through("p%40ss")
    for _ in range(3):
        assert b"gitVersion" in loop.wait(client.send(VERSION)).body
    assert tunnels == [control_plane.url.removeprefix("https://")]
    assert loop.wait(through("wrong").send(VERSION)) == Response(0, b"the proxy at 127.0.0.1 answered 407")
    for _ in range(3):
        loop.wait(client.check())
    assert len(tunnels) == 2, "the library has a connection of its own"
    with pytest.raises(KubeError, match=r"cannot reach.*407"):
        loop.wait(through("wrong").check())


def test_plain_http_needs_no_tunnel_and_a_password_in_the_address_is_sent(loop, serve, kubeconfig, monkeypatch):
    heads = []

    async def proxy(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode().splitlines())
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    address = f"127.0.0.1:{serve(proxy)}"
    monkeypatch.setenv("no_proxy", "example.test")
    client = loop.connect(kubeconfig(f"http://you:b%40@{address}/one", {}, **{"proxy-url": f"http://me:a@{address}"}))
    assert loop.wait(client.send(VERSION)).ok
    assert heads[0][:2] == [f"GET http://{address}/one/version HTTP/1.1", f"Host: {address}"]
    assert {"Proxy-Authorization: Basic bWU6YQ==", "Authorization: Basic eW91OmJA"} < set(heads[0])
    assert client.server == f"http://{address}/one", "which is logged"
    with pytest.raises(KubeError, match="is not a Kubernetes API server"):
        loop.wait(client.check())
    assert heads[1][0] == f"GET http://{address}/one/api/ HTTP/1.1"
    assert {"Proxy-Authorization: Basic bWU6YQ==", "Authorization: Basic eW91OmJA"} < set(heads[1])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n", Response(200, b"ab")),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\nuntil the end", Response(502, b"until the end")),
        (b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n", Response(201, b"")),
        (b"HTTP/1.1 429 Slow\r\nretry-after: 3\r\nContent-Length: 0\r\n\r\n", Response(429, b"", 3)),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", Response(0, b"the connection broke")),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", Response(0, b"the connection broke")),
        (b"SSH-2.0-OpenSSH\r\n", Response(0, b"the answer is not HTTP")),
        (b"", Response(0, b"the connection broke")),
    ],
)
def test_only_a_whole_answer_counts(loop, serve, connect_as, answer, expected):
    heads = []

    async def gateway(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(answer)
        writer.close()

    client = connect_as({"token": "t"}, server=f"http://127.0.0.1:{serve(gateway)}/clusters/one/")
    assert loop.wait(client.send(VERSION)) == expected
    assert heads[0].startswith(b"GET /clusters/one/version HTTP/1.1\r\n")


@pytest.mark.parametrize(
    ("answer", "complaint", "transient"),
    [
        (b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>", "is not a Kubernetes API server", False),
        (b"HTTP/1.0 200 OK\r\nContent-Type: image/png\r\n\r\npng", "is not a Kubernetes API server", False),
        (b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\nnull", "is not a Kubernetes API server", False),
        (b"HTTP/1.0 404 Not Found\r\n\r\n", "is not a Kubernetes API server", False),
        (b"HTTP/1.0 302 Found\r\nLocation: /login\r\n\r\n", "answered 302", True),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\nno upstream", "answered 502: no upstream", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "cannot reach.*cut short", True),
        (b"SSH-2.0-OpenSSH\r\n", "cannot reach.*not HTTP", True),
    ],
)
def test_a_call_through_the_library_says_what_answered(loop, serve, connect_as, answer, complaint, transient):
    async def gateway(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)
        writer.close()

    client = connect_as({"token": "t"}, server=f"http://127.0.0.1:{serve(gateway)}")
    with pytest.raises(KubeError, match=complaint) as raised:
        loop.wait(client.check())
    assert raised.value.transient == transient


def test_calls_to_a_silent_server_hold_up_neither_the_loop_nor_each_other(loop, serve, connect_as):
    def call(timeout_s):
        return client.call(lambda api: CoreApi(api).get_api_versions, timeout_s=timeout_s)

    writers = []
    client = connect_as({"token": "t"}, server=f"http://127.0.0.1:{serve(lambda _, writer: writers.append(writer))}")
    patient = [loop.start(call(600)) for _ in range(40)]
    eventually(lambda: len(writers), equals=40)
    assert loop.wait(call(0.05)) == Response(0, b"no answer in time")
    assert not any(each.done() for each in patient)
    for writer in list(writers):
        loop.do(writer.close)
    assert {each.result(60).status for each in patient} == {0}


def test_a_late_answer_is_never_taken_for_the_next_one(loop, serve, connect_as):
    writers = []

    async def echo(reader, writer):
        writers.append(writer)
        while (path := (await reader.read(2**16)).partition(b" HTTP")[0][4:]) not in (b"", b"/silent"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(path), path))

    client = connect_as({"token": "t"}, server=f"http://127.0.0.1:{serve(echo)}")
    assert loop.wait(client.send(Request("GET", "/first"), timeout_s=600)).body == b"/first"
    assert loop.wait(client.send(Request("GET", "/silent"), timeout_s=0.05)) == Response(0, b"no answer in time")
    assert loop.wait(client.send(Request("GET", "/next"))).body == b"/next"
    eventually(lambda: len(writers), equals=2)


def test_a_closed_connection_is_freed_without_the_garbage_collector(loop, client):
    async def abandon_a_watch():
        async with client.stream("/api/v1/pods?watch=true", 600) as connection:
            return weakref.ref(connection)

    gc.disable()  # In a replica it seldom runs, and it takes no account of TLS's buffers.
    try:
        connection = loop.wait(abandon_a_watch())
        eventually(lambda: connection() is None, timeout_s=5)
    finally:
        gc.enable()


def test_a_connection_may_be_abandoned_at_any_step_of_its_opening(loop, connect_as):
    async def abandon_many():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unheard.append(context["message"]))
        for steps in [*range(16)] * 10:
            request = asyncio.create_task(client.send(VERSION))
            for _ in range(steps):
                await asyncio.sleep(0)
                if select.select([listener], [], [], 0.0005)[0]:
                    listener.accept()[0].close()
            request.cancel()
            await asyncio.wait([request])
            assert request.cancelled() or request.result().status == 0
        gc.collect()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        client, unheard = connect_as({"token": "t"}, server=f"https://127.0.0.1:{listener.getsockname()[1]}"), []
        loop.wait(abandon_many())
    assert unheard == []
