"""queues.yaml: partitions and their queue trees."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from pgsched.integrations.yaml_text import Item, only, quote, read
from pgsched.integrations.yunikorn.placement_rules import read_rules
from pgsched.integrations.yunikorn.properties import read_properties
from pgsched.integrations.yunikorn.user_limits import Caps, read_limits
from pgsched.integrations.yunikorn.values import acl, count, require_within, resource_name, resources
from pgsched.model.queue_specs import MAX_DEPTH, QUEUE_NAME, ROOT, PlacementRule, QueueSpec, tighter
from pgsched.model.resources import Resources, total_of

DEFAULT_PARTITION = "default"

_PARTITION_KEYS = ("name", "queues", "placementrules", "limits", "nodesortpolicy", "preemption", "usergroupresolver")
_QUEUE_KEYS = (
    "name", "parent", "queues", "resources", "maxapplications", "properties", "submitacl", "adminacl", "limits",
    "childtemplate",
)  # fmt: skip
_NOTHING = read("")


@dataclass(frozen=True)
class Partition:
    queues: tuple[QueueSpec, ...]
    rules: tuple[PlacementRule, ...]
    packs_nodes: bool
    node_weights: dict[str, float]
    preemption: bool
    quota_preemption: bool


def read_queues(text: str, warnings: list[str]) -> Partition | None:
    """Check every partition, and return the one that pods use, if it is there."""
    listed = only(read(text), ("partitions", "checksum"))["partitions"]
    partitions: dict[str, Partition] = {}
    for item in listed.sequence():
        name = only(item, _PARTITION_KEYS)["name"].text().lower() or DEFAULT_PARTITION
        if name in partitions:
            raise item["name"].error(f"there are two partitions named {quote(name)}")
        partitions[name] = _read_partition(item, warnings)
        if name != DEFAULT_PARTITION:
            warnings.append(item["name"].say(f"pods use only the partition 'default', so {quote(name)} stays empty"))
    if not partitions:
        raise listed.error("there must be at least one partition")
    return partitions.get(DEFAULT_PARTITION)


def _read_partition(item: Item, warnings: list[str]) -> Partition:
    queues = _Tree(item, warnings).specs
    sorting = only(item["nodesortpolicy"], ("type", "resourceweights"))
    policy = sorting["type"].text().lower()
    if policy not in ("", "fair", "binpacking"):
        raise sorting["type"].error(f"expected fair or binpacking, found {quote(policy)}")
    weights = sorting["resourceweights"].mapping()
    for weight in weights.values():
        if weight.number() < 0:
            raise weight.error("a weight may not be negative")
    resolver = only(item["usergroupresolver"], ("type",))["type"]
    if resolver.text():
        warnings.append(resolver.say("groups are not looked up: they come from the pod's user.info annotation alone"))
    preemption = only(item["preemption"], ("enabled", "quotapreemptionenabled"))
    return Partition(
        tuple(queues.values()),
        read_rules(item["placementrules"], queues, warnings),
        policy == "binpacking",
        {resource_name(name): weight.number() for name, weight in weights.items()},
        preemption["enabled"].boolean(True),
        preemption["quotapreemptionenabled"].boolean(),
    )


class _Tree:
    """Reads a partition's queues, parents first."""

    def __init__(self, partition: Item, warnings: list[str]) -> None:
        self.specs: dict[str, QueueSpec] = {}
        self._warnings = warnings
        if not partition["queues"]:
            raise partition["queues"].error("a partition needs queues")
        tops = partition["queues"].sequence()
        has_root = len(tops) == 1 and tops[0]["name"].text().lower() == ROOT
        root = _named(tops[0], ROOT) if has_root else _NOTHING
        for key in ("guaranteed", "max"):
            if root["resources"][key]:
                raise root["resources"][key].error("root may not set resources: it has all that the nodes have")
        limits = root["limits"] if root["limits"].sequence() else partition["limits"]
        if partition["limits"].sequence() and partition["limits"].plain() != limits.plain():
            raise limits.error("the partition and root both have limits, so they must be equal")
        spec = replace(self._spec(root, ROOT, None), is_parent=True)
        self._add(root, spec, limits, root["queues"].sequence() if has_root else tops, {}, {})

    def _add(
        self, item: Item, spec: QueueSpec, limits: Item, children: list[Item], ceiling: Resources, caps: Caps
    ) -> Resources:
        """Add a queue and those below it. Returns what the subtree is guaranteed."""
        own_limits, caps = read_limits(limits, spec, caps, self._warnings)
        spec = self.specs[spec.path] = replace(spec, limits=own_limits)
        require_within(item["resources"]["guaranteed"], spec.guaranteed, spec.maximum, "the queue's max")
        require_within(item["resources"]["max"], spec.maximum, ceiling, "the max of a queue above")
        ceiling = tighter(spec.maximum, ceiling)
        below = total_of([self._add_child(child, spec, ceiling, caps) for child in children])
        for bound, what in ((spec.guaranteed, "guaranteed"), (ceiling, "max")):
            require_within(item["queues"], below, bound, f"its {what} when the children's guaranteed is added up")
        return spec.guaranteed or below

    def _add_child(self, item: Item, parent: QueueSpec, ceiling: Resources, caps: Caps) -> Resources:
        name = item["name"].text()
        if not QUEUE_NAME.fullmatch(name):
            raise item["name"].error(f"{quote(name)} is not a queue name: use 1 to 64 of a-z A-Z 0-9 _ : # / @ -")
        path = f"{parent.path}.{name.lower()}"
        if path in self.specs:
            raise item["name"].error(f"there are two queues named {path}")
        if path.count(".") > MAX_DEPTH:
            raise item.error(f"queues are nested more than {MAX_DEPTH} deep")
        spec = self._spec(_named(item, path), path, parent)
        if parent.max_apps and not 0 < spec.max_apps <= parent.max_apps:
            raise item["maxapplications"].error(f"it must be between 1 and that of {parent.path}, {parent.max_apps}")
        return self._add(item, spec, item["limits"], item["queues"].sequence(), ceiling, caps)

    def _spec(self, item: Item, path: str, parent: QueueSpec | None) -> QueueSpec:
        only(item, _QUEUE_KEYS)
        given = only(item["childtemplate"], ("maxapplications", "properties", "resources"))
        template = QueueSpec("", **self._settings(given, {})) if given else None
        return QueueSpec(
            path,
            listed=True,
            is_parent=item["parent"].boolean() or bool(item["queues"].sequence()),
            acl=acl(item["submitacl"], item["adminacl"]),
            template=template if template != QueueSpec("") else None,
            **self._settings(item, parent.properties if parent else {}),
        )

    def _settings(self, item: Item, inherited: dict[str, str]) -> dict[str, Any]:
        """What a queue and a child template have in common."""
        amounts = only(item["resources"], ("guaranteed", "max"))
        maximum = resources(amounts["max"], self._warnings)
        if maximum and not any(maximum.values()):
            self._warnings.append(
                amounts["max"].say("a max of only zeros is enforced, though YuniKorn would ignore it")
            )
        guaranteed = resources(amounts["guaranteed"], self._warnings)
        return {
            "maximum": maximum,
            "guaranteed": guaranteed if any(guaranteed.values()) else {},
            "max_apps": count(item["maxapplications"]),
            **read_properties(item["properties"], inherited, self._warnings),
        }


def _named(item: Item, path: str) -> Item:
    """Messages then give the queue's path rather than its position in a list."""
    item.path = f"queue[{path}]"
    return item
