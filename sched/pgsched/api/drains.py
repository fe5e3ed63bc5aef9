"""Sets, lists and cancels the times at which nodes are to be empty."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from pgsched.api import LONGEST_TEXT
from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.explain import drains, nodes
from pgsched.explain.drains import DrainStatus
from pgsched.integrations.kubernetes import selectors
from pgsched.model.constraints import Selector
from pgsched.model.drains import selector_key
from pgsched.model.requests import Request
from pgsched.store import commands, leadership

_CLOCK_SKEW_S = 300
_LONGEST_SELECTOR = 512

Time = Annotated[float, msgspec.Meta(gt=0, lt=2e11)]
Text = Annotated[str, msgspec.Meta(max_length=LONGEST_TEXT)]


class Drains(Call[list[DrainStatus]], frozen=True):
    def answer(self, context: Context) -> list[DrainStatus]:
        return drains.statuses(context.connection, context.viewer)


class Drained(msgspec.Struct):
    note: str
    status: DrainStatus | None
    """None until a leader has taken it up."""


class DrainNodes(Call[Drained], frozen=True):
    needs = Permission.ADMINISTER

    at: Time
    until: Time | None = None
    node: Text = ""
    selector: Text = ""
    reason: Text = ""

    def answer(self, context: Context) -> Drained:
        key, selector = _target(self.node, self.selector)
        if self.at < context.now.timestamp() - _CLOCK_SKEW_S:
            raise Refused(f"{drains.at(self.at)} has passed: to begin at once, use --at now")
        if self.until is not None and self.until <= self.at:
            raise Refused(f"it would end ({drains.at(self.until)}) before it begins ({drains.at(self.at)})")
        if self.node:
            nodes.uses(context.connection, self.node)
        given = {"at": self.at, "until": self.until, "selector": selector}
        arguments = {name: value for name, value in given.items() if value}
        note = _submit(context, Request("", "drain", key, arguments=arguments, reason=self.reason))
        found = drains.statuses(context.connection, context.viewer, self.node)
        return Drained(note, next((each for each in found if (each.drain.key, each.drain.at) == (key, self.at)), None))


class CancelDrain(Call[str], frozen=True):
    needs = Permission.ADMINISTER

    node: Text = ""
    selector: Text = ""
    reason: Text = ""

    def answer(self, context: Context) -> str:
        key, _ = _target(self.node, self.selector)
        return _submit(context, Request("", "cancel-drain", key, reason=self.reason))


def _target(node: str, selector: str) -> tuple[str, Selector | None]:
    """The key of the drain, and its selector if it has one."""
    text = " ".join(selector.split())
    if bool(node) == bool(text):
        raise Refused("name either a node or a --selector")
    if len(text) > _LONGEST_SELECTOR:
        raise Refused(f"--selector: it is longer than {_LONGEST_SELECTOR} characters")
    try:
        return (node, None) if node else (selector_key(text), selectors.parse(text))
    except ValueError as error:
        raise Refused(f"--selector: {error}") from None


def _submit(context: Context, request: Request) -> str:
    connection = context.connection
    if leadership.led_by_shadow(connection):
        raise Refused("pgsched only watches this cluster (--shadow), so it drains nothing: use kubectl")
    number = commands.submit(connection, replace(request, by=context.viewer.name, is_admin=context.is_administrator))
    if (result := commands.result(connection, number, 5)) is None:
        return f"It is recorded as command {number}, and takes effect when a scheduler takes it up."
    if result.outcome == "refused":
        raise Refused(result.detail)
    return result.detail
