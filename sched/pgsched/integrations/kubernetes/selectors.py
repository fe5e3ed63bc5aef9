"""Label and node selectors. A malformed one matches nothing."""

import re
from collections.abc import Iterable, Mapping
from typing import cast

from pgsched.integrations.kubernetes import wire
from pgsched.model.constraints import NODE_NAME, NOTHING, Operator, Requirement, Selector
from pgsched.model.resources import INT64_MAX

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"(?:{_NAME})?")
_CLAUSE = re.compile(
    r"\s*(?:!\s*(?P<absent>[^\s,]+)|(?P<key>[^\s,=!<>()]+)"
    r"(?:\s*(?P<sign>==|=|!=|<|>)\s*+(?P<value>[^\s,]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)\s*(?:,(?!\s*$)|$)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def is_label_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def equalities(labels: Mapping[str, str] | None) -> Selector:
    """A nodeSelector or matchLabels."""
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def label_selector(selector: wire.LabelSelector | None) -> Selector:
    """Null matches nothing, and `{}` everything."""
    if selector is None:
        return NOTHING
    rest = _requirements(selector.match_expressions or ())
    if rest is None or any(each.operator in ("Gt", "Lt") for each in rest):
        return NOTHING
    return equalities(selector.match_labels) + rest


def conditions(selector: wire.LabelSelector | None) -> int:
    return len(selector.match_labels or ()) + len(selector.match_expressions or ()) if selector else 0


def node_term(term: wire.NodeSelectorTerm) -> Selector:
    """An empty term matches nothing."""
    selector = _requirements(term.match_expressions or ())
    if selector is None:
        return NOTHING
    for field in term.match_fields or ():
        if field.key != "metadata.name" or field.operator not in ("In", "NotIn") or len(field.values or ()) != 1:
            return NOTHING
        selector += (Requirement(NODE_NAME, cast(Operator, field.operator), field.values or ()),)
    return selector or NOTHING


def node_terms(selector: wire.NodeSelector | None) -> tuple[Selector, ...] | None:
    """Alternatives, of which a node must match one. None means any node."""
    if selector is None:
        return None
    return tuple(node_term(term) for term in selector.node_selector_terms or ()) or (NOTHING,)


def parse(text: str) -> Selector:
    """A selector as kubectl takes it: `pool=batch,zone in (a,b),!spot`. Raises ValueError."""
    selector: Selector = ()
    text, position = text.strip(), 0
    while position < len(text):
        found = _CLAUSE.match(text, position)
        requirement = _requirements([_expression(found)]) if found else None
        if not found or not requirement:
            rest = text[position:][:100]
            raise ValueError(f"{rest!r} is not a label selector, such as pool=batch,zone in (a,b),!spot")
        selector += requirement
        position = found.end()
    return selector


def _expression(clause: re.Match[str]) -> wire.Expression:
    if clause["absent"]:
        return wire.Expression(clause["absent"], "DoesNotExist")
    if clause["sign"]:
        return wire.Expression(clause["key"], _OPERATORS[clause["sign"]], (clause["value"],))
    if clause["word"]:
        values = tuple(value.strip() for value in clause["values"].split(","))
        return wire.Expression(clause["key"], _OPERATORS[clause["word"]], values)
    return wire.Expression(clause["key"], "Exists")


def _requirements(expressions: Iterable[wire.Expression]) -> Selector | None:
    """None if any is malformed."""
    found = []
    for expression in expressions:
        values = expression.values or ()
        match expression.operator:
            case "In" | "NotIn":
                sound = bool(values)
            case "Exists" | "DoesNotExist":
                sound = not values
            case "Gt" | "Lt":
                sound = (
                    len(values) == 1 and bool(re.fullmatch("[0-9]{1,63}", values[0])) and int(values[0]) <= INT64_MAX
                )
            case _:
                sound = False
        if not (sound and is_label_key(expression.key) and all(map(_VALUE.fullmatch, values))):
            return None
        found.append(Requirement(expression.key, cast(Operator, expression.operator), values))
    return tuple(found)
