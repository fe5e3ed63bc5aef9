"""What people ask of the leader, and what came of it."""

from typing import Any, Literal

from pgsched.model.records import Record, Value


class Request(Record, frozen=True):
    """One use of a command. The database gives it its key, a rising number, and its time."""

    command: str
    """The module of that name in `engine.commands` carries it out."""
    target: str = ""
    """An app's id, a node's name, a selector, ..."""
    namespace: str = ""
    """Empty if the target has none."""
    uid: str = ""
    """The target's, so that no later namesake is hit."""
    arguments: dict[str, Any] = {}
    by: str = ""
    is_admin: bool = False
    reason: str = ""
    at: float = 0.0
    members: tuple[str, ...] = ()
    """UIDs of some of an app's pods and their owners. Its row, and so its UID, can pass to a namesake's pods."""
    named: str = ""
    """For `kill`: the id of the app or the owner that was named."""
    may_stop: tuple[str, ...] = ()
    """For `kill`: the kinds of owner that a tenant could stop without pgsched."""


class Result(Value, frozen=True):
    outcome: Literal["done", "unchanged", "refused"]
    detail: str = ""
    """Sentences for whoever asked."""
