"""A kubeconfig's `exec` credential plugin.

The `kubernetes` library would wait for one for ever, and goes on as an anonymous user when it fails.
"""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pgsched.kube.errors import KubeError

_TIMEOUT_S = 30
_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, repr=False)
class ExecCredential:
    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires_at: float = math.inf


def run(plugin: dict[str, Any], cluster: dict[str, Any], folder: Path) -> ExecCredential:
    """Raises KubeError, which repeats nothing that the plugin printed: that may hold a secret."""
    command = plugin["command"]
    interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0) and sys.stderr.isatty()
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = cluster | {"config": extensions.get(_EXTENSION)}
    question = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    try:
        finished = subprocess.run(
            [command, *(plugin.get("args") or ())],
            cwd=folder,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(question)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.DEVNULL,
            timeout=None if interactive else _TIMEOUT_S,
            check=True,
        )
        return _parse(finished.stdout)
    except OSError as error:
        raise KubeError(f"cannot run the credential plugin {command}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        failure = f"did not finish in {_TIMEOUT_S} s"
    except subprocess.CalledProcessError as error:
        failure = f"exited with status {error.returncode}"
    except (ValueError, LookupError, TypeError, AttributeError):
        failure = "printed neither a token nor a client certificate with its key"
    raise KubeError(f"the credential plugin {command} {failure}: run it by hand to see why", transient=True)


def _parse(output: bytes) -> ExecCredential:
    status = json.loads(output)["status"]
    expiry = status.get("expirationTimestamp")
    expires_at = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    if status.get("token") and not status.get("clientCertificateData"):
        return ExecCredential(status["token"].strip(), expires_at=expires_at)
    certificate, key = status["clientCertificateData"].encode(), status["clientKeyData"].encode()
    return ExecCredential(status.get("token", "").strip(), certificate, key, expires_at)
