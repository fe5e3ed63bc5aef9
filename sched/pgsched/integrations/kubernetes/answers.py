"""What the calls of every dialect share: the function that they register with, and the usual reading of an answer."""

from datetime import UTC, datetime
from functools import singledispatch
from urllib.parse import quote

from pgsched.integrations.installation import Installation
from pgsched.model.api import DONE, Call, Outcome, Refused, Response, Retry
from pgsched.model.effects import Effect


@singledispatch
def call(effect: Effect, installation: Installation) -> Call:
    """One attempt at an effect. Each dialect registers a generator for its own effects."""
    raise NotImplementedError(f"no dialect carries out {type(effect).__name__}")


def judged(response: Response, *, done: tuple[int, ...] = (), again: tuple[int, ...] = ()) -> Outcome:
    """Success is done, doubt is tried again, and the rest is refused, but for the statuses in `done` and `again`."""
    if response.ok or response.status in done:
        return DONE
    return Retry(response.message) if response.doubtful or response.status in again else Refused(response.message)


def path(collection: str, namespace: str = "", name: str = "", *, api: str = "/api/v1") -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{api}{scope}/{collection}" + (f"/{quote(name, safe='')}" if name else "")


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
