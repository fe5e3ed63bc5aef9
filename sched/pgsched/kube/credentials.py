"""Where the API server is and how to prove who we are. All of it may block, and none of it writes a file."""

import base64
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import kube_config

from pgsched.kube import exec_plugin
from pgsched.kube.address import FORM, Address
from pgsched.kube.errors import KubeError

_RENEW_AHEAD_S = 120
_SECOND_TRY_AFTER_S = 1
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Credentials:
    def __init__(self, kubeconfig: Path | None, context: str = "") -> None:
        """Without a file: $KUBECONFIG, else the pod's service account, else ~/.kube/config. Raises KubeError."""
        files = _files(kubeconfig)
        in_pod = not files
        if in_pod and context:
            raise KubeError("a pod's service account has no contexts: give --kubeconfig too")
        if not has_kubeconfig(kubeconfig):
            raise KubeError(f"there is no kubeconfig at {files}: name one with --kubeconfig, or try `pgsched sandbox`")
        self._settings = settings = client.Configuration(host="")
        self._issued = exec_plugin.ExecCredential()
        self._authority = self._certificate = self._key = b""
        try:
            if in_pod:
                config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
                self.namespace = _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"
            else:
                self._load_kubeconfig(files, context)
            if not (server := Address.parse(settings.host)):
                raise ValueError(f"its cluster's `server` is not a URL such as {FORM}")
            self.server = server
            self.tls = self._tls_context()
            self.authorization = self._authorization()
        except KubeError:
            raise
        except Exception as error:  # A file of the wrong shape makes the library raise almost anything.
            if in_pod:
                remedy = "Set automountServiceAccountToken, or give --kubeconfig"
                raise KubeError(f"cannot use the pod's service account: {_cause(error)}. {remedy}") from None
            raise KubeError(f"cannot use the kubeconfig {files}: {_cause(error)}. Fix it, or name another") from None
        self.server_name: str = settings.tls_server_name or server.host
        is_direct = not settings.proxy or should_bypass_proxies(server.url, settings.no_proxy or "")
        self.proxy = None if is_direct else _proxy(settings.proxy or "")

    @property
    def is_expiring(self) -> bool:
        """Whether the exec plugin should be run again."""
        return time.time() > self._issued.expires_at - _RENEW_AHEAD_S

    def refresh(self) -> None:
        """Take up a rotated service account token."""
        self.authorization = self._authorization()

    def _load_kubeconfig(self, files: str, context_name: str) -> None:
        """The library would copy embedded keys to temporary files, so they are taken out before it looks."""
        library: Any = kube_config
        merged = library.KubeConfigMerger(files).config
        if context_name and not merged["contexts"].get_with_name(context_name, safe=True):
            raise KubeError(f"the kubeconfig {files} has no context {context_name}")
        loader = library.KubeConfigLoader(merged, active_context=context_name or None, config_base_path=None)
        context = loader.current_context["context"]
        self.namespace = str(context.get("namespace") or "default")
        cluster = merged["clusters"].get_with_name(context["cluster"])["cluster"].value
        entry = merged["users"].get_with_name(context.get("user"), safe=True)
        user = entry["user"].value if entry else {}
        plugin = user.pop("exec", None)
        if plugin and not (user.get("token") or user.get("tokenFile")):
            self._issued = exec_plugin.run(plugin, cluster, Path(entry.path).absolute().parent)
        self._authority = _take_embedded(cluster, "certificate-authority")
        self._certificate = _take_embedded(user, "client-certificate")
        self._key = _take_embedded(user, "client-key")
        loader.load_and_set(self._settings)

    def _authorization(self) -> str:
        bearer = self._settings.auth_settings().get("BearerToken")
        authorization: str = (bearer["value"] or "").strip() if bearer else ""
        if self._issued.token:
            authorization = f"Bearer {self._issued.token}"
        if not authorization.isprintable():
            raise ValueError("its token has a line break in it")
        return authorization or self.server.authorization

    def _tls_context(self) -> ssl.SSLContext:
        settings = self._settings
        # `cadata` must be ASCII, which the comments of a bundle need not be.
        authority = self._authority.decode("ascii", "ignore") or None
        context = ssl.create_default_context(cafile=settings.ssl_ca_cert, cadata=authority)
        # Python 3.13 turned this on, and the authorities of many working clusters fail it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate := self._issued.certificate or self._certificate or _read(settings.cert_file):
            key = self._issued.key or self._key or _read(settings.key_file) or certificate
            with _pipe(certificate) as certificate_path, _pipe(key) as key_path:
                context.load_cert_chain(certificate_path, key_path)
        return context


def has_kubeconfig(kubeconfig: Path | None = None) -> bool:
    """Or a pod's service account, in its place."""
    files = _files(kubeconfig)
    return not files or any(os.path.exists(os.path.expanduser(each)) for each in files.split(os.pathsep))


def _files(kubeconfig: Path | None) -> str:
    """Empty for a pod's service account."""
    usual = "" if "KUBERNETES_SERVICE_HOST" in os.environ else "~/.kube/config"
    return str(kubeconfig or os.environ.get("KUBECONFIG") or usual)


def first_credentials(kubeconfig: Path | None) -> Credentials:
    """An exec plugin that fails gets a second try."""
    try:
        return Credentials(kubeconfig)
    except KubeError as error:
        if not error.transient:
            raise
    time.sleep(_SECOND_TRY_AFTER_S)
    return Credentials(kubeconfig)


def _take_embedded(section: dict[str, Any], name: str) -> bytes:
    """As for kubectl, `NAME-data` overrides the file `NAME`."""
    if data := section.pop(f"{name}-data", None):
        section.pop(name, None)
    return base64.b64decode(data or "")


def _read(path: str | None) -> bytes:
    return Path(path).read_bytes() if path else b""


@contextmanager
def _pipe(content: bytes) -> Iterator[str]:
    """A path that yields `content` once: `ssl` takes a client's certificate and key only by path."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as sink:
            os.set_blocking(writing, False)  # More than a pipe holds is then an error, and no deadlock.
            sink.write(content)
        yield f"/dev/fd/{reading}"


def _proxy(url: str) -> Address:
    # As for kubectl and curl, a bare HOST:PORT means HTTP.
    if proxy := Address.parse(url if "://" in url else f"http://{url.strip()}"):
        return proxy
    raise KubeError(
        f"cannot use the proxy: write proxy-url, or $HTTPS_PROXY and its kin, as {FORM}, or put the server in $NO_PROXY"
    )


def _cause(error: Exception) -> str:
    """The libraries' own messages quote the file, tokens and all."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, TypeError | AttributeError | LookupError | yaml.YAMLError):
        return "it does not have the clusters, users and contexts of a kubeconfig"
    return re.sub(r"/?\{.*\}", "", str(error), flags=re.DOTALL).rstrip(". ")
