"""What Volcano would evict under a configuration's actions and tiers, as rules that the engine can follow."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from pgsched.engine.plugin import PREEMPT, RECLAIM
from pgsched.integrations.installation import VOLCANO
from pgsched.integrations.volcano.tiers import HIERARCHY, Tiers
from pgsched.model.config import ANY_SIZE, PluginConfig, Rules

Arguments = Mapping[tuple[str, str], Any]
"""By action and name."""

GANG_ACTIONS = {PREEMPT: "gangpreempt", RECLAIM: "gangreclaim"}
WHOLE_BUNDLES = "allowWholeBundle"

_HOOKS = {PREEMPT: "preemptable", RECLAIM: "reclaimable"}
_SHARING = frozenset({"proportion", "capacity", "drf"})
_VOTERS = {
    PREEMPT: frozenset({"priority", "gang", "conformance", "pdb", "cdp", "drf"}),
    RECLAIM: frozenset({"gang", "conformance", "pdb", "cdp", *_SHARING}),
}
# The gang actions ask these whatever their flags say.
_GANG_ACTION_VOTERS = frozenset({"priority", "gang", "conformance", "capacity"})


def with_votes(tiers: Tiers, actions: Collection[str]) -> Tiers:
    """Where a gang action is listed without its plain one, the flags of the plain one do not count."""
    unflagged = {_HOOKS[rule] for rule, action in GANG_ACTIONS.items() if action in actions and rule not in actions}

    def voting(plugin: PluginConfig) -> PluginConfig:
        if plugin.name in _GANG_ACTION_VOTERS:
            return replace(plugin, off=tuple(hook for hook in plugin.off if hook not in unflagged))
        if plugin.name == "drf" and _HOOKS[PREEMPT] in unflagged:
            return replace(plugin, off=tuple(sorted({*plugin.off, _HOOKS[PREEMPT]})))
        return plugin

    return tuple(tuple(map(voting, tier)) for tier in tiers)


def eviction_rules(rules: Rules, actions: Collection[str], tiers: Tiers, arguments: Arguments) -> Rules:
    listed = [rule for rule, action in GANG_ACTIONS.items() if rule in actions or action in actions]
    largest = {rule: _largest_whole_gang(rule, actions, tiers, arguments) for rule in listed}
    whole_gangs = arguments.get((PREEMPT, "wholeGangs"), False)
    return replace(
        rules,
        evicts_as=VOLCANO,
        preempt=PREEMPT in listed,
        preempt_within_app=PREEMPT in actions,
        preempt_equals=PREEMPT in actions,
        reclaim="shares" if RECLAIM in listed else "never",
        surplus_reclaims=RECLAIM in actions or whole_gangs,
        whole_gangs=whole_gangs,
        whole_gangs_up_to={rule: size for rule, size in largest.items() if size is not None},
    )


def _largest_whole_gang(rule: str, actions: Collection[str], tiers: Tiers, arguments: Arguments) -> int | None:
    gang_action = GANG_ACTIONS[rule]
    if gang_action in actions and arguments.get((gang_action, WHOLE_BUNDLES), True):
        return ANY_SIZE
    votes = [names for tier in tiers if (names := {plugin.name for plugin in tier if _votes(plugin, rule)})]
    if rule in actions:
        # The first tier that offers a victim decides, so the gang plugin guards nothing from a later one.
        if not votes or "gang" not in votes[0]:
            return ANY_SIZE
        # Where it offers none, a later tier's shares decide. That is how Volcano reclaims a job of one pod.
        if rule == RECLAIM and any(names & _SHARING for names in votes[1:]):
            return 1
    # To the gang actions, all of a gang that is already below its minimum is surplus.
    return 0 if gang_action in actions and any("gang" in names for names in votes) else None


def _votes(plugin: PluginConfig, rule: str) -> bool:
    if rule == RECLAIM and plugin.name == "drf" and not plugin.arguments.get(HIERARCHY):
        return False
    return plugin.name in _VOTERS[rule] and _HOOKS[rule] not in plugin.off
