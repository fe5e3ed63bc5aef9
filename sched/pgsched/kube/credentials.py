"""Where the API server is and how to prove who we are, as the `kubernetes` library reads it. All of it may block."""

import os
import re
import ssl
import tempfile
from pathlib import Path

import yaml

from pgsched.kube.address import FORM, Address
from pgsched.kube.errors import KubeError


class Credentials:
    def __init__(self, kubeconfig: Path | None) -> None:
        """Without a file: $KUBECONFIG, else the pod's service account, else ~/.kube/config. Raises KubeError."""
        # The import takes a fifth of a second, which commands that never call the cluster should not pay.
        from kubernetes import client, config
        from kubernetes.client.rest import should_bypass_proxies

        files = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_pod = not files and "KUBERNETES_SERVICE_HOST" in os.environ
        files = files or "~/.kube/config"
        if not in_pod and not any(os.path.exists(os.path.expanduser(each)) for each in files.split(os.pathsep)):
            raise KubeError(f"there is no kubeconfig at {files}: name one with --kubeconfig, or try `pgsched sandbox`")
        self._settings = settings = client.Configuration(host="")
        # The library copies embedded keys to files, which would outlive a process that is killed.
        folder = tempfile.TemporaryDirectory(prefix="pgsched-")
        try:
            if in_pod:
                config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
            else:
                config.load_kube_config(files, None, settings, False, folder.name)  # type: ignore[no-untyped-call]
            if not (server := Address.parse(settings.host)):
                raise ValueError(f"its cluster's `server` is not a URL such as {FORM}")
            self.server = server
            self.tls = self._tls_context()
            self.authorization = self._authorization()
        except Exception as error:  # A file of the wrong shape makes the library raise almost anything.
            if in_pod:
                remedy = "Set automountServiceAccountToken, or give --kubeconfig"
                raise KubeError(f"cannot use the pod's service account: {_cause(error)}. {remedy}") from None
            raise KubeError(f"cannot use the kubeconfig {files}: {_cause(error)}. Fix it, or name another") from None
        finally:
            folder.cleanup()
        self.server_name: str = settings.tls_server_name or server.host
        is_direct = not settings.proxy or should_bypass_proxies(server.url, settings.no_proxy or "")
        self.proxy = None if is_direct else _proxy(settings.proxy or "")

    def refresh(self) -> None:
        """Take up a rotated service account token, or run the exec plugin if its token is about to expire."""
        self.authorization = self._authorization()

    def _authorization(self) -> str:
        bearer = self._settings.auth_settings().get("BearerToken")
        authorization: str = (bearer["value"] or "").strip() if bearer else ""
        if not authorization.isprintable():
            raise ValueError("its token has a line break in it")
        return authorization or self.server.authorization

    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self._settings.ssl_ca_cert)
        # Python 3.13 turned this on, and the authorities of many working clusters fail it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self._settings.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self._settings.cert_file:
            context.load_cert_chain(self._settings.cert_file, self._settings.key_file)
        return context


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
