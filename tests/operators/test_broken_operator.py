"""An operator that is down takes its conversion webhook with it, and then its objects cannot be listed."""

import pytest

from pgsched.sandbox import objects as k
from pgsched.sandbox.process import free_port
from support import eventually

GROUP = "jobset.x-k8s.io"
NAME = f"jobsets.{GROUP}"
GAVE_UP = "until it can be listed"


@pytest.fixture
def unlistable_job_sets(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{free_port()}/"}}
    spec = {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "JobSet", "plural": "jobsets"},
        "versions": [
            {"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v1alpha2")
        ],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    cluster.create(k.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", NAME, spec=spec))
    eventually(lambda: "JobSet" in cluster.discover())
    cluster.create(k.manifest(f"{GROUP}/v1", "JobSet", "train", "default"))
    yield
    cluster.delete("JobSet", "train")
    cluster.delete("CustomResourceDefinition", NAME)
    eventually(lambda: "JobSet" not in cluster.discover(), timeout_s=60)


def test_a_list_is_awaited_only_if_a_pod_depends_on_it_and_not_for_ever(cluster, unlistable_job_sets, scheduler):
    member = k.pod("member", labels={"jobset.sigs.k8s.io/jobset-name": "train"})
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "train-0", "uid": "1", "controller": True}
    member["metadata"]["ownerReferences"] = [job]
    cluster.create(k.node("n"), k.pod("first"))
    replica = scheduler()
    eventually(cluster.placements, equals={"first": "n"})
    replica.wait_ready().stop()
    assert GAVE_UP not in replica.log

    cluster.create(member, k.pod("second"))
    replica = scheduler()
    eventually(lambda: "JobSet train" in cluster.condition("member").get("message", ""))
    eventually(cluster.placements, equals={"first": "n", "second": "n"})
    assert GAVE_UP in replica.log
