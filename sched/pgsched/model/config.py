"""The configuration in force, in no dialect."""

from typing import Any, Literal

from pgsched.model.queue_specs import PlacementRule, QueueSpec
from pgsched.model.records import Record, Value

ACTIVE = "active"


class PluginConfig(Value, frozen=True):
    name: str
    arguments: dict[str, Any] = {}
    off: tuple[str, ...] = ()
    """Hooks that it must not take part in."""


class Rules(Value, frozen=True):
    """How the apps of one dialect are treated. The defaults are pgsched's own policy."""

    on_hold: str = ""
    """Why none of them may be placed, rejected or evicted: their configuration is missing or was never valid."""
    placement: Literal["namespace", "object", "rules"] = "namespace"
    """Their queue is named after their namespace, is a Queue object, or follows the placement rules."""
    fail_refused: bool = False
    """An app that no queue takes fails. Otherwise it waits."""
    preempt: bool = True
    """They evict, and are evicted, for priority within a queue."""
    preempt_within_app: bool = False
    reclaim: Literal["never", "shares", "laws"] = "shares"
    """They evict, and are evicted, to restore a share: as the plugins define it, or by guarantees and fences."""
    whole_gangs: bool = True
    """They may take a whole gang, and be taken whole."""
    before_admission: bool = True
    """A group may be admitted on the strength of what it can evict."""
    announce: bool = False
    """Each step of their pods is told in an event."""
    linger_s: float = 0
    """How long an app without pods waits for more before it completes."""


class Source(Value, frozen=True):
    """One dialect's configuration as its users wrote it."""

    valid: dict[str, str] | None = None
    """The keys and texts that were last valid."""
    error: str = ""
    """What is wrong with the present ones."""
    warnings: tuple[str, ...] = ()


DEFAULT_ACTIONS = ("enqueue", "allocate", "backfill", "reclaim", "preempt", "reserve")
DEFAULT_TIERS = (
    tuple(PluginConfig(name) for name in ("priority", "gang", "conformance", "pdb", "cdp")),
    (
        *(PluginConfig(name) for name in ("usage-memory", "resourcequota", "overcommit")),
        PluginConfig("drf", off=("preemptable",)),  # It would evict for an equal priority.
        *(PluginConfig(name) for name in ("predicates", "capacity", "nodegroup", "nodeorder", "packing")),
    ),
)


class Config(Record, frozen=True):
    """There is one, under the key `ACTIVE`."""

    version: str = ""
    """A digest of what is in force. Decisions record it."""
    actions: tuple[str, ...] = DEFAULT_ACTIONS
    tiers: tuple[tuple[PluginConfig, ...], ...] = DEFAULT_TIERS
    rules: dict[str, Rules] = {}
    """By dialect. One that is missing has the defaults."""
    queues: tuple[QueueSpec, ...] = ()
    """Parents first."""
    placement_rules: tuple[PlacementRule, ...] = ()
    placeholders: bool = True
    placeholder_settings: dict[str, str] = {}
    """How placeholder pods are made. The engine passes it on unread."""
    quota_preemption: bool = False
    volume_timeout_s: float = 600
    ignored_provisioners: tuple[str, ...] = ()
    sources: dict[str, Source] = {}


DEFAULT_RULES = Rules()
DEFAULT_CONFIG = Config(ACTIVE)
