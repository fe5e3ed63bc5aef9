"""Mirrors of Kubernetes' storage objects, and the writes that bind a claim for its first consumer."""

from pgsched.model.constraints import Labels, Requirement, Selector, matches
from pgsched.model.effects import Effect
from pgsched.model.records import Record, Ref, Value

Reach = tuple[Selector, ...] | None
"""The nodes whose labels match one of these. None is every node."""

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
ZONE_LABELS = {
    ZONE: ZONE,
    REGION: REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}
"""Each with the label that stands in for it on a node that lacks it."""

EBS_DRIVER = "ebs.csi.aws.com"
GCE_DRIVER = "pd.csi.storage.gke.io"


class Grade(Value, frozen=True, cache_hash=True):
    """What a claim asks for, or a volume offers."""

    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    attributes_class: str = ""
    selector: Selector = ()
    """A claim's, for the labels of volumes."""


class VolumeClaim(Record, frozen=True):
    """A PersistentVolumeClaim, by `namespace/name`."""

    uid: str
    grade: Grade
    volume: str = ""
    bound: bool = False
    """The volume controller has finished with it. Naming a volume is not enough."""
    lost: bool = False
    terminating: bool = False
    controller_uid: str = ""
    selected_node: str = ""
    version: str = ""
    """Its resourceVersion, until it is bound."""
    invalid: str = ""
    """The limit that it is past. Its pods wait until something else binds it."""

    @property
    def ref(self) -> Ref:
        namespace, _, name = self.key.partition("/")
        return Ref("PersistentVolumeClaim", namespace, name, self.uid)


class Volume(Record, frozen=True):
    """A PersistentVolume, by name."""

    grade: Grade
    reach: Reach = None
    zones: tuple[Requirement, ...] = ()
    labels: Labels = {}
    driver: str = ""
    """With `handle`: what takes an attach slot, if anything does."""
    handle: str = ""
    claim: str = ""
    """The key of the claim that it is bound to or set aside for."""
    claim_uid: str = ""
    available: bool = False
    terminating: bool = False
    version: str = ""
    """Its resourceVersion, until it has a `claim_uid`."""

    def could_hold(self, wanted: Grade) -> bool:
        """All that is asked of a volume that was set aside for the claim."""
        offered = self.grade
        return (
            offered.size >= wanted.size
            and offered.storage_class == wanted.storage_class
            and offered.block == wanted.block
            and offered.attributes_class == wanted.attributes_class
            and not self.terminating
        )

    def suits(self, wanted: Grade) -> bool:
        return (
            self.could_hold(wanted)
            and all(mode in self.grade.access_modes for mode in wanted.access_modes)
            and matches(wanted.selector, self.labels)
        )


class StorageClass(Record, frozen=True):
    provisioner: str = ""
    """Empty if its volumes are made by hand."""
    driver: str = ""
    waits_for_consumer: bool = False
    reach: Reach = None


class AttachLimits(Record, frozen=True):
    """A CSINode, by the node's name."""

    by_driver: dict[str, int] = {}


class CapacityTracking(Record, frozen=True):
    """A CSIDriver that publishes its capacity, by name."""


class StorageCapacity(Record, frozen=True):
    storage_class: str
    selector: Selector
    largest: int
    """The size of the largest volume that could be made for the selected nodes."""


class Attachment(Record, frozen=True):
    node: str
    driver: str
    volume: str


class Setbacks(Record, frozen=True):
    """The failed attempts to bind the claim with this key."""

    claim_uid: str
    count: int = 0
    nodes: tuple[str, ...] = ()
    """Those for which its provisioner refused, latest last."""


class ClaimVolume(Effect, frozen=True):
    """Points a volume at a claim, if the volume is still at `version`. The volume controller does the rest."""

    claim: Ref
    version: str
    set_aside: bool = False
    """Someone had already named the claim in the volume."""


class SelectNode(Effect, frozen=True):
    """Asks the provisioner for a volume that this node can use, if the claim is still at `version`."""

    node: str
    version: str
