"""A partition's `placementrules`."""

from collections.abc import Mapping
from typing import cast

from pgsched.integrations.yaml_text import Item, only, quote, unknown
from pgsched.integrations.yunikorn.name_filters import read_filter
from pgsched.integrations.yunikorn.names import PARENT_TAG
from pgsched.integrations.yunikorn.values import GROUP_NAME, USER_NAME
from pgsched.model.queue_specs import QUEUE_NAME, ROOT, PlacementRule, QueueSpec, RuleKind, is_absolute

_KINDS = ("provided", "user", "fixed", "tag")
_TAGS = ("namespace", PARENT_TAG)


def read_rules(item: Item, queues: Mapping[str, QueueSpec], warnings: list[str]) -> tuple[PlacementRule, ...]:
    rules = []
    for entry in item.sequence():
        rules.append(rule := _read_rule(entry, warnings))
        _check_target(entry, rule, queues)
    return tuple(rules)


def _read_rule(item: Item, warnings: list[str]) -> PlacementRule:
    only(item, ("name", "value", "create", "parent", "filter"))
    kind, value = item["name"].text().lower(), item["value"].text().lower()
    if kind not in _KINDS:
        raise item["name"].error(unknown("rule", kind, _KINDS))
    if kind in ("fixed", "tag") and not value:
        raise item["value"].error(f"a {kind} rule needs a value")
    if kind == "tag" and value not in _TAGS:
        warnings.append(item["value"].say(f"{unknown('tag', value, _TAGS)}, so the rule places nothing"))
    if kind == "fixed":
        if not all(QUEUE_NAME.fullmatch(name) for name in value.split(".")):
            raise item["value"].error(f"{quote(value)} is not a valid queue name")
        if is_absolute(value) and item["parent"]:
            raise item["parent"].error(f"a fixed rule with a full path, {quote(value)}, cannot have a parent")
    chooser = only(item["filter"], ("type", "users", "groups"))
    mode = chooser["type"].text().lower()
    if mode not in ("", "allow", "deny"):
        raise chooser["type"].error(f"expected allow or deny, found {quote(mode)}")
    return PlacementRule(
        cast(RuleKind, kind),
        value,
        item["create"].boolean(),
        _read_rule(item["parent"], warnings) if item["parent"] else None,
        mode == "deny",
        read_filter(chooser["users"], USER_NAME),
        read_filter(chooser["groups"], GROUP_NAME),
    )


def _check_target(item: Item, rule: PlacementRule, queues: Mapping[str, QueueSpec]) -> None:
    """The part of a rule's result that is known beforehand must lead to a leaf."""
    chain = [rule]
    while chain[0].parent:
        chain.insert(0, chain[0].parent)
    path, known = ROOT, 0
    while known < len(chain) and chain[known].kind == "fixed":
        value = chain[known].value
        path, known = value if is_absolute(value) else f"{path}.{value}", known + 1
    if not known:
        return
    nearest = path
    while nearest not in queues:
        nearest = nearest.rpartition(".")[0]
    is_parent = queues[nearest].is_parent
    if nearest != path and not rule.create:
        raise item.error(f"the queue {path} does not exist, and the rule may not create it")
    if nearest != path or known < len(chain):
        if not is_parent:
            raise item.error(f"the rule needs a queue below {nearest}, which is a leaf: give that `parent: true`")
    elif is_parent:
        raise item.error(f"the queue {path} is a parent, and apps run only in leaves")
