"""The cluster, as an administrator sees it."""

import os

from cluster import control_plane
from cluster.isolation import SCRATCH, machine_network
from cluster.shell import run
from pgsched.sandbox import programs
from pgsched.sandbox.client import Client, ignoring


class Cluster(Client):
    def __init__(self, token):
        super().__init__(control_plane.URL, token, control_plane.AUTHORITY)
        with machine_network():
            tools = [programs.fetch(*programs.KUBECTL), programs.fetch("kubernetes-helm")]
        self.environment = {
            "PATH": os.pathsep.join([*map(str, tools), os.defpath]),
            "KUBECONFIG": str(control_plane.KUBECONFIG),
            "HOME": str(SCRATCH / "home"),
        }

    def kubectl(self, *arguments):
        return run("kubectl", *arguments, env=self.environment)

    def logs(self, pod, namespace="default"):
        return self.kubectl("logs", f"--namespace={namespace}", pod)

    def phases(self, prefix=""):
        """Of the pods in `default` whose names start with `prefix`, in the order of their names."""
        pods = self.list("Pod", "default")
        return [pod["status"]["phase"] for pod in pods if pod["metadata"]["name"].startswith(prefix)]

    def container(self, pod, namespace="default"):
        """The status of the pod's first container, or {} while it has none."""
        return self.get("Pod", pod, namespace)["status"].get("containerStatuses", [{}])[0]

    def job_succeeded(self, name):
        """Raises if the Job has failed, since waiting on would not help."""
        conditions = {each["type"]: each for each in self.get("Job", name)["status"].get("conditions", [])}
        if "Failed" in conditions:
            raise RuntimeError(f"the Job {name} failed: {conditions['Failed']['message']}")
        return "Complete" in conditions

    def clear(self):
        """Delete what a test has made in `default`, and wait until its containers have gone."""
        for pod in self.list("Pod", "default"):
            with ignoring(404):
                self.patch("Pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})
        kinds = ["jobs", "deployments", *(["podgroups"] if "PodGroup" in self.discover() else []), "pods"]
        self.kubectl("delete", ",".join(kinds), "--all", "--now", "--timeout=2m")
