"""Service accounts with chosen rights."""

from pgsched.sandbox import objects as k
from support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"


def account(cluster, name, *rules):
    """Create a service account in `default` and return a token. A rule is (API group, resources, verbs)."""
    cluster.create(k.manifest("v1", "ServiceAccount", name, "default"))
    if rules:
        grant(cluster, name, *rules)
    path = f"{cluster.path('ServiceAccount', name)}/token"
    return cluster.request("POST", path, {"spec": {}})["status"]["token"]


def grant(cluster, name, *rules):
    """Give the account these rights, and wait until they are in force."""
    listed = [{"apiGroups": [group], "resources": resources, "verbs": verbs} for group, resources, verbs in rules]
    cluster.create(
        k.manifest(f"{_RBAC}/v1", "ClusterRole", name, rules=listed),
        k.manifest(
            f"{_RBAC}/v1",
            "ClusterRoleBinding",
            name,
            roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        ),
    )
    _await_right(cluster, name, rules[0])


def admit(cluster, name, namespace, *verbs):
    """Give the account these rights on pods in one namespace, and wait until they are in force."""
    cluster.create(
        k.manifest(
            f"{_RBAC}/v1", "Role", name, namespace, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]
        ),
        k.manifest(
            f"{_RBAC}/v1",
            "RoleBinding",
            name,
            namespace,
            roleRef={"apiGroup": _RBAC, "kind": "Role", "name": name},
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        ),
    )
    _await_right(cluster, name, ("", ["pods"], verbs), namespace)


def _await_right(cluster, name, rule, namespace=""):
    group, resources, verbs = rule
    resource, _, subresource = resources[0].partition("/")
    attributes = {"group": group, "resource": resource, "subresource": subresource, "verb": verbs[0]}
    attributes["namespace"] = namespace
    review = {"spec": {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: cluster.request("POST", path, review)["status"]["allowed"], "the rights are in force")
