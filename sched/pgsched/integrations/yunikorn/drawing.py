"""The configured queue tree and placement rules, as lines of text."""

from collections import defaultdict
from collections.abc import Iterator

from pgsched.integrations.yaml_text import quote
from pgsched.integrations.yunikorn.name_filters import listed_names
from pgsched.integrations.yunikorn.values import amount_text
from pgsched.model.config import Config
from pgsched.model.queue_specs import Limit, PlacementRule, QueueSpec
from pgsched.model.resources import Resources


def draw(config: Config) -> list[str]:
    children: defaultdict[str, list[QueueSpec]] = defaultdict(list)
    for spec in config.queues:
        children[spec.path.rpartition(".")[0]].append(spec)

    def subtree(spec: QueueSpec, first: str, rest: str) -> Iterator[str]:
        below = children[spec.path]
        yield f"{first}{spec.path.rpartition('.')[2]}  {'; '.join(_facts(spec))}".rstrip()
        notes = [_limit(limit) for limit in spec.limits]
        if spec.template:
            notes.append(f"new children: {'; '.join(_facts(spec.template))}")
        for note in notes:
            yield f"{rest}{'│' if below else ' '}   ({note})"
        for child in below:
            branch, trunk = ("└── ", "    ") if child is below[-1] else ("├── ", "│   ")
            yield from subtree(child, rest + branch, rest + trunk)

    lines = [line for root in children[""] for line in subtree(root, "", "")]
    return lines + [f"rule {number}: {_rule(rule)}" for number, rule in enumerate(config.placement_rules, 1)]


def _facts(spec: QueueSpec) -> Iterator[str]:
    if spec.guaranteed:
        yield f"guaranteed {_amounts(spec.guaranteed)}"
    yield from _caps(spec)
    for kind, names in (("users", spec.acl.users), ("groups", spec.acl.groups)):
        if names:
            yield f"{kind} {','.join(names)}"
    for key, text in sorted(spec.properties.items()):
        yield f"{key}={text}"


def _caps(capped: QueueSpec | Limit) -> Iterator[str]:
    if capped.maximum:
        yield f"max {_amounts(capped.maximum)}"
    if capped.max_apps:
        yield f"at most {capped.max_apps} apps"


def _amounts(amounts: Resources) -> str:
    return ", ".join(amount_text(name, amount) for name, amount in sorted(amounts.items()))


def _limit(limit: Limit) -> str:
    subjects = [*(f"user {name}" for name in limit.users), *(f"group {name}" for name in limit.groups)]
    return f"{', '.join(subjects)}: {'; '.join(_caps(limit))}"


def _rule(rule: PlacementRule) -> str:
    text = f"{rule.kind} {rule.value}".strip() + (", may create" if rule.create else "")
    chosen = [f"{kind} {_names(names)}" for kind, names in (("users", rule.users), ("groups", rule.groups)) if names]
    if chosen or rule.deny:
        text += f", {'not ' if rule.deny else ''}for {' or '.join(chosen) or 'anyone'}"
    return f"{text}, under ({_rule(rule.parent)})" if rule.parent else text


def _names(pattern: str) -> str:
    return ",".join(names) if (names := listed_names(pattern)) else f"matching {quote(pattern)}"
