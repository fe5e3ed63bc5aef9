"""Which host a browser came to, and so which cookie is this replica's."""

import ipaddress
import re

from starlette.requests import Request

_COOKIE = "pgsched_token"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+?)\.?)(?::([0-9]{1,5}))?")


def is_local(host_header: str) -> bool:
    """Whether no one else's DNS could have led a browser here."""
    found = _HOST.fullmatch(host_header.lower())
    host = (found[1] or found[2]) if found else ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def are_shared(request: Request) -> bool:
    """A browser sends localhost's cookies to every port, so also to any tenant's pod that is port-forwarded."""
    proxied = any(name.startswith(("x-forwarded-", "forwarded")) for name in request.headers)
    return is_local(request.headers.get("host", "")) and not proxied


def name(request: Request) -> str:
    """On localhost each port has its own, since it may be another replica's, or another cluster's."""
    found = _HOST.fullmatch(request.headers.get("host", "").lower())
    return f"{_COOKIE}_{found[3]}" if found and found[3] and are_shared(request) else _COOKIE
