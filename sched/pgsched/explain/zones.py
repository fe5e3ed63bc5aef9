"""The time zone in which times are typed and shown: this process's, unless it answers for a caller elsewhere."""

import contextlib
import os
import time
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec

_callers: ContextVar[tzinfo | None] = ContextVar("zone", default=None)


class Zone(msgspec.Struct, frozen=True):
    key: Annotated[str, msgspec.Meta(max_length=64)]
    """Such as Europe/Berlin. Where that is unknown, the present offset stands in."""
    offset_s: Annotated[int, msgspec.Meta(gt=-86_400, lt=86_400)]
    abbreviation: Annotated[str, msgspec.Meta(pattern=r"^[ -~]{0,64}\Z")]


def own() -> Zone:
    file = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    key, now = os.path.realpath(file) if file.startswith("/") else file, time.localtime()
    return Zone(key.rpartition("zoneinfo/")[2][:64], now.tm_gmtoff, now.tm_zone)


@contextlib.contextmanager
def using(zone: Zone | None) -> Iterator[None]:
    before = _callers.set(_rules(zone) if zone else None)
    try:
        yield
    finally:
        _callers.reset(before)


def local(at: datetime) -> datetime:
    """The same moment in that zone. A time without a zone is taken to be in it."""
    zone = _callers.get()
    return (at if at.tzinfo else at.replace(tzinfo=zone)).astimezone(zone)


def _rules(zone: Zone) -> tzinfo:
    try:
        return ZoneInfo(zone.key)
    except (LookupError, ValueError, OSError, TypeError):
        return timezone(timedelta(seconds=zone.offset_s), zone.abbreviation)
