"""What went wrong with the API server, on one line that names the remedy."""

import re

from pgsched.model.api import Response


class KubeError(Exception):
    def __init__(self, message: str, *, transient: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.transient = transient
        """Waiting may be remedy enough."""
        self.retry_after_s = retry_after_s


class Unauthorized(KubeError):
    """The server does not accept the credentials."""


def explained(response: Response, server: str, doing: str) -> KubeError:
    """The error for an answer that was not a success. `doing` completes "cannot ...", as in "list pods"."""
    said = response.message.rstrip(".")
    if response.status == 401:
        return Unauthorized(f"{server} does not accept the credentials: renew them, or give another --kubeconfig")
    if response.status == 403:
        return KubeError(f"cannot {doing}: {said}. Grant this by RBAC, as the Helm chart's roles do")
    if response.status == 0 and re.search("CERTIFICATE_VERIFY_FAILED|WRONG_VERSION_NUMBER", said):
        return KubeError(f"cannot trust {server}: {said}. Check the kubeconfig's server and certificate-authority")
    if response.status == 0:
        remedy = "Check that it is running and that the kubeconfig's server is right"
        return KubeError(f"cannot reach the API server at {server}: {said}. {remedy}", transient=True)
    return KubeError(
        f"cannot {doing}: {server} answered {response.status}: {said[:200]}",
        transient=True,
        retry_after_s=response.retry_after_s,
    )
