"""The form of a call."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar, cast, get_type_hints

import msgspec

from pgsched.api import MOST_ROWS
from pgsched.model.viewers import Viewer

if TYPE_CHECKING:
    from pgsched.store.connection import Connection

T = TypeVar("T")

Limit = Annotated[int, msgspec.Meta(ge=1, le=MOST_ROWS)]


class Permission(Enum):
    """What the server asks of a caller. With a database URL, the database's own rights decide."""

    READ = auto()
    """Any viewer. The answer names nothing of a namespace that `context.viewer` does not see."""
    READ_ALL = auto()
    """A viewer who sees every namespace."""
    CONTROL = auto()
    """A tenant of the namespace in the call's field `namespace`, or an administrator. It changes nothing elsewhere."""
    ADMINISTER = auto()

    @property
    def writes(self) -> bool:
        return self in (Permission.CONTROL, Permission.ADMINISTER)


class Refused(Exception):
    """The call cannot be answered as it was asked. The message is for the caller."""


@dataclass(frozen=True)
class Context:
    connection: "Connection"
    """A read-only snapshot or, for a call that writes, in autocommit."""
    now: datetime
    viewer: Viewer
    """Its name is what the record gives as `requested_by`."""
    is_administrator: bool
    """Known only to calls that write. Whoever can write to the database is one."""
    in_server: bool = False
    """The call then shares an interpreter with the scheduler, so it must bound its work."""
    may_stop: tuple[str, ...] = ()
    """Known only to a tenant's `Kill`: the kinds of owner that they may delete or scale in its namespace."""


class Call(msgspec.Struct, Generic[T], frozen=True, forbid_unknown_fields=True):
    """Its fields are the arguments. The server offers each subclass in this package under its name.

    Anyone may have written the arguments, so a rule about them belongs in their types or in `answer`.
    """

    needs: ClassVar[Permission] = Permission.READ_ALL

    def answer(self, context: Context) -> T:
        """Data that can travel as JSON. Raises Refused or Unknown."""
        raise NotImplementedError

    def decode_answer(self, text: bytes) -> T:
        kind: Any = get_type_hints(self.answer)["return"]
        return cast(T, msgspec.json.decode(text, type=kind))
