"""Mirrors of the smaller kinds of Kubernetes object. A namespaced one is keyed `namespace/name`."""

from pgsched.model.constraints import Labels, Selector
from pgsched.model.records import Record
from pgsched.model.resources import Resources


class Namespace(Record, frozen=True):
    labels: Labels = {}
    maximum: Resources = {}
    """With `guaranteed` and `max_apps`: limits for the dynamic queues that its apps go to."""
    guaranteed: Resources = {}
    max_apps: int = 0
    tags: dict[str, str] = {}
    """Values that placement rules can name."""
    default_queue: str = ""
    """The queue of its groups that name none."""


class PriorityClass(Record, frozen=True):
    value: int
    is_default: bool = False
    may_preempt: bool = True
    last_choice: bool = False


class Quota(Record, frozen=True):
    """A ResourceQuota's status, in the names of requests."""

    hard: Resources = {}
    used: Resources = {}


class DisruptionBudget(Record, frozen=True):
    namespace: str
    selector: Selector
    allowed: int = 0
    disrupted: tuple[str, ...] = ()
    """Names of the pods whose eviction `allowed` already reflects."""
    always_allow_unready: bool = False


class ConfigMap(Record, frozen=True):
    """Only the keys that configure a scheduler."""

    namespace: str
    name: str
    uid: str = ""
    data: dict[str, str] = {}
    unreadable: str = ""
    """Why a key could not be kept, such as its size."""
