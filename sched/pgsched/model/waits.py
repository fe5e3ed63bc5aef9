"""Why a pod waits: a code and its figures. The integrations put them into words."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum

from msgspec.structs import replace

from pgsched.model.records import Value
from pgsched.model.viewers import Viewer


class Code(StrEnum):
    """After each code: what its `subject` is."""

    NO_NODE = "no_node"
    GANG_NO_ROOM = "gang_no_room"  # the member that found no node
    GANG_INCOMPLETE = "gang_incomplete"  # the role that lacks pods, if one does
    TOPOLOGY = "topology"  # the level of which no domain holds the gang
    TIER_MISSING = "tier_missing"  # the tier that it requires; `detail` says why that cannot be had
    CLUSTER_FULL = "cluster_full"  # admission against the cluster's size
    GUARANTEED_ELSEWHERE = "guaranteed_elsewhere"  # the queue that may not use others' guarantees
    QUEUE_MAXIMUM = "queue_maximum"  # the queue
    QUEUE_MAX_APPS = "queue_max_apps"  # the queue
    USER_LIMIT = "user_limit"  # the queue; `detail` names the user or group
    BUDGET_SPENT = "budget_spent"  # the queue; `detail` says when it renews; `used` and `limit` are times seconds
    NAMESPACE_QUOTA = "namespace_quota"  # the ResourceQuota; `detail` says what it keeps from being created
    QUEUE_MISSING = "queue_missing"  # the queue
    QUEUE_CLOSED = "queue_closed"  # the queue
    QUEUE_REFUSED = "queue_refused"  # the queue asked for; `detail` says why no queue takes the app
    APP_ENDING = "app_ending"  # the app that has the pod's app id, and has failed or been killed
    GROUP_MISSING = "group_missing"  # the PodGroup
    OWNER_UNSEEN = "owner_unseen"  # the owner's kind and name
    OWNER_UNREADABLE = "owner_unreadable"  # likewise
    OWNER_DENIED = "owner_denied"  # likewise; `detail` is the resource that pgsched may not list
    OWNER_SUSPENDED = "owner_suspended"  # likewise
    CONFIG_MISSING = "config_missing"  # `detail` says what is missing or invalid
    PLACEHOLDERS = "placeholders"  # the app whose placeholders are not all placed
    VICTIMS_LEAVING = "victims_leaving"  # the node that is held
    GANG_HELD = "gang_held"  # the node that is held while other members get ready
    VOLUME = "volume"  # the claim or class; `detail` says what is wrong with it
    VOLUMES_BINDING = "volumes_binding"  # the node that is held
    DEVICE_CLAIM = "device_claim"  # the entry of `spec.resourceClaims`; `detail` says what is wrong with its claim
    DEVICES_BINDING = "devices_binding"  # the node that is held; `detail` says what for
    BIND_REFUSED = "bind_refused"  # the node; `detail` is the API server's answer
    GATED = "gated"
    ON_HOLD = "on_hold"  # who holds the app; `detail` is their reason
    OWNER_KILLED = "owner_killed"  # who killed the earlier pods of its owner; `detail` is their reason
    UNSUPPORTED = "unsupported"  # the requirement
    INVALID = "invalid"  # `detail` names the field
    SET_ASIDE = "set_aside"  # `detail` names the limit that the pod is past, or what went wrong with it
    PLUGIN_FAILED = "plugin_failed"  # the plugin; `detail` is the error
    PLUGIN_REFUSED = "plugin_refused"  # the plugin; `detail` is its own sentence
    OTHER_SCHEDULER = "other_scheduler"  # its name; `detail` is what it says, or why the app is left to it


CONFIGURED_MAXIMUMS = frozenset({Code.QUEUE_MAXIMUM, Code.QUEUE_MAX_APPS, Code.USER_LIMIT, Code.NAMESPACE_QUOTA})
LACK_OF_ROOM = frozenset({Code.NO_NODE, Code.GANG_NO_ROOM, Code.TOPOLOGY, Code.CLUSTER_FULL, Code.GUARANTEED_ELSEWHERE})
"""The waits that more nodes could end."""

INSUFFICIENT = "insufficient"
"""The code of a cause whose subject is a resource."""
PROPORTIONAL = "proportional"
"""The code of a cause whose subject is a device that keeps CPU and memory while it is idle."""
RESERVED = "reserved"
"""The code of a cause whose subject is the app that holds a reservation."""
NOMINATED, TIED = "nominated", "tied"
"""The codes of causes: room is kept for another scheduler's nominated pod, or for a pod that has only that node."""
REPLACEMENT = "replacement"
"""The code of a cause: room is kept for a started gang's member that is being made again."""
DRAINED = "drained"
"""The code of a cause whose subject is the key of a drain, or empty if there are many."""
NO_PLACEHOLDER = "a placeholder could not be created"
"""Begins the `detail` of a wait for placeholders that do not exist."""
COUNTING_REPLACEMENTS = "counting what is kept for a gang's replacement pod"
"""In the `detail` of a limit that is in the way only for that reason."""
NO_MORE_PODS = "the rest of the gang's pods cannot be created"
NO_MORE_PLACEHOLDERS = "the rest of the gang's placeholders cannot be created"
"""The `detail` of a ResourceQuota that keeps a gang incomplete."""
NEVER_VALID = "the configuration has never been valid"
"""Begins the `detail` of a wait that goes on to quote the configuration."""
_UNSEEN_APP = "an app of another namespace"
_OF_THE_NODE_ITSELF = frozenset({"not_selected", "cordoned", "taint", "node_affinity", "node_feature", "spread_label"})


class Shortage(Value, frozen=True):
    resource: str
    asked: int
    used: int
    limit: int


class Cause(Value, frozen=True):
    """What rules out some nodes. A code that has no wording is shown as it is."""

    code: str
    subject: str
    nodes: int


class Wait(Value, frozen=True):
    code: Code
    subject: str = ""
    detail: str = ""
    shortages: tuple[Shortage, ...] = ()
    """Against the limit in the way or, for lack of a node, against the nearest miss."""
    nodes: int = 0
    causes: tuple[Cause, ...] = ()
    nearest: str = ""
    """The node that came closest to fitting."""
    have: int = 0
    need: int = 0
    """Members of a gang, or apps of a limit."""
    also: "tuple[Wait, ...]" = ()
    """Further limits in the way."""
    subgroup: str = ""
    """The one that lacks pods or room."""

    @property
    def reason(self) -> tuple[Code, str, str]:
        """What is worth saying at once when it changes. Which of a gang's members is left over is only a figure."""
        return self.code, "" if self.code is Code.GANG_NO_ROOM else self.subject, self.detail

    @property
    def holder(self) -> str:
        """Whose use a limit counts, such as `user ann`, without the remark that may follow it in `detail`."""
        return self.detail.partition(" (")[0]

    @property
    def asks_too_much(self) -> bool:
        """Whether it would exceed a limit even if nothing else counted against that."""
        return any(each.asked > each.limit for each in self.shortages)

    @property
    def gist(self) -> object:
        """What stays the same when only the figures move."""
        short = () if self.causes else tuple(shortage.resource for shortage in self.shortages)
        # Nodes are cordoned and tainted all day, and that is no new reason while others are simply full.
        causes = [cause for cause in self.causes if cause.code not in _OF_THE_NODE_ITSELF]
        causes = causes or sorted(self.causes, key=lambda cause: cause.nodes)[-1:]
        # A subject may end with figures in parentheses.
        return *self.reason, short, tuple((cause.code, cause.subject.partition(" (")[0]) for cause in causes)

    def seen_by(self, viewer: Viewer) -> "Wait":
        """Of one of their own pods or apps: without the names of others, and texts that could quote them."""
        if viewer.sees_all:
            return self
        nodes = Counter[tuple[str, str]]()
        for cause in self.causes:
            is_hidden = cause.code in (RESERVED, REPLACEMENT) and cause.subject and not viewer.sees_key(cause.subject)
            nodes[cause.code, _UNSEEN_APP if is_hidden else cause.subject] += cause.nodes
        causes = tuple(Cause(*cause, number) for cause, number in nodes.items())
        also = tuple(each.seen_by(viewer) for each in self.also)
        return replace(self, detail=self._detail_for(viewer), causes=causes, also=also)

    def _detail_for(self, viewer: Viewer) -> str:
        kind, _, name = self.holder.partition(" ")
        if self.code is Code.USER_LIMIT and kind == "namespace" and not viewer.sees(name):
            return self.detail.replace(self.holder, "namespace annotations", 1)
        if self.code is Code.PLUGIN_FAILED:
            return self.detail.partition("(")[0]  # The error's type.
        return without_quote(self.detail)


def without_quote(why: str) -> str:
    """An error in the configuration can name any queue or user."""
    return NEVER_VALID if why.startswith(NEVER_VALID) else why


def shortages(asked: Mapping[str, int], used: Mapping[str, int], limit: Mapping[str, int]) -> tuple[Shortage, ...]:
    """Every resource that is asked for, is limited, and does not fit."""
    return tuple(
        Shortage(name, amount, used.get(name, 0), cap)
        for name, cap in limit.items()
        if (amount := asked.get(name)) and used.get(name, 0) + amount > cap
    )
