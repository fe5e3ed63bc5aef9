"""The configuration in force, in no dialect."""

from fnmatch import fnmatchcase
from typing import Any

from msgspec import field

from pgsched.model.queue_specs import PlacementRule, QueueSettings, QueueSpec
from pgsched.model.records import Record, Value

ACTIVE = "active"
ANY_SIZE = 2**31


class PluginConfig(Value, frozen=True):
    name: str
    arguments: dict[str, Any] = {}
    off: tuple[str, ...] = ()
    """Hooks that it must not take part in."""


class Rules(Value, frozen=True):
    """How the apps of one dialect are treated. The defaults are pgsched's own policy."""

    on_hold: str = ""
    """Why none of them may be placed, rejected or evicted: their configuration is missing or was never valid."""
    placement: str = "namespace"
    """Their queue is named after their `namespace`, is an `object`, or is chosen by an integration's rule."""
    fail_refused: bool = False
    """An app that no queue takes fails. Otherwise it waits."""
    evicts_as: str = ""
    """The dialect whose configuration gave the rules of eviction below. It is only for explaining them."""
    preempt: bool = True
    """They evict, and are evicted, for priority within a queue."""
    preempt_within_app: bool = False
    preempt_equals: bool = True
    """A plugin may offer them victims of their own priority."""
    reclaim: str = "shares"
    """They evict, and are evicted, across queues: `never`, for the plugins' `shares`, or by an integration's rule."""
    surplus_reclaims: bool = True
    """Pods beyond a gang's minimum reclaim too."""
    whole_gangs: bool = True
    """They may take a whole gang, and be taken whole."""
    whole_gangs_up_to: dict[str, int] = {}
    """Failing that, the rules of eviction under which they still may, each with the largest minimum of such a gang.

    A gang that is below its minimum goes whatever its size.
    """
    before_admission: bool = True
    """A group may be admitted on the strength of what it can evict."""
    by_run_time: bool = True
    """Their run times may bear on their order."""
    announce: bool = False
    """Each step of their pods is told in an event."""
    linger_s: float = 0
    """How long an app without pods waits for more before it completes."""

    @property
    def reclaims_by_pod(self) -> bool:
        """An integration's rule takes single pods, so a gang, or a pod that owns others, is no shield against it."""
        return self.reclaim not in ("never", "shares")

    @property
    def implies_groups(self) -> bool:
        """An app without a group is treated as a gang with a minimum of 1."""
        return self.placement == "object" and not self.whole_gangs


class Source(Value, frozen=True):
    """One dialect's configuration, or pgsched's own, as its users wrote it."""

    valid: dict[str, str] | None = None
    """The keys and texts that were last valid."""
    error: str = ""
    """What is wrong with the present ones."""
    warnings: tuple[str, ...] = ()
    origin: str = ""
    """The ConfigMaps that `valid` was read from."""


DEFAULT_ACTIONS = ("enqueue", "allocate", "backfill", "reclaim", "preempt", "reserve")
DEFAULT_TIERS = (
    tuple(PluginConfig(name) for name in ("priority", "gang", "conformance", "pdb", "cdp")),
    (
        *(PluginConfig(name) for name in ("usage-memory", "resourcequota", "overcommit")),
        PluginConfig("drf", off=("preemptable",)),  # It would evict for an equal priority.
        PluginConfig("shortest-first"),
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
    pods_declare_gangs: bool = field(default=True, name="placeholders")
    synthetic_pods: dict[str, str] = field(default={}, name="placeholder_settings")
    """How an integration is to make its own pods. The engine does not read it."""
    quota_preemption: bool = False
    volume_timeout_s: float = 600
    ignored_provisioners: tuple[str, ...] = ()
    sources: dict[str, Source] = {}
    queue_settings: tuple[QueueSettings, ...] = ()
    """The queues of pgsched.yaml, parents first."""
    topology: tuple[str, ...] = ()
    """The node labels that are the network's levels, widest first."""
    time_zone: str = "UTC"
    """In which budgets' periods begin."""


DEFAULT_RULES = Rules()
DEFAULT_CONFIG = Config(ACTIVE)


def listing(config: Config, namespace: str) -> tuple[str, ...]:
    """The queues that list a namespace. An exact name goes before a pattern, and a longer pattern before a shorter."""
    matches = (
        (pattern != namespace, pattern.count("*") - len(pattern), precedence(queue.path), queue.path)
        for queue in config.queue_settings
        for pattern in queue.namespaces
        if fnmatchcase(namespace, pattern)
    )
    return tuple(dict.fromkeys(path for *_, path in sorted(matches)))


def precedence(path: str) -> tuple[int, str]:
    """Among queues that list a namespace alike. The file's order cannot decide, since Helm sorts keys."""
    return -path.count("."), path
