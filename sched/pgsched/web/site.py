"""What a replica gives its listeners."""

from dataclasses import dataclass, field
from pathlib import Path

from pgsched.kube.client import Client
from pgsched.model.vitals import Vitals
from pgsched.web.tally import Tally


@dataclass(frozen=True)
class Site:
    """All that the pages can use. They run on the scheduler's event loop, so they must not block it."""

    vitals: Vitals
    client: Client
    tally: Tally
    database_url: str = field(repr=False)
    on_loopback: bool
    """Whether the main listener is bound to a loopback address."""
    needs_token: bool
    tls_cert: Path | None = None
    tls_key: Path | None = None
    public_queue_metrics: bool = False
