"""What the API server can take: ready-made requests in protobuf, on bare connections, with nothing to decide."""

import asyncio
import ssl
import time
from collections.abc import Iterator

import httptools
import uvloop

from pgsched.integrations.kubernetes import protobuf
from pgsched.model.records import Ref
from pgsched.sandbox.control_plane import ControlPlane

_CONNECTIONS = 96


def bindings(plane: ControlPlane, nodes: int, pods: int) -> list[bytes]:
    return [
        _request(plane, f"/api/v1/namespaces/default/pods/{pod.name}/binding", protobuf.binding(pod, node))
        for pod, node in _pairs(nodes, pods)
    ]


def events(plane: ControlPlane, nodes: int, pods: int) -> list[bytes]:
    def scheduled(pod: Ref, node: str) -> bytes:
        note = f"Successfully assigned default/{pod.name} to {node}"
        return protobuf.event(pod.name, time.time_ns(), "ceiling", "Binding", "Scheduled", pod, "v1", note, "Normal")

    path = "/apis/events.k8s.io/v1/namespaces/default/events"
    return [_request(plane, path, scheduled(pod, node)) for pod, node in _pairs(nodes, pods)]


def post(plane: ControlPlane, requests: list[bytes]) -> None:
    unsent, tls = iter(requests), ssl.create_default_context(cafile=plane.certificate)

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", plane.port, ssl=tls)
        answer = _Answer()
        parser = httptools.HttpResponseParser(answer)
        for request in unsent:
            writer.write(request)
            answer.is_whole = False
            while not answer.is_whole:
                received = await reader.read(2**16)
                assert received, "the API server has closed the connection"
                parser.feed_data(received)
            assert parser.get_status_code() == 201, received
        writer.close()

    async def all_connections() -> None:
        await asyncio.gather(*(connection() for _ in range(_CONNECTIONS)))

    uvloop.run(all_connections())


class _Answer:
    is_whole = False

    def on_message_complete(self) -> None:
        self.is_whole = True


def _pairs(nodes: int, pods: int) -> Iterator[tuple[Ref, str]]:
    return ((Ref("Pod", "default", f"pod-{index}"), f"node-{index % nodes}") for index in range(pods))


def _request(plane: ControlPlane, path: str, body: bytes) -> bytes:
    headers = {
        "Host": "127.0.0.1",
        "Authorization": f"Bearer {plane.token}",
        "Accept": protobuf.TYPE,
        "Content-Type": protobuf.TYPE,
        "Content-Length": len(body),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body
