"""What pods ask for and nodes offer through other objects, such as ResourceClaims and ResourceSlices.

An allocator writes these rows. The model adds them to the pod or the node, so that every limit, share, score and bill
counts them like any other resource.
"""

from msgspec.structs import replace

from pgsched.model.device_requests import DeviceNeeds
from pgsched.model.nodes import Node
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.resources import Resources, total_of


class ExtraRequests(Record, frozen=True):
    """By the pod's UID."""

    requests: Resources = {}
    """An amount is negative where the pod's own request counts under another name."""
    device_needs: DeviceNeeds | None = None

    def added_to(self, pod: Pod) -> Pod:
        requests = {name: amount for name, amount in total_of((pod.requests, self.requests)).items() if amount > 0}
        return replace(pod, requests=requests, constraints=replace(pod.constraints, device_needs=self.device_needs))


class ExtraAllocatable(Record, frozen=True):
    """By the node's name."""

    allocatable: Resources
    """The most that the node's pods could have at once."""
    counted_elsewhere: Resources = {}
    """The part that other nodes reach too, and that the cluster's size has from one of those."""

    def added_to(self, node: Node) -> Node:
        allocatable = total_of((node.allocatable, self.allocatable))
        return replace(node, allocatable=node.allocatable | allocatable, counted_elsewhere=self.counted_elsewhere)


class ResourceAlias(Record, frozen=True):
    """By a name that a queue's settings or a group's minimum may use for a resource."""

    resource: str
