"""Makes a call through a server. The caller's token goes only to the one that they, or their cluster, named."""

import functools
import ssl
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pgsched.api import wire
from pgsched.cli.messages import fail
from pgsched.explain import zones
from pgsched.kube import blocking
from pgsched.kube.address import Address
from pgsched.kube.credentials import Credentials, has_kubeconfig
from pgsched.kube.errors import KubeError
from pgsched.kube.port_forward import Forwarder
from pgsched.model.api import Request, Response

_NO_TOKEN = (
    "the server needs a Kubernetes token, and your kubeconfig has none to show: a client certificate proves who you "
    "are only to the API server. Use a context with a token, or --token-file, as from `kubectl create token ACCOUNT`"
)


class _Problem(msgspec.Struct):
    status_code: int
    message: str


@dataclass
class Remote:
    """The fields are the command's options. Every failure ends the command with one line."""

    server_ca: str
    kubeconfig: str
    context: str
    token_file: str

    @property
    def has_kubeconfig(self) -> bool:
        """Or is told to use one, so that its lack is an error."""
        return bool(self.kubeconfig or self.context) or has_kubeconfig()

    @property
    def namespace(self) -> str:
        return self._credentials.namespace if self.has_kubeconfig else "default"

    def ask(self, server: str, service: str, name: str, arguments: dict[str, Any], timeout_s: float) -> bytes:
        """At a URL, else at a Service, else at the cluster's own choice of one."""
        request = Request("POST", wire.PATH + name, msgspec.json.encode(wire.Envelope(arguments, zones.own())))
        response = self._at_url(server, request, timeout_s) if server else self._at_service(service, request, timeout_s)
        if response.status != 200:
            fail(self._complaint(response))
        return response.body

    def _at_url(self, url: str, request: Request, timeout_s: float) -> Response:
        server = Address.parse(url)
        if server is None or server.authorization:
            fail("--server: write it as https://HOST:PORT, without a user or a password")
        if not (server.is_secure or server.is_loopback):
            fail("--server: plain http would expose your token, so it is only for loopback. Use https, or --service")
        try:
            tls = ssl.create_default_context(cafile=self.server_ca or None)
        except OSError as error:
            fail(f"--server-ca must be a file of PEM certificates: {error.strerror}")
        headers, request = self._headers, request._replace(path=server.path + request.path)
        try:
            stream = blocking.connect(server, tls, server.host, _proxy_for(server), timeout_s)
            return blocking.exchange(stream, server.authority, request, headers)
        except ssl.SSLCertVerificationError as error:
            fail(f"cannot trust {server.url}: {error.verify_message}. Check --server, and name its CA with --server-ca")
        except OSError as error:
            fail(f"cannot reach {server.url}: {error.strerror or error}")

    def _at_service(self, service: str, request: Request, timeout_s: float) -> Response:
        forwarder, headers = Forwarder(self._credentials, timeout_s), self._headers
        try:
            with forwarder.forwarded(forwarder.replica(service or forwarder.default_service())) as stream:
                return blocking.exchange(stream, "localhost", request, headers)
        except KubeError as error:
            fail(error)

    def _complaint(self, response: Response) -> str:
        if 300 <= response.status < 400:
            return "the server answered with a redirect, which your token does not follow: give its final URL"
        if response.status == 401 and not self._token:
            return _NO_TOKEN if self.has_kubeconfig else "the server needs a token: give --kubeconfig or --token-file"
        try:
            return msgspec.json.decode(response.body, type=_Problem).message
        except (msgspec.DecodeError, UnicodeError):
            return f"the server answered {response.status}, and does not seem to be pgsched 0.3 or later"

    @property
    def _headers(self) -> dict[str, str]:
        proof = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        return {"Content-Type": "application/json", "User-Agent": "pgsched", **proof}

    @functools.cached_property
    def _token(self) -> str:
        """Empty if there is none. A server on loopback may ask for none."""
        if not self.token_file:
            scheme, _, token = (self._credentials.authorization if self.has_kubeconfig else "").partition(" ")
            return token if scheme == "Bearer" else ""
        try:
            token = Path(self.token_file).read_text("utf-8-sig", "replace").strip()
        except OSError as error:  # Its name is not repeated, since someone may have given the token itself.
            fail(f"cannot read --token-file: {error.strerror}")
        if not wire.TOKEN.fullmatch(token):
            fail("--token-file must hold one token and nothing else")
        return token

    @functools.cached_property
    def _credentials(self) -> Credentials:
        try:
            return Credentials(Path(self.kubeconfig) if self.kubeconfig else None, self.context)
        except KubeError as error:
            fail(error)


def _proxy_for(server: Address) -> Address | None:
    url = urllib.request.getproxies().get("https")
    if not url or server.is_loopback or urllib.request.proxy_bypass(server.authority):
        return None
    return Address.parse(url if "://" in url else f"http://{url}") or fail("write $HTTPS_PROXY as http://HOST:PORT")
