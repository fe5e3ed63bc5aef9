"""Annotations that mean the same on a pod and on a PodGroup, in every dialect."""

from collections.abc import Mapping
from typing import NamedTuple

from pgsched.integrations.kubernetes.quantity import duration_s
from pgsched.integrations.kubernetes.selectors import is_label_key
from pgsched.model.workload import Topology

QUEUE = "pgsched.io/queue"
"""A label, of a pod or its owner."""
GANG = "pgsched.io/gang"
"""An annotation, of an owner or in its pod template."""
RUN_TIME = "pgsched.io/run-time"
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
_NAMES_INDEX = "kueue.x-k8s.io/pod-group-pod-index-label"
_INDEXES = (
    "kueue.x-k8s.io/pod-group-pod-index",
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
)


class Hints(NamedTuple):
    run_time_s: float | None
    topology: Topology | None
    invalid: str
    warnings: tuple[str, ...]


def gang_size(key: str, text: str) -> bool | int:
    """Whether all the pods are a gang or none, or else how many. Raises ValueError."""
    word = text.strip().lower()
    if key == GANG and word in ("true", "false"):
        return word == "true"
    if size := whole_number(word):
        return size
    raise ValueError(f"{key}: {text[:40]!r} is not {'true, false or ' * (key == GANG)}a positive number of pods")


def opts_out(annotations: Mapping[str, str]) -> bool:
    return annotations.get(GANG, "").strip().lower() == "false"


def hints(annotations: Mapping[str, str]) -> Hints:
    run_time_s, topology, invalid, warnings = None, None, "", []
    if text := annotations.get(RUN_TIME, "").strip():
        try:
            run_time_s = duration_s(text, as_go=False) or None
        except ValueError as error:
            warnings.append(f"{RUN_TIME}: {error}")
    for name in (PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY):
        if key := annotations.get(name, "").strip():
            complaint = f"{name}: {key[:40]!r} is not the key of a label"
            if is_label_key(key) and topology:
                topology = Topology(topology.key, False, within=key)
            elif is_label_key(key):
                topology = Topology(key, required=name == REQUIRED_TOPOLOGY)
            elif name == REQUIRED_TOPOLOGY:
                invalid = complaint
            else:
                warnings.append(complaint)
    return Hints(run_time_s, topology, invalid, tuple(warnings))


def rank(labels: Mapping[str, str], annotations: Mapping[str, str]) -> int | None:
    """A pod's index: in the label that it names for Kueue, or else as Kueue, a Job or a StatefulSet writes it."""
    for key in (annotations.get(_NAMES_INDEX, ""), *_INDEXES):
        if key in labels:
            return whole_number(labels[key])
    return None


def whole_number(text: str | None) -> int | None:
    return int(text) if text and len(text) < 10 and text.isascii() and text.isdigit() else None
