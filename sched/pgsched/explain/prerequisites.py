"""What an app needs, where the engine cannot try the change. Other obstacles may stand behind it."""

from collections.abc import Iterator

from pgsched.explain.words import count
from pgsched.integrations.installation import SETTINGS
from pgsched.model.waits import NO_MORE_PLACEHOLDERS, NO_MORE_PODS, Code, Wait

_FOR_CAUSES = {
    "existing_anti_affinity": "For {nodes}: other labels than those that their pods' anti-affinity selects.",
    "no_volume": "For {nodes}: a PersistentVolume that suits its claim, or a StorageClass that provisions one.",
    "storage_capacity": "For {nodes}: a smaller volume, or more storage.",
}
_ROUTINE = "Nothing: this step ends by itself."
_FOR_CODES = {
    Code.GANG_INCOMPLETE: "Its missing pods must be created.",
    Code.TIER_MISSING: "Ask for another tier or the mode soft. Or put right the HyperNodes, or the right to list them.",
    Code.QUEUE_REFUSED: "Name a leaf queue that admits its user, or change the placement rules or ACLs.",
    Code.APP_ENDING: _ROUTINE,
    Code.OWNER_UNSEEN: "Nothing, unless it lasts: then the leader's log says why {subject} cannot be read.",
    Code.OWNER_UNREADABLE: "Correct {subject}. The leader's log says what in it cannot be read.",
    Code.OWNER_SUSPENDED: "Resume {subject}, or scale it up.",
    Code.OWNER_DENIED: "An administrator can give pgsched the rights to list and watch that kind.",
    Code.GROUP_MISSING: "Create the PodGroup {subject} in its namespace.",
    Code.CONFIG_MISSING: "Put the configuration right. `pgsched config check` tests a file.",
    Code.PLACEHOLDERS: "Room for the placeholders. Ask why about the app {subject} to see what they lack.",
    Code.VICTIMS_LEAVING: _ROUTINE,
    Code.GANG_HELD: _ROUTINE,
    Code.VOLUMES_BINDING: "Nothing, unless it lasts: then look at the claims' events and at their provisioner.",
    Code.VOLUME: "Put {subject} right: its events say more.",
    Code.DEVICE_CLAIM: "Nothing, unless it lasts: then put right the ResourceClaim, its template or its DeviceClass.",
    Code.DEVICES_BINDING: "Nothing, unless it lasts: then look at the devices' driver, and at any claims' status.",
    Code.BIND_REFUSED: "Remove whatever refuses the binding, such as an admission webhook. It is tried again.",
    Code.GATED: "Whoever set its scheduling gates must remove them.",
    Code.ON_HOLD: "`pgsched release` lets it start. Only an administrator can end an administrator's hold.",
    Code.OWNER_KILLED: "Delete its owner, which goes on making pods. Or `pgsched release` lets them start after all.",
    Code.UNSUPPORTED: "Drop the requirement, or give the pod to a scheduler that supports it.",
    Code.INVALID: "Correct the setting.",
    Code.SET_ASIDE: "Make the pod again without what is named above. If that is no limit, tell the cluster's operator.",
    Code.PLUGIN_FAILED: "Repair or remove the plugin {subject}. The leader's log has its traceback.",
    Code.PLUGIN_REFUSED: "Meet the condition of the plugin {subject}.",
    Code.OTHER_SCHEDULER: "That is up to the scheduler named {subject}.",
}


def lacks_pods_for_a_quota(wait: Wait) -> bool:
    """No trial can show what follows, since the pods do not exist."""
    return wait.code is Code.NAMESPACE_QUOTA and wait.detail in (NO_MORE_PODS, NO_MORE_PLACEHOLDERS)


def prerequisites(wait: Wait) -> Iterator[str]:
    if lacks_pods_for_a_quota(wait):
        yield f"Room under the ResourceQuota {wait.subject} for its missing pods: raise it, or end other pods."
    if wait.code is Code.QUEUE_REFUSED and SETTINGS in wait.detail:
        yield f"Name a queue that its namespace may use, or add the namespace to that queue in {SETTINGS}."
    elif wait.code in _FOR_CODES:
        yield _FOR_CODES[wait.code].format(subject=wait.subject)
    for cause in wait.causes:
        if cause.code in _FOR_CAUSES:
            yield _FOR_CAUSES[cause.code].format(nodes=count(cause.nodes, "node"))
