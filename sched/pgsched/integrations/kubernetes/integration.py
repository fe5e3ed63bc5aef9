"""Kubernetes' own objects."""

from functools import partial

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import (  # noqa: F401
    calls,
    claim_calls,
    devices,
    events,
    policies,
    shadow,
    users,
    volume_calls,
    volumes,
)
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.daemon_sets import decode_daemon_set
from pgsched.integrations.kubernetes.nodes import decode_node
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.registry import Integration
from pgsched.model.api import Watched
from pgsched.model.nodes import Node
from pgsched.model.objects import DisruptionBudget, Namespace, PriorityClass, Quota
from pgsched.model.pods import DaemonSet, Pod


class Kubernetes(Integration):
    precedence = 0
    marks = users.USER, users.GROUPS
    api_versions = {"PriorityClass": "scheduling.k8s.io/v1"}

    def watched(self, installation: Installation) -> list[Watched]:
        classes = path("priorityclasses", api="/apis/scheduling.k8s.io/v1")
        budgets = path("poddisruptionbudgets", api="/apis/policy/v1")
        own = partial(decode_pod, trust_users_outside=installation.trust_users_outside)
        decode = shadow.decode_pod if installation.shadow else own
        names = frozenset(installation.scheduler_names)
        return [
            # With no selector on the phase: under one, success, failure and deletion look alike.
            Watched("pods", path("pods"), Pod, partial(decode, names, own_namespace=installation.namespace)),
            Watched("nodes", path("nodes"), Node, partial(decode_node, installation.node_selector)),
            Watched("namespaces", path("namespaces"), Namespace, policies.decode_namespace),
            Watched("priorityclasses", classes, PriorityClass, policies.decode_priority_class),
            Watched("resourcequotas", path("resourcequotas"), Quota, policies.decode_quota),
            Watched("poddisruptionbudgets", budgets, DisruptionBudget, policies.decode_budget),
            Watched("daemonsets", path("daemonsets", api="/apis/apps/v1"), DaemonSet, decode_daemon_set, optional=True),
            *volumes.watched(),
            *devices.watched(),
        ]


INTEGRATION = Kubernetes
