"""The shared control plane, as one test sees it."""

import time

from pgsched.sandbox import objects, pod_status
from pgsched.sandbox.client import STRATEGIC_MERGE, Client, concurrently, ignoring
from pgsched.sandbox.kubelet import Kubelet

# Kinds that hold only the API server's own objects, and CRDs, which the fixture manages.
_KEPT_KINDS = {"APIService", "CustomResourceDefinition", "FlowSchema", "IPAddress", "ServiceCIDR"}


class Cluster(Client):
    def __init__(self, control_plane):
        super().__init__(control_plane.url, control_plane.token, control_plane.certificate)
        self.kubeconfig = control_plane.kubeconfig
        self.kubelet = Kubelet(self)

    def phase(self, pod, namespace="default"):
        """The pod's phase, or None if it is gone."""
        found = self.get("Pod", pod, namespace)
        return found and found["status"]["phase"]

    def condition(self, pod, kind="PodScheduled", namespace="default"):
        """One of the pod's conditions, or {} while it has none of that type."""
        conditions = self.get("Pod", pod, namespace)["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def finish(self, pod, phase="Succeeded", namespace="default"):
        status = pod_status.ended(self.get("Pod", pod, namespace), time.time(), {"Succeeded": 0, "Failed": 1}[phase])
        path = self.path("Pod", pod, namespace)
        self.request("PATCH", f"{path}/status", {"status": status}, content_type=STRATEGIC_MERGE)

    def wipe(self):
        """Remove every object that the API server did not make itself."""
        kinds = [
            kind
            for kind, resource in self.discover().items()
            if {"list", "delete"} <= set(resource.verbs) and kind not in _KEPT_KINDS | {"Namespace"}
        ]
        listed = concurrently(lambda kind: self.list(kind, metadata_only=True), kinds)
        found = [(kind, obj["metadata"]) for kind, items in zip(kinds, listed, strict=True) for obj in items]
        concurrently(lambda each: self._remove(*each), [each for each in found if not _is_built_in(each[1])])
        concurrently(self._reset_namespace, [each["metadata"] for each in self.list("Namespace")])

    def _remove(self, kind, metadata):
        name, namespace = metadata["name"], metadata.get("namespace")
        with ignoring(404):
            if metadata.get("finalizers"):
                self.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
            self.delete(kind, name, namespace)

    def _reset_namespace(self, metadata):
        name = metadata["name"]
        path = self.path("Namespace", name)
        if name not in ("default", objects.HOME_NAMESPACE) and not _is_built_in(metadata):
            # This is the namespace controller's last step, and none runs by now.
            self.request("PUT", f"{path}/finalize", objects.namespace(name))
            with ignoring(404):
                self.delete("Namespace", name)
                self.delete("Namespace", name)
        elif metadata.get("annotations") or len(metadata["labels"]) > 1:
            self.request("PUT", path, objects.namespace(name))


def _is_built_in(metadata):
    """The API server also writes the status of what others made, such as a ResourceQuota's use."""
    writers = [entry["manager"] for entry in metadata.get("managedFields", []) if "subresource" not in entry]
    return "kube-apiserver" in writers
