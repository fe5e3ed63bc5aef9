"""Every collection that pgsched mirrors."""

from functools import partial

from pgsched.integrations import shadow
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import policies, volumes
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.kubernetes.daemon_sets import decode_daemon_set
from pgsched.integrations.kubernetes.nodes import decode_node
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.volcano import numa
from pgsched.integrations.volcano import objects as volcano
from pgsched.integrations.yunikorn import objects as yunikorn
from pgsched.model.api import Watched
from pgsched.model.nodes import Node
from pgsched.model.objects import DisruptionBudget, Namespace, PriorityClass, Quota
from pgsched.model.pods import DaemonSet, Pod


def watched(installation: Installation) -> list[Watched]:
    classes = path("priorityclasses", api="/apis/scheduling.k8s.io/v1")
    budgets = path("poddisruptionbudgets", api="/apis/policy/v1")
    decode = shadow.decode_pod if installation.shadow else decode_pod
    names = frozenset(installation.scheduler_names)
    return [
        # With no selector on the phase: under one, success, failure and deletion look alike.
        Watched("pods", path("pods"), Pod, partial(decode, names, volcano_namespaces=installation.volcano_namespaces)),
        Watched("nodes", path("nodes"), Node, partial(decode_node, installation.node_selector)),
        Watched("namespaces", path("namespaces"), Namespace, policies.decode_namespace),
        Watched("priorityclasses", classes, PriorityClass, policies.decode_priority_class),
        Watched("resourcequotas", path("resourcequotas"), Quota, policies.decode_quota),
        Watched("poddisruptionbudgets", budgets, DisruptionBudget, policies.decode_budget),
        Watched("daemonsets", path("daemonsets", api="/apis/apps/v1"), DaemonSet, decode_daemon_set, optional=True),
        *volumes.watched(),
        *numa.watched(),
        *volcano.watched(installation),
        *yunikorn.watched(installation),
    ]
