"""Which namespaces a tenant gets, and what finding them costs the API server."""

import pytest

from pgsched.kube import access
from pgsched.sandbox import objects as k
from pgsched.web import grants
from support import eventually
from support.accounts import account, admit

NAMESPACES = 60


@pytest.fixture
def reviews(monkeypatch):
    """The namespaces that the API server has been asked about."""
    asked, allowed = [], access.allowed

    async def counted(client, user, verb, resource, namespace):
        asked.append(namespace)
        return await allowed(client, user, verb, resource, namespace)

    monkeypatch.setattr(access, "allowed", counted)
    return asked


def test_reviews_follow_bindings_and_not_the_number_of_namespaces(
    loop, client, connect_as, cluster, reviews, monkeypatch
):
    cluster.create(*(k.namespace(f"team-{n:04}") for n in range(NAMESPACES)))
    user = loop.wait(access.authenticate(client, account(cluster, "ann")))
    admit(cluster, "ann", "team-0058", "list")
    admit(cluster, "ann", "team-0059", "get")
    known = grants.Grants(client)

    def seen(by=known):
        return loop.wait(by.viewer(user)).namespaces

    assert seen() == seen() == {"team-0058"}
    assert {"team-0058", "team-0059"} <= set(reviews) and len(reviews) <= 23

    # Without the right to list RoleBindings, every namespace is asked about, but only once.
    rules = ("authorization.k8s.io", ["subjectaccessreviews"], ["create"]), ("", ["namespaces"], ["list"])
    unguided = grants.Grants(connect_as({"token": account(cluster, "pgsched", *rules)}))
    monkeypatch.setattr(grants, "TRUSTED_S", 0)
    assert seen(unguided) == {"team-0058"}
    reviews.clear()
    assert seen(unguided) == {"team-0058"} and len(reviews) <= 22

    # An edited role changes no binding, so it is found when its namespace has its turn.
    cluster.patch(
        "Role", "ann", {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}, "team-0059"
    )
    cluster.delete("RoleBinding", "ann", "team-0058")
    monkeypatch.setattr(grants, "_REFUSED_S", 0)
    eventually(lambda: seen(unguided), equals={"team-0059"})
