"""Reaches a replica of pgsched through the caller's own API server, without opening a local port. All of it blocks."""

import contextlib
import re
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import msgspec
import websocket

from pgsched.kube import blocking
from pgsched.kube.credentials import Credentials
from pgsched.kube.errors import KubeError, explained
from pgsched.model.api import Request, Response
from pgsched.model.lenient_json import decode_leniently

T = TypeVar("T")

_POD = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
"""The API server does not check the name in an endpoint, and it goes into a request that carries the caller's token."""
_SERVICE = re.compile(r"([a-z0-9-]{1,63})/([a-z0-9-]{1,63})")
# A tenant may be able to create a namespace called pgsched, but only administrators write here.
_DEFAULT = "/api/v1/namespaces/kube-public/configmaps/pgsched"
_PORT = "dashboard"
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERRORS = 0, 1
_REMEDY = "The chart's value `commands.portForward` offers it"


class Replica(NamedTuple):
    namespace: str
    pod: str
    port: int
    has_tls: bool


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] | None = None


class _Port(msgspec.Struct, rename="camel"):
    name: str | None = None
    port: int | None = None
    app_protocol: str | None = None


class _Target(msgspec.Struct, frozen=True):
    kind: str = ""
    name: str = ""


class _Conditions(msgspec.Struct, frozen=True):
    ready: bool | None = None


class _Endpoint(msgspec.Struct, rename="camel"):
    conditions: _Conditions = _Conditions()
    target_ref: _Target = _Target()


class _Slice(msgspec.Struct):
    ports: list[_Port] | None = None
    endpoints: list[_Endpoint] | None = None


class _Slices(msgspec.Struct):
    items: list[_Slice] | None


class Forwarder:
    """Its methods raise KubeError."""

    def __init__(self, credentials: Credentials, timeout_s: float) -> None:
        self._credentials, self._server, self._timeout_s = credentials, credentials.server, timeout_s
        self._headers = {"Authorization": credentials.authorization} if credentials.authorization else {}

    def default_service(self) -> str:
        """The one that the cluster's administrators have named."""
        response = self._get(_DEFAULT)
        if response.status in (403, 404):
            raise KubeError(
                f"{self._server.url} names no pgsched in the ConfigMap kube-public/pgsched, or you may not read that: "
                "give --service, --server or --database-url"
            )
        return (self._decoded(response, _ConfigMap, "read kube-public/pgsched").data or {}).get("service", "")

    def replica(self, service: str) -> Replica:
        """One behind NAMESPACE/NAME, and a ready one if there is any."""
        if not (named := _SERVICE.fullmatch(service)):
            raise KubeError(f"{service[:130]!r} is not a Service: write NAMESPACE/NAME")
        namespace, name = named.groups()
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        response = self._get(f"{path}?labelSelector=kubernetes.io/service-name%3D{name}")
        found = [
            (endpoint.conditions.ready is not False, Replica(namespace, pod, port.port, port.app_protocol == "https"))
            for each in self._decoded(response, _Slices, f"find the pods of {service}").items or ()
            for port in each.ports or ()
            if port.name == _PORT and port.port
            for endpoint in each.endpoints or ()
            if endpoint.target_ref.kind == "Pod" and _POD.fullmatch(pod := endpoint.target_ref.name)
        ]
        if not found:
            raise KubeError(f"no pod serves a port `{_PORT}` of the Service {service}. {_REMEDY}")
        return max(found)[1]

    @contextlib.contextmanager
    def forwarded(self, replica: Replica) -> Iterator[socket.socket]:
        """A socket whose other end is the replica's port. An OSError meanwhile becomes a KubeError."""
        tunnel, complaints = self._open(replica), list[str]()
        near, far = socket.socketpair()
        near.settimeout(self._timeout_s)
        relay = threading.Thread(target=_relay, args=(tunnel, far, complaints), daemon=True)
        relay.start()
        try:
            with near:
                yield _encrypted(near) if replica.has_tls else near
        except OSError as error:
            cause = complaints[0] if complaints else error
            raise KubeError(f"the port-forward to {replica.namespace}/{replica.pod} failed: {cause}") from None

    def _open(self, replica: Replica) -> websocket.WebSocket:
        server, (namespace, pod, port, _) = self._server, replica
        url = f"ws{server.url.removeprefix('http')}/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}"
        try:
            return websocket.create_connection(
                url,
                timeout=self._timeout_s,
                socket=self._connect(),
                header=self._headers,
                subprotocols=[_PROTOCOL],
                suppress_origin=True,
                redirect_limit=0,
            )
        except websocket.WebSocketBadStatusException as error:
            response = Response(error.status_code, error.resp_body or b"")
        except (OSError, websocket.WebSocketException) as error:
            response = Response(0, str(error).encode())
        raise self._refusal(response, f"forward a port of {namespace}/{pod}")

    def _get(self, path: str) -> Response:
        request = Request("GET", self._server.path + path)
        try:
            return blocking.exchange(self._connect(), self._server.authority, request, self._headers)
        except OSError as error:
            return Response(0, str(error).encode())

    def _connect(self) -> socket.socket:
        known = self._credentials
        return blocking.connect(known.server, known.tls, known.server_name, known.proxy, self._timeout_s)

    def _decoded(self, response: Response, kind: type[T], doing: str) -> T:
        if response.status != 200:
            raise self._refusal(response, doing)
        with contextlib.suppress(ValueError):
            return decode_leniently(msgspec.json.Decoder(kind).decode, response.body)
        raise KubeError(f"{self._server.url} is not a Kubernetes API server: check the kubeconfig's server")

    def _refusal(self, response: Response, doing: str) -> KubeError:
        if response.status == 403:
            return KubeError(f"cannot {doing}: {response.message.rstrip('.')}. {_REMEDY}")
        return explained(response, self._server.url, doing)


def _encrypted(stream: socket.socket) -> socket.socket:
    """The API server has vouched for the pod already. Its certificate is for names that it is not reached by here."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls.wrap_socket(stream)


def _relay(tunnel: websocket.WebSocket, local: socket.socket, complaints: list[str]) -> None:
    """Until either end closes. A message begins with its channel, and a channel's first only repeats the port."""
    begun, remote = set[int](), tunnel.sock
    assert remote
    with local, remote, contextlib.suppress(OSError, websocket.WebSocketException):
        while True:
            is_buffered = isinstance(remote, ssl.SSLSocket) and remote.pending()
            if not is_buffered and local in select.select([local, remote], [], [])[0]:
                if not (sent := local.recv(65536)):
                    return
                tunnel.send_binary(bytes([_DATA]) + sent)
                continue
            opcode, message = tunnel.recv_data(control_frame=True)
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                return
            if opcode != websocket.ABNF.OPCODE_BINARY or not message:
                continue
            channel, content = message[0], message[1 if message[0] in begun else 3 :]
            begun.add(channel)
            if channel == _ERRORS and content:
                complaints.append(content.decode(errors="replace"))
                return
            local.sendall(content)
