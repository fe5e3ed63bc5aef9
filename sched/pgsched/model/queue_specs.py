"""What can be configured about a queue, and the rules that send apps to one."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pgsched.model.records import Value
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait

ROOT = "root"
MAX_DEPTH = 32
"""How many levels there may be below the root."""
QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
EVERYONE = "*"
ANONYMOUS = "nobody"
"""The user of an app that names none."""

RuleKind = Literal["provided", "user", "fixed", "tag"]


def is_absolute(name: str) -> bool:
    return name == ROOT or name.startswith("root.")


def parent_of(path: str) -> str:
    """Empty for the root."""
    return path.rpartition(".")[0]


def lineage(path: str) -> Iterator[str]:
    """A path, then those of its ancestors."""
    while path:
        yield path
        path = parent_of(path)


def below(parent: str, name: str) -> str:
    return f"{parent}.{name.replace('.', '_dot_')}"


def tighter(first: Resources, second: Resources) -> Resources:
    """The limit that keeps within both. A resource that a limit does not name is not capped by it."""
    return second | {name: min(amount, second.get(name, amount)) for name, amount in first.items()}


def larger(first: Resources, second: Resources) -> Resources:
    return second | {name: max(amount, second.get(name, 0)) for name, amount in first.items()}


class Acl(Value, frozen=True):
    """`*` among the users admits everyone."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def admits(self, user: str, groups: tuple[str, ...]) -> bool:
        return EVERYONE in self.users or user in self.users or any(group in self.groups for group in groups)


class Limit(Value, frozen=True):
    """A cap on each named user, and on each named group's total, in a queue's subtree.

    One that names nobody caps the total of all who have a user, which Volcano's apps do not.
    """

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    maximum: Resources = {}
    max_apps: int = 0


class NodeGroups(Value, frozen=True):
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()


class Budget(Value, frozen=True):
    """What a queue's subtree may use in each calendar period of `Config.time_zone`. A week begins on Monday."""

    per: Literal["day", "week", "month"]
    resources: Resources
    """Amounts times seconds."""
    when_spent: Literal["wait", "idle"] = "wait"
    """With `idle`, new pods still run in room that nobody else wants, and are the first to be evicted."""


class QueueSettings(Value, frozen=True):
    """What pgsched.yaml says about a queue. What it leaves out is left to the queue's other origins."""

    path: str
    namespaces: tuple[str, ...] = ()
    """Names and glob patterns."""
    weight: int | None = None
    priority: int | None = None
    guaranteed: Resources = {}
    maximum: Resources = {}
    max_apps: int = 0
    min_run_time_s: float = 0
    budget: Budget | None = None


class QueueSpec(Value, frozen=True):
    path: str
    """Dotted, from `root`."""
    listed: bool = False
    """The configuration's tree lists it."""
    in_settings: bool = False
    """pgsched.yaml lists it."""
    dynamic: bool = False
    """A placement rule made it. It goes with its last app."""
    object_name: str = ""
    """The Queue object that declares it. A queue with none of these origins only stands for a namespace."""
    namespace: str = ""
    """The namespace whose annotations limit it."""
    created_at: float = 0
    is_parent: bool = False
    closed: bool = False
    draining: bool = False
    """No longer configured: its apps go on, and no new one enters."""
    weight: int = 1
    priority: int = 0
    maximum: Resources = {}
    """A resource that is missing is not capped."""
    guaranteed: Resources = {}
    deserved: Resources = {}
    reclaimable: bool = True
    max_apps: int = 0
    limits: tuple[Limit, ...] = ()
    acl: Acl = Acl()
    node_groups: NodeGroups | None = None
    hierarchy: tuple[tuple[str, float], ...] = ()
    """Names and weights of the levels that hierarchical DRF shares by."""
    app_order: Literal["fifo", "fair"] = "fifo"
    by_priority: bool = True
    priority_offset: int = 0
    priority_fence: bool = False
    preemption: Literal["default", "fence", "disabled"] = "default"
    preemption_delay_s: float = 30
    quota_preemption_delay_s: float = 0
    min_run_time_s: float = 0
    """How long the pods of its subtree are spared eviction."""
    budget: Budget | None = None
    properties: dict[str, str] = {}
    """As written, for display."""
    template: "QueueSpec | None" = None
    """What dynamic leaves below it start from."""

    @property
    def is_ruled(self) -> bool:
        """Whether placement rules can see it. Other dialects' queues must not change where they send an app."""
        return self.listed or self.dynamic or self.path == ROOT

    def shown_priority(self, priority: int) -> int:
        """What a priority inside the queue counts as among the queue's siblings."""
        return self.priority_offset + (0 if self.priority_fence else priority)


class PlacementRule(Value, frozen=True):
    kind: RuleKind
    value: str = ""
    create: bool = False
    parent: "PlacementRule | None" = None
    deny: bool = False
    """The rule is for those whom `users` and `groups` do not match."""
    users: str = ""
    """With `groups`: regular expressions to search names for. If both are empty, everyone matches."""
    groups: str = ""


class Assignment(NamedTuple):
    """What the placement rules make of an app."""

    queue: str | Wait
    """The path of its queue, which is made if it is missing, or why it has none."""
    passed_over: str = ""
    """Why that is not the one that it asked for."""
