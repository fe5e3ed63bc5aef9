"""A queue's `limits`: caps on users and groups, and the rules that they must obey."""

from collections.abc import Mapping

from msgspec.structs import replace

from pgsched.integrations.yaml_text import Item, only, quote
from pgsched.integrations.yunikorn.values import GROUP_NAME, USER_NAME, count, require_within, resources, texts
from pgsched.model.queue_specs import EVERYONE, Limit, QueueSpec, tighter

Caps = Mapping[tuple[str, str], Limit]
"""The limit in force for each of ("users", name) and ("groups", name)."""

_KEYS = ("limit", "users", "groups", "maxresources", "maxapplications")
_NAMES = {"users": USER_NAME, "groups": GROUP_NAME}


def read_limits(item: Item, queue: QueueSpec, above: Caps, warnings: list[str]) -> tuple[tuple[Limit, ...], Caps]:
    """A queue's limits, and the caps that those of its children must keep within."""
    limits = []
    own: dict[tuple[str, str], Limit] = {}
    for entry in item.sequence():
        limit = _read_limit(only(entry, _KEYS), queue, warnings)
        limits.append(limit)
        for kind, names in (("users", limit.users), ("groups", limit.groups)):
            for name in names:
                _check_name(entry[kind], kind, name, own)
                own[kind, name] = _within_ancestors(entry, limit, kind, name, above)
        if ("groups", EVERYONE) in own and sum(kind == "groups" for kind, _ in own) == 1:
            raise entry["groups"].error("the group '*' needs a limit for a named group before it")
    return tuple(limits), {**above, **own} if own else above


def _read_limit(entry: Item, queue: QueueSpec, warnings: list[str]) -> Limit:
    entry["limit"].text()
    most, apps = entry["maxresources"], entry["maxapplications"]
    limit = Limit(texts(entry["users"]), texts(entry["groups"]), resources(most, warnings), count(apps))
    if not (limit.users or limit.groups):
        raise entry.error("a limit needs users or groups")
    if not (limit.maximum or limit.max_apps):
        raise entry.error("a limit needs maxresources or maxapplications")
    if limit.maximum and not any(limit.maximum.values()):
        raise most.error("at least one resource must be above zero")
    if 0 < queue.max_apps < limit.max_apps:
        raise apps.error(f"{limit.max_apps} is more than the queue's maxapplications, {queue.max_apps}")
    require_within(most, limit.maximum, queue.maximum, "the queue's max")
    return limit


def _check_name(item: Item, kind: str, name: str, earlier: Caps) -> None:
    if name != EVERYONE and not _NAMES[kind].fullmatch(name):
        raise item.error(f"{quote(name)} is not a valid name")
    if (kind, name) in earlier:
        raise item.error(f"{quote(name)} has two limits in this queue")
    if (kind, EVERYONE) in earlier:
        raise item.error(f"{quote(name)} comes after '*', which must be last")


def _within_ancestors(entry: Item, limit: Limit, kind: str, name: str, above: Caps) -> Limit:
    named = above.get((kind, name))
    if cap := named or above.get((kind, EVERYONE)):
        what = f"the limit for {quote(name)} in a queue above"
        require_within(entry["maxresources"], limit.maximum, cap.maximum, what)
        if cap.max_apps and not 0 < limit.max_apps <= cap.max_apps:
            raise entry["maxapplications"].error(f"it must be between 1 and {what}, {cap.max_apps}")
    return replace(limit, maximum=tighter(limit.maximum, named.maximum)) if named else limit
