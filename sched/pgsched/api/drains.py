"""Sets, lists and cancels the times at which nodes are to be empty."""

from typing import Annotated, Any

import msgspec

from pgsched.api import LONGEST_TEXT
from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.api.controls import Submitted, new_request, submit
from pgsched.explain import drains, nodes
from pgsched.explain.drains import DrainStatus
from pgsched.explain.words import moment
from pgsched.integrations.kubernetes import selectors
from pgsched.model.constraints import Selector
from pgsched.model.drains import selector_key

_CLOCK_SKEW_S = 300
_LONGEST_SELECTOR = 512

Time = Annotated[float, msgspec.Meta(gt=0, lt=2e11)]
Text = Annotated[str, msgspec.Meta(max_length=LONGEST_TEXT)]


class Drains(Call[list[DrainStatus]], frozen=True):
    needs = Permission.READ

    def answer(self, context: Context) -> list[DrainStatus]:
        return drains.statuses(context.connection, context.viewer)


class DrainNodes(Call[Submitted], frozen=True):
    needs = Permission.ADMINISTER

    at: Time
    until: Time | None = None
    node: Text = ""
    selector: Text = ""
    reason: Text = ""

    def answer(self, context: Context) -> Submitted:
        key, selector = _target(self.node, self.selector)
        if self.at < context.now.timestamp() - _CLOCK_SKEW_S:
            raise Refused(f"{moment(self.at)} has passed: to begin at once, use --at now")
        if self.until is not None and self.until <= self.at:
            raise Refused(f"it would end ({moment(self.until)}) before it begins ({moment(self.at)})")
        if self.node:
            nodes.uses(context.connection, self.node)
        return _submit(context, "drain", key, self.reason, at=self.at, until=self.until, selector=selector)


class CancelDrain(Call[Submitted], frozen=True):
    needs = Permission.ADMINISTER

    node: Text = ""
    selector: Text = ""
    reason: Text = ""

    def answer(self, context: Context) -> Submitted:
        key, _ = _target(self.node, self.selector)
        return _submit(context, "cancel-drain", key, self.reason)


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


def _submit(context: Context, command: str, key: str, reason: str, **arguments: Any) -> Submitted:
    given = {name: value for name, value in arguments.items() if value}
    request = new_request(context, command, reason, **given)
    return submit(context, [msgspec.structs.replace(request, target=key)], "")
