"""What the dialects tell the Kubernetes client: which collections to mirror, and how to carry out an effect."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from pgsched.model.cluster import Model
from pgsched.model.effects import Effect
from pgsched.model.owners import Owner
from pgsched.model.pods import Pod
from pgsched.model.records import Changes, Record

Decoded = tuple[str, Record | None]
"""An object's key, and its record or None if it is not to be kept."""


@dataclass(frozen=True)
class Watched:
    """A collection that is mirrored as records of one class."""

    name: str
    """Unique. It names the checkpoint."""
    path: str
    kind: type[Record]
    decode: Callable[[bytes], Decoded]
    """Takes one object's JSON, in which list items lack `kind`. If it raises, the object is logged and skipped."""
    owns: Callable[[str], bool] = bool
    """Whether the row of `kind` with a key is its own: a relist prunes those and no others."""
    field_selector: str = ""
    optional: bool = False
    """The server may not have it, as with a CRD. While it is absent, it reads as empty."""
    may_deny: bool = False
    """Scheduling can do without it. While RBAC forbids it, it reads as empty."""
    if_denied: Record | None = field(default=None, hash=False)
    """A row that is stored while it reads as empty for that reason. It goes in the transaction that ends a list."""
    if_absent: Record | None = None
    """Likewise. It needs `if_denied`, and has the same class and key."""
    fallback: "Watched | None" = None
    """The same collection in another version of its API, which is read if the server lacks this one."""
    is_needed: Callable[[Model], bool] | None = None
    """Set if scheduling may begin before the first list is in: when this says no, or when that list keeps failing."""


@dataclass(slots=True)
class Batch:
    """What happened in one collection, to be stored in one transaction and in order."""

    watched: Watched
    changes: Changes
    """It may drop rows that were never stored."""
    version: str
    """The checkpoint to store with the changes. Empty, as in the middle of a relist, it voids the checkpoint."""
    listed: set[str] | None = None
    """Ends a relist: the keys of all that exists. The collection's other rows are to be dropped."""
    stand_in: Record | None = None
    """With `listed`: the row that says why the collection reads as empty."""
    caught_up: bool = False
    """With this batch stored, the mirror has reached the present."""
    deleted: dict[str, Record] = field(default_factory=dict)
    """By key: what the watch showed of the dropped objects as they went."""
    terminating: dict[str, Pod] = field(default_factory=dict)
    """By UID: pods as they were first shown terminating. The kubelet's final deletion overwrites their times."""


def note_deleted(deleted: dict[str, Record], key: str, last: Record) -> None:
    """An owner that went with its verdict is not replaced by a namesake that came and went behind it."""
    if not (isinstance(earlier := deleted.get(key), Owner) and earlier.outcome):
        deleted[key] = last


JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class Request(NamedTuple):
    method: str
    path: str
    """Already escaped, as is its query if it has one."""
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON


class _Status(msgspec.Struct):
    message: str = ""


class Response(NamedTuple):
    status: int
    """0 when no answer came, so that the request may or may not land. The body then says why."""
    body: bytes
    retry_after_s: float = 0

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def doubtful(self) -> bool:
        """Whether a write that got this answer may have landed, or may yet."""
        return self.status in (0, 408) or self.status >= 500

    @property
    def message(self) -> str:
        """The server's explanation of a failure, on one line and fit to store."""
        try:
            text = msgspec.json.decode(self.body, type=_Status).message
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            text = self.body.decode(errors="replace")
        return " ".join(text[:800].replace("\0", " ").split()) or f"HTTP {self.status}"


class Done(NamedTuple):
    """It happened, or there is no longer anything to do."""

    then: tuple[Effect, ...] = ()
    """Effects to send next. They enter the outbox in the transaction in which this one leaves it."""
    found: tuple[Record, ...] = ()
    """What it has learnt, to be stored in that transaction too."""


class Refused(NamedTuple):
    """This attempt surely did not happen, and another would fare no better."""

    answer: str
    final: bool = False
    """Nor can an earlier, unanswered attempt still land: the object is gone, say."""


class Retry(NamedTuple):
    """Not known to have happened. The whole call is made again after a pause."""

    answer: str


Outcome = Done | Refused | Retry
DONE = Done()

Call = Generator[Request, Response, Outcome]
"""One attempt at an effect: it yields requests and is sent their answers. The sender deals with throttling and 401."""
