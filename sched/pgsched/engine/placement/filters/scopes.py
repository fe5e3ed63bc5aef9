"""Which pods a term is about, and the tags by which pods and terms find each other without a scan."""

from collections.abc import Iterator
from typing import Protocol

from pgsched.model.cluster import Model, Topic
from pgsched.model.constraints import Labels, PodTerm, matches
from pgsched.model.objects import Namespace

Tag = tuple[str, str]
"""A label, or one of the two pseudo-labels below, which no real label can equal."""

_NAMESPACE = "@namespace"
_EVERY_POD: Tag = ("@", "")


class Labelled(Protocol):
    """A pod, or its `NodeUsage`."""

    @property
    def namespace(self) -> str: ...
    @property
    def labels(self) -> Labels: ...


def tags(pod: Labelled) -> tuple[Tag, ...]:
    return *pod.labels.items(), (_NAMESPACE, pod.namespace), _EVERY_POD


def anchors(term: PodTerm) -> Iterator[tuple[Tag, ...]]:
    """Sets of tags, the broadest last. A pod that the term covers has exactly one tag of each set."""
    for requirement in term.selector:
        if requirement.operator == "In":
            yield tuple((requirement.key, value) for value in dict.fromkeys(requirement.values))
    if term.namespace_selector is None:
        yield tuple((_NAMESPACE, name) for name in dict.fromkeys(term.namespaces))
    else:
        yield (_EVERY_POD,)


def covers(model: Model, term: PodTerm, pod: Labelled) -> bool:
    if pod.namespace not in term.namespaces:
        if term.namespace_selector is None:
            return False
        namespace = model.all(Namespace).get(pod.namespace)
        if not matches(term.namespace_selector, namespace.labels if namespace else {}):
            return False
    return matches(term.selector, pod.labels)


def scope_topics(*terms: PodTerm) -> tuple[Topic, ...]:
    """What can change whom the terms cover, though no pod changes."""
    return (Namespace,) if any(term.namespace_selector for term in terms) else ()
