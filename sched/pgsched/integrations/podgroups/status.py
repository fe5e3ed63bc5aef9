"""A PodGroup's conditions, and the effect that writes one."""

import msgspec

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.answers import call, judged, path, timestamp
from pgsched.model.api import STRATEGIC_PATCH, Call, Request
from pgsched.model.effects import Effect, Urgency, effect_key
from pgsched.model.groups import Group
from pgsched.model.records import Value

API = "/apis/scheduling.k8s.io"
SCHEDULED, INITIALLY_SCHEDULED = "PodGroupScheduled", "PodGroupInitiallyScheduled"
DISRUPTION_TARGET = "DisruptionTarget"
MESSAGE_LENGTH = 1000


class Condition(Value, frozen=True):
    type: str
    holds: bool
    reason: str
    message: str


class GroupStatus(Value, frozen=True):
    api_version: str
    """The one in which the group was read, and so can be written."""
    generation: int
    conditions: tuple[Condition, ...]
    """Those that a scheduler writes."""
    since: dict[str, float]
    """When each last began or ceased to hold, by its type."""

    @property
    def scheduled_type(self) -> str:
        return SCHEDULED if self.api_version == "v1alpha2" else INITIALLY_SCHEDULED

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)


class ReportGroupCondition(Effect, frozen=True):
    urgency = Urgency.STATUS
    shares_target = True

    api_version: str
    condition: Condition
    since: float
    generation: int
    version: str = ""
    """Set when the condition is to be false, which must not undo a write that the mirror has yet to show."""

    @property
    def key(self) -> str:
        return f"{effect_key(ReportGroupCondition, self.target)}/{self.condition.type}"


def group_status(group: Group) -> GroupStatus:
    return msgspec.convert(group.status, GroupStatus)


@call.register
def _report_condition(effect: ReportGroupCondition, installation: Installation) -> Call:
    target, condition = effect.target, effect.condition
    written = {
        "type": condition.type,
        "status": str(condition.holds),
        "reason": condition.reason,
        "message": condition.message,
        "observedGeneration": effect.generation,
        "lastTransitionTime": timestamp(effect.since),
    }
    metadata = {"uid": target.uid} | ({"resourceVersion": effect.version} if effect.version else {})
    address = path("podgroups", target.namespace, target.name, api=f"{API}/{effect.api_version}")
    # Conditions are merged by their type, so those of others stay.
    body = wire.encode({"metadata": metadata, "status": {"conditions": [written]}})
    response = yield Request("PATCH", f"{address}/status", body, STRATEGIC_PATCH)
    return judged(response, done=(404, 409))  # The mirror will show what happened, and the engine will look again.
