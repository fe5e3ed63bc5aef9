"""Kueue admits and never binds. pgsched reads what it leaves on pods, and writes none of its objects."""

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kueue import pod_groups, pod_sets, topologies
from pgsched.integrations.kueue.assignments import without_assigned_requests
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.pods import Member


class Kueue(Integration):
    marks = (pod_groups.NAME,)

    def watched(self, installation: Installation) -> list[Watched]:
        return [topologies.watched()]

    def gang_of(self, pod: wire.Pod, member: Member) -> tuple[str, Member] | None:
        return pod_groups.member_of(pod.metadata, member)

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        return pod_sets.annotated(meta.annotations, member)

    def narrowed(self, pod: wire.Pod) -> wire.Pod:
        return without_assigned_requests(pod)


INTEGRATION = Kueue
