"""The rows in which the cycle keeps the pod sets that follow from pods' labels and ranks."""

from msgspec.structs import replace

from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.workload import PodSet

MOST_DERIVED_SETS = 2500


class DerivedGang(Record, frozen=True):
    """By its app's key. It takes the place of the declared tree, all of whose sets it has."""

    gang: PodSet


class DerivedRole(Record, frozen=True):
    """By the pod's UID: its innermost set in the `DerivedGang`."""

    app: str
    role: str

    def added_to(self, pod: Pod) -> Pod:
        """The topology that the pod asks for has become that of a set in the tree."""
        if pod.app != self.app or pod.member is None:
            return pod
        return replace(pod, member=replace(pod.member, role=self.role, topology=None))
