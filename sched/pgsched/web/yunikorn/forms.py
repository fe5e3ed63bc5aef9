"""How YuniKorn writes amounts, times and absent values."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pgsched.integrations.yunikorn.values import VCORE
from pgsched.model.resources import CPU

Json = dict[str, Any]
PARTITION = "default"
CLUSTER_ID = "mycluster"


def amounts(resources: Mapping[str, int]) -> dict[str, int]:
    return {VCORE if name == CPU else name: amount for name, amount in resources.items()}


def percents(used: Mapping[str, int], whole: Mapping[str, int]) -> dict[str, int]:
    return amounts({name: 100 * amount // whole[name] for name, amount in used.items() if whole.get(name)})


def nanos(moment: float | datetime | None) -> int:
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment or 0
    return round(seconds * 1e6) * 1000


def present(**fields: Any) -> Json:
    """Without the empty ones, as Go's `omitempty` leaves them out."""
    return {name: value for name, value in fields.items() if value}
