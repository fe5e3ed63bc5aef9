"""CEL selectors, each compiled once, and evaluated once for the devices that it cannot tell apart."""

import re
from collections.abc import Hashable
from typing import Any, TypeVar

from pgsched.engine.allocators.devices.selector_text import SelectorText
from pgsched.model.devices import Device

T = TypeVar("T")

BUDGET = 50_000_000
"""For one selector: its estimated cost, times the distinct devices."""
_MOST_LENGTH = 10 * 1024
_KEPT_SELECTORS, _KEPT_RESULTS = 512, 200_000
_TOO_COSTLY = "it is too costly"


def qualified(driver: str, name: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


class Selector:
    def __init__(self, expression: str) -> None:
        self.error = ""
        """Why it cannot be compiled."""
        self.results: dict[Hashable, bool | str] = {}
        self._names: frozenset[str] | None = None
        self._most_results = 0
        try:
            self._compile(expression)
        except ImportError:
            self.error = "the package cel-expr-python is not installed"
        except (RuntimeError, ValueError, TypeError) as error:
            self.error = _brief(str(error))

    def test(self, driver: str, device: Device) -> bool | str:
        """Whether it selects the device, or why it fails."""
        if self.error:
            return self.error
        key = driver, device.shareable, self._visible(device.attributes), self._visible(device.capacity)
        result = self.results.get(key)
        if result is None:
            if len(self.results) >= self._most_results:
                return _TOO_COSTLY
            result = self.results[key] = self._evaluate(*key)
        return result

    def _compile(self, expression: str) -> None:
        from pgsched.engine.allocators.devices.cel_functions import ENVIRONMENT

        if len(expression) > _MOST_LENGTH:
            raise ValueError("it is longer than 10 KiB")
        # First as it was written, so that an error's position is right.
        ENVIRONMENT.compile(expression)
        text = SelectorText(expression)
        self._program = ENVIRONMENT.compile(text.with_empty_domains())
        self._names, self._most_results = text.visible_names(), BUDGET // text.cost()

    def _visible(self, entries: tuple[tuple[str, T], ...]) -> tuple[tuple[str, T], ...]:
        if (names := self._names) is None:
            return entries
        return tuple([entry for entry in entries if entry[0].rpartition("/")[2] in names])

    def _evaluate(self, driver: str, shareable: bool, attributes: Any, capacity: Any) -> bool | str:
        from pgsched.engine.allocators.devices.cel_functions import BOOL, ERROR, attribute_value, capacity_value

        try:
            device = {
                "driver": driver,
                "allowMultipleAllocations": shareable,
                "attributes": _by_domain(driver, {name: attribute_value(each) for name, each in attributes}),
                "capacity": _by_domain(driver, {name: capacity_value(each) for name, each in capacity}),
            }
            result = self._program.eval(data={"device": device})
            if result.type() == BOOL:
                return bool(result.value())
            return _brief(result.value()) if result.type() == ERROR else "its result is not a boolean"
        except (RuntimeError, ValueError) as error:
            if "budget exceeded" not in str(error):
                return _brief(str(error))
            self._most_results = 0
            return _TOO_COSTLY


class Selectors:
    def __init__(self) -> None:
        self._compiled: dict[str, Selector] = {}
        self._tests = 0

    def get(self, expression: str) -> Selector:
        selector = self._compiled.pop(expression, None) or Selector(expression)
        self._compiled[expression] = selector
        if len(self._compiled) > _KEPT_SELECTORS:
            del self._compiled[next(iter(self._compiled))]
        return selector

    def test(self, expression: str, driver: str, device: Device) -> bool | str:
        self._tests += 1
        if self._tests % 4096 == 0:
            self._trim()
        return self.get(expression).test(driver, device)

    def _trim(self) -> None:
        kept = [selector.results for selector in self._compiled.values()]
        while sum(map(len, kept)) > _KEPT_RESULTS:
            max(kept, key=len).clear()


def _by_domain(driver: str, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        domain, _, short_name = qualified(driver, name).rpartition("/")
        domains.setdefault(domain, {})[short_name] = value
    return domains


def _brief(message: str) -> str:
    """The first line, without the library's status codes."""
    line = re.sub(r"^(?:[A-Z_]+: )+(?:<input>:)?| \[[A-Z_]+\]$| \(in container ''\)", "", message.partition("\n")[0])
    return line[:200] or "it fails"
