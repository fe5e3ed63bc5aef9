"""What `pgsched run` was told."""

from dataclasses import dataclass, field
from datetime import timedelta

from pgsched.integrations.installation import Installation


@dataclass(frozen=True)
class Options:
    database_url: str = field(repr=False)
    installation: Installation
    version: str
    retention: timedelta
    check_interval_s: float
    patience_s: float
    """How long to wait for a server that has never answered. After that, its address is taken to be wrong."""
