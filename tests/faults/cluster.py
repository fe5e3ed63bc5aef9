"""Kubernetes' own actors: kubelets, the resource-claim controller, the garbage collectors, and another scheduler."""

import itertools
import time
from collections import Counter

from devices import api_objects as dra
from faults.api_server import has_ended, is_leaving, key_of, merged, name_of, node_of, uid_of
from faults.clock import later
from pgsched.sandbox import objects as k
from pgsched.sandbox import pod_status

RIVAL = "rival"
_UNREACHABLE = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]


def requests_of(pod):
    asked = pod["spec"]["containers"][0]["resources"]["requests"]
    return Counter({name: int(asked[name]) for name in ("cpu", k.GPU) if name in asked})


def claims_of(pod):
    """The names of those that exist by now."""
    made = [each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ())]
    return made + [it["resourceClaimName"] for it in pod["spec"].get("resourceClaims", ()) if "resourceClaimName" in it]


def owned_by(owner, controller=True):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "uid": uid_of(owner)}
    return {"metadata": {"ownerReferences": [reference | {"controller": controller}]}}


class Cluster:
    def __init__(self, api, trace, random):
        self._api, self._trace, self._random = api, trace, random
        self.sizes = {
            f"node-{i}": Counter({"cpu": random.choice([8, 8, 12]), k.GPU: random.choice([0, 2])})
            for i in range(random.randint(3, 4))
        }
        self.sizes["node-0"][k.GPU] = 2
        self.devices = dict.fromkeys(list(self.sizes)[-2:], 4)
        self.lost = set()
        self._numbers = itertools.count(1)
        api.listeners.append(self._changed)
        api.create(dra.device_class(), "admin")
        for name in self.sizes:
            self._join(name)

    def _soon(self, function, *arguments):
        later(self._random.choice([0.02, 0.1, 0.5, 2]) * self._random.uniform(0.5, 1), function, *arguments)

    def _changed(self, plural, old, new, by):
        if plural == "resourceclaims" and new:
            self._soon(self._tidy_claim, new)
        if plural != "pods":
            return
        if new and node_of(new) and not (old and node_of(old)):
            later(self._random.uniform(0.01, 0.5), self._as_kubelet, self._admit, new)
        if new and is_leaving(new) and not is_leaving(old):
            grace_s = new["metadata"]["deletionGracePeriodSeconds"]
            later(self._random.uniform(0.05, grace_s), self._as_kubelet, self._stop, new)
        if not old or not new:
            later(self._random.uniform(1, 5), self._collect_placeholders)
        if (new or old)["spec"].get("resourceClaims") and not (old and new and not has_ended(new)):
            self._soon(self._make_claim if not old else self._tidy_claims, new or old)

    def _as_kubelet(self, act, pod):
        if not (pod := self._api.current("pods", pod)):
            return
        if node_of(pod) in self.lost:
            later(1, self._as_kubelet, act, pod)
        else:
            act(pod)

    def _admit(self, pod):
        if has_ended(pod) or is_leaving(pod):
            return
        node = node_of(pod)
        running = [each for each in self._on(node) if each["status"]["phase"] == "Running"]
        if sum(map(requests_of, running), requests_of(pod)) <= self.sizes[node]:
            self._api.patch("pods", pod, {"status": pod_status.running(pod, time.time())}, "kubelet")
        else:
            self._trace.counts["pods that a kubelet rejected"] += 1
            self._api.patch("pods", pod, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, "kubelet")

    def _stop(self, pod):
        self.end(pod, pod_status.TERMINATED)
        later(self._random.uniform(0, 0.1), self._api.delete, "pods", pod, "kubelet", True)

    def end(self, pod, exit_code):
        if (pod := self._api.current("pods", pod)) and not has_ended(pod):
            self._api.patch("pods", pod, {"status": pod_status.ended(pod, time.time(), exit_code)}, "kubelet")

    def _on(self, node):
        return [pod for pod in self._api.all("pods") if node_of(pod) == node and not has_ended(pod)]

    def _join(self, name):
        size = self.sizes[name]
        self._api.create(k.node(name, size["cpu"], gpus=size[k.GPU]), "kubelet")
        if count := self.devices.get(name):
            self._api.create(dra.resource_slice(name, *(dra.device(f"gpu-{i}") for i in range(count))), "driver")

    def lose_node(self, name):
        """Its kubelet falls silent. It may be deleted, and its pods after it, before it is back."""
        self.lost.add(name)
        later(self._random.uniform(0, 3), self._mark, name, False)
        later(self._random.uniform(3, 15), self._random.choice([self._remove_node, self._restore_node]), name)

    def _mark(self, name, is_ready):
        ready = {"type": "Ready", "status": "True" if is_ready else "Unknown"}
        patch = {"spec": {"taints": None if is_ready else _UNREACHABLE}, "status": {"conditions": [ready]}}
        self._api.patch("nodes", self._api.get("nodes", "", name), patch, "controller")

    def _remove_node(self, name):
        for plural in ("nodes", "resourceslices"):
            if found := self._api.get(plural, "", name):
                self._api.delete(plural, found, "controller")
        later(self._random.uniform(0, 3), self._collect_pods, name)
        later(self._random.uniform(3, 20), self._restore_node, name)

    def _collect_pods(self, node):
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
        for pod in self._on(node):
            self._api.patch("pods", pod, {"status": {"phase": "Failed", "conditions": [condition]}}, "collector")
            self._api.delete("pods", pod, "collector", at_once=True)

    def _restore_node(self, name):
        self.lost.remove(name)
        if self._api.get("nodes", "", name):
            self._mark(name, True)
        else:
            self._join(name)

    def _collect_placeholders(self):
        pods = {uid_of(pod): pod for pod in self._api.all("pods")}
        for pod in pods.values():
            for owner in pod["metadata"].get("ownerReferences", ()):
                if owner["kind"] == "Pod" and owner["uid"] not in pods:
                    self._api.delete("pods", pod, "collector")

    def _make_claim(self, pod):
        entry = pod["spec"]["resourceClaims"][0]
        if "resourceClaimTemplateName" in entry and self._api.current("pods", pod):
            name, count = f"{name_of(pod)}-c{next(self._numbers)}", int(entry["resourceClaimTemplateName"][-1])
            claim = dra.claim(name, dra.request(count=count), namespace=key_of(pod)[0])
            self._api.create(merged(claim, owned_by(pod)), "controller")
            made = [{"name": entry["name"], "resourceClaimName": name}]
            self._api.patch("pods", pod, {"status": {"resourceClaimStatuses": made}}, "controller")

    def _tidy_claims(self, pod):
        for name in claims_of(pod):
            if claim := self._api.get("resourceclaims", key_of(pod)[0], name):
                self._tidy_claim(claim)

    def _tidy_claim(self, claim):
        """Drops the users that have ended. With the last, the allocation and the finalizer go too."""
        api = self._api
        if not (claim := api.current("resourceclaims", claim)):
            return
        alive = {uid_of(pod) for pod in api.all("pods") if not has_ended(pod)}
        listed = claim.get("status", {}).get("reservedFor", [])
        users = [each for each in listed if each["uid"] in alive]
        if users and users != listed:
            api.patch("resourceclaims", claim, {"status": {"reservedFor": users}}, "controller")
        elif not users and (listed or is_leaving(claim)):
            api.patch("resourceclaims", claim, {"status": None}, "controller")
            api.patch("resourceclaims", claim, {"metadata": {"finalizers": None}}, "controller")
        if any(owner["uid"] not in alive for owner in claim["metadata"].get("ownerReferences", ())):
            api.delete("resourceclaims", claim, "controller")

    def room_for(self, requests):
        """A node, as a scheduler that sees the present would choose it."""
        nodes = [name for name in self.sizes if name not in self.lost]
        fitting = [name for name in nodes if sum(map(requests_of, self._on(name)), requests) <= self.sizes[name]]
        return self._random.choice(fitting) if fitting else None

    def add_rival_pod(self):
        """Another scheduler binds its own pod in free room, a moment after it has looked. Returns the node."""
        cpu = self._random.randint(1, 2)
        if node := self.room_for(Counter(cpu=cpu)):
            spec = {"schedulerName": RIVAL, "terminationGracePeriodSeconds": 2}
            pod = self._api.create(k.pod(f"{RIVAL}-{next(self._numbers)}", cpu, **spec), RIVAL)
            later(self._random.uniform(0, 0.3), self._api.bind, pod, node, RIVAL)
            later(self._random.uniform(2, 15), self._api.delete, "pods", pod, RIVAL)
        return node
