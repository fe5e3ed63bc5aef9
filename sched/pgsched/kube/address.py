"""The URL of an API server or of a proxy."""

import base64
import ipaddress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

FORM = "https://HOST:PORT or http://HOST:PORT, with any / ? # in a password percent-encoded"


@dataclass(frozen=True)
class Address:
    is_secure: bool
    host: str
    port: int
    authority: str
    """The host and port as they were written."""
    path: str
    authorization: str = field(repr=False)
    """The URL's user and password as a header's value, or empty."""

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """None instead of the parser's errors, which may quote a password."""
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            secret = base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
        except ValueError:
            return None
        if parts.scheme not in ("http", "https") or not host or port == 0:
            return None
        is_secure, authority = parts.scheme == "https", parts.netloc.rpartition("@")[2]
        if not (authority + parts.path).isprintable() or " " in authority + parts.path:
            return None
        authorization = f"Basic {secret}" if parts.username else ""
        return cls(
            is_secure, host, port or (443 if is_secure else 80), authority, parts.path.rstrip("/"), authorization
        )

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def url(self) -> str:
        """Fit to be logged."""
        return f"{'https' if self.is_secure else 'http'}://{self.authority}{self.path}"
