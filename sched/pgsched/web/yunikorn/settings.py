"""The queues.yaml in force, in the two forms that YuniKorn gives it back in, and the check of a new one."""

import hashlib
from typing import Any

from pgsched.integrations import yaml_text
from pgsched.integrations.installation import YUNIKORN
from pgsched.integrations.yaml_text import ConfigError, Item
from pgsched.integrations.yunikorn.queues_yaml import read_queues
from pgsched.model.config import Config
from pgsched.model.queue_specs import PlacementRule
from pgsched.web.yunikorn.forms import Json, present

_BY_NAMESPACE = """
partitions:
  - name: default
    queues: [{name: root, parent: true, submitacl: "*"}]
    placementrules: [{name: tag, value: namespace, create: true}]
"""
"""What holds without a queues.yaml."""
_GO_NAMES = {
    name.lower(): name
    for name in (
        "Partitions", "Checksum", "Name", "Queues", "PlacementRules", "Limits", "Preemption", "NodeSortPolicy",
        "UserGroupResolver", "Enabled", "QuotaPreemptionEnabled", "Type", "ResourceWeights", "Parent", "Resources",
        "Guaranteed", "Max", "MaxApplications", "Properties", "AdminACL", "SubmitACL", "ChildTemplate", "Limit",
        "Users", "Groups", "MaxResources", "Create", "Filter", "Value", "Extra",
    )
}  # fmt: skip
_FREE_FORM = frozenset({"guaranteed", "max", "maxresources", "properties"})
_TRUTHS = frozenset({"parent", "create", "enabled", "quotapreemptionenabled"})


def document(config: Config, go_names: bool) -> Json:
    """YuniKorn's YAML has the keys of the file, and its JSON the names of Go's fields."""
    source = config.sources.get(YUNIKORN)
    keys = (source.valid if source else None) or {}
    text = keys.get(f"{keys.get('service.policyGroup', '').strip() or 'queues'}.yaml", "").strip() or _BY_NAMESPACE

    def named(key: str) -> str:
        return _GO_NAMES.get(key, key) if go_names else key

    def typed(item: Item, key: str) -> Any:
        if key in _FREE_FORM:
            return item.plain()
        if key == "resourceweights":
            return {name: weight.number() for name, weight in item.mapping().items()}
        if item.is_mapping:
            return {named(name): typed(each, name) for name, each in item.mapping().items() if each}
        if item.is_list:
            return [typed(each, key) for each in item.sequence()]
        return item.boolean() if key in _TRUTHS else item.integer() if key == "maxapplications" else item.text()

    found: Json = typed(yaml_text.read(text), "")
    found[named("checksum")] = hashlib.sha256(text.encode()).hexdigest().upper()
    if extra := {key: value for key, value in keys.items() if not key.endswith(".yaml")}:
        found[named("extra")] = extra
    return found


def node_sorting(config: Config) -> Json:
    arguments = next((each.arguments for tier in config.tiers for each in tier if each.name == "nodesort"), {})
    weights = {key.removeprefix("weight."): value for key, value in arguments.items() if key.startswith("weight.")}
    weights = {"vcore" if name == "cpu" else name: weight for name, weight in weights.items()}
    return {
        "type": "binpacking" if arguments.get("pack") else "fair",
        "resourceWeights": weights or {"vcore": 1, "memory": 1},
    }


def rule(placement: PlacementRule) -> Json:
    value = {"tag": {"tagName": placement.value}, "fixed": {"queue": placement.value}}.get(placement.kind, {})
    expressions = present(userExp=placement.users, groupExp=placement.groups)
    return present(
        name=placement.kind,
        parameters={"create": str(placement.create).lower(), **value},
        filter=expressions and {"type": "deny" if placement.deny else "allow", **expressions},
        parentRule=placement.parent and rule(placement.parent),
    )


def verdict(body: bytes) -> Json:
    """The admission controller sends an empty body for a ConfigMap without a queues.yaml, which is allowed."""
    try:
        if (text := body.decode("utf-8-sig")).strip():
            read_queues(text, [])
    except UnicodeDecodeError:
        return {"allowed": False, "reason": "the configuration is not UTF-8 text"}
    except ConfigError as error:
        return {"allowed": False, "reason": str(error)}
    return {"allowed": True}
